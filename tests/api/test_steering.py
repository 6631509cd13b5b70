"""Pausing, cancelling, deleting, retrying, refreshing, and moving results to files."""

import subprocess
import sys

import pytest
from warcio import ArchiveIterator

from hostwise import Crawler, HostwiseError, UsageError
from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import Reply, page, redirect

SLOW = "127.0.207.1"
MONDAY = "Mon, 05 Jan 2026 10:00:00 GMT"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with fleet_of(tmp_path_factory.mktemp("fleet"), hosts={SLOW: {"politeness": {"delay": 0.1}}}) as fleet:
        yield fleet


def test_a_paused_crawl_stops_while_another_on_the_same_host_goes_on(fleet, site):
    web, crawl = site(address=SLOW), fleet.crawl()
    crawl.enqueue(web.urls(15))
    eventually(web.hits)
    crawl.pause()
    fleet.run([web.url("/other")])
    before = len(web.hits())
    fleet.run([web.url("/another")])
    assert len(web.hits()) == before + 1
    assert crawl.status().state == "paused"
    assert "paused" in str(crawl.why(web.url("/14")))
    crawl.resume()
    assert len(finish(crawl)) == 15
    assert len(web.hits()) == 17


def test_two_crawls_of_one_host_take_turns(fleet, site):
    web, crawls = site(), [fleet.crawl(), fleet.crawl()]
    web.routes["*"] = Reply(delay=0.002)
    fleet.crawler.block(web.host, "1h")
    for name, crawl in zip("ab", crawls, strict=True):
        crawl.enqueue(web.url(f"/{name}{n}") for n in range(40))
    fleet.crawler.unblock(web.host)
    for crawl in crawls:
        finish(crawl)
    assert {path[1] for path in web.paths()[:30]} == {"a", "b"}


def test_cancel_accounts_for_every_url(fleet, site):
    web, crawl = site(address=SLOW), fleet.crawl()
    crawl.enqueue(web.urls(3000))
    eventually(web.hits)
    crawl.cancel()
    assert len(finish(crawl)) == 3000
    assert crawl.status().outcomes == {"fetched": len(web.hits()), "expired": 3000 - len(web.hits())}


def test_cancel_does_not_wait_for_another_crawl_on_the_same_host(fleet, site):
    web, cancelled, busy = site(address=SLOW), fleet.crawl(), fleet.crawl()
    busy.enqueue(web.urls(2000), priority=1)
    cancelled.enqueue(web.url(f"/cancelled/{n}") for n in range(1200))
    eventually(web.hits)
    cancelled.cancel()
    assert cancelled.wait(20).outcomes == {"expired": 1200}
    busy.delete()


def test_a_refresh_after_a_finished_one_takes_everything_and_forgets_old_redirects(fleet, site):
    web, crawl = site({"/a": redirect("/b")}), fleet.crawl()
    crawl.enqueue([web.url("/a")])
    finish(crawl)
    crawl.refresh()
    finish(crawl)
    crawl.pause()
    crawl.enqueue([web.url("/new")])
    web.routes = {"/b": redirect("/a")}
    assert crawl.refresh() == 2
    crawl.resume()
    assert [finish(crawl)[web.url(path)].outcome for path in ("/a", "/b")] == ["fetched", "redirected"]


def test_delete_leaves_no_key_and_frees_the_name(fleet, site):
    web, crawl = site({"*": page("/a?b")}, address=SLOW), fleet.crawl(depth=1, max_pages=999)
    crawl.enqueue(web.urls(500))
    eventually(lambda: crawl.status().done)
    crawl.compact()
    crawl.delete()
    eventually(lambda: not fleet.redis.client.keys(f"*{crawl.id}*"))
    assert not list((fleet.out / "results").glob(f"{crawl.id}/*"))
    assert all(host.backlog == 0 for host in fleet.crawler.hosts(SLOW))
    with pytest.raises(HostwiseError, match="deleted"):
        crawl.enqueue([web.url()])
    assert fleet.crawler.crawl(crawl.name).enqueue([web.url("/0")]).accepted == 1
    finish(fleet.crawler.crawl(crawl.name))


def test_retry_by_outcome_host_or_url_replaces_the_result(fleet, site):
    one, two = (site({"/0": [Reply(403), Reply()], "/1": [Reply(404), Reply()]}) for _ in range(2))
    crawl = fleet.crawl()
    crawl.enqueue(one.urls(3) + two.urls(3))
    finish(crawl)
    assert crawl.retry(outcome=["http_error", "dead"], host=one.host) == 2
    assert crawl.wait(60).outcomes == {"fetched": 4, "http_error": 1, "dead": 1}
    assert crawl.retry(urls=[one.url("/2"), one.url("/unknown")]) == 1
    assert crawl.retry(host=two.host) == 3
    assert [result.outcome for result in finish(crawl).values()] == ["fetched"] * 6
    assert len(one.hits("/2")) == 2
    with pytest.raises(UsageError, match="no outcome is called 'gone'"):
        crawl.retry(outcome="gone")


