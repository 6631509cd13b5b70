"""Where a crawl goes, where it does not, and how it says so."""

import gzip
import itertools

import pytest

from hostwise import Request
from hostwise._core.frontier.link_checks import long_block
from hostwise_backoff._inner import Block, Gate
from tests.real_web.conftest import SLOW_TO_FORGIVE
from tests.support.fleet import finish, hostwise
from tests.support.processes import eventually
from tests.support.web import Reply, page, redirect


def moved(url, padding=""):
    return Reply(body=f'{padding}<meta http-equiv=refresh content="0;URL={url}">')


def urlset(*urls):
    return Reply(body="<urlset>" + "".join(f"<url><loc>{url}</loc></url>" for url in urls) + "</urlset>")


def test_a_listed_page_that_only_sends_a_browser_on_is_followed(fleet, site):
    packed = Reply(body=gzip.compress(moved("/file", " " * 9000).body.encode()), headers={"Content-Encoding": "gzip"})
    pdf = Reply(headers={"Content-Type": "application/pdf"})
    web = site({"/": moved("/site"), "/site": page("/no"), "/packed": packed, "/file": pdf})
    assert set(fleet.run([web.url()])) == {web.url(), web.url("/site")}
    assert fleet.run([web.url("/packed")], content_types="application/pdf")[web.url("/file")].outcome == "fetched"


def test_frames_are_pages_within_the_depth_and_requisites_beyond_it(fleet, site):
    web = site({"/": Reply(body='<frame src=menu><iframe srcdoc="<a href=inner>"></iframe>')})
    web.routes["/menu"] = Reply(body="<img src=i.png><a href=a>")
    crawl = fleet.crawl(requisites=True, check_links=True)
    crawl.enqueue([web.url()])
    assert set(finish(crawl)) == set(map(web.url, ["/", "/menu", "/inner", "/i.png"]))
    web.routes["/menu"] = Reply(body="<a href=a>")
    assert finish(fleet.crawler.crawl(crawl.name, depth=2))[web.url("/a")].outcome == "fetched"


LINKS = page("/docs/a", "/docs/v1.2/b", "/docs/guide/c", "/shop")
EVERYTHING = {"/docs/a", "/docs/v1.2/b", "/docs/guide/c"}
# A seed, its redirects, and the links that are followed.
PREFIXES = [
    (["/docs", "/docs/"], EVERYTHING),
    (["/docs/", "/docs"], EVERYTHING),
    (["/docs"], EVERYTHING),
    (["/docs", "/docs?lang=en", "/docs/start"], EVERYTHING),
    (["/docs/v1.2", "/docs/v1.2/"], {"/docs/v1.2/b"}),
    (["/docs/guide"], {"/docs/guide/c"}),
    (["/docs/intro"], EVERYTHING),
    (["/docs/intro", "/docs/intro?1", "/docs/intro?2"], EVERYTHING),
    (["/docs/intro", "/docs/guide/start"], EVERYTHING),
    (["/intro.html"], EVERYTHING | {"/shop"}),
]


def test_a_prefix_is_the_folder_that_the_seed_means(fleet, site):
    webs = [site({a: redirect(b) for a, b in itertools.pairwise(hops)} | {hops[-1]: LINKS}) for hops, _ in PREFIXES]
    crawl = fleet.crawl(depth=1, scope="prefix")
    crawl.enqueue([web.url(hops[0]) for web, (hops, _) in zip(webs, PREFIXES, strict=True)])
    finish(crawl)
    crawl.refresh()
    finish(crawl)
    assert [(hops, set(web.paths()) - set(hops)) for web, (hops, _) in zip(webs, PREFIXES, strict=True)] == PREFIXES


def test_sitemaps_are_found_in_a_seeds_folders_and_by_its_link(fleet, site):
    routes = {
        "/en/sitemap.xml": urlset("/en/a"),
        "/de": redirect("/de/"),
        "/de/sitemap.xml": urlset("/de/sitemap-2.xml"),
        "/de/sitemap-2.xml": urlset("/de/b"),
        "/docs/v2/intro.html": Reply(body="<link rel=sitemap href=../map>"),
        "/docs/map": urlset("/docs/c"),
        "/docs/v2/sitemap.xml": urlset("/docs/v2/d"),
    }
    web = site(routes)
    fleet.run(map(web.url, ["/en/", "/de", "/docs/v2/intro.html"]), sitemaps=True)
    assert {"/en/a", "/de/b", "/docs/c", "/docs/v2/d"} <= set(web.paths())


def test_a_named_feed_stands_for_its_folder(fleet, site):
    web, crawl = site({"/blog/feed": urlset("/blog/a", "/shop")}), fleet.crawl(scope="prefix")
    crawl.enqueue_sitemaps([web.url("/blog/feed")])
    assert set(finish(crawl)) == {web.url("/blog/feed"), web.url("/blog/a")}


