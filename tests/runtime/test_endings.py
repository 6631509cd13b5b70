"""However a local crawl ends, its server and workers end too, and the same command resumes."""

import contextlib
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from hostwise import Crawler
from tests.faults.judge import TWICE_PER_HOST_AND_FAULT
from tests.faults.run import damaged_files
from tests.support.fleet import ENVIRONMENT, HOSTWISE, QUICK, hostwise, read_results, write_settings
from tests.support.processes import eventually, running
from tests.support.web import Reply

PROGRAM = """
import sys
from hostwise import Crawler

crawler = Crawler.local("out")
crawler.crawl().enqueue([sys.argv[1]])
if sys.stdin.readline():
    with crawler:
        raise RuntimeError("the program's own")
"""


def family_of(process):
    family = psutil.Process(process.pid).children(recursive=True)
    assert any(member.name().endswith("-server") for member in family)
    return family


def await_end(family):
    def is_alive(member):
        with contextlib.suppress(psutil.NoSuchProcess):
            return member.is_running() and member.status() != psutil.STATUS_ZOMBIE

    eventually(lambda: not any(map(is_alive, family)), timeout=50)


@pytest.fixture
def heeded_interrupts():
    """A shell starts a background job with SIGINT ignored, and so would the tests start the crawl."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("heeded_interrupts")
def test_the_same_command_resumes_after_each_kind_of_ending(tmp_path, site):
    write_settings(tmp_path, QUICK)
    is_last_run = False
    webs = [site({"*": lambda hit: Reply(body=hit.path * 2000, delay=0 if is_last_run else 0.1)}) for _ in range(3)]
    urls = [url for web in webs for url in web.urls(300)]
    (tmp_path / "urls.txt").write_text("\n".join(urls))

    def hits():
        return sum(len(web.hits()) for web in webs)

    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL, "kill everything"):
        enough = hits() + 36
        with running([*HOSTWISE, "crawl", "--from", "urls.txt"], cwd=tmp_path, env=ENVIRONMENT) as crawl:
            eventually(lambda enough=enough: hits() >= enough, timeout=90)
            family = family_of(crawl)
            if ending == "kill everything":
                # Until here, every page in flight was finished and committed.
                assert all(len(set(web.paths())) == len(web.paths()) for web in webs)
                for member in family:
                    member.suspend()
                for member in (crawl, *family):
                    member.kill()
            else:
                crawl.send_signal(ending)
            assert crawl.wait(60) == (130 if ending in (signal.SIGINT, signal.SIGTERM) else -signal.SIGKILL)
            await_end(family)

    [marker] = (tmp_path / "out/.writing").glob("*.warc.gz.*")
    with (tmp_path / "out/warc" / marker.stem).open("ab") as file:
        file.write(b"\x1f\x8b\x08\x00 a record that the kill cut short")
    is_last_run = True
    hostwise("crawl", "--from", "urls.txt", cwd=tmp_path)

    assert not Path((tmp_path / "out/state/socket").read_text()).exists()  # a normal end stops the server too
    results = read_results(tmp_path / "out")
    assert {url: row["outcome"] for url, row in results.items()} == dict.fromkeys(urls, "fetched")
    assert max(len(web.hits()) for web in webs) <= 300 + TWICE_PER_HOST_AND_FAULT
    assert damaged_files(tmp_path / "out") == []
    with Crawler(out=tmp_path / "out") as crawler:
        stored = crawler.crawl()
        assert all(stored.body(url) == url[url.rindex("/") :].encode() * 2000 for url in urls)


@pytest.mark.parametrize("ending", ["no close", "exception", signal.SIGKILL])
def test_a_programs_server_and_workers_end_with_it(tmp_path, site, ending):
    handlers = {"slow": "tests.tasks.handlers:wait_for_file"}
    write_settings(tmp_path, QUICK | {"handlers": handlers, "options": {"slow": {"file": tmp_path / "go"}}})
    # With kill -9 the handler hangs, and nobody is left to give it a deadline.
    if ending != signal.SIGKILL:
        (tmp_path / "go").touch()
    command = [sys.executable, "-c", PROGRAM, site().url()]
    with running(command, cwd=tmp_path, env=ENVIRONMENT, stdin=subprocess.PIPE) as program:
        eventually((tmp_path / "go.waiting").exists, timeout=90)
        family = family_of(program)
        if ending == signal.SIGKILL:
            program.kill()
        program.communicate(b"raise\n" if ending == "exception" else b"", timeout=60)
        assert program.returncode == {"no close": 0, "exception": 1, signal.SIGKILL: -signal.SIGKILL}[ending]
        await_end(family)
