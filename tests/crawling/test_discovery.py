"""Links, scope, budgets, sitemaps and traps."""

import gzip
import io
import json

import pytest

from hostwise import HostwiseError
from tests.support.dns import RESOLVER, set_zone
from tests.support.fleet import finish, fleet_of
from tests.support.web import Reply, page, redirect

NAMED = "127.0.205.1"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with fleet_of(folder, dns=RESOLVER) as fleet:
        set_zone(folder, {"*": NAMED})
        yield fleet


def urlset(*urls):
    return Reply(body="<urlset>" + "".join(f"<url><loc>{url}</loc></url>" for url in urls) + "</urlset>")


def test_links_are_followed_to_the_depth_on_the_seeds_hosts(fleet, site):
    outside, second = site(), site()
    web = site(
        {"/": page("/a", "/a#top", outside.url(), second.url("/linked")), "/a": page("/", "/b"), "/b": page("/c")}
    )
    results = fleet.run([web.url(), second.url()], depth=2)
    assert set(results) == {web.url(), web.url("/a"), web.url("/b"), second.url(), second.url("/linked")}
    assert (results[web.url("/b")].depth, results[web.url("/b")].parent) == (2, web.url("/a"))
    assert len(web.hits()) == 3
    assert not outside.log


def test_depth_0_fetches_only_the_given_urls(fleet, site):
    web = site({"/": page("/a")})
    assert list(fleet.run([web.url()])) == [web.url()]


def test_raising_the_depth_goes_on_from_the_deepest_pages(fleet, site):
    other = site()
    web, crawl = site({"/": page("/a"), "/a": page(other.url("/b"))}), fleet.crawl()
    crawl.enqueue([web.url(), other.url()])
    counts = [len(finish(fleet.crawler.crawl(crawl.name, depth=depth))) for depth in (0, 1, 2)]
    assert counts == [2, 3, 4]
    assert web.paths() == ["/", "/", "/a", "/a"]


def test_widened_options_catch_up_on_a_finished_crawl(fleet, site):
    outside = site()
    web = site({"/": Reply(body=f'<img src=i.png><a href=/a></a><a href=/b></a><a href="{outside.url()}"></a>')})
    web.routes["/sitemap.xml"] = urlset(web.url("/listed"))
    crawl = fleet.crawl(depth=1, max_pages=2)
    crawl.enqueue([web.url()])
    assert finish(crawl)[web.url("/b")].outcome == "refused"
    assert crawl.retry(outcome="refused") == 0
    for option, url in [
        ({"max_pages": 9}, web.url("/b")),
        ({"requisites": True}, web.url("/i.png")),
        ({"sitemaps": True}, web.url("/listed")),
        ({"check_links": True}, outside.url()),
    ]:
        assert finish(fleet.crawler.crawl(crawl.name, **option))[url].outcome == "fetched"


def test_a_seed_that_waited_while_the_depth_was_raised_is_in_scope(fleet, site):
    web, crawl = site({"/docs/": page("a", "/b")}), fleet.crawl(scope="prefix")
    crawl.pause()
    crawl.enqueue([web.url("/docs/")])
    fleet.crawler.crawl(crawl.name, depth=1).resume()
    assert set(finish(crawl)) == {web.url("/docs/"), web.url("/docs/a")}


def test_a_link_check_goes_deeper_when_its_depth_is_raised(fleet, site):
    web = site({"*": lambda hit: Reply(body=f"<html><a href={hit.path}x></a>")})
    crawl = fleet.crawl(depth=1, check_links=True)
    crawl.enqueue([web.url()])
    assert len(finish(crawl)) == 3
    assert len(finish(fleet.crawler.crawl(crawl.name, depth=5))) == 7


def test_a_page_that_a_missing_image_redirects_to_is_still_followed(fleet, site):
    routes = {
        "/": Reply(body="<img src=i.png>"),
        "/i.png": redirect("/hub"),
        "/hub": Reply(body="<html><a href=/deep>"),
    }
    web = site(routes)
    assert web.url("/deep") in fleet.run([web.url()], depth=3, requisites=True)


def test_a_seeds_redirect_widens_the_scope_and_a_links_does_not(fleet, site):
    outside = site()
    www = site({"/": page("/a", "/away"), "/away": redirect(outside.url()), "/a": redirect("/b")})
    bare = site({"/": redirect(www.url(), 301)})
    crawl = fleet.crawl(depth=1)
    crawl.enqueue([bare.url()], meta={"id": 7})
    results = finish(crawl)
    assert (results[www.url()].depth, results[www.url()].meta) == (0, {"id": 7})
    assert (results[www.url("/b")].outcome, results[www.url("/b")].depth) == ("fetched", 1)
    assert results[outside.url()].outcome == "refused"
    assert not outside.log


