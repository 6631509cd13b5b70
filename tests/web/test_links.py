import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from hostwise._web.limits import MAX_LINK_BYTES_PER_PAGE, MAX_LINKS_PER_PAGE, MAX_MENTIONS_PER_PAGE, MAX_TAGS_PER_PAGE
from hostwise._web.links import Links, extract_links, has_links, header_redirect, is_html, may_refresh
from hostwise._web.markup import start_tags

HERE = "http://h.test/dir/"


def extract(body, content_type="text/html", *, header=None, requisites=True, **headers):
    body = body if isinstance(body, bytes) else body.encode()
    headers = {"content-type": content_type, "x-robots-tag": header, **headers}
    headers = {name: value for name, value in headers.items() if value is not None}
    return extract_links(HERE + "page", body, headers, token="FooBot", requisites=requisites)


def here(names):
    return [HERE + name for name in names.split()]


@pytest.mark.parametrize("requisites", [False, True])
def test_pages_come_once_in_document_order(requisites):
    html = """<link rel="Next" href=a><link rel="alternate stylesheet" href=no><link rel=preconnect href=//no.test>
        <A HREF=' b#x '>b</A><area href="c"><a href=./b#y><iframe src=d></iframe><frame src=e>
        <noframes><a href=f></noframes><noscript><a href=g></noscript><svg><title/><a xlink:href=h /></svg>
        <a title="a > b" href="i?x=1&amp;y=2&copy=3" href=no><a href="j\n.html"><script src="no"/><a href=k>"""
    assert extract(html, requisites=requisites).pages == here("a b c d e f g h i?x=1&y=2&copy=3 j.html k")


@pytest.mark.parametrize(
    "html",
    [
        "<a href='mailto:a@h.test'><a href='javascript:go()'><a href='http://[bad'><a href=http://a..test><a href><a>",
        "<!-- <a href=no> -->",
        "<script>write('<a href=no>')</script>",
        "<script><!-- write('<script></script><a href=no>') --></script>",
        "<textarea><a href=no></textarea><title><a href=no></TITLE >",
        "<p title='<a href=no>'>",
        "<abbr href=no><a data-href=no>",
    ],
)
def test_what_is_no_link_is_skipped_and_stops_nothing(html):
    assert extract(html + "<a href=yes><a href='cut").pages == here("yes")


@pytest.mark.parametrize("content", ["0;url=a", "5 ; URL = 'a' x", "0,a", "0.5 url=a", "0; url='a"])
def test_meta_refresh_is_a_link(content):
    assert extract(f'<meta http-equiv=Refresh content="{content}"><meta http-equiv=refresh content=9>').pages == here(
        "a"
    )


@pytest.mark.parametrize(
    ("base", "url"),
    [
        ("<base target=x><base href=/one/><base href=/two/>", "http://h.test/one/a"),
        ("<base href=//other.test>", "http://other.test/a"),
        ("<base href='http://[bad'>", HERE + "a"),
        ("<base href><base href=/two/>", HERE + "a"),
    ],
)
def test_the_first_base_applies_to_the_whole_page(base, url):
    assert extract("<a href=a><img src=a>" + base) == Links([url], [url])


@pytest.mark.parametrize(("encoding", "query"), [("cp1251", "%FF%26%239731%3B"), ("utf-16", "%D1%8F%E2%98%83")])
def test_a_query_is_sent_in_the_encoding_of_the_page_and_a_path_in_utf8(encoding, query):
    body = f"<meta charset={encoding}><a href='я?q=я&#9731;#я'>".encode(encoding)
    assert extract(body).pages == here(f"%D1%8F?q={query}")


def test_requisites_come_only_when_asked_for():
    html = """<link rel=stylesheet href=a><link rel="shortcut icon" href=b><script src=c></script>
        <style>@import "d"; p { background: URL( e ) }</style><body background=f>
        <img src=g srcset="h 1x,i,j 2x, k, l"><picture><source srcset=m></picture><video poster=n><source src=o>
        <p class="a>b" STYLE="background: url(&quot;p&quot;)"><img src=""><img src="data:,x"><use href=#icon>"""
    assert extract(html) == Links([], here("a b c d e f g h i,j k l m n o p"))
    assert extract(html, requisites=False) == Links([], [])


def test_a_style_sheet_yields_what_it_loads():
    css = r"""@import url("a") print; @import'b'; /* url(no) */ @namespace svg url(no);
        p { content: "url(no)"; src: url(c?#x), url('d\29 .png'), url(e\).png), url(data:a;b), url(#id), url(no no);
        background: image-set("f" 1x, "g" 2x); font-family: x, "no" }"""
    assert extract(css, "text/css") == Links([], here("a b c? d).png e).png f g"))
    assert extract(css, "text/css", requisites=False) == Links([], [])


