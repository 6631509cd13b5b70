"""Hosts that share a group wait in line, and cost nothing while they do."""

import time

from hostwise._core.state.leases import GroupLease
from tests.support.processes import eventually


def arrive(bench, wakeup):
    """A turn's first step. Returns both leases, or None if the host now waits in line."""
    lease = bench.acquire(wakeup)
    group = GroupLease(bench.state.database, "192.0.2.1", lease, 60, 0)
    if group.acquire() is not None:
        return lease, group
    lease.release(0, b"")
    time.sleep(0.002)  # places in line go by the millisecond
    return None


def leave(bench, lease, group, wait=0):
    bench.fetch(lease)
    lease.release(0, b"", [group.release(wait)])


def line_up(bench, *crawls):
    """Each crawl has one host. The first gets the group."""
    for number, crawl in enumerate(crawls):
        crawl.enqueue([f"http://h{number}.test/"])
    holder, *others = [arrive(bench, wakeup) for wakeup in sorted(bench.wakeups(), key=lambda wakeup: wakeup.host)]
    assert not any(others)
    return holder


def test_hosts_sleep_until_they_are_called_in_order(bench):
    crawl = bench.fleet.crawl()
    holder = line_up(bench, *[crawl] * 8)
    assert [host.limited_by for host in bench.fleet.crawler.hosts("h5.test")] == ["group"]
    for number in range(1, 8):
        assert bench.wakeups() == []
        assert bench.state.fleet.measure().demand["fetch"] == 1
        leave(bench, *holder)
        [called] = bench.wakeups()
        assert called.host == f"h{number}.test"
        holder = arrive(bench, called)
    leave(bench, *holder)
    assert (bench.wakeups(), crawl.status().done) == ([], 8)
    assert not bench.redis.keys(f"{bench.prefix}line*")


def test_nobody_is_called_long_before_the_groups_next_start_and_a_newcomer_goes_to_the_back(bench):
    crawl = bench.fleet.crawl()
    leave(bench, *line_up(bench, crawl, crawl), wait=600)
    crawl.enqueue(["http://new.test/"])
    [newcomer] = bench.wakeups()
    assert (newcomer.host, arrive(bench, newcomer), bench.wakeups()) == ("new.test", None, [])
    assert bench.redis.zrange(f"{bench.prefix}line:192.0.2.1", 0, -1) == [b"h1.test", b"new.test"]


def test_hosts_that_cannot_come_are_passed_over_at_once(bench):
    crawl, cancelled = bench.fleet.crawl(), bench.fleet.crawl()
    holder = line_up(bench, crawl, cancelled, cancelled, crawl, crawl)
    cancelled.cancel()
    bench.fleet.crawler.block("h3.test", "1h")
    leave(bench, *holder)
    assert [wakeup.host for wakeup in bench.wakeups()] == ["h4.test"]


def test_a_call_that_is_lost_or_late_stalls_nobody(bench):
    crawl = bench.fleet.crawl()
    leave(bench, *line_up(bench, crawl, crawl, crawl))
    [late] = bench.wakeups()
    [next_one] = eventually(bench.wakeups)
    assert (late.host, next_one.host) == ("h1.test", "h2.test")
    assert arrive(bench, late)
    assert not arrive(bench, next_one)
