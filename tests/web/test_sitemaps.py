import gzip
import io
import tracemalloc
from contextlib import suppress

import feedparser
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise._web import sitemaps
from hostwise._web.limits import MAX_SITEMAP_BYTES
from hostwise._web.sitemaps import BadSitemap, SitemapEntry, read_sitemap
from hostwise._web.urls import resolve

SITE = "http://h.test"
URLSET = f"""<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
<url><loc>{SITE}/a</loc><lastmod>2020-01-01</lastmod></url><url><loc>{SITE}/é</loc></url></urlset>"""
TEXT = f"{SITE}/a\r\n\r\n# note\r\n  {SITE}/é"


def entries(body):
    return read_sitemap(SITE + "/sitemap.xml", [body if isinstance(body, bytes) else body.encode()])


def targets(body):
    return [entry.url.removeprefix(SITE) for entry in entries(body)]


@pytest.mark.parametrize("document", [URLSET, TEXT], ids=["xml", "text"])
@pytest.mark.parametrize(
    "serve",
    [
        str.encode,
        lambda text: "\ufeff" + text,
        lambda text: "\n\n  " + text,
        lambda text: "<br />\n<b>Warning</b>: Undefined index in <b>a.php</b><br />\n" + text,
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: gzip.compress(text.encode()),
        lambda text: gzip.compress(gzip.compress(text.encode())),
        lambda text: gzip.compress(text.encode()) + b"<!-- cached -->",
        lambda text: gzip.compress(text[:20].encode()) + gzip.compress(text[20:].encode()),
    ],
    ids=["plain", "bom", "space", "php", "utf-16", "no bom", "gzip", "gzip twice", "gzip and junk", "gzip members"],
)
def test_a_sitemap_reads_the_same_however_it_is_served(document, serve):
    assert targets(serve(document)) == ["/a", "/%C3%A9"]


def test_the_declared_encoding_is_used():
    assert targets(URLSET.replace("UTF-8", "ISO-8859-1").encode("latin-1")) == ["/a", "/%C3%A9"]


SLOPPY = [
    (f"<url>\n {SITE}/a\n</url>", "/a"),
    ("<url><loc>www.other.test/a</loc></url>", "http://www.other.test/a"),
    ("<url><loc>/a?b=1&c=2&amp;copy=3&reg=4&#38;d</loc></url>", "/a?b=1&c=2&copy=3&reg=4&d"),
    ("<url><loc>\n <![CDATA[/a?b&amp;c]]>\n</loc></url>", "/a?b&amp;c"),
    ("<url><loc>/caf&eacute;&unknown;?a&amp;eacute;</loc></url>", "/caf%C3%A9&unknown;?a&eacute;"),
    ("<url><link title='a > b' hreflang='de' href='/de'/></url>", "/de"),
    ("<s:URL><s:LOC>a</s:LOC></s:URL>", "/a"),
    ("<!-- <url><loc>/no</loc></url> --><url><loc><!-- note -->/a</url>", "/a"),
    ("<url><image:image><image:loc>/no</image:loc></image:image><loc>/a</loc></url>", "/a"),
    ("<url><loc>/a</loc><image xmlns='x'><loc>/no</loc></image><xhtml:link href='/no'/></url>", "/a"),
    ("<url><loc/></url><url><loc>http://[bad</loc></url><url><loc>ftp://h/</loc></url><loc>/a</loc>", "/a"),
    ("<url><title><![CDATA[<loc>/no</loc>]]></title><loc>/a</loc></url>", "/a"),
]


@pytest.mark.parametrize(("entry", "target"), SLOPPY)
def test_a_sloppy_entry_is_read_wherever_a_chunk_ends(entry, target):
    for cut in range(len(entry) + 1):
        assert targets("<urlset>".ljust(sitemaps._CHUNK - cut) + entry + "</urlset>") == [target]


@pytest.mark.parametrize("entry", ["<loc>/a.xml.gz</loc>", f"{SITE}/a.xml.gz"])
def test_an_index_lists_sitemaps(entry):
    body = f"<sitemapindex><sitemap>{entry}</sitemap></sitemapindex>"
    assert list(entries(body)) == [SitemapEntry(SITE + "/a.xml.gz", is_sitemap=True)]
    assert not any(entry.is_sitemap for entry in entries(URLSET))


