"""Queues that are deeper than Redis should hold."""

import random

import pytest

from hostwise import Crawler, Request
from hostwise._api.arguments import request_of
from hostwise._core.frontier import budget
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state import leases
from hostwise._core.state.repair import Repair
from hostwise._model.records import Verdict
from hostwise._watch.visits import queue_due
from tests.support.fleet import fleet_of
from tests.support.processes import eventually

HOST, MANY = "one.test", 3000
PATHS = [f"/{number}" for number in range(MANY)]


def url(path):
    return f"http://{HOST}{path}"


@pytest.fixture(scope="module")
def idle_fleet(tmp_path_factory):
    storage = {"shared": True, "waiting_in_redis": 2000, "results_in_redis": 500}
    with fleet_of(tmp_path_factory.mktemp("fleet"), workers=0, partitions=1, storage=storage) as fleet:
        yield fleet


@pytest.fixture
def crawl(bench):
    crawl = bench.fleet.crawl()
    assert crawl.enqueue(map(url, PATHS), meta={"first": True}).accepted == MANY
    bench.state.memory.make_room()
    assert bench.redis.hlen(f"{bench.prefix}urls:{crawl.id}") < 100
    return crawl


def files_of(bench, crawl):
    return sorted(bench.fleet.out.glob(f"queues/{crawl.id}/*"))


def fetch_all(bench):
    lease, paths, changes = bench.lease(), [], []
    while shown := lease.commit(changes, then_peek=200):
        paths += [queued.entry.url.removeprefix(url("")) for queued in shown]
        changes = [leases.end(queued, Verdict("fetched")) for queued in shown]
    lease.release(0, b"")
    return paths


def test_a_crawl_that_fits_has_no_file_and_no_bucket(bench):
    (crawl := bench.fleet.crawl()).enqueue(map(url, PATHS[:2000]))
    bench.state.memory.make_room()
    assert (files_of(bench, crawl), bench.redis.keys("*seen:*")) == ([], [])


def test_urls_come_back_in_order_and_their_files_go(bench, crawl):
    more = [f"/more/{number}" for number in range(100)]
    receipt = crawl.enqueue(map(url, [*PATHS[::7], *more]))
    assert (receipt.accepted, receipt.duplicates) == (100, len(PATHS[::7]))
    assert [host.backlog for host in bench.fleet.crawler.hosts()] == [MANY + 100]
    assert fetch_all(bench) == [*PATHS, *more]
    crawl.compact()
    assert (files_of(bench, crawl), bench.redis.exists(f"{bench.prefix}urls:{crawl.id}")) == ([], 0)
    assert crawl.enqueue(map(url, PATHS)).duplicates == MANY
    assert crawl.result(url("/2999")).meta == {"first": True}
    assert {bench.redis.object("encoding", key) for key in bench.redis.keys("*seen:*:*")} <= {b"listpack", b"ziplist"}
    crawl.delete()
    assert bench.redis.keys(f"*{crawl.id}*") == []


def test_why_a_ticket_and_a_promotion_reach_an_overflowed_url(bench, crawl):
    assert "2500 URLs" in str(crawl.why(url("/2500")))
    promoted = random.Random(1).sample(PATHS, 50)
    assert crawl.enqueue(map(url, promoted), priority=5, meta={"first": False}).duplicates == 50
    ticket = crawl.submit(url(wanted := next(path for path in PATHS[::-1] if path not in promoted)))
    bench.state.memory.make_room()
    assert fetch_all(bench) == [wanted, *promoted, *(path for path in PATHS if path not in (wanted, *promoted))]
    assert crawl.wait(60).outcomes == {"fetched": MANY}
    assert ticket.get(60).outcome == "fetched"
    assert all(result.meta == {"first": True} for result in crawl.results())


def test_a_promotion_costs_the_same_in_a_queue_of_any_length(bench):
    crawl = bench.fleet.crawl()
    crawl.enqueue(map(url, PATHS[:1900]))
    bench.redis.config_resetstat()
    crawl.enqueue(map(url, PATHS[1000:1900:9]), priority=1)
    assert "cmdstat_lrem" not in bench.redis.info("commandstats")
    assert fetch_all(bench)[:100] == PATHS[1000:1900:9]


def test_a_client_that_cannot_read_the_files_still_promotes(bench, crawl, tmp_path):
    [file] = files_of(bench, crawl)
    file.rename(tmp_path / "away")
    with Crawler(redis=bench.fleet.redis.url, out=tmp_path) as client:
        assert client.crawl(crawl.name).enqueue([url("/2000")], priority=1).duplicates == 1
        assert client.crawl(crawl.name).why(url("/2001")).state == "waiting"
        (tmp_path / "away").rename(file)
    assert fetch_all(bench) == ["/2000", *(path for path in PATHS if path != "/2000")]


