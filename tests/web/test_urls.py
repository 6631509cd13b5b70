import ada_url
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostwise._web import urls
from hostwise._web.limits import MAX_URL_LENGTH
from hostwise._web.urls import BadUrl, normalize, redact, resolve, resolve_location

BASE = "http://h.test/a/b/c?q=1/2"


@pytest.mark.parametrize(
    "text", ["http://h:80/", "HTTP://H/#top", "http://h/", "http://h", "http://h./", "http://h:/x/.."]
)
def test_spellings_of_one_url_are_one_url(text):
    assert normalize(text) == "http://h/"


@pytest.mark.parametrize(
    "url",
    [
        "http://h/%C3%A9/100%",
        "http://h/%25/%23/%2F/%c3%a9/%7E",
        "http://under_score.test/",
        "http://h:443/",
        "https://h:80/?",
        "http://[::1]:8080/a//b?b=2&a=1",
    ],
)
def test_a_normal_url_is_kept_as_it_is(url):
    assert normalize(url) == url


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("example.org/page", "https://example.org/page"),
        ("example.org:8080/x", "https://example.org:8080/x"),
        ("example.org?to=a@b.test", "https://example.org/?to=a@b.test"),
        ("example.org/go?u=http://b.test", "https://example.org/go?u=http://b.test"),
        ("//example.org", "https://example.org/"),
        ("localhost:8000", "https://localhost:8000/"),
        ("127.0.0.1:81/x", "https://127.0.0.1:81/x"),
        ("[::1]/x", "https://[::1]/x"),
        ("пример.рф", "https://xn--e1afmkfd.xn--p1ai/"),
        ("http://💩.test/é ü?é", "http://xn--ls8h.test/%C3%A9%20%C3%BC?%C3%A9"),
        ("\ufeff \xa0https://h.test/a\u200b\r\n", "https://h.test/a"),
        ("http:\\\\h.test\\a", "http://h.test/a"),
        ("http://0x7f.1/", "http://127.0.0.1/"),
        ("http://[0:0:0:0:0:0:0:1]:80", "http://[::1]/"),
    ],
)
def test_what_users_type_is_understood(text, url):
    assert normalize(text) == url


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        *[
            (text, "not a URL")
            for text in ["not a url", "hello", "mailto:x", "12.5", "1.2.3", "N/A", "/path", "tel:911"]
        ],
        (" ", "empty"),
        ("ann@example.org", "e-mail"),
        ("mailto:ann@example.org", "e-mail"),
        ("ftp://h.test/", "not ftp"),
        ("file:///etc/hosts", "not file"),
        ("http://a..test/", "empty label"),
        ("http://a.test../", "empty label"),
        ("http://./", "empty label"),
        (f"http://{'a' * 64}.test/", "label longer"),
        (f"http://{'a.' * 130}test/", "host name is longer"),
        ("http://a{b}.test/", "punctuation"),
        ("http://h:0/", "port"),
        ("http://h:65536/", "malformed"),
        ("http://[bad", "malformed"),
        ("http://", "malformed"),
        ("http://h/\udce9", "malformed"),
        pytest.param("http://h/" + "a" * MAX_URL_LENGTH, "longer than", id="long"),
        pytest.param("http://h/" + "é" * (MAX_URL_LENGTH // 5), "longer than", id="long once encoded"),
    ],
)
def test_what_is_no_url_is_refused_with_its_reason(text, reason):
    with pytest.raises(BadUrl, match=reason):
        normalize(text)


@pytest.mark.parametrize("text", ["https://ann:secret@h.test:8/", "ann:secret@h.test/x", "http://secret@h.test"])
def test_credentials_are_refused_and_the_setting_is_named(text):
    with pytest.raises(BadUrl, match=r'hosts\."h\.test"\.http\.auth') as refusal:
        normalize(text)
    assert "secret" not in str(refusal.value)