def test_domain_scope_takes_in_subdomains_only(fleet, site):
    blog, other = site(address=NAMED, name="blog.shop.co.uk"), site(address=NAMED, name="other.co.uk")
    web = site({"/": page(blog.url(), other.url())}, address=NAMED, name="www.shop.co.uk")
    assert set(fleet.run([web.url()], depth=1, scope="domain")) == {web.url(), blog.url()}
    assert len(fleet.run([web.url()], depth=1, scope="any")) == 3


def test_prefix_scope_stays_under_the_seeds_folder(fleet, site):
    web = site({"/docs/index.html": page("a/b.html", "../blog/", "/docs-old/", "/docs/?q=/x/")})
    fleet.run([web.url("/docs/index.html")], depth=1, scope="prefix")
    assert web.paths() == ["/docs/index.html", "/docs/a/b.html", "/docs/?q=/x/"]


def test_include_and_exclude_apply_to_links_but_not_to_seeds(fleet, site):
    web = site({"/": page("/news/1", "/news/2?print=1", "/about")})
    fleet.run([web.url()], depth=1, include=["/news/"], exclude=["print="])
    assert web.paths() == ["/", "/news/1"]


def test_budgets_hold_exactly_and_account_for_the_rest(fleet, site):
    hosts = [site({"/": page(*(f"/{n}" for n in range(10)))}) for _ in range(3)]
    results = fleet.run([web.url() for web in hosts], depth=1, max_pages=12, max_pages_per_host=5)
    assert sum(len(web.hits()) for web in hosts) == 12
    assert max(len(web.hits()) for web in hosts) == 5
    assert len(results) == 33
    assert all("budget" in result.reason for result in results.values() if result.outcome != "fetched")


def test_a_type_filter_stores_only_those_types_but_still_follows_html(fleet, site):
    pdf, zip = (Reply(headers={"Content-Type": f"application/{kind}"}) for kind in ("pdf", "zip"))
    web = site({"/": page("/a.pdf", "/b.zip"), "/a.pdf": pdf, "/b.zip": zip})
    results = fleet.run([web.url()], depth=1, content_types=["application/pdf"])
    assert [url for url, result in results.items() if result.warc] == [web.url("/a.pdf")]
    assert (results[web.url("/b.zip")].outcome, results[web.url("/b.zip")].status) == ("refused", 200)


def test_requisites_are_fetched_from_any_host_even_at_the_last_depth(fleet, site):
    css = Reply(body="body { background: url(paper.png) }", headers={"Content-Type": "text/css"})
    cdn = site({"/site.css": css})
    web = site({"/": Reply(body=f'<link rel=stylesheet href="{cdn.url("/site.css")}"><img src=i.png><a href=/a>a</a>')})
    assert set(fleet.run([web.url()], requisites=True)) == {
        web.url(),
        web.url("/i.png"),
        cdn.url("/site.css"),
        cdn.url("/paper.png"),
    }


def test_nofollow_is_obeyed(fleet, site):
    meta = Reply(body='<meta name=robots content="noindex, nofollow"><a href=/x>x</a>')
    web = site({"/meta": meta, "/header": page("/y", X_Robots_Tag="nofollow")})
    assert len(fleet.run([web.url("/meta"), web.url("/header")], depth=1)) == 2


def test_tracking_parameters_can_be_stripped(fleet, site):
    web = site({"/": page("/a?utm_source=x&id=1", "/a?id=1&fbclid=2", "/a?id=1&sid=3")})
    crawl = fleet.crawl(depth=1, strip_tracking=True, strip_params=["sid"])
    crawl.enqueue([web.url("/?utm_medium=mail")])
    finish(crawl)
    assert web.paths() == ["/", "/a?id=1"]
    assert crawl.result(web.url("/?utm_medium=mail")).outcome == "fetched"


def test_traps_are_cut_off_with_a_reason(fleet, site):
    def trap(hit):
        return page(f"?day={len(web.log)}") if hit.path.startswith("/calendar") else page("loop/", "/" + "x" * 5000)

    web = site({"*": trap})
    results = fleet.run([web.url("/calendar"), web.url("/")], depth=1000, max_query_variants=20)
    reasons = [result.reason for result in results.values() if result.outcome == "refused"]
    assert len(reasons) == 3
    assert all(reason.startswith("trap: ") for reason in reasons)
    assert sum(path.startswith("/calendar?") for path in web.paths()) == 20