def test_a_url_that_overflows_while_a_turn_has_it_is_committed(bench):
    crawl = bench.fleet.crawl()
    crawl.enqueue(map(url, PATHS[:100]))
    shown = (lease := bench.lease()).peek(50)
    assert bench.state.overflow.spill(crawl.id, 0, [(f"{crawl.id}/0", HOST)], 0, 1) == 92
    lease.commit([leases.end(queued, Verdict("fetched")) for queued in shown[:49]])
    lease.commit([leases.move_to_back(shown[49], shown[49].entry)])
    assert bench.fetch(lease) == [*PATHS[50:100], "/49"]


@pytest.mark.parametrize("is_in_mid_turn", [False, True])
def test_a_cancellation_ends_every_url_and_a_resume_queues_it(bench, crawl, is_in_mid_turn):
    lease = is_in_mid_turn and bench.lease()
    crawl.cancel()
    if lease:
        lease.expire_closed()
        lease.release(0, b"")
    assert (crawl.status().outcomes, crawl.status().waiting) == ({"expired": MANY}, 0)
    assert sorted(result.url for result in crawl.results()) == sorted(map(url, PATHS))
    crawl.resume()
    assert fetch_all(bench) == PATHS


def test_a_deletion_leaves_nothing_and_the_host_to_others(bench, crawl):
    bench.fleet.crawl().enqueue([url("/other")])
    crawl.delete(erase=True)
    assert (files_of(bench, crawl), bench.redis.keys(f"*{crawl.id}*")) == ([], [])
    assert not bench.redis.exists(f"{bench.prefix}tails")
    assert [host.backlog for host in bench.fleet.crawler.hosts()] == [1]


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"x" * 10**6)])
def test_a_lost_file_is_named_with_its_urls_which_can_be_enqueued_again(bench, crawl, damage):
    [file] = files_of(bench, crawl)
    crawl.enqueue([url("/last")])
    damage(file)
    name, held = f"queues/{crawl.id}/{file.name}", MANY - 10
    if not file.exists():
        assert any(f"{name} ({held:,} waiting URLs)" in finding.message for finding in bench.fleet.crawler.doctor())
    assert fetch_all(bench) == [*PATHS[:10], "/last"]
    [failure] = crawl.failures()
    assert f"{name} is lost, and it held {held:,} waiting URLs" in failure.error
    assert (crawl.status().state, bench.fleet.crawler.hosts()) == ("finished", [])
    assert crawl.enqueue(map(url, PATHS)).accepted == held


def test_a_lost_list_is_put_together_from_the_files(bench, crawl):
    lease = bench.lease()
    assert bench.fetch(lease, most=20) == PATHS[:20]
    lease.release(0, b"")
    start = bench.commands()
    list(Repair(bench.state).round())
    assert bench.commands() - start < 30
    bench.redis.delete(*bench.redis.keys("*ready:*"))
    list(Repair(bench.state).round())
    assert [host.backlog for host in bench.fleet.crawler.hosts()] == [MANY - 20]
    assert sorted(fetch_all(bench)) == sorted(PATHS[20:])


def test_a_requests_body_and_headers_come_back_with_it(bench, crawl):
    posts = [Request(url("/post"), method="POST", data=b"\xff%d" % n, headers={"X-Token": "secret"}) for n in range(99)]
    crawl.enqueue(posts)
    bench.state.memory.make_room()
    assert len(files_of(bench, crawl)) == 2
    fetch_all(bench)
    assert crawl.result(posts[-1]).outcome == "fetched"
    assert bench.state.frontier.headers_of(crawl.id, crawl.lookup.as_stored(request_of(posts[-1]))) == {
        "X-Token": "secret"
    }


def test_a_budget_beyond_what_redis_remembers_of_it_stays_exact(bench):
    crawl = bench.fleet.crawl(max_pages=21_000)
    paths = [f"/{number}" for number in range(21_010)]
    assert crawl.enqueue(map(url, paths)).accepted == 21_000
    assert crawl.enqueue(map(url, paths[:5])).duplicates == 5
    assert bench.redis.zcard(f"hw1:{{meta}}:budget_latest:{crawl.id}") == 20_000
    gone = [leases.end(queued, Verdict("dead")) for queued in bench.lease().peek(3)]
    for _ in range(2):  # as after a crash
        budget.settle(bench.state, CrawlRules(crawl.runs.spec()), gone)
    assert crawl.enqueue(map(url, paths[21_000:])).accepted == 3


def test_watched_urls_are_visited_again_after_their_queue_file_is_lost(bench):
    (crawl := bench.fleet.crawl()).watch(map(url, PATHS[:2100]), every="100ms")
    fetch_all(bench)
    crawl.refresh()
    bench.state.memory.make_room()
    eventually(lambda: not (queue_due(bench.state) or bench.redis.exists(f"{bench.prefix}visits:{crawl.id}")))
    for file in files_of(bench, crawl):
        file.unlink()
    assert len(fetch_all(bench)) < 100
    eventually(lambda: not queue_due(bench.state) and crawl.status().waiting == 2100, timeout=20)
