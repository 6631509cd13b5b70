"""The sweep's rules, on a real Redis with no worker."""

import time

import pytest

from hostwise._core.state.leases import Lease
from hostwise._core.state.wakeups import ETA_HORIZON_MS
from tests.support.processes import eventually

HOST = "one.test"


class Schedule:
    def __init__(self, fleet):
        self.fleet, self.state, self.crawl = fleet, fleet.state, fleet.crawl()
        self.redis, self.prefix = fleet.redis.client, fleet.state.database.prefixes[0]

    def add(self, *hosts, pages=1):
        self.crawl.enqueue(f"http://{host}/{page}" for host in hosts for page in range(pages))

    def sweep(self, patience=0):
        return self.state.wakeups.sweep([0], patience=patience)[0]

    def demand(self):
        figure = self.state.wakeups.sweep([0], patience=0)[1][0]
        assert figure == self.state.fleet.measure().demand["fetch"]
        return figure

    def acquire(self, wakeup, duration=60):
        return Lease.acquire(self.state, wakeup.host, wakeup.generation, duration)

    def resend_time(self):
        return self.redis.zscore(f"{self.prefix}resend", HOST) / 1000

    def make_resend_overdue(self, by=1):
        self.redis.zadd(f"{self.prefix}resend", {HOST: (time.time() - by) * 1000}, xx=True)


@pytest.fixture
def schedule(new_fleet):
    return Schedule(new_fleet(workers=0, partitions=1))


def test_a_host_has_one_live_wakeup_however_many_urls_it_gets(schedule):
    schedule.add(HOST, pages=50)
    [wakeup] = schedule.sweep()
    schedule.add(HOST, pages=100)
    assert schedule.sweep(patience=600) == []
    assert isinstance(schedule.acquire(wakeup), Lease)
    schedule.add(HOST, pages=150)
    assert schedule.sweep() == []


def test_a_doubled_or_old_message_is_stale(schedule):
    schedule.add(HOST)
    [first] = schedule.sweep()
    lease = schedule.acquire(first)
    assert schedule.acquire(first) == "stale"
    lease.release(0, b"")
    [second] = schedule.sweep()
    assert schedule.acquire(first) == "stale"
    assert isinstance(schedule.acquire(second), Lease)


def test_a_wait_within_the_horizon_is_an_eta_and_a_longer_one_stays_in_redis(schedule):
    near = schedule.fleet.crawler.block("near.test", ETA_HORIZON_MS / 2000)
    schedule.fleet.crawler.block("far.test", ETA_HORIZON_MS / 500)
    schedule.add("near.test", "far.test")
    [wakeup] = schedule.sweep()
    assert (wakeup.host, wakeup.is_ahead) == ("near.test", True)
    assert wakeup.due == pytest.approx(near.paused_until.timestamp(), abs=0.01)
    assert schedule.acquire(wakeup) == "not due"
    assert schedule.sweep() == []


def test_a_commit_counts_as_a_check_of_the_gate_only_while_it_is_open(schedule):
    schedule.add(HOST, pages=2)
    lease = schedule.acquire(*schedule.sweep())
    assert [queued.entry.url for queued in lease.first_urls] == [f"http://{HOST}/0", f"http://{HOST}/1"]
    opened_at, crawl_id = lease.seen_open
    assert crawl_id == schedule.crawl.id
    assert 0 < opened_at <= time.monotonic()

    schedule.fleet.crawler.block(HOST, 100)
    assert len(lease.peek(2)) == 2
    assert lease.seen_open[0] < opened_at


def test_lifting_a_block_replaces_the_eta(schedule):
    schedule.fleet.crawler.block(HOST, 100)
    schedule.add(HOST)
    [late] = schedule.sweep()
    schedule.fleet.crawler.unblock(HOST)
    [prompt] = eventually(schedule.sweep)
    assert prompt.due < late.due - 30
    assert schedule.acquire(late) == "stale"


def test_outstanding_wakeups_are_capped_and_demand_is_not(schedule):
    schedule.add(*(f"h{number}.test" for number in range(300)))
    wakeups = schedule.sweep()
    assert len(wakeups) == 128
    assert schedule.sweep(patience=600) == []
    for wakeup in wakeups[:5]:
        schedule.acquire(wakeup)
    assert len(schedule.sweep(patience=600)) == 5
    assert schedule.demand() == 300


def test_hosts_with_a_queue_of_their_own_are_demand_but_leave_the_cap_to_others(schedule):
    schedule.add(*(f"h{number}.test" for number in range(200)))
    for wakeup in schedule.sweep():
        schedule.state.wakeups.leave_uncapped(wakeup)
    assert len(schedule.sweep(patience=600)) == 200 - 128
    assert schedule.demand() == 200
    schedule.acquire(wakeup)
    assert schedule.demand() == 200


def test_a_wakeup_that_a_worker_holds_is_sent_again_only_when_the_fleet_changes(schedule):
    schedule.add(HOST)
    wakeups = schedule.sweep()
    schedule.make_resend_overdue()
    schedule.state.wakeups.hold(wakeups, 600)
    assert schedule.sweep() == []
    schedule.state.wakeups.hasten_resends()
    assert len(schedule.sweep()) == 1


def test_a_big_backlog_on_a_blocked_host_is_no_demand(schedule):
    schedule.add(HOST, pages=5000)
    assert schedule.demand() == 1
    schedule.fleet.crawler.block(HOST, "1h")
    assert schedule.demand() == 0


def test_a_lost_wakeup_is_sent_again_ever_more_slowly(schedule):
    schedule.add(HOST)
    [first] = schedule.sweep()
    waits = [round(schedule.resend_time() - first.due)]
    for _ in range(8):
        schedule.make_resend_overdue()
        [again] = schedule.sweep()
        assert again.generation == first.generation
        waits.append(round(schedule.resend_time() - again.due))
    assert waits == [4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert isinstance(schedule.acquire(again), Lease)


def test_resends_wait_while_the_queues_are_slow(schedule):
    schedule.add(HOST)
    schedule.sweep()
    schedule.make_resend_overdue(by=10)
    assert schedule.sweep(patience=60) == []
    assert len(schedule.sweep(patience=5)) == 1


@pytest.mark.parametrize("has_own_queue", [False, True])
@pytest.mark.parametrize("is_all_lost", [False, True])
def test_a_change_in_the_fleet_ends_the_wait_for_a_resend(schedule, has_own_queue, is_all_lost):
    schedule.add(HOST)
    [wakeup] = schedule.sweep()
    if has_own_queue:
        schedule.state.wakeups.leave_uncapped(wakeup)
    schedule.state.wakeups.hasten_resends(is_all_lost=is_all_lost)
    assert [again.host for again in schedule.sweep(patience=60)] == [HOST]


def test_an_expired_lease_frees_its_host_and_fences_its_holder(schedule):
    schedule.add(HOST)
    old = schedule.acquire(*schedule.sweep(), duration=0.01)
    new = schedule.acquire(*eventually(schedule.sweep))
    assert schedule.state.database.run(old.renewal()) == b"lease lost"
    assert not old.release(0, b"")
    assert schedule.state.database.run(new.renewal()) == b"renewed"


def test_a_lease_can_be_kept_and_handed_back_while_redis_is_out_of_memory(schedule):
    schedule.add(HOST)
    lease = schedule.acquire(*schedule.sweep())
    schedule.redis.config_set("maxmemory", 1)
    assert schedule.state.database.run(lease.renewal()) == b"renewed"
    assert lease.release(1, b"")
