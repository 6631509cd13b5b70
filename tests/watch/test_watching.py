"""Standing crawls on a real fleet."""

import gzip
import itertools
import time
from datetime import UTC, datetime

import pytest

from hostwise import Request, UsageError
from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import Reply, gaps

PATIENCE = 60
OFTEN = "300ms"
XML = {"Content-Type": "application/xml"}


def handler(page):
    with open(f"{page.crawl}.handled", "a") as file:
        print(page.text[:20], file=file)


def price_of(page):
    return page.json()["price"]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with fleet_of(tmp_path_factory.mktemp("fleet"), handlers={"note": "tests.watch.test_watching:handler"}) as fleet:
        yield fleet


@pytest.fixture
def new_crawl(fleet):
    crawls = []
    yield lambda **options: crawls.append(fleet.crawl(**options)) or crawls[-1]
    for crawl in crawls:
        crawl.delete()


def tagged(body):
    etag = f'"{body}"'
    return lambda hit: (
        Reply(304, b"") if hit.headers["If-None-Match"] == etag else Reply(body=body, headers={"ETag": etag})
    )


def more_visits(web, path, count=2):
    before = len(web.hits(path))
    eventually(lambda: len(web.hits(path)) >= before + count, PATIENCE)


def kinds(crawl, url):
    return [change.kind for change in crawl.changes() if change.result.url == url]


def handled(fleet, crawl):
    return (fleet.folder / f"{crawl.name}.handled").read_text().splitlines()


def stays_unvisited(web, path, *, while_visiting):
    """A visit may have been queued already."""
    more_visits(*while_visiting)
    before = len(web.hits(path))
    more_visits(*while_visiting, 3)
    return len(web.hits(path)) == before


def test_a_page_is_new_changes_goes_and_comes_back(fleet, new_crawl, site):
    web, crawl = site({"/": tagged("one")}), new_crawl()
    assert crawl.watch([web.url(), web.url("/clock"), "no URL"], every=OFTEN, meta={"n": 1}).accepted == 2
    for count, route in enumerate((tagged("two"), Reply(404), tagged("two"), None), 1):
        eventually(lambda count=count: len(kinds(crawl, web.url())) == count, PATIENCE)
        more_visits(web, "/")
        web.routes["/"] = route or web.routes["/"]
    assert kinds(crawl, web.url()) == ["new", "changed", "gone", "new"]
    assert 304 in {hit.status for hit in web.hits("/")}
    assert min(gaps(web.hits("/"))) > 0.3 * 0.8
    eventually(lambda: "It is watched, and its next visit is at" in str(crawl.why(web.url())))

    assert crawl.unwatch([web.url(), web.url("/never")]) == 1
    assert stays_unvisited(web, "/", while_visiting=(web, "/clock"))
    crawl.unwatch(web.url("/clock"))
    crawl.wait(PATIENCE)
    assert [text for text in handled(fleet, crawl) if text != "ok"] == ["one", "two", "two"]
    changes = list(crawl.changes())
    assert [change.result.status for change in changes if change.result.url == web.url()] == [200, 200, 404, 200]
    assert all(change.result.meta == {"n": 1} for change in changes)
    assert [len(list(crawl.changes(after=change.cursor))) for change in changes] == [4, 3, 2, 1, 0]


def test_a_blocked_host_delays_only_itself_and_its_last_copy_stays_readable(fleet, new_crawl, site):
    blocked, other, crawl = site({"/": Reply(body="kept")}), site(), new_crawl()
    crawl.watch([blocked.url(), Request(other.url(), method="POST", data="q")], every=OFTEN)
    eventually(lambda: crawl.result(blocked.url()), PATIENCE)
    fleet.crawler.block(blocked.host, "1h")
    eventually(lambda: crawl.why(blocked.url()).state == "waiting", PATIENCE)
    more_visits(other, "/", 3)
    assert {(hit.method, hit.body) for hit in other.hits()} == {("POST", b"q")}
    assert crawl.body(blocked.url()) == b"kept"
    assert crawl.submit(blocked.url()).get(0).status == 200
    assert sorted(result.url for result in crawl.results()) == sorted([blocked.url(), other.url()])


