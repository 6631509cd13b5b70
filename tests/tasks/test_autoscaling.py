"""Pools follow demand. tests/bench/autoscale.py measures how fast."""

import threading

import psutil

from hostwise._worker.autoscaler import Peaks
from tests.support.fleet import finish
from tests.support.processes import eventually
from tests.support.web import Reply
from tests.tasks.plain_celery import start_plain_worker


def test_a_peak_counts_at_once_and_is_forgotten_under_steady_traffic():
    peaks = Peaks(memory=10)
    wanted = {0: 2, 1: 200, 2: 3, 6: 50, 10: 3, 12: 3, 17: 3}
    assert [peaks.highest(slots, now) for now, slots in wanted.items()] == [2, 200, 200, 200, 200, 50, 3]


def slots(fleet):
    return sorted(worker.slots for worker in fleet.state.fleet.roll_call()[0])


def test_pools_grow_with_due_work_and_shrink_when_it_is_blocked_or_done(new_fleet, site, tmp_path):
    """One test for every kind of pool, so that they wait out the autoscaler's memory together."""
    may_answer, may_handle = threading.Event(), tmp_path / "go"
    held = {"*": lambda _: may_answer.wait(120) and Reply()}
    supervised, plain = new_fleet(workers=0), new_fleet(workers=0, hosts={"127.0.202.*": {"queue": "special"}})
    handling = new_fleet(
        workers=0, handlers={"slow": "tests.tasks.handlers:wait_for_file"}, options={"slow": {"file": may_handle}}
    )
    supervised.start_worker("--autoscale", "20,2")
    start_plain_worker(plain, "--autoscale", "20,2")
    handlers = psutil.Process(handling.start_worker("--stage", "slow", "--autoscale", "4,1").pid)
    handling.start_worker("--stage", "fetch", "--autoscale", "2,2")
    eventually(lambda: (slots(supervised), slots(plain), slots(handling)) == ([2], [2], [1, 2]), timeout=90)

    def handler_processes():
        return len(handlers.children()[0].children())

    busy = [site(held) for _ in range(25)]
    on_own_queue = [site(held, address=f"127.0.202.{number}") for number in range(1, 26)]
    blocked_crawl, finished_crawl, handled_crawl = supervised.crawl(), plain.crawl(), handling.crawl()
    blocked_crawl.enqueue(url for web in busy for url in web.urls(200))
    finished_crawl.enqueue(web.url() for web in on_own_queue)
    handled_crawl.enqueue(site().urls(12))
    for webs in (busy, on_own_queue):
        eventually(lambda webs=webs: sum(len(web.hits()) for web in webs) == 20)
    eventually(lambda: (slots(supervised), slots(plain), handler_processes()) == ([20], [20], 4))

    for web in busy:
        supervised.crawler.block(web.host, "1h")
    may_handle.touch()
    may_answer.set()
    assert len(finish(finished_crawl)) == 25
    assert len(finish(handled_crawl)) == 12
    eventually(lambda: (slots(supervised), slots(plain), handler_processes()) == ([2], [2], 1), timeout=90)
    assert blocked_crawl.status().waiting > 4000
    assert len(handling.run(site().urls(3))) == 3
    assert handled_crawl.status().failures == 0