@given(
    st.sampled_from(["", "http://", "HTTP:", "ftp://", "//", " https://", "http:\\\\", "see redis://"]),
    st.text("ab1/?#@:\\ %", max_size=6),
)
def test_no_password_is_echoed_whatever_it_holds(scheme, noise):
    text = f"{scheme}ann:x{noise}secret@h.test/"
    assert "secret" not in redact(text)
    with pytest.raises(BadUrl) as refusal:
        normalize(text)
    assert "secret" not in str(refusal.value)


def test_redacted_text_is_short_printable_and_otherwise_unchanged():
    assert redact("https://h.test/@ann") == "https://h.test/@ann"
    assert redact("http://ann:pw@h.test/x") == "http://***@h.test/x"
    assert redact("a\x1b[2J\n\udce9").isprintable()
    assert len(redact("x" * 10_000)) == 200
    assert "secret" not in redact("http://ann:" + "secret" * 100 + "@h.test")


@pytest.mark.parametrize(
    ("value", "url"),
    [
        ("/caf\xe9", "http://h.test/caf%E9"),
        ("/caf\xc3\xa9?q=\xe9\xa0", "http://h.test/caf%C3%A9?q=%E9%A0"),
        ("http://caf\xc3\xa9.test/", "http://xn--caf-dma.test/"),
        ("../a b#part", "http://h.test/a/a%20b"),
        ("//ann:pw@other.test", "http://other.test/"),
        ("?page=2", "http://h.test/a/b/c?page=2"),
        ("", BASE),
    ],
)
def test_a_location_keeps_its_bytes(value, url):
    assert resolve_location(BASE, value) == url


@pytest.mark.parametrize("value", ["http://[bad", "http://a..test/", "app://open", "javascript:go()", "//h:99999"])
def test_a_bad_location_is_a_bad_url(value):
    with pytest.raises(BadUrl):
        resolve_location(BASE, value)


def joined(pieces, most):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


TARGETS = joined(["/", "/", "/", "a", "b", "../", ".", "%2e", "%2E", "?", "#", *"'^|[\\ :@%;~é`{\n"], 7)
HOSTS = st.sampled_from(
    ["h", "a.test", "a.1", "a.0x1", "1.2.3.4", "1.2.3.04", "1.2.3", "1.2.3.256", "xn--a.b", "A.b", "-_"]
)
PORTS = st.sampled_from(["", "", "", ":80", ":443", ":8080", ":080", ":65535", ":65536", ":"])
ABSOLUTE = st.tuples(st.sampled_from(["http://", "https://"]), HOSTS, PORTS, st.just("/"), TARGETS).map("".join)


@settings(max_examples=1000)
@given(st.sampled_from([BASE, "https://h:8/", "http://h/a//b/"]), ABSOLUTE | TARGETS)
def test_the_shortcuts_agree_with_the_whatwg_parser(base, reference):
    def outcome(function, *arguments):
        try:
            return function(*arguments)
        except BadUrl:
            return None

    url = outcome(resolve, base, reference)
    assert url == outcome(lambda: urls._parse(base, reference)[0])
    if reference.startswith("http"):
        assert outcome(normalize, reference) == url
    if url:
        assert ada_url.normalize_url(url) == url


@given(st.text(max_size=20) | ABSOLUTE | st.text(max_size=8).map("http://{}.test".format))
def test_normalising_twice_changes_nothing(text):
    try:
        url = normalize(text)
    except BadUrl:
        return
    assert url.isascii()
    assert normalize(url) == url == urls.origin_of(url) + urls.target_of(url)
    assert urls.host_of(url) == ada_url.URL(url).hostname