def test_refresh_sends_validators_and_writes_revisits(fleet, site):
    def validated(header, value, reply):
        return lambda hit: Reply(304, b"") if hit.headers.get(header) == value else reply

    web = site(
        {
            "/etag": validated("If-None-Match", '"v1"', Reply(body="tagged", headers={"ETag": '"v1"'})),
            "/date": validated("If-Modified-Since", MONDAY, Reply(headers={"Last-Modified": MONDAY})),
            "/changed": [page(), page("/new")],
            "/back": [Reply(404), Reply()],
        }
    )
    crawl = fleet.crawl(depth=1)
    crawl.enqueue(map(web.url, ["/etag", "/date", "/same", "/changed", "/back"]))
    finish(crawl)
    assert crawl.refresh() == 5
    results = {url.removeprefix(web.origin): result for url, result in finish(crawl).items()}
    assert {path: (result.outcome, result.status) for path, result in results.items()} == {
        "/etag": ("not_modified", 304),
        "/date": ("not_modified", 304),
        "/same": ("not_modified", 200),
        "/changed": ("fetched", 200),
        "/new": ("fetched", 200),
        "/back": ("fetched", 200),
    }
    for record in (results["/etag"].warc, results["/same"].warc):
        with (fleet.out / record.file).open("rb") as file:
            file.seek(record.offset)
            assert next(ArchiveIterator(file)).rec_type == "revisit"
    subprocess.run([sys.executable, "-m", "warcio.cli", "check", fleet.out / record.file], check=True)

    crawl.refresh()
    assert crawl.wait(60).outcomes == {"not_modified": 6}
    assert [hit.status for hit in web.hits("/etag")] == [200, 304, 304]
    assert crawl.body(web.url("/etag")) == b"tagged"


def test_a_refresh_that_was_cut_short_goes_on_and_keeps_its_validators(fleet, site):
    early, late, crawl = site(), site(), fleet.crawl()
    crawl.enqueue([early.url(), late.url()])
    finish(crawl)
    fleet.crawler.block(late.host, "1h")
    crawl.refresh()
    eventually(lambda: crawl.status().done == 1)
    fleet.crawler.crawl(crawl.name, time_limit="1ms").wait(60)
    assert crawl.body(late.url()) == b"ok"
    fleet.crawler.unblock(late.host)
    assert crawl.refresh() == 1
    assert crawl.wait(60).outcomes == {"not_modified": 2}
    assert len(early.hits()) == 2


def test_results_moved_to_files_read_the_same_from_anywhere(fleet, site, tmp_path):
    web, crawl = site(), fleet.crawl()
    crawl.enqueue(web.urls(700), meta={"n": 1})
    before = finish(crawl)
    assert crawl.compact() == 700
    assert not fleet.redis.client.keys(f"*log:{crawl.id}")
    assert crawl.enqueue(web.urls(701)).duplicates == 700
    crawl.retry(urls=[web.url("/300")])
    crawl.wait(60)

    with Crawler(redis=fleet.redis.url, out=tmp_path) as elsewhere:
        after = finish(remote := elsewhere.crawl(crawl.name))
        assert remote.result(web.url("/600")) == before[web.url("/600")]
        assert remote.body(web.url("/600")) == b"ok"
    assert {url for url in after if after[url] != before.get(url)} == {web.url("/300"), web.url("/700")}


def test_workers_move_results_to_files_when_storage_is_shared(new_fleet, site):
    fleet, web = new_fleet(storage={"shared": True, "results_in_redis": 160}), site()
    crawl = fleet.crawl()
    crawl.enqueue(web.urls(50))
    before = finish(crawl)
    eventually(lambda: not fleet.redis.client.keys("*log:*"), timeout=60)
    assert finish(crawl) == before


def test_why_says_what_a_url_waits_for_and_until_when(fleet, site):
    web, crawl = site({"/1": Reply(404)}), fleet.crawl()
    blocked = fleet.crawler.block(web.host, "2h", reason="they asked us to")
    crawl.enqueue(web.urls(2))
    why = crawl.why(web.url("/1"))
    assert (why.state, why.until) == ("waiting", blocked.paused_until)
    assert "blocked (they asked us to)" in str(why)
    assert crawl.why(web.url("/never")).state == "unknown"
    fleet.crawler.unblock(web.host)
    finish(crawl)
    assert "is dead: HTTP 404" in str(crawl.why(web.url("/1")))