def test_a_link_that_was_set_aside_can_still_be_enqueued(fleet, site):
    web = site({"/": page("/a/a/a/a/a/a")})
    crawl = fleet.crawl(depth=1)
    crawl.enqueue([web.url()])
    assert finish(crawl)[web.url("/a/a/a/a/a/a")].outcome == "refused"
    assert crawl.enqueue([web.url("/a/a/a/a/a/a")]).accepted == 1
    finish(crawl)
    assert crawl.status().outcomes == {"fetched": 2}


def test_sitemaps_are_found_in_robots_txt_and_indexes_are_followed(fleet, site):
    web, outside = site(), site()
    index = (
        f"<sitemapindex><sitemap><loc>{web.url('/a.xml.gz')}</loc></sitemap><sitemap><loc>/index.xml</loc></sitemap>"
    )
    web.routes = {
        "/robots.txt": Reply(body=f"User-agent: *\nDisallow: /private\nSitemap: {web.url('/index.xml')}"),
        "/index.xml": Reply(body=index + "</sitemapindex>"),
        "/a.xml.gz": Reply(body=gzip.compress(urlset(web.url("/a"), web.url("/private"), outside.url()).body.encode())),
    }
    results = fleet.run([web.url()], sitemaps=True)
    assert web.paths() == ["/", "/index.xml", "/a.xml.gz", "/a"]
    assert results[web.url("/private")].outcome == "disallowed"
    assert not outside.log


def test_without_a_sitemap_line_sitemap_xml_is_tried(fleet, site):
    web = site()
    web.routes["/sitemap.xml"] = urlset(*web.urls(2500))
    results = fleet.run([web.url()], sitemaps=True, include=["/24..$"])
    assert len(results) == 2 + 100


def test_a_named_sitemap_sets_the_scope_and_a_bad_one_says_so(fleet, site):
    web = site({"/bad": Reply(body="<html><body>Not found</body></html>")})
    web.routes["/feed"] = Reply(body=f"<rss><channel><item><link>{web.url('/post')}</link></item></channel></rss>")
    crawl = fleet.crawl()
    crawl.enqueue_sitemaps([web.url("/feed"), web.url("/bad")])
    results = finish(crawl)
    assert results[web.url("/post")].outcome == "fetched"
    assert results[web.url("/bad")].reason.startswith("sitemap: ")


def test_endless_sitemap_indexes_stop(fleet, site):
    def deeper(hit):
        return Reply(body=f"<sitemapindex><sitemap><loc>{hit.path}x</loc></sitemap></sitemapindex>")

    web, crawl = site({"*": deeper}), fleet.crawl()
    crawl.enqueue_sitemaps([web.url("/x")])
    assert sum("nested" in (result.reason or "") for result in finish(crawl).values()) == 1
    assert len(web.hits()) < 10


def test_a_link_check_reports_broken_links_with_every_linking_page(fleet, site):
    outside = site({"/": page("/never"), "/gone": Reply(404)})
    links = (outside.url(), outside.url("/gone"), "/old")
    web = site({"/": page("/a", *links), "/a": page(*links), "/old": redirect("/broken"), "/broken": Reply(403)})
    for _ in range(2):
        crawl = fleet.crawl(depth=5, check_links=True)
        crawl.enqueue([web.url()])
        finish(crawl)
    assert outside.paths() == ["/", "/gone"] * 2

    crawl.export(report := io.BytesIO(), outcome="dead,http_error", linked_from=True)
    rows = {row["url"]: row["linked_from"] for row in map(json.loads, report.getvalue().splitlines())}
    assert rows[outside.url("/gone")] == [web.url(), web.url("/a")]
    assert rows[web.url("/broken")] == [web.url(), web.url("/a")]
    assert len(rows) == 2


@pytest.mark.parametrize("first", ["/posts.xml", "/filler"], ids=["in hand", "waiting"])
def test_a_sitemap_that_a_page_links_to_is_still_read(fleet, site, first):
    web = site({"/sitemap.xml": Reply(body="<sitemapindex><sitemap><loc>/posts.xml</loc></sitemap></sitemapindex>")})
    web.routes |= {"/": page(*(f"{first}?{n}" for n in range(20 * (first == "/filler"))), "/posts.xml")}
    web.routes["/posts.xml"] = urlset(web.url("/orphan"))
    results = fleet.run([web.url()], depth=5, sitemaps=True)
    assert results[web.url("/orphan")].outcome == "fetched"
    assert results[web.url("/posts.xml")].parent == web.url()
    assert len(web.hits("/posts.xml")) <= 2  # once, if it still waited when the index named it


