"""The order in which a host's URLs come, and what that costs."""

import time
from datetime import timedelta

import pytest

from hostwise import Request
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state import leases
from hostwise._core.state.frontier import BATCH, CrawlDeleted, Ruling
from hostwise._core.state.repair import Repair
from hostwise._model.records import Entry, Role, StageFailure, Verdict
from hostwise._settings.model import Settings
from tests.support.processes import eventually

HOST = "one.test"


def url(path):
    return f"http://{HOST}{path}"


def spec_of(bench, crawl):
    return bench.state.crawls.find(crawl.name)


def test_a_request_is_not_shown_before_its_time_and_holds_up_no_other(bench):
    crawl, soon = bench.fleet.crawl(), time.time() + 4  # a busy machine must enqueue them all before then
    crawl.enqueue([Request(url("/tomorrow"), not_before=timedelta(days=1)), Request(url("/soon"), not_before=soon)])
    crawl.enqueue([url("/now"), Request(url("/past"), not_before=1)])
    lease, fetched = bench.lease(), []
    eventually(lambda: fetched.extend(bench.fetch(lease)) or len(fetched) == 3)
    assert time.time() >= soon
    assert fetched == ["/now", "/past", "/soon"]
    lease.release(0, b"")
    assert bench.wakeups() == []
    assert bench.state.hosts.read([HOST])[0].due_at == pytest.approx(time.time() + 86400, abs=60)


@pytest.mark.parametrize("again", [lambda crawl: crawl.retry(outcome="expired"), lambda crawl: crawl.refresh()])
def test_a_request_that_is_queued_again_keeps_its_time_and_its_body(bench, again):
    crawl, tomorrow = bench.fleet.crawl(), time.time() + 86400
    request = Request(url("/order"), method="POST", data="x", not_before=tomorrow, idempotent=True)
    crawl.enqueue([request])
    bench.fleet.crawler.crawl(crawl.name, time_limit="1ms").wait(60)
    assert again(crawl) == 1
    assert crawl.why(request).state == "waiting"
    assert crawl.why(url("/order")).state == "unknown"
    assert bench.state.hosts.read([HOST])[0].due_at == pytest.approx(tomorrow, abs=0.01)


def test_a_higher_priority_promotes_a_waiting_url_and_a_lower_one_does_not_demote_it(bench):
    crawl = bench.fleet.crawl()
    crawl.enqueue([url(f"/{n}") for n in range(4)], meta={"first": True})
    crawl.enqueue([url("/low")], priority=-200)
    crawl.enqueue([Request(url("/later"), not_before=timedelta(days=1))])
    post = Request(url("/post"), method="POST", data=b"\xff", priority=1)
    crawl.enqueue([post])
    assert crawl.enqueue([url("/2"), url("/later")], priority=300).duplicates == 2
    crawl.enqueue([url("/2"), url("/0")], priority=-1)
    crawl.enqueue([url("/low"), Request(url("/post"), method="POST", data=b"\xff", priority=400)], priority=200)
    assert bench.fetch(bench.lease()) == ["/post", "/2", "/low", "/0", "/1", "/3"]
    assert (crawl.result(url("/2")).meta, crawl.status().waiting) == ({"first": True}, 1)


@pytest.mark.parametrize(
    ("change", "left"),
    [(lambda q: leases.end(q, Verdict("fetched")), []), (lambda q: leases.move_to_back(q, q.entry), ["/0"])],
)
def test_a_url_that_is_promoted_while_in_hand_is_neither_lost_nor_fetched_twice(bench, change, left):
    crawl = bench.fleet.crawl()
    crawl.enqueue([url("/0"), url("/1")])
    lease = bench.lease()
    crawl.enqueue([url("/0")], priority=9)
    lease.commit([change(lease.first_urls[0])])
    assert bench.fetch(lease) == [*left, "/1"]
    assert (crawl.status().state, crawl.status().done) == ("finished", 2)
    assert not bench.redis.exists(f"{bench.prefix}backlog")


