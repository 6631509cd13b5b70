"""SIGHUP replaces the workers, unless the new ones could not run."""

import os
import pty
import re
import signal
import threading

import pytest

from tests.support.fleet import ENVIRONMENT, HOSTWISE, finish, fleet_of
from tests.support.processes import eventually, free_port, running
from tests.support.web import Reply

HANDLER = """
import sys
def note(page):
    with open("notes", "a") as file:
        print({word!r}, page.url, file=file)
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    (folder / "mine.py").write_text(HANDLER.format(word="old"))
    with fleet_of(folder, workers=0, handlers={"note": "mine:note"}, http={"user_agent": "OldBot"}) as fleet:
        fleet.supervisor = fleet.start_worker()
        fleet.await_workers(1)
        fleet.await_workers(1, "note")
        yield fleet


def pids(fleet):
    return {*fleet.worker_pids(), *fleet.worker_pids("note")}


@pytest.mark.parametrize(
    ("file", "addition", "cause"),
    [
        ("hostwise.toml", "politness = {delay = 1}", "unknown setting politness"),
        ("hostwise.toml", "partitions = 4", "has 16 partitions"),
        ("hostwise.toml", f'broker = "redis://127.0.0.1:{free_port()}"', "refused"),
        ("mine.py", "def (", "SyntaxError"),
        ("mine.py", "assert 'worker_main' not in sys.argv[0], 'only in workers'", "only in workers"),
    ],
    ids=["unknown setting", "partitions", "broker", "handler", "handler in a worker"],
)
def test_a_bad_change_leaves_the_old_workers_running(fleet, site, file, addition, cause):
    path, before, logged = fleet.folder / file, pids(fleet), len(fleet.log.read_text())
    path.write_text((good := path.read_text()) + addition)
    try:
        fleet.supervisor.send_signal(signal.SIGHUP)
        eventually(lambda: "not reloaded" in fleet.log.read_text()[logged:], timeout=90)
    finally:
        path.write_text(good)
    assert cause in fleet.log.read_text()[logged:].partition("not reloaded")[2]
    assert len(fleet.run([site().url()])) == 1
    eventually(lambda: pids(fleet) == before)


def test_new_settings_and_handler_code_take_over_and_the_request_in_flight_is_finished(fleet, site):
    before, may_answer = pids(fleet), threading.Event()
    slow, crawl = site({"/": lambda _: may_answer.wait(90) and Reply()}), fleet.crawl()
    crawl.enqueue([slow.url()])
    eventually(slow.hits)
    fleet.config.write_text(fleet.config.read_text().replace("OldBot", "NewBot"))
    (fleet.folder / "mine.py").write_text(HANDLER.format(word="newer"))

    fleet.supervisor.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded;" in fleet.log.read_text() and not before & set(fleet.worker_pids("note")), timeout=90)
    web = site()
    fleet.run([web.url()])
    assert web.hits()[0].headers["User-Agent"] == "NewBot"
    assert f"newer {web.url()}" in (fleet.folder / "notes").read_text()

    may_answer.set()
    assert (finish(crawl)[slow.url()].outcome, len(slow.hits())) == ("fetched", 1)
    eventually(lambda: len(pids(fleet)) == 2 and not before & pids(fleet))
    names = re.findall(r"(\S+) ready\.", fleet.log.read_text())
    assert len(names) == len(set(names)) >= 4
    fleet.supervisor.terminate()
    assert fleet.supervisor.wait(60) == 0


def test_closing_the_terminal_still_ends_the_workers(new_fleet):
    fleet, (terminal, its_end) = new_fleet(workers=0), pty.openpty()
    with running([*HOSTWISE, "worker"], cwd=fleet.folder, env=ENVIRONMENT, stderr=its_end) as supervisor:
        os.close(its_end)
        fleet.await_workers(1)
        os.close(terminal)
        supervisor.send_signal(signal.SIGHUP)  # as the shell does
        supervisor.wait(60)
    assert fleet.worker_pids() == []