def test_a_link_check_ends_though_hosts_keep_it_waiting(fleet, site):
    stubborn = site({"*": Reply(429)}, address=SLOW_TO_FORGIVE)
    later = Reply(429, headers={"Retry-After": "3600"})
    for_an_hour, at_robots_txt, images = site({"*": later}), site({"/robots.txt": later}), site({"*": later})
    briefly = site({"/": [Reply(429, headers={"Retry-After": "1"}), Reply()]})
    radio = site({"/": Reply(headers={"Content-Type": "audio/mpeg", "Content-Length": ""})})
    first = [url for host in (stubborn, for_an_hour, at_robots_txt) for url in host.urls(3)]

    def once_it_is_blocked(hit):
        eventually(
            lambda: (
                all(map(crawl.result, stubborn.urls(3))) and not fleet.state.hosts.read([SLOW_TO_FORGIVE])[0].is_active
            )
        )
        return page(stubborn.url("/late"), "/away")

    web = site({"/next": once_it_is_blocked, "/away": redirect(stubborn.url("/led"))})
    web.routes["/"] = Reply(body=f"{page(*first, briefly.url(), radio.url(), '/next').body}<img src={images.url()}>")
    crawl = fleet.crawl(depth=2, check_links=True, requisites=True)
    crawl.enqueue([web.url()])
    results = finish(crawl)
    for url in [*first, images.url(), stubborn.url("/late"), stubborn.url("/led")]:
        assert (results[url].outcome, results[url].reason[:12]) == ("gave_up", "not checked:"), url
        assert "429" in results[url].reason
    assert len(stubborn.hits()) == 1
    assert results[briefly.url()].outcome == results[radio.url()].outcome == "fetched"


@pytest.mark.parametrize(("until", "failing_since", "is_long"), [(110, 100, False), (110, 70, True), (99, 1, False)])
def test_short_blocks_add_up(until, failing_since, is_long):
    gate = Gate(100, Block(98, until, 0, "HTTP 429", 0, failing_since), None, 0, 0, 0, 0)
    assert bool(long_block(gate)) == is_long


def test_a_strict_scope_holds_handlers_requests_and_their_redirects(fleet, site):
    outside, led_to = site(), site()
    web = site({"/away": redirect(led_to.url()), "/moved": moved(led_to.url("/2"))})
    wanted = [Request("/api", method="POST"), "/away", "/moved", "/private", Request(outside.url(), method="POST")]
    crawl = fleet.crawl(strict_scope=True, exclude="private")
    crawl.enqueue([web.url(), web.url("/private/seed")])
    finish(crawl)
    receipt = crawl.page(web.url()).enqueue(wanted)
    results = finish(crawl)
    assert (receipt.accepted, len(receipt.rejected)) == (3, 2)
    assert sorted(web.paths()) == ["/", "/api", "/away", "/moved", "/private/seed"]
    assert not outside.log + led_to.log
    assert "--strict-scope" in results[outside.url()].reason

    loose = fleet.crawler.crawl(crawl.name, strict_scope=False)
    assert loose.page(web.url()).enqueue(wanted).accepted == 2
    assert finish(loose)[outside.url()].outcome == "fetched"


def test_why_names_what_kept_links_from_being_followed(fleet, site):
    outside = site()
    routes = {
        "/": page("/nofollow", "/text", "/shell", "/a", "/a/private", "/other", outside.url()),
        "/nofollow": page("/a/hidden", X_Robots_Tag="nofollow"),
        "/text": Reply(body="<a href=/a>", headers={"Content-Type": "text/plain"}),
        "/a": page("/a/deep"),
    }
    web, crawl = site(routes), fleet.crawl(depth=2, exclude="private", include="/(nofollow|text|shell|a)")
    crawl.enqueue([web.url()])
    finish(crawl)
    for url, causes in {
        web.url(): ["1 link out of the scope (--scope host)", "1 link ruled out by --exclude", "1 link matching no"],
        web.url("/nofollow"): ["says nofollow", "robots.obey"],
        web.url("/text"): ["it is text/plain"],
        web.url("/shell"): ["no link to another page", "--render"],
        web.url("/a/deep"): ["last depth (--depth 2)"],
        web.url("/a/private"): ["matches --exclude"],
        web.url("/other"): ["matches no --include"],
        web.url("/a/hidden"): [web.url("/nofollow"), "says nofollow"],
        outside.url(): ["out of the scope"],
    }.items():
        lines = " ".join(crawl.why(url).lines)
        assert all(cause in lines for cause in causes), lines

    web.log.clear()
    finish(fleet.crawler.crawl(crawl.name, exclude=(), include=(), scope="any"))
    assert (sorted(web.paths()), outside.paths()) == (["/", "/a/private", "/other"], ["/"])


def test_a_crawl_that_nofollow_has_ended_says_so_and_goes_on_when_told_not_to_obey(site, tmp_path):
    web = site({"/": Reply(body="<meta name=robots content=nofollow><a href=/a>")})
    command = ["crawl", web.url(), "--depth", 2, "--allow-private", "--delay", 0]
    assert f"Links not followed on {web.url()}: it says nofollow" in hostwise(*command, cwd=tmp_path).stdout
    assert "says nofollow" not in hostwise(*command, "--set", "robots.obey=false", cwd=tmp_path).stdout
    assert web.paths() == ["/", "/", "/a"]
