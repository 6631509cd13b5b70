"""`hostwise worker`: restarts, shutdown, and blame for a worker's death."""

import contextlib
import os
import signal
import threading
import time

import psutil
import pytest

from hostwise import HostwiseError
from hostwise._settings.model import Settings
from hostwise._worker.supervisor import SHUT_DOWN, Program, Supervisor
from tests.support.fleet import ENVIRONMENT, HOSTWISE, finish
from tests.support.processes import eventually, running
from tests.support.web import Reply
from tests.tasks.plain_celery import leases


def test_sigterm_finishes_the_request_in_flight_hands_the_lease_back_and_takes_no_more_messages(new_fleet, site):
    fleet, may_answer = new_fleet(workers=0), threading.Event()
    web = site({"/0": lambda _: may_answer.wait(90) and Reply()})
    supervisor, crawl = fleet.start_worker(), fleet.crawl()
    crawl.enqueue(web.urls(5))
    eventually(web.hits, timeout=90)
    [worker] = psutil.Process(supervisor.pid).children()

    supervisor.terminate()
    eventually(lambda: not takes_a_message(fleet))
    may_answer.set()
    assert supervisor.wait(60) == 0
    assert not worker.is_running()
    assert [(result.url, result.outcome) for result in crawl.results()] == [(web.url("/0"), "fetched")]
    assert (web.paths(), leases(fleet), fleet.worker_pids()) == (["/0"], 0, [])
    assert "Traceback" not in fleet.log.read_text()


def takes_a_message(fleet):
    def reads():
        return fleet.redis.client.info("commandstats")["cmdstat_brpop"]["calls"]

    before = reads()
    time.sleep(1.2)  # a consumer's read times out after a second, and it starts another
    is_reading = any(c["cmd"] == "brpop" and "b" in c["flags"] for c in fleet.redis.client.client_list())
    return is_reading or reads() > before


def test_a_worker_that_cannot_start_gives_one_line(new_fleet):
    fleet = new_fleet(workers=0, dns={"resolver": "tests.runtime.broken_in_workers:resolve"})
    [line] = fleet.cli("worker", expect=1).stderr.splitlines()
    assert line.startswith("hostwise: the fetch worker cannot start: ")
    assert "no gevent, please" in line


def test_a_run_whose_only_worker_is_shut_down_is_told_and_one_that_exits_by_itself_comes_back(tmp_path):
    def exiting(name, status):
        script = f"print({name!r}, flush=True); __import__('os')._exit({status})"
        return Program(name, "timeit", (script,))

    log = tmp_path / "log"
    with contextlib.ExitStack() as stack:
        kept, let_go = (
            Supervisor([program], Settings(), log_file=log) for program in (exiting("a", 0), exiting("b", SHUT_DOWN))
        )
        for supervisor in (kept, let_go):
            stack.callback(supervisor.stop, 0)
        eventually(lambda: log.read_text().split().count("a") >= 3)
        kept.check()
        with pytest.raises(HostwiseError, match="b was shut down by an operator"):
            eventually(let_go.check)
        assert log.read_text().split().count("b") == 1


def test_a_worker_that_dies_while_redis_is_away_is_started_until_redis_is_back(new_fleet, site):
    fleet = new_fleet()
    [pid] = fleet.worker_pids()
    fleet.redis.client.save()
    fleet.redis.stop()
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: "could not start: cannot use Redis" in fleet.log.read_text(), timeout=90)
    fleet.redis.start()
    web = site()
    assert fleet.run([web.url()])[web.url()].outcome == "fetched"


def test_a_page_that_kills_its_worker_is_quarantined_and_pages_in_flight_beside_it_are_not(new_fleet, site):
    fleet = new_fleet(workers=0, turn={"lease": 1}, quarantine={"failures": 1})
    supervisor = psutil.Process(fleet.start_worker().pid)

    def kill_the_worker(_):
        time.sleep(0.5)  # until the neighbours' requests are under way
        supervisor.children()[0].kill()
        return Reply()

    killer = site({"/1": kill_the_worker})
    neighbours = [site({"/0": Reply(delay=1.2)}) for _ in range(2)]
    crawl = fleet.crawl()
    crawl.enqueue([*killer.urls(3), *(url for web in neighbours for url in web.urls(2))])
    outcomes = {url: result.outcome for url, result in finish(crawl).items()}

    assert outcomes.pop(killer.url("/1")) == "quarantined"
    assert list(outcomes.values()) == ["fetched"] * 6
    assert [marked.url for marked in fleet.crawler.quarantined()] == [killer.url("/1")]
    assert max(len(web.hits("/0")) for web in neighbours) >= 3
    assert fleet.redis.client.keys("*unacked*") == []


def test_the_slots_are_fitted_to_the_limit_on_open_files(new_fleet, site):
    fleet, may_answer = new_fleet(workers=0), threading.Event()
    webs, crawl = [site({"/": lambda _: may_answer.wait(90) and Reply()}) for _ in range(30)], fleet.crawl()
    crawl.enqueue(web.url() for web in webs)
    command = ["sh", "-c", 'ulimit -n 128 && exec "$@"', "sh", *HOSTWISE, "worker"]
    with fleet.log.open("ab") as log, running(command, cwd=fleet.folder, env=ENVIRONMENT, stderr=log):
        eventually(lambda: [worker.slots for worker in fleet.state.fleet.roll_call()[0]] == [16], timeout=90)
        may_answer.set()
        assert {result.outcome for result in finish(crawl).values()} == {"fetched"}
    assert "the limit of 128 open files allows 16 fetch slots in each worker, not 1000" in fleet.log.read_text()
    assert "Too many open files" not in fleet.log.read_text()


def test_a_machine_without_a_browser_says_so_once_and_goes_on_fetching(new_fleet, site):
    fleet = new_fleet(render={"chromium": "/no/such/browser"})
    assert "/no/such/browser" in fleet.cli("worker", "--stage", "render", expect=2).stderr
    assert "renders no pages" not in fleet.log.read_text()
    fleet.state.fleet.make_known(["render"])
    eventually(lambda: "renders no pages" in fleet.log.read_text())
    assert len(fleet.run([site().url()])) == 1
    assert fleet.log.read_text().count("renders no pages") == 1
    assert "no worker renders; on this machine, render.chromium" in fleet.cli("doctor", expect=1).stdout