def test_a_finished_seed_can_be_named_as_a_sitemap_once(fleet, site):
    web, crawl = site({"/feed": redirect("/feed.xml")}), fleet.crawl()
    web.routes["/feed.xml"] = Reply(body=web.url("/post"), headers={"Content-Type": "text/plain"})
    crawl.enqueue([web.url("/feed")], meta={"kept": 1})
    assert web.url("/post") not in finish(crawl)
    assert crawl.enqueue_sitemaps([web.url("/feed")]).accepted == 1
    results = finish(crawl)
    assert (results[web.url("/post")].outcome, results[web.url("/feed")].meta) == ("fetched", {"kept": 1})
    assert crawl.enqueue_sitemaps([web.url("/feed")]).duplicates == 1


def test_a_missing_sitemap_that_redirects_home_does_not_fetch_home_again(fleet, site):
    web, crawl = site({"/sitemap.xml": redirect("/home")}), fleet.crawl(sitemaps=True)
    crawl.enqueue([web.url("/home")])
    finish(crawl)
    crawl.refresh()
    assert finish(crawl)[web.url("/home")].outcome == "not_modified"
    assert len(web.hits("/home")) == 2


def test_a_sitemap_says_how_many_of_its_pages_are_out_of_scope(fleet, site):
    web, crawl = site({"/map": urlset(*site().urls(2))}), fleet.crawl()
    crawl.enqueue_sitemaps([web.url("/map")])
    assert finish(crawl)[web.url("/map")].reason == "sitemap: 2 of its pages are out of scope (--scope)"


def test_a_mended_page_leaves_the_broken_link_report(fleet, site):
    web = site({"/": [page("/gone", "/old", "/b"), page("/old", "/b")], "/b": page("/lost"), "*": Reply(404)})
    web.routes["/old"] = [redirect("/lost"), redirect("/b")]
    crawl = fleet.crawl(depth=5, check_links=True)
    crawl.enqueue([web.url()])
    finish(crawl)
    crawl.refresh()
    finish(crawl)
    crawl.export(report := io.BytesIO(), outcome="dead", linked_from=True)
    rows = {row["url"]: row["linked_from"] for row in map(json.loads, report.getvalue().splitlines())}
    assert rows == {web.url("/gone"): [], web.url("/lost"): [web.url("/b")]}


def test_a_link_check_names_malformed_links(fleet, site):
    web = site({"/": page("http://[bad", "mailto:me@example.org", "http://me:secret@a..test/")})
    result = fleet.run([web.url()], check_links=True)[web.url()]
    assert (result.outcome, result.reason) == ("fetched", "malformed links: http://[bad, http://***@a..test/")


def test_pages_get_through_a_consent_host_with_a_cookie_that_another_page_earned(fleet, site):
    consent = site(address=NAMED, name="consent.shop.test")
    web = site(address=NAMED, name="www.shop.test")
    web.routes["*"] = lambda hit: page() if hit.headers.get("Cookie") else redirect(consent.url(hit.path))
    consent.routes["*"] = lambda hit: redirect(web.url(hit.path), Set_Cookie="ok=1; Domain=shop.test; Path=/")
    consent.routes["/robots.txt"] = Reply(404, delay=0.5)  # meanwhile every page is sent there
    results = fleet.run(web.urls(4))
    assert len(consent.hits()) == 4
    assert {results[url].outcome for url in web.urls(4)} == {"fetched"}


def test_seeds_that_redirect_to_each_other_have_no_body(fleet, site):
    web, crawl = site({"/0": redirect("/1"), "/1": redirect("/0")}), fleet.crawl()
    crawl.enqueue(web.urls(2))
    finish(crawl)
    with pytest.raises(HostwiseError, match="redirects in a loop"):
        crawl.body(web.url("/0"))


@pytest.mark.parametrize("before", ["<body>", "<!--[if IE]><body><![endif]-->"])
def test_a_large_page_at_the_last_depth_is_sent_on_by_its_refresh(fleet, site, before):
    refresh = '<meta http-equiv=refresh content="0; url=/new">'
    web = site({"/old": Reply(body=f"<!doctype html>{before}{refresh}{'<p>words' * 3000}")})
    fleet.run([web.url("/old")])
    assert web.paths() == ["/old", "/new"]
