"""What a standing crawl keeps in Redis, round after round. The test takes the turns."""

import pytest
from msgspec.structs import replace

from hostwise._core.state import leases
from hostwise._core.state.files import Files
from hostwise._model.records import Entry, Verdict, stored_copy
from hostwise._watch import plan
from hostwise._watch.store import Watch
from hostwise._watch.visits import next_visit
from tests.state.conftest import bench, idle_fleet  # noqa: F401

URLS = [f"http://one.test/{number}" for number in range(50)]


@pytest.fixture
def crawl(bench):  # noqa: F811
    crawl = bench.fleet.crawl(change_history=20)
    crawl.watch(URLS, every="1h")
    crawl.bench = bench
    return crawl


def visit_all(crawl, version, handlers=(), outcome="fetched"):
    lease = crawl.bench.lease()
    verdict = Verdict(outcome, None, 200, 1, crawl.bench.state.now(), warc=("file", 0, 1), digest=version)
    shown = lease.peek(99)
    lease.commit([leases.end(queued, verdict)._replace(stages=handlers) for queued in shown])
    lease.release(0, b"")


def length(crawl, key):
    return crawl.bench.redis.llen(f"{crawl.bench.prefix}{key}:{crawl.id}")


def test_redis_stays_flat_and_each_urls_latest_change_is_kept(crawl):
    sizes = []
    for round in range(10, 20):
        visit_all(crawl, f"v{round}")
        keys = crawl.bench.redis.keys(f"*{crawl.id}*")
        sizes.append(sum(crawl.bench.redis.memory_usage(key, samples=0) for key in keys))
        crawl.refresh(urls=URLS[:40])
    assert max(sizes[1:]) < 1.1 * sizes[1]
    assert length(crawl, "log") == 50
    changes = list(crawl.changes())
    assert len(changes) == 50 + 20
    latest = {change.result.url: change.result.digest for change in changes}
    assert latest == dict.fromkeys(URLS[:40], "v19") | dict.fromkeys(URLS[40:], "v10")
    crawl.delete()
    assert not crawl.bench.redis.keys(f"*{crawl.id}*")


def test_a_result_keeps_only_what_it_needs_of_the_earlier_copy(crawl):
    visit_all(crawl, "v1")
    results = crawl.bench.state.results
    first = stored_copy(*results.find(crawl.id, Entry(URLS[0])))
    for outcome in ("not_modified", "gave_up", "not_modified"):
        crawl.refresh()
        visit_all(crawl, "v1", outcome=outcome)
        assert replace(stored_copy(*results.find(crawl.id, Entry(URLS[0]))), confirmed_at=None) == first
    crawl.refresh()
    visit_all(crawl, "v2")
    assert results.find(crawl.id, Entry(URLS[0]))[0].previous is None


def test_a_page_that_is_fetched_in_full_again_is_no_change_if_it_is_the_same(crawl):
    visit_all(crawl, "v1")
    crawl.retry(urls=URLS)
    visit_all(crawl, "v1")
    assert [change.kind for change in crawl.changes()] == ["new"] * 50


def test_a_page_has_one_job_however_often_it_changes(crawl):
    visit_all(crawl, "v1", ["index"])
    crawl.refresh()
    visit_all(crawl, "v2", ["index"])
    assert ([result.digest for result in crawl.results()], crawl.status().handling) == (["v2"] * 50, 50)


def test_a_result_that_arrives_while_the_former_moves_to_a_file_is_kept(crawl, monkeypatch):
    visit_all(crawl, "v1")
    crawl.refresh()

    def write_and_be_overtaken(*arguments):
        monkeypatch.undo()
        Files.write(*arguments)
        visit_all(crawl, "v2")

    monkeypatch.setattr(Files, "write", write_and_be_overtaken)
    crawl.compact()
    assert [result.digest for result in crawl.results()] == ["v2"] * 50
    crawl.refresh()
    visit_all(crawl, "v3")
    assert [result.digest for result in crawl.results()] == ["v3"] * 50


def test_urls_that_were_fetched_together_are_visited_apart(crawl):
    visit_all(crawl, "v1")
    state = crawl.bench.state
    waits = [next_visit(state, crawl.id, Entry(url)) - state.now() for url in URLS]
    assert 0.84 * 3600 < min(waits) < 0.95 * 3600
    assert 1.05 * 3600 < max(waits) < 1.16 * 3600


def test_an_old_lastmod_lengthens_the_first_wait_and_a_failure_teaches_nothing():
    watch, fetched = Watch(60.0, 86400.0), Verdict("fetched", at=1e9)
    plain, old = (plan.after_result(watch, Entry(URLS[0], lastmod=at), fetched, 0) for at in (None, 1e9 - 600_000))
    assert [plan.next_visit(one, fetched) - 1e9 for one in (plain, old)] == [60, 6000]
    assert plan.after_result(old, Entry(URLS[0]), fetched, 0) == old
    assert plan.after_result(old, Entry(URLS[0]), Verdict("gave_up", at=2e9), 0) == old
