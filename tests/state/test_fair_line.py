"""Who gets the next slot, and a host's next start."""

from collections import Counter

from hostwise._core.state import leases
from hostwise._core.state.wakeups import Allowance


def seed(crawl, kind, hosts, pages=1):
    crawl.enqueue(f"http://{kind}-{host}.test/{page}" for host in range(hosts) for page in range(pages))


def next_kinds(bench, count):
    taken = (leases.Lease.take_next_due(bench.state, 0, 60) for _ in range(count))
    return [lease.host.partition("-")[0] for lease in taken]


def test_a_ticket_and_a_new_crawl_go_to_the_front_of_a_long_line(bench):
    seed(bench.fleet.crawl(), "bulk", 500)
    next_kinds(bench, 20)
    seed(bench.fleet.crawl(), "small", 1)
    bench.fleet.crawl().submit("http://ticket-0.test/")
    assert next_kinds(bench, 3) == ["ticket", "small", "bulk"]


def test_a_ticket_for_a_host_at_the_back_of_the_line_brings_it_forward(bench):
    seed(bulk := bench.fleet.crawl(), "bulk", 500, pages=2)
    next_kinds(bench, 20)
    bulk.submit("http://bulk-400.test/1")
    assert leases.Lease.take_next_due(bench.state, 0, 60).first_urls[0].entry.url == "http://bulk-400.test/1"


def test_crawls_get_equal_shares_whatever_their_sizes(bench):
    for kind, hosts in {"large": 1000, "medium": 100, "small": 30}.items():
        seed(bench.fleet.crawl(), kind, hosts)
    assert set(Counter(next_kinds(bench, 60)).values()) <= {18, 19, 20, 21, 22}


def test_a_flood_of_tickets_leaves_bulk_work_a_share_of_the_slots(bench):
    seed(bench.fleet.crawl(), "bulk", 100)
    flood = bench.fleet.crawl()
    for host in range(100):
        flood.submit(f"http://ticket-{host}.test/")
    assert 8 <= Counter(next_kinds(bench, 60))["bulk"] <= 20


def test_on_one_host_tickets_go_first_and_bulk_work_gets_every_fifth_start(bench):
    bench.fleet.crawl().enqueue((f"http://one.test/b{number}" for number in range(5)), priority=1000)
    flood = bench.fleet.crawl()
    for number in range(10):
        flood.submit(f"http://one.test/t{number}")
    starts = "".join(path[1] for path in bench.fetch(bench.lease()))
    assert starts.startswith("ttt")
    assert "ttttt" not in starts
    assert "bb" not in starts.rstrip("b")


def test_a_turn_is_told_of_a_ticket_before_its_next_start(bench):
    seed(crawl := bench.fleet.crawl(), "bulk", 1, pages=9)
    lease = bench.lease()
    assert lease.check_may_start(crawl.id, 0, 0, gives_way=True)[1] == 0
    bench.fleet.crawl().submit("http://bulk-0.test/wanted")
    assert lease.check_may_start(crawl.id, 0, 0, gives_way=True)[1] is leases.Denial.TICKET_WAITS
    assert bench.fetch(lease, most=1) == ["/wanted"]


def test_a_full_worker_is_sent_only_urgent_hosts_and_hands_others_back_to_their_place(bench):
    seed(bench.fleet.crawl(), "bulk", 50)
    next_kinds(bench, 5)
    bench.fleet.crawl().submit("http://ticket-0.test/")
    [urgent] = bench.state.wakeups.sweep([0], patience=600, allowance_of=lambda _: Allowance(0, 8)).wakeups
    [plain] = bench.state.wakeups.sweep([0], patience=600, allowance_of=lambda _: Allowance(2, 2)).wakeups
    taken = [leases.Lease.acquire(bench.state, w.host, w.generation, 60, "urgent") for w in (urgent, plain)]
    assert (taken[0].host, taken[1]) == ("ticket-0.test", "no room")
    assert leases.Lease.take_next_due(bench.state, 0, 60).host == plain.host


def test_a_full_worker_hears_of_a_crawl_that_stands_behind_hosts_which_were_handed_back(bench):
    seed(bench.fleet.crawl(), "large", 50)
    for wakeup in bench.state.wakeups.sweep([0], patience=600, allowance_of=lambda _: Allowance(12, 12)).wakeups:
        leases.Lease.acquire(bench.state, wakeup.host, wakeup.generation, 60, "none")
    seed(small := bench.fleet.crawl(), "small", 20)
    while bench.state.wakeups.sweep([0], patience=600, allowance_of=lambda _: Allowance(0, 50)).wakeups:
        pass
    in_line = bench.state.wakeups.sweep([0], patience=600, allowance_of=lambda _: Allowance(0, 0)).first_in_line[0]
    assert small.id in {waiting.crawl_id for waiting in in_line}