@pytest.mark.parametrize(
    "feed",
    [
        f"""<rss><channel><link>/no</link><image><link>/no</link></image>
        <item><guid>{SITE}/no</guid><description><![CDATA[<link>/no</link>]]></description><link>/a</link></item>
        <item><guid>{SITE}/b</guid></item><item><guid isPermaLink="false">{SITE}/no</guid></item></channel></rss>""",
        """<feed><link href="/no"/><entry><link rel="edit" href="/no"/><link href='/a'/></entry>
        <entry><source><link href="/no"/></source><link href="/b" rel="alternate"/></entry></feed>""",
        "<rdf:RDF><channel><link>/no</link></channel><item><link>/a</link></item><item><link>/b</link></item>",
    ],
    ids=["rss", "atom", "rdf"],
)
def test_a_feed_lists_its_items(feed):
    assert targets(feed) == ["/a", "/b"]


@pytest.mark.parametrize(
    "body", [URLSET.encode(), gzip.compress(URLSET.encode()), gzip.compress(TEXT.encode())], ids=len
)
def test_a_cut_file_never_yields_half_a_url(body):
    found = set()
    for length in range(len(body)):
        with suppress(BadSitemap):
            found.update(targets(body[:length]))
    assert {"/a"} <= found <= {"/a", "/%C3%A9"}


def test_entities_are_neither_expanded_nor_fetched(tmp_path):
    (tmp_path / "private").write_text("private")
    doctype = f'<!DOCTYPE urlset [<!ENTITY a "expanded"><!ENTITY b SYSTEM "{(tmp_path / "private").as_uri()}">]>'
    assert targets(doctype + "<urlset><url><loc>/&a;&b;</loc></url></urlset>") == ["/&a;&b;"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (f"<!DOCTYPE html><body>\n{SITE}/a\n", "HTML page"),
        ("", "no sitemap"),
        ("<urlset/>", "lists no URLs"),
        ("<rss><channel></channel></rss>", "lists no URLs"),
        ("<urlset><url><loc>ftp://h.test/</loc></url></urlset>", "none of its 1 entries"),
        ("Not found", "no sitemap"),
        ("<?xml version='1.0'?><Error>NoSuchKey</Error>", "no sitemap"),
        (b"\x1f\x8b is not gzip", "damaged"),
    ],
)
def test_what_is_no_sitemap_is_refused_with_its_reason(body, reason):
    with pytest.raises(BadSitemap, match=reason):
        targets(body)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_body_may_come_in_pieces_of_any_size(pack):
    pieces = [bytes([byte]) for byte in pack(URLSET.encode())]
    assert [entry.url for entry in read_sitemap(SITE + "/", pieces)] == [SITE + "/a", SITE + "/%C3%A9"]


def test_translations_are_entries():
    links = """<xhtml:link rel="alternate" hreflang="de" href="/de?a&amp;b"/><link href='/fr' hreflang=fr></link>"""
    assert targets(f"<urlset><url><loc>/en</loc>{links}</url></urlset>") == ["/en", "/de?a&b", "/fr"]


def test_entries_without_a_root_element_are_read():
    assert targets("<url><loc>/a</loc></url><url><loc>/b</loc></url>") == ["/a", "/b"]


@pytest.mark.parametrize(("start", "end"), [("<!--", "-->"), ("<loc>/", "</loc>"), ("<loc><![CDATA[/", "]]></loc>")])
def test_a_huge_token_is_skipped(start, end):
    assert targets(f"<urlset>{start}{'x' * 300_000}{end}<url><loc>/a</loc></url>") == ["/a"]