@pytest.mark.parametrize(
    ("url", "host"), [("http://[::1]/a:b", "[::1]"), ("http://[::1]:8/", "[::1]"), ("https://h:8/", "h")]
)
def test_a_host_has_no_port(url, host):
    assert urls.host_of(url) == host


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("www.example.co.uk", "example.co.uk"),
        ("a.ann.github.io", "ann.github.io"),
        ("a.b.xn--p1ai", "b.xn--p1ai"),
        ("www.site.test", "site.test"),
        *[(host, host) for host in ["localhost", "co.uk", "127.0.0.1", "[::1]"]],
    ],
)
def test_the_registered_domain_follows_the_public_suffix_list(host, domain):
    assert urls.registered_domain(host) == domain


def test_only_shared_domains_are_public_suffixes():
    domains = ["com", "co.uk", "github.io", "example.com", "127.0.0.1", "[::1]"]
    assert list(filter(urls.is_public_suffix, domains)) == ["com", "co.uk", "github.io"]


@pytest.mark.parametrize(
    ("query", "left"),
    [
        ("?utm_source=a&b=%20+&UTM_x&a=1", "?b=%20+&a=1"),
        ("?gclid=1", ""),
        ("?my_utm_x=utm_a&gclid2=1", "?my_utm_x=utm_a&gclid2=1"),
        ("?", "?"),
    ],
)
def test_stripping_parameters_leaves_the_others_untouched(query, left):
    assert urls.strip_params("http://h/utm_a" + query, urls.TRACKING_PARAMS) == "http://h/utm_a" + left


@pytest.mark.parametrize(
    ("target", "left"),
    [
        ("/a;jsessionid=1F.node2", "/a"),
        ("/a;v=1;JSESSIONID=1/b;jsessionid=2?x=1;y=2", "/a;v=1/b?x=1;y=2"),
        ("/a?topic=1;PHPSESSID=f0", "/a?topic=1"),
        ("/a?ASPSESSIONIDQQ=f0&sid=7", "/a?sid=7"),
        ("/a/..;jsessionid=1/b", "/b"),
    ],
)
def test_session_ids_are_stripped_wherever_they_stand(target, left):
    assert urls.strip_params("http://h.test" + target, urls.TRACKING_PARAMS) == "http://h.test" + left


@pytest.mark.parametrize(
    ("text", "over_http"),
    [
        ("h.test/a?to=http://b.test", "http://h.test/a?to=http://b.test"),
        (" //h.test:80", "http://h.test/"),
        ("h.test:8080", "http://h.test:8080/"),
        ("h.test:443/a", None),
        ("https://h.test/", None),
        (" HTTPS:h.test", None),
    ],
)
def test_only_a_url_without_a_scheme_may_mean_http(text, over_http):
    assert (urls.over_http(normalize(text)) if urls.lacks_scheme(text) else None) == over_http


def test_a_files_name_is_no_host():
    with pytest.raises(BadUrl, match="name of a file"):
        normalize("report.PDF")
    assert normalize("h.test/report.pdf") == "https://h.test/report.pdf"


@pytest.mark.parametrize(
    ("link", "route"),
    [
        *((f"/a{route}", route) for route in ["#/fares", "#!/fares", "#!key=1", "#/a/../b?c=/d"]),
        ("#/café au lait#top \n", "#/caf%C3%A9%20au%20lait"),
        *((link, "") for link in ["/a", "#", "#top", "#/", "#!", "#!/", "#/#top", "#a#/b", "#/\udce9", "#/ \n"]),
    ],
)
def test_a_route_is_a_fragment_that_names_a_page(link, route):
    assert urls.route_in(link) == route


def test_a_route_is_no_part_of_the_path_or_the_query():
    url = "https://h/a/b?utm_x=1#/c/d?utm_y=2&e=3"
    assert urls.target_of(url) == "/a/b?utm_x=1"
    assert resolve("http://h/a/b#/c/d", "e") == "http://h/a/e"
    assert urls.strip_params(url, ("utm_*",)) == "https://h/a/b#/c/d?e=3"
    assert urls.over_http(url) == url.replace("https", "http")