def test_wait_returns_when_nothing_is_due_and_a_known_url_keeps_its_last_visit(new_crawl, site):
    web, crawl = site({"/gone": Reply(404)}), new_crawl()
    elsewhere = new_crawl()
    elsewhere.submit(web.url("/gone")).get(PATIENCE)
    crawl.submit(web.url("/known")).get(PATIENCE)
    for _ in range(2):
        crawl.watch(map(web.url, ("/known", "/new", "/gone")), every="1h")
        assert crawl.wait(PATIENCE).outcomes == {"fetched": 2, "dead": 1}
    assert sorted(web.paths()) == ["/gone", "/gone", "/known", "/new"]
    assert [(change.kind, change.result.url) for change in crawl.changes()] == [
        ("new", web.url("/new")),
        ("gone", web.url("/gone")),
    ]
    crawl.watch([web.url("/known")], every=OFTEN)
    more_visits(web, "/known")


def test_a_paused_crawl_visits_nothing_until_it_resumes(new_crawl, site):
    web, clock, crawl = site(), site(), new_crawl()
    new_crawl().watch([clock.url()], every=OFTEN)
    crawl.watch([web.url()], every=OFTEN)
    more_visits(web, "/")
    crawl.pause()
    assert stays_unvisited(web, "/", while_visiting=(clock, "/"))
    crawl.resume()
    more_visits(web, "/")


def test_with_a_range_a_page_that_changes_is_visited_more_often(new_crawl, site):
    numbers = itertools.count()
    web, crawl = site({"/busy": lambda hit: Reply(body=str(next(numbers)))}), new_crawl()
    crawl.watch([web.url("/busy"), web.url("/still")], every=("200ms", "1h"))
    more_visits(web, "/busy", 16)
    assert 2 <= len(web.hits("/still")) <= 12


def test_a_feed_brings_in_new_urls_which_are_fetched_once(new_crawl, site):
    def feed(*paths):
        items = "".join(f"<item><link>{web.url(path)}</link></item>" for path in paths)
        return Reply(body=f'<?xml version="1.0"?><rss><channel>{items}</channel></rss>', headers=XML)

    web, crawl = site(), new_crawl()
    web.routes["/feed"] = [feed("/1"), feed("/1"), feed("/2", "/1")]
    crawl.watch([web.url("/feed")], every=OFTEN)
    eventually(lambda: kinds(crawl, web.url("/2")) == ["new"], PATIENCE)
    more_visits(web, "/feed")
    assert [path for path in web.paths() if path != "/feed"] == ["/1", "/2"]


def test_an_indexs_sitemaps_are_watched_and_a_newer_lastmod_brings_a_visit(new_crawl, site):
    def sitemap(**dates):
        urls = "".join(
            f"<url><lastmod>{at}</lastmod><loc>{web.url('/' + name)}</loc></url>" for name, at in dates.items()
        )
        return Reply(
            body=gzip.compress(f"<urlset>{urls}</urlset>".encode()), headers={"Content-Type": "application/gzip"}
        )

    web, crawl = site({"/a": [Reply(body="one"), Reply(body="two")]}), new_crawl()
    index = f"<sitemapindex><sitemap><loc>{web.url('/part.xml.gz')}</loc></sitemap></sitemapindex>"
    web.routes |= {"/index.xml": tagged(index), "/part.xml.gz": sitemap(a="2020-01-01", b="2020-01-01", c="soon")}
    crawl.enqueue_sitemaps([web.url("/index.xml")])
    crawl.wait(PATIENCE)
    crawl.watch([web.url("/index.xml"), web.url("/clock")], every=OFTEN)
    more_visits(web, "/part.xml.gz")
    web.routes["/part.xml.gz"] = sitemap(a=datetime.now(UTC).isoformat(), b="2020-01-01", c="2999-01-01", d="")
    eventually(lambda: kinds(crawl, web.url("/a")) == ["changed"], PATIENCE)
    more_visits(web, "/part.xml.gz")
    assert [len(web.hits(path)) for path in ("/a", "/b", "/c", "/d")] == [2, 1, 1, 1]
    crawl.unwatch([web.url("/index.xml")])
    assert stays_unvisited(web, "/part.xml.gz", while_visiting=(web, "/clock"))