@pytest.mark.parametrize(
    ("meta", "header", "followed"),
    [
        ("name=ROBOTS content='noindex,NoFollow'", None, False),
        ("name=robots content=none", None, False),
        ("name=foobot content='noindex nofollow'", None, False),
        ("name=barbot content=nofollow", None, True),
        ("name=robots content='noindex, max-image-preview: none'", None, True),
        ("", "noarchive\nNOFOLLOW", False),
        ("", "FooBot: noindex, nofollow", False),
        ("", "barbot: noindex, nofollow", True),
        ("", "barbot: noindex\nnone", False),
        ("", "barbot: noindex, foobot: none", False),
        ("", "max-image-preview:none", True),
        ("", "unavailable_after: Friday, 25 Jun 2030 15:00:00 PST, nofollow", False),
    ],
)
def test_nofollow_counts_if_it_is_meant_for_us(meta, header, followed):
    links = extract(f"<a href=a><img src=b><meta {meta}>", header=header)
    assert links == Links(here("a"), here("b"), nofollow=not followed)


@pytest.mark.parametrize(
    ("content_type", "body", "expected"),
    [
        ("TEXT/HTML; charset=x", b"", True),
        ("application/xhtml+xml", b"", True),
        ("text/plain", b"<html>", False),
        (None, b"\xef\xbb\xbf\n<!DOCTYPE html>", True),
        ("", "<a href=x>".encode("utf-16"), True),
        (None, b"<?xml version='1.0'?><urlset>", False),
        (None, b"%PDF <html>", False),
    ],
)
def test_html_is_sniffed_only_without_a_type(content_type, body, expected):
    assert is_html(content_type, body) == has_links(HERE, content_type, body, requisites=True) == expected


@pytest.mark.parametrize(
    "make",
    [
        lambda: "<div>" * 400_000,
        lambda: "<p>" + "".join(f"<b id={number}>" for number in range(2000)) + "<p>x" * 2000,
        lambda: "<select>" + "<option selected>x" * 150_000,
        lambda: "<a " + " ".join(f"a{number}" for number in range(400_000)) + ">",
        lambda: "<style>" + "url( " * 100_000 + "/* " * 100_000 + "</style>",
        lambda: "<script>" + "<!--<script>" * 100_000 + "--></script>",
        lambda: "<i>" * 300_000 + "</p>" * 300_000,
        lambda: "<noscript>" * 100_000 + "</noscript>",
        lambda: "<iframe/srcdoc=" * 100_000 + "></iframe>",
        lambda: "<script type=module>" + "import " * 200_000 + "</script><img srcset='" + ", " * 200_000 + "'>",
    ],
    ids=["nesting", "formatting", "options", "attributes", "css", "script", "end tags", "noscript", "srcdoc", "module"],
)
def test_markup_that_stalls_a_tree_builder_is_read_to_its_end(make):
    assert extract(make() + "<a href=end>") == Links(here("end"), [])


def test_links_past_the_limit_are_dropped_and_reported():
    links = extract("".join(f"<a href={number}>" for number in range(MAX_LINKS_PER_PAGE + 1)), requisites=False)
    assert (len(links.pages), links.overflowed) == (MAX_LINKS_PER_PAGE, True)


def test_a_long_base_cannot_multiply_memory():
    links = extract(f"<base href=/{'a' * 16_000}/>" + "".join(f"<a href={number}>" for number in range(5000)))
    assert links.overflowed
    assert sum(map(len, links.pages[:-1])) <= MAX_LINK_BYTES_PER_PAGE


def test_tags_past_the_limit_are_unread_and_reported():
    assert extract("<a href=a>" + "<b>" * MAX_TAGS_PER_PAGE + "<a href=b>") == Links(here("a"), [], overflowed=True)


def test_endless_repeats_are_cut_and_reported():
    tags = "<a>" * MAX_MENTIONS_PER_PAGE + "<a href=a>"
    assert extract(tags, requisites=False) == Links([], [], overflowed=True)
    assert extract("url(a)" * MAX_MENTIONS_PER_PAGE + "url(b)", "text/css") == Links([], here("a"), overflowed=True)


SOUP = [
    *["<area", "<area href=", "<AREA id=1>", "<p", "</p", "<p style=", "<!--", "-->", "--!>", "<!", "<?", "</", "&amp"],
    *["<script>", "</script>", "</script", "<style>", "</style>", "<title>", "</title>", "<textarea>", "</textarea>"],
    *["<a", "<A", "<a href=", "<area", ' href="1"', ' href="2"', ' href=""', ' id="3"', ' id="&lt;"', ' style="4"'],
    *['<span class="', '<p id="', "<p id='", '">', '= "', '<a class="5"', ' href="#6"', ' href="7&amp;8"', "</span>"],
    *"<>>\"'= \n/-x",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(SOUP), max_size=20).map("".join), st.booleans())
def test_the_scanner_finds_the_tags_that_a_full_parser_finds(soup, styled):
    html = soup + "<area href=last>"
    found = [
        attributes
        for name, attributes, _ in start_tags(html.encode(), frozenset({"area"}), styled=styled)
        if name == "area"
    ]
    assert list(map(with_values, found)) == [with_values(n.attributes) for n in LexborHTMLParser(html).tags("area")]


def with_values(attributes):
    return {name: value or "" for name, value in attributes.items()}


