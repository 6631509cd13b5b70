"""Small sites that behave as real ones do, crawled by a real fleet."""

import gzip
import itertools
import json

import pytest

from tests.support.fleet import finish
from tests.support.web import Reply, page, redirect


@pytest.mark.parametrize(
    "robots_txt", ["User-agent: FooBot\nDisallow: /", "<html><body>User-agent: *<BR>\nDisallow: /<BR></body></html>"]
)
def test_a_ban_holds_by_the_bots_own_name_and_inside_html(fleet, site, robots_txt):
    web = site({"/robots.txt": Reply(body=robots_txt)})
    assert fleet.run([web.url()])[web.url()].outcome == "disallowed"
    assert not web.hits()


@pytest.mark.parametrize(("seed", "twin"), [("www.shop.test", "shop.test"), ("store.test", "www.store.test")])
def test_a_site_is_one_with_and_without_www(fleet, named_site, seed, twin):
    other, blog = named_site(twin), named_site(f"blog.{twin}")
    web = named_site(seed, {"/": page(other.url("/a"), blog.url())})
    assert set(fleet.run([web.url()], depth=1)) == {web.url(), other.url("/a")}


@pytest.mark.parametrize("send_on", [redirect, lambda url: page(Refresh=f"0; url={url}")], ids=["302", "refresh"])
def test_a_redirect_to_a_platform_leaves_strangers_pages_out(fleet, site, send_on):
    platform = site({"/our-club": page("/our-club/news", "/our-club?page=2", "/our-clubhouse", "/other-club", "/")})
    club = site({"/": send_on(platform.url("/our-club"))})
    fleet.run([club.url()], depth=3, scope="prefix")
    assert sorted(platform.paths()) == ["/our-club", "/our-club/news", "/our-club?page=2"]


@pytest.mark.parametrize("options", [{"strip_tracking": True}, {"strip_params": ["jsessionid"]}])
def test_a_new_session_id_in_every_link_costs_no_request(fleet, site, options):
    ids = itertools.count()
    web = site({"*": lambda hit: page(*(f"/{name};jsessionid={next(ids)}" for name in "abc"))})
    fleet.run([web.url()], depth=4, **options)
    assert sorted(web.paths()) == ["/", "/a", "/b", "/c"]


def test_a_refresh_header_is_followed_as_a_redirect_is(fleet, site):
    web = site({"/": page(Refresh="0; url=/start"), "/start": page("/deeper", Refresh="1800; url=/logout")})
    crawl = fleet.crawl()
    crawl.enqueue([web.url()], meta={"n": 1})
    start = finish(crawl)[web.url("/start")]
    assert (start.outcome, start.depth, start.parent, start.meta) == ("fetched", 0, web.url(), {"n": 1})
    assert web.paths() == ["/", "/start"]


def test_a_seeds_meta_refresh_moves_the_crawl_and_a_links_does_not(fleet, site):
    def moved(url):
        return Reply(body=f'<meta http-equiv=refresh content="0; url={url}">')

    stranger = site()
    new = site({"/": page("/a"), "/a": moved(stranger.url())})
    old = site({"/": moved(new.url())})
    assert set(fleet.run([old.url()], depth=2)) == {old.url(), new.url(), new.url("/a")}


def test_endless_refreshes_stop(fleet, site):
    numbers = itertools.count()
    web = site({"*": lambda hit: page(Refresh=f"0; url=/{next(numbers)}")})
    assert len(fleet.run([web.url()])) == 11


def test_lazy_images_and_preloaded_styles_are_requisites(fleet, site):
    html = '<img src="data:," data-src="/real.jpg" data-srcset="/real2.jpg 2x">'
    web = site({"/": Reply(body=html, headers={"Link": "</fonts.css>; rel=preload; as=style"})})
    fleet.run([web.url()], requisites=True)
    assert sorted(web.paths()) == ["/", "/fonts.css", "/real.jpg", "/real2.jpg"]


def test_sloppy_sitemaps_are_read_and_an_empty_one_says_so(fleet, site):
    web = site({"/empty.xml": Reply(body="<urlset></urlset>")})
    index = "".join(f"<sitemap>{web.url(path)}</sitemap>" for path in ("/pages.xml", "/empty.xml"))
    pages = f'<url><loc>{web.url("/en")}</loc><xhtml:link rel="alternate" hreflang="de" href="{web.url("/de")}"/></url>'
    web.routes["/sitemap.xml"] = Reply(body=f"<sitemapindex>{index}</sitemapindex>")
    web.routes["/pages.xml"] = Reply(body=f"<urlset>{pages}</urlset>")
    results = fleet.run([web.url()], sitemaps=True)
    assert {web.url("/en"), web.url("/de")} <= set(results)
    assert results[web.url("/empty.xml")].reason == "sitemap: it lists no URLs"


def test_the_links_of_an_undeclared_shift_jis_page_are_read_as_japanese(fleet, site):
    web = site({"/": Reply(body='<p>日本語のページです。<a href="/東京">東京の案内</a>'.encode("cp932"))})
    assert web.url("/%E6%9D%B1%E4%BA%AC") in fleet.run([web.url()], depth=1)


def test_a_cdns_hidden_address_is_no_broken_link(fleet, site):
    web = site({"/": page("/cdn-cgi/l/email-protection#ab12"), "*": Reply(404)})
    assert set(fleet.run([web.url()], depth=1, check_links=True)) == {web.url()}


def test_a_bare_name_is_tried_over_http_and_a_given_scheme_is_not(fleet, site):
    web = site()
    bare, explicit = (web.url(path).replace("http:", "https:") for path in ("/bare", "/explicit"))
    crawl = fleet.crawl()
    crawl.enqueue([bare.removeprefix("https://"), explicit])
    results = finish(crawl)
    assert (results[bare].outcome, results[bare].redirect_to) == ("redirected", web.url("/bare"))
    assert (results[web.url("/bare")].outcome, results[explicit].outcome) == ("fetched", "gave_up")
    assert web.paths() == ["/bare"]


def test_a_big_packed_page_and_a_big_sitemap_are_read_to_their_ends(fleet, site):
    padding = f"<!--{' ' * 500_000}-->"
    html = gzip.compress(f"<a href=/first>{padding}<a href=/last>".encode())
    web = site({"/": Reply(body=html, headers={"Content-Encoding": "gzip"})})
    web.routes["/sitemap.xml"] = Reply(body=f"<urlset>{padding}<url><loc>/listed</loc></url></urlset>")
    fleet.run([web.url()], depth=1, sitemaps=True)
    assert sorted(web.paths()) == ["/", "/first", "/last", "/listed", "/sitemap.xml"]


def test_a_list_sends_requests_and_names_a_guessed_encoding(fleet, site, tmp_path):
    web = site()
    lines = [
        {"url": web.url("/пример")},
        {"url": web.url("/api"), "method": "POST", "json": [1], "headers": {"X": "y"}},
    ]
    text = "\n".join(json.dumps(line, ensure_ascii=False) for line in lines)
    (tmp_path / "list").write_text(text, encoding="cp1251")
    assert "read as cp1251" in fleet.cli("enqueue", "--from", tmp_path / "list", "--name", "list").stderr
    finish(fleet.crawler.crawl("list"))
    (post,) = web.hits("/api")
    assert (post.method, post.body, post.headers["X"]) == ("POST", b"[1]", "y")
    assert web.hits("/%D0%BF%D1%80%D0%B8%D0%BC%D0%B5%D1%80")
