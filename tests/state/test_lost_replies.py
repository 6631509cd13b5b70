"""A client that loses a reply sends its call again. Here every script runs twice, and only the second reply arrives."""

import pytest
from redis import ConnectionError

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import Script
from hostwise._core.state import leases
from hostwise._model.records import Entry, Verdict
from hostwise._settings.model import Quarantine

URLS = [f"http://one.test/{number}" for number in range(100)]


@pytest.fixture
def twice(bench, monkeypatch):
    submit = Database.submit
    monkeypatch.setattr(Database, "submit", lambda self, calls: submit(self, calls) and submit(self, calls))
    return bench


def test_a_receipt_counts_new_urls_as_new(twice):
    crawl = twice.fleet.crawl(max_pages=90)
    receipt = crawl.enqueue([*URLS, URLS[0]])
    assert (receipt.accepted, receipt.duplicates, len(receipt.rejected)) == (90, 1, 10)
    assert crawl.enqueue(URLS[:90]).duplicates == 90
    twice.fleet.crawler.crawl(crawl.name, time_limit="1ms").wait(60)
    assert crawl.retry(outcome="expired") == crawl.status().waiting == 90


def test_a_batch_whose_offer_failed_after_it_got_through_is_counted_once(bench, monkeypatch):
    crawl, submit, failures = bench.fleet.crawl(), Database.submit, []

    def fail_once(self, calls):
        replies = submit(self, calls)
        if calls[0].script.name == "admit" and not failures:
            failures.append(calls)
            raise ConnectionError
        return replies

    def slow_source():
        yield from URLS[:40]
        while not failures:  # the flush of a silent source meets the error
            bench.redis.blpop(["nothing"], 0.05)
        yield from URLS[40:]

    monkeypatch.setattr(Database, "submit", fail_once)
    receipt = crawl.enqueue(slow_source())
    assert (receipt.accepted, receipt.duplicates) == (100, 0)


def test_strikes_counters_and_forgotten_marks_count_once(twice):
    marks, entry = twice.state.marks, Entry(URLS[0])
    assert [marks.strike(entry, "crash", Quarantine(failures=3), None) for _ in range(3)] == [False, False, True]
    assert marks.forget([entry], "quarantine") == 1
    twice.state.fleet.count({"responses": 5})
    assert twice.state.fleet.measure().totals["responses"] == 5


def test_a_commit_changes_nothing_twice(bench, request):
    crawl = bench.fleet.crawl()
    crawl.enqueue(URLS[:3])
    lease = bench.lease()
    first, second, _ = lease.peek(3)
    request.getfixturevalue("twice")
    crawl.enqueue_sitemaps(URLS[:1])
    ahead = lease.commit(
        [leases.end(q, Verdict("fetched"))._replace(stages=["index"]) for q in (first, second)], then_peek=3
    )
    assert [(q.entry.url, q.entry.is_also_sitemap) for q in ahead] == [(URLS[2], False), (URLS[0], True)]
    assert (crawl.status().done, crawl.status().handling, crawl.status().waiting) == (1, 1, 2)


def test_a_script_reads_its_arguments_by_name(bench):
    text = "-- args: word, n:number, is_on:flag\n-- args: maybe:optional\n-- rest: rows(a, b:number)\n"
    script = Script("echo", text + "return {word, n + 1, is_on, maybe == nil, #rows, rows[2].a, rows[2].b * 2}")
    call = script("key", word="x", n=2, is_on=False, maybe=None, rows=[("p", 1), ("q", 4)])
    assert bench.state.database.run(call) == [b"x", 3, None, 1, 2, b"q", 8]
    with pytest.raises(TypeError, match=r"echo\.lua takes"):
        script("key", word="x")