def test_a_gzip_bomb_is_refused_in_bounded_memory_after_what_it_held():
    bomb = gzip.compress(URLSET.encode()) + gzip.compress(b" " * 2**24) * (MAX_SITEMAP_BYTES // 2**24 + 1)
    found = []
    tracemalloc.start()
    try:
        with pytest.raises(BadSitemap, match="larger than"):
            found.extend(entries(bomb))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(found) == 2
    assert peak < 8 * 2**20


def test_urls_past_the_limit_are_refused_after_the_others(monkeypatch):
    monkeypatch.setattr(sitemaps, "MAX_SITEMAP_URLS", 1)
    found = entries(URLSET)
    assert next(found).url == SITE + "/a"
    with pytest.raises(BadSitemap, match="more than 1 URLs"):
        next(found)


@given(st.lists(st.sampled_from(SLOPPY), min_size=1, max_size=8), st.integers(0, 400))
def test_entries_do_not_disturb_each_other(cases, cut):
    body = "<urlset>".ljust(sitemaps._CHUNK - cut) + "".join(entry for entry, _ in cases)
    assert targets(body) == [target for _, target in cases]


@pytest.mark.parametrize("before", ["</url>", "<link hreflang='de' href='/de'/>"])
@pytest.mark.parametrize("hidden", ["<!-- <url><loc>/no</loc></url> -->", "<![CDATA[<url><loc>/no</loc></url>]]>"])
def test_a_comment_hides_its_entries_wherever_a_chunk_ends(before, hidden):
    text = f"<url><loc>/a</loc>{before}{hidden}<url><loc>/b</loc></url>"
    for cut in range(len(text)):
        found = targets("<urlset>".ljust(sitemaps._CHUNK - cut) + text)
        assert found == (["/a", "/de", "/b"] if "/de" in before else ["/a", "/b"]), cut


def atom(entry, on_entry="", on_feed=""):
    return f'<feed xmlns="http://www.w3.org/2005/Atom" {on_feed}><entry {on_entry}>{entry}</entry>{NEXT_ENTRY}</feed>'


def rss(item, on_channel=""):
    spaces = 'xmlns:atom="http://www.w3.org/2005/Atom"'
    return f'<rss version="2.0" {spaces}><channel {on_channel}><item>{item}</item><link>/no</link></channel></rss>'


NEXT_ENTRY = '<entry><link href="next"/></entry>'
FEEDS = [
    atom('<link href="tides"/>', on_feed='xml:base="/notes/2025/03/"'),
    atom('<link href="tides"/>', 'xml:base="03/"', 'xml:base="http://other.test/2025/"'),
    atom('<link xml:base="../x/" href="tides"/>', 'xml:base="/a/b/"'),
    atom('<content xml:base="/no/" type="html">x</content><link href="tides"/>'),
    atom('<link rel="replies" href="/no"/><link rel="self" href="/no"/><link rel="alternate" href="/a"/>'),
    atom('<link type="application/pdf" href="/no"/><link type="text/html" href="/a"/>'),
    atom('<link href="/a"/><link rel="alternate" type="application/nostr+json" href="nostr:no"/>'),
    atom('<link rel="ALTERNATE" title="a > b" href="/caf&#233;?a=1&amp;b=2"/>'),
    atom('<content type="xhtml"><div><link href="/no"/></div></content><link href="/a"/>'),
    atom(f"<id>{SITE}/a</id>"),
    atom(f'<id>{SITE}/no</id><link href="/a"/>'),
    rss("<link>tides</link>", 'xml:base="/notes/"'),
    rss('<atom:link rel="alternate" hreflang="de" href="/no"/><link>/a</link>'),
    rss('<enclosure url="/no"/><guid isPermaLink="true">/a</guid>'),
    rss("<link>\n/caf&eacute;\n</link>"),
    rss(f"<guid>{SITE}/a</guid>"),
    rss("<link>/café</link>").encode("cp1252"),
]


@pytest.mark.parametrize("feed", FEEDS, ids=range(len(FEEDS)))
def test_a_feed_lists_what_feedparser_finds(feed):
    body, url = feed if isinstance(feed, bytes) else feed.encode(), SITE + "/sitemap.xml"
    parsed = feedparser.parse(io.BytesIO(body), response_headers={"content-location": url})
    assert [entry.url for entry in entries(body)] == [resolve(url, entry.link) for entry in parsed.entries] != []


@pytest.mark.parametrize(
    "feed",
    [
        atom('<link rel="http://www.iana.org/assignments/relation/alternate" href="/a"/>'),
        atom('<link href="/a"/><link rel="enclosure">/no</link>'),
        f'<rdf:RDF><item rdf:about="{SITE}/a"><title>x</title></item>',
        rss(f"<link/><guid>{SITE}/a</guid>"),
    ],
    ids=["relation as an IRI", "enclosure as text", "rdf:about", "empty link"],
)
def test_the_specs_decide_where_feedparser_has_no_answer(feed):
    assert targets(feed)[0] == "/a"


def test_the_servers_charset_counts_if_the_file_declares_none():
    body = "<urlset><url><loc>/я</loc></url></urlset>"
    for encoding, served_as in [("cp1251", "windows-1251"), ("utf-8", "iso-8859-1")]:
        (entry,) = read_sitemap(SITE + "/", [body.encode(encoding)], f"text/xml; charset={served_as}")
        assert entry.url == SITE + "/%D1%8F"


def test_a_sitemap_that_is_listed_as_a_page_is_a_sitemap():
    urls = ["/sitemap-2.xml.gz", "/sitemaps/news.xml?page=1", "/sitemap.html", "/data.xml"]
    found = entries("<urlset>" + "".join(f"<url><loc>{url}</loc></url>" for url in urls) + "</urlset>")
    assert [entry.is_sitemap for entry in found] == [True, True, False, False]