@settings(max_examples=500)
@given(st.lists(st.sampled_from(SOUP), max_size=20).map("".join), st.booleans())
def test_the_shortcut_for_plain_links_finds_what_a_full_parser_finds(soup, styled):
    html = soup + '<a href="last">'
    tags = start_tags(html.encode(), frozenset({"a"}), styled=styled)
    found = {
        tag if isinstance(tag, str) else tag[1].get("href") for tag in tags if isinstance(tag, str) or tag[0] == "a"
    }
    expected = {node.attributes.get("href") for node in LexborHTMLParser(html).tags("a")}
    assert without_fragments(found) == without_fragments(expected)


def without_fragments(hrefs):
    return {href.replace("#", "#\0").partition("\0")[0] for href in hrefs if href}


@pytest.mark.parametrize(
    ("value", "is_redirect"), [("0; url=a", True), ("5;URL='a'", True), (".5,a", True), ("1800; url=a", False)]
)
def test_a_prompt_refresh_is_a_redirect_and_a_late_one_only_a_link(value, is_redirect):
    target = HERE + "a" if is_redirect else None
    in_page = extract(f'<meta http-equiv=refresh content="{value}">')
    assert (in_page.pages, in_page.redirect) == (here("a"), target)
    assert extract("<base href=/else/>", refresh=value).pages == here("a")
    assert header_redirect(HERE, {"refresh": value}) == target


@pytest.mark.parametrize("value", ["", "0", "soon", "0; url=", "0; url=javascript:go()", "9" * 5000 + "; url=a"])
def test_a_refresh_that_leads_nowhere_soon_is_no_redirect(value):
    assert header_redirect(HERE, {"refresh": value}) is None


def test_a_refresh_for_browsers_without_scripts_is_no_redirect():
    assert extract('<noscript><meta http-equiv=refresh content="0;url=a"></noscript>').redirect is None


def test_lazy_images_are_requisites():
    html = """<img src="data:," data-src=a.jpg data-srcset="b.jpg 2x"><img data-lazy-src="c.png" data-original="d.png">
        <div data-bg="e.jpg"></div><p data-background-image='url(f.jpg)'><video data-poster=g.jpg></video>
        <div data-bg="dark"><div data-background="#fff"><img data-lazy=true data-src="{{item.url}}"><p data-src=no.x>"""
    assert sorted(extract(html).requisites) == here("a.jpg b.jpg c.png d.png e.jpg f.jpg g.jpg")


@pytest.mark.parametrize("content_type", ["text/html", "application/json"])
def test_the_link_header_counts_as_link_tags_do(content_type):
    link = '<a.css>; as=style; rel=preload, <//no.test>; rel=preconnect, <no>, <b?x=1,2;y>; title="x, y"; rel="Next up"'
    links = extract("", content_type, link=link)
    assert (links.pages, links.requisites) == (here("b?x=1,2;y"), here("a.css"))
    assert extract("", content_type, link=link, requisites=False) == Links(here("b?x=1,2;y"), [])


def test_a_cdns_own_pages_are_no_links_but_its_images_are():
    html = """<a href=/cdn-cgi/l/email-protection#ab12><a href=/cdn-cgi/content?id=1><a href=cdn-cgi/a>
        <a href=/cdn-cgi/image/w=9/b.jpg>"""
    assert extract(html).pages == [HERE + "cdn-cgi/a", "http://h.test/cdn-cgi/image/w=9/b.jpg"]


def test_an_inner_documents_links_count_but_it_speaks_only_for_itself():
    inner = "<base href=/in/><a href=b><meta name=robots content=nofollow><meta http-equiv=refresh content=0,c>"
    links = extract(f'<iframe srcdoc="{inner}"></iframe><a href=a>', requisites=False)
    assert links == Links([HERE + "a", "http://h.test/in/b", "http://h.test/in/c"], [])


@pytest.mark.parametrize(
    ("start", "expected"),
    [(b'<META HTTP-EQUIV = "REFRESH"', True), (b"<meta http-equiv=Refresh", True), (b"<p>Refreshing drinks", False)],
)
def test_a_refresh_is_noticed_without_reading_the_page(start, expected):
    assert may_refresh(start) == expected


@pytest.mark.parametrize(
    ("html", "url"),
    [
        ("<base href=/forum/><a href=a>", "http://h.test/forum/a"),
        ("<base href=self.html><a href=?p=1>", HERE + "self.html?p=1"),
        ("<base href=javascript:><a href=a>", HERE + "a"),
        ("<meta http-equiv=refresh content='0;url=../../a'>", "http://h.test/a"),
    ],
)
def test_relative_bases_and_targets_are_resolved_as_in_a_browser(html, url):
    assert extract(html).pages == [url]


def test_a_remembered_link_is_resolved_for_its_own_page():
    body = b'<a href="a"><a href="?q"><a href="#top"><a href="http:?r"><a href="..">'
    for folder, name in [("x", "1"), ("x", "2"), ("y", "1")]:
        page = f"http://h.test/{folder}/{name}"
        links = extract_links(f"{page}?p=/", body, {"content-type": "text/html"}, token="x", requisites=False)
        assert links.pages == [f"http://h.test/{folder}/a", f"{page}?q", f"{page}?p=/", f"{page}?r", "http://h.test/"]
