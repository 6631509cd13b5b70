"""A handler's pool ends the right processes when it shrinks. Celery's command stands in for the autoscaler's timing."""

import contextlib

import psutil
import pytest

from tests.support.fleet import finish
from tests.support.processes import eventually
from tests.tasks.plain_celery import celery_app_of, start_plain_worker


class GatedPool:
    def __init__(self, new_fleet, folder, size):
        self._folder = folder
        self.fleet = new_fleet(
            workers=0, handlers={"gated": "tests.tasks.handlers:Gated"}, options={"gated": {"folder": folder}}
        )
        self.fleet.start_worker("--stage", "fetch")
        queues = ",".join(self.fleet.crawler._deployment.settings.queues_of("gated"))
        worker = start_plain_worker(self.fleet, "-c", size, "-Q", queues, "-n", "gated@test", pool="prefork")
        self._worker, self._control = psutil.Process(worker.pid), celery_app_of(self.fleet).control
        eventually(lambda: self._control.ping(["gated@test"]), timeout=90)

    def ask(self, command):
        (reply,) = self._control.broadcast(command, destination=["gated@test"], reply=True, timeout=60)
        return reply["gated@test"]

    def allow(self, step):
        (self._folder / f"may-{step}").touch()

    def that_are(self, step):
        return {int(file.name.partition("-")[2]) for file in self._folder.glob(f"{step}-*")}

    def processes(self):
        return {child.pid for child in self._worker.children()}


@pytest.fixture
def gated_pool(new_fleet, tmp_path):
    yield lambda size: GatedPool(new_fleet, tmp_path, size)
    for step in ("handle", "close"):
        (tmp_path / f"may-{step}").touch()


@pytest.fixture
def used_pool(gated_pool, site):
    """Three idle processes, each of which has a handler to close."""
    pool = gated_pool(3)
    crawl = pool.fleet.crawl()
    crawl.enqueue(site().urls(3))
    eventually(lambda: len(pool.that_are("handling")) == 3)
    pool.allow("handle")
    finish(crawl)
    return pool


@contextlib.contextmanager
def suspended(pid):
    process = psutil.Process(pid)
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def test_a_second_shrink_ends_a_second_process_and_lets_the_first_finish_closing(used_pool, site):
    pool = used_pool

    for leaving in (1, 2):
        eventually(lambda: "ok" in pool.ask("pool_shrink"))  # refused while a last wake-up keeps a process busy
        eventually(lambda leaving=leaving: len(pool.that_are("closing")) == leaving)
    pool.allow("close")

    eventually(lambda: len(pool.processes()) == 1)
    assert pool.that_are("closed") == pool.that_are("handling") - pool.processes()
    assert len(pool.fleet.run(site().urls(3))) == 3


def test_a_process_that_is_slow_to_leave_is_sent_no_work(used_pool, site):
    pool = used_pool
    eventually(lambda: "ok" in pool.ask("pool_shrink"))
    eventually(lambda: pool.that_are("closing"))

    for _ in range(5):
        assert len(pool.fleet.run(site().urls(10))) == 10
    eventually(lambda: not pool.ask("reserved"))
    assert pool.that_are("closing") < pool.processes()


def test_a_process_that_has_been_sent_work_is_not_ended_before_it_says_that_it_has_begun(gated_pool, site):
    pool = gated_pool(2)
    both = pool.processes()
    crawl = pool.fleet.crawl()
    with suspended(min(both)):
        crawl.enqueue(site().urls(2))
        eventually(lambda: pool.that_are("handling") and pool.ask("reserved"))
        assert "All processes busy" in pool.ask("pool_shrink").get("error", "")

    eventually(lambda: pool.that_are("handling") == both)
    pool.allow("handle")
    assert len(finish(crawl)) == 2
    assert pool.processes() == both
