import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise._http import limits
from hostwise._http.cookies import CookieJar

NOW = 1_700_000_000  # 2023-11-14 22:13:20 UTC
PAGE = "https://www.example.co.uk/a/b?c=/d/"


def jar_with(*lines, url=PAGE):
    return CookieJar(CookieJar({}).update(url, lines, NOW))


@pytest.mark.parametrize(
    ("attributes", "url", "sent"),
    [
        ("", "http://www.example.co.uk:8080/a", True),
        ("", "https://www.example.co.uk/ab", False),
        ("", "https://sub.www.example.co.uk/a/", False),
        ("; path=/", "https://www.example.co.uk/", True),
        ("; Path=x", "https://www.example.co.uk/", False),
        ("; Secure", "http://www.example.co.uk/a", False),
        ("; Domain=.Example.co.uk", "https://shop.example.co.uk/a/x", True),
        ("; Domain=example.co.uk", "https://badexample.co.uk/a", False),
        ("; Domain=", PAGE, True),
    ],
)
def test_a_cookie_goes_only_where_it_applies(attributes, url, sent):
    assert jar_with("k=v" + attributes).header(url, NOW) == ("k=v" if sent else None)


@pytest.mark.parametrize(
    ("url", "line"),
    [
        *[(PAGE, f"k=v; Domain={domain}") for domain in ("co.uk", "uk", "other.co.uk", "shop.example.co.uk")],
        *[(PAGE, line) for line in ("", "flag", "=v", "k=a\rb", "k=" + "v" * limits.MAX_COOKIE_BYTES)],
        ("http://192.0.2.1/", "k=v; Domain=0.2.1"),
    ],
)
def test_foreign_and_malformed_cookies_are_refused(url, line):
    assert CookieJar({}).update(url, [line], NOW) == {}


@pytest.mark.parametrize("host", ["localhost", "192.0.2.1"])
def test_a_host_may_name_itself(host):
    url = f"http://{host}/"
    assert jar_with(f"k=v; Domain={host}", url=url).header(url, NOW) == "k=v"


@pytest.mark.parametrize(
    ("attributes", "lifetime"),
    [
        ("Max-Age=100", 100),
        ("Expires=Tue, 14 Nov 2023 22:15:00 GMT", 100),
        ("expires=Tuesday, 14-Nov-23 22:15:00 GMT", 100),
        ("Expires=Tue Nov 14 22:15:00 2023; Max-Age=soon; Expires=31 Feb 2024 00:00:00", 100),
        ("Max-Age=5; Expires=Tue, 14 Nov 2023 22:15:00 GMT", 5),
        ("Max-Age=" + "9" * 900, limits.MAX_COOKIE_SECONDS),
    ],
)
def test_cookies_expire(attributes, lifetime):
    jar = jar_with("k=v; " + attributes)
    assert [jar.header(PAGE, NOW + age) for age in (lifetime - 1, lifetime)] == ["k=v", None]


@pytest.mark.parametrize("deletion", ["Max-Age=0", "Max-Age=-1", "Expires=Thu, 01 Jan 1970 00:00:00 GMT"])
def test_only_changes_are_reported(deletion):
    jar = CookieJar({})
    (key,) = jar.update(PAGE, ["k=v; Max-Age=3600"], NOW)
    assert jar.update(PAGE, ["k=v; Max-Age=3600"], NOW + 1) == {}
    assert jar.update(PAGE, ["k=v; Max-Age=3600"], NOW + 600)[key]
    assert jar.update(PAGE, ["k=; " + deletion, "unknown=; " + deletion], NOW + 601) == {key: None}


def test_longer_paths_come_first_and_then_older_cookies():
    jar = jar_with("z=1; Path=/")
    jar.update(PAGE, ["a=2; Path=/", "deep=caf\xe9", "z=3; Path=/"], NOW + 1)
    assert jar.header(PAGE, NOW + 1) == "deep=caf\xe9; z=3; a=2"


def test_the_jar_and_its_header_are_bounded():
    jar = jar_with("old=1")
    changes = jar.update(PAGE, [f"k{number}={'v' * 99}" for number in range(500)], NOW + 1)
    assert sum(value is not None for value in changes.values()) == limits.MAX_COOKIES
    assert list(changes.values()).count(None) == 1
    assert 7000 < len(jar.header(PAGE, NOW + 1)) <= limits.MAX_COOKIE_HEADER_BYTES


def test_an_unreadable_entry_is_dropped():
    assert CookieJar({b"key": b"\xff"}).update(PAGE, ["k=v"], NOW)[b"key"] is None


WORDS = [
    "a",
    "=",
    "a=",
    ";",
    " ",
    "\n",
    "\xe9",
    "; Path=/",
    "; Domain=",
    "example.co.uk",
    "; Max-Age=",
    "1",
    "; Expires=",
]


@given(st.lists(st.lists(st.lists(st.sampled_from(WORDS), max_size=8).map("".join), max_size=4), max_size=5))
def test_the_reported_changes_rebuild_the_jar(responses):
    jar, stored = CookieJar({}), {}
    for now, lines in enumerate(responses, start=NOW):
        stored = {key: value for key, value in (stored | jar.update(PAGE, lines, now)).items() if value is not None}
        assert CookieJar(stored).header(PAGE, now) == jar.header(PAGE, now)
        assert "\n" not in (jar.header(PAGE, now) or "")


def test_scripts_see_only_live_cookies_that_apply_and_are_not_http_only():
    jar = jar_with("xsrf=1", "session=2; HttpOnly", "brief=3; Max-Age=5", "elsewhere=4; Path=/x")
    assert jar.for_scripts(PAGE, NOW + 10) == {"xsrf": "1"}


def test_a_cookie_stored_without_its_http_only_flag_is_sent_but_hidden_from_scripts():
    jar = CookieJar({b"key": msgspec.msgpack.encode(["k", "v", "www.example.co.uk", "/", True, False, None, NOW])})
    assert (jar.header(PAGE, NOW), jar.for_scripts(PAGE, NOW)) == ("k=v", {})