@pytest.mark.parametrize(
    ("fingerprint", "template"),
    [("p.price", '<p class="price">{}</p>{}'), ("tests.watch.test_watching:price_of", '{{"price": {}, "token": {}}}')],
)
def test_a_rotating_token_is_no_change(fleet, new_crawl, site, fingerprint, template):
    tokens, prices = itertools.count(), [5]
    web = site({"/": lambda hit: Reply(body=template.format(prices[-1], next(tokens))), "/odd": Reply(body="odd")})
    crawl = new_crawl(fingerprint=fingerprint)
    crawl.watch([web.url()], every=OFTEN)
    more_visits(web, "/", 3)
    prices.append(6)
    more_visits(web, "/", 3)
    crawl.unwatch([web.url()])
    crawl.wait(PATIENCE)
    assert (kinds(crawl, web.url()), len(handled(fleet, crawl))) == (["new", "changed"], 2)
    assert crawl.result(web.url()).outcome == "not_modified"
    assert crawl.body(web.url()).decode() in {template.format(6, token) for token in range(next(tokens) - 1)}
    odd = crawl.submit(web.url("/odd")).get(PATIENCE)
    assert (odd.outcome, odd.reason.endswith("so any change to the body counts")) == ("fetched", True)


def test_bad_arguments_are_named(new_crawl):
    crawl = new_crawl()
    for every in ("often", 0, ("1h", "1m"), ("1m", "2m", "3m"), None, "1m..", []):
        with pytest.raises(UsageError, match="bad every"):
            crawl.watch(["http://one.test/"], every=every)
    with pytest.raises(UsageError, match="not a cursor of this crawl"):
        crawl.changes(after="0123456789-1")
    with pytest.raises(UsageError, match="neither a CSS selector nor"):
        new_crawl(fingerprint="p[")
    assert (crawl.status().waiting, list(crawl.changes())) == (0, [])


@pytest.mark.parametrize("runs_out_of_time", [False, True])
def test_a_blocked_host_keeps_no_other_from_its_refreshes(fleet, new_crawl, site, runs_out_of_time):
    blocked, other, crawl = site({"/": Reply(body="kept")}), site(), new_crawl()
    crawl.enqueue([blocked.url(), other.url()])
    finish(crawl)
    fleet.crawler.block(blocked.host, "1h")
    for visits in (2, 3, 4):
        assert crawl.refresh() == (2 if visits == 2 or runs_out_of_time else 1)
        eventually(lambda: crawl.status().waiting == 1, PATIENCE)
        assert (len(other.hits()), crawl.body(blocked.url())) == (visits, b"kept")
        if runs_out_of_time:
            fleet.crawler.crawl(crawl.name, time_limit="1ms").wait(PATIENCE)


def test_refresh_takes_urls_a_host_and_an_age(new_crawl, site):
    one, two, crawl = site({"/0": [Reply(), Reply(body="other")]}), site(), new_crawl()
    crawl.enqueue([*one.urls(3), *two.urls(2)])
    finish(crawl)
    time.sleep(0.5)
    started = time.time()
    assert crawl.refresh(urls=[one.url("/0"), two.url("/0"), one.url("/unknown")], host=one.host) == 1
    assert (crawl.refresh(urls=[]), crawl.refresh(older_than="1h"), crawl.refresh(host=two.host)) == (0, 0, 2)
    finish(crawl)
    assert crawl.refresh(older_than=time.time() - started + 0.25) == 2
    finish(crawl)
    assert [len(web.hits(path)) for web in (one, two) for path in ("/0", "/1")] == [2] * 4
    assert [(change.kind, change.result.url) for change in crawl.changes()] == [("changed", one.url("/0"))]