def test_crawls_of_one_priority_take_turns_and_a_held_one_comes_back(bench):
    crawls = {name: bench.fleet.crawl() for name in "abc"}
    for name, crawl in crawls.items():
        crawl.enqueue([url(f"/{name}{n}") for n in range(2)])
    crawls["b"].pause()
    lease = bench.lease()
    assert sorted(bench.fetch(lease)) == ["/a0", "/a1", "/c0", "/c1"]
    lease.release(0, b"")
    assert bench.wakeups() == []
    crawls["b"].resume()
    assert bench.fetch(bench.lease()) == ["/b0", "/b1"]


def test_a_turn_ends_the_urls_of_a_crawl_that_is_cancelled_under_it(bench):
    busy, cancelled = bench.fleet.crawl(), bench.fleet.crawl()
    busy.enqueue([url("/0"), url("/1")], priority=1)
    cancelled.enqueue([url("/x"), url("/y")])
    lease = bench.lease()
    cancelled.cancel()
    assert (lease.peek(1), lease.has_closed_crawl) == ([], True)
    lease.expire_closed()
    assert (cancelled.status().outcomes, busy.status().waiting) == ({"expired": 2}, 2)


def test_a_page_and_a_census_cost_the_same_however_many_crawls_share_the_host(bench):
    def costs(number):
        """A third of the crawls run, a third are paused, and a third wait for tomorrow."""
        for count in range(number):
            crawl = bench.fleet.crawl()
            not_before = time.time() + 86400 if count % 3 == 2 else None
            crawl.enqueue([Request(url(f"/{n}"), not_before=not_before) for n in range(40)])
            if count % 3 == 1:
                crawl.pause()
        lease = bench.lease()
        bench.fetch(lease, most=2 * number // 3)  # passes every lane once
        start = bench.commands()
        assert len(bench.fetch(lease, most=30)) == 30
        for_pages = bench.commands() - start
        lease.release(0, b"")
        start = bench.commands()
        census = bench.state.crawls.census()
        return for_pages, bench.commands() - start, census

    few, many = costs(9), costs(600)
    assert many[0] <= 1.1 * few[0]
    assert many[1] <= few[1]
    assert many[2].crawls == {"running": 406, "paused": 203, "halted": 0, "finished": 0}
    assert many[2].waiting == 609 * 40 - 6 - 400 - 60


def test_links_that_are_traps_dead_or_in_quarantine_spend_no_budget(bench):
    crawl = bench.fleet.crawl(max_pages=25, max_query_variants=5)
    links = [Entry(url(path), Role.LINK) for path in (*(f"/list?facet={n}" for n in range(100)), "/held")]
    dead = [Entry(url(f"/dead/{n}"), Role.LINK) for n in range(30)]
    items = [Entry(url(f"/item/{n}"), Role.LINK) for n in range(21)]
    bench.state.marks.mark_dead(dead, "HTTP 404", 3600)
    bench.fleet.crawler.quarantine([url("/held")])
    Admission(bench.state, Settings()).offer(CrawlRules(spec_of(bench, crawl)), [*links, *dead, *items], "page")

    fetched = bench.fetch(bench.lease())
    assert fetched == [*(f"/list?facet={n}" for n in range(5)), *(f"/item/{n}" for n in range(20))]
    assert crawl.status().outcomes == {"fetched": 25, "refused": 96, "dead": 30, "quarantined": 1}
    assert "--max-pages" in crawl.result(url("/item/20")).reason
    assert "trap" in crawl.result(url("/list?facet=99")).reason


@pytest.mark.parametrize(
    "lost", ["runnable", "lanes:*", "ready:*", "later:*", "hosts:* runnable", "woken resend", "leases"]
)
def test_waiting_urls_that_are_in_no_schedule_are_queued_again(bench, lost):
    crawl = bench.fleet.crawl()
    crawl.enqueue([*(url(f"/{n}") for n in range(50)), Request(url("/later"), not_before=timedelta(days=1))])
    if lost == "woken resend":
        bench.wakeups()
    elif lost == "leases":
        bench.lease()
    for pattern in lost.split():
        bench.redis.delete(*bench.redis.keys(bench.prefix + pattern))

    list(Repair(bench.state).round())
    if lost == "leases":
        assert bench.redis.zadd(f"{bench.prefix}leases", {HOST: 0}, xx=True, ch=True)
    assert [host.backlog for host in bench.fleet.crawler.hosts()] == [51]
    assert sorted(bench.fetch(bench.lease())) == sorted(f"/{n}" for n in range(50))
    assert bench.redis.zcard(*bench.redis.keys(f"{bench.prefix}later:*")) == crawl.status().waiting == 1


def test_the_repair_leaves_sound_state_alone_and_reads_no_url(bench):
    bench.fleet.crawl().enqueue(url(f"/{n}") for n in range(2000))
    lease, start = bench.lease(), bench.commands()
    list(Repair(bench.state).round())
    assert bench.commands() - start < 30
    assert bench.wakeups() == []
    assert bench.fetch(lease, most=2) == ["/0", "/1"]


def test_a_queued_id_that_is_not_waiting_does_not_hold_up_its_host(bench):
    bench.fleet.crawl().enqueue([url("/0")])
    bench.redis.lpush(*bench.redis.keys(f"{bench.prefix}ready:*"), b"stray")
    assert bench.fetch(bench.lease()) == ["/0"]


def test_an_offer_that_comes_after_its_crawl_was_deleted_leaves_no_headers(bench):
    with pytest.raises(CrawlDeleted):
        bench.state.frontier.admit("deleted", [Entry(url("/"), headers={"Authorization": "secret"})], "caller")
    assert not bench.redis.keys("*headers:*")


def test_the_next_due_host_can_be_taken_without_a_message(bench):
    crawl = bench.fleet.crawl()
    bench.fleet.crawler.block("blocked.test", "1h")
    for host in ("blocked.test", "first.test", "second.test"):
        crawl.enqueue([f"http://{host}/"])
        time.sleep(0.002)
    lease = leases.Lease.take_next_due(bench.state, 0, 60)
    assert [queued.entry.url for queued in lease.first_urls] == ["http://first.test/"]
    assert [wakeup.host for wakeup in bench.wakeups()] == ["second.test"]
    assert leases.Lease.take_next_due(bench.state, 0, 60) is None


def test_a_failure_from_before_a_resume_does_not_halt_again(bench):
    crawl = bench.fleet.crawl()
    crawl.enqueue([url("/")])
    crawl_id, began = spec_of(bench, crawl).id, bench.state.now() - 1
    failure = StageFailure("store", url("/"), "disk full", bench.state.now())
    assert bench.state.failures.halt(crawl_id, failure, began)
    assert (bench.wakeups(), bench.state.crawls.census().crawls["halted"]) == ([], 1)
    crawl.resume()
    assert not bench.state.failures.halt(crawl_id, failure, began)
    assert (crawl.status().state, len(bench.wakeups())) == ("running", 1)
    assert bench.state.failures.halt(crawl_id, failure, bench.state.now() + 1)
    assert crawl.status().state == "halted"


def test_a_full_batch_on_one_host_counts_each_url_once(bench):
    crawl, dead = bench.fleet.crawl(), Entry(url("/dead"))
    bench.state.marks.mark_dead([dead], "HTTP 404", 3600)
    crawl.enqueue([url("/known")])
    new = [Entry(url(f"/{n}")) for n in range(BATCH - 4)]
    entries = [*new, new[0], dead, dead, Entry(url("/known"))]
    declined, _ = bench.state.frontier.admit(spec_of(bench, crawl).id, entries, "caller")
    assert [ruling for _, ruling in declined] == [Ruling.DUPLICATE, Ruling.MARKED, Ruling.MARKED, Ruling.DUPLICATE]
    assert (crawl.status().waiting, crawl.status().outcomes) == (len(new) + 1, {})
