"""Pages that misbehave, and the browser's processes."""

import contextlib
import os
import signal
import threading

import psutil
import pytest

from hostwise._render.browser import launch_options
from hostwise._render.sandbox import find_confinement
from hostwise._settings.render import Render
from tests.render.conftest import PACED
from tests.render.pages import app, crawled, data, seen, why
from tests.support.fleet import fleet_of, hostwise, write_settings
from tests.support.processes import eventually
from tests.support.programs import require_program
from tests.support.web import Reply

TICKING = "127.0.100.3"


def strict_fleet(folder, **limits):
    require_program("chromium")
    settings = {
        "handlers": {"render": "tests.render.handlers:seen"},  # which keeps its name
        "hosts": {PACED: {"politeness": {"delay": 1.5}}, TICKING: {"politeness": {"delay": 0.3}}},
        "render": {"quiet": "300ms", "max_wait": "5s", "max_memory": "400MiB", "recycle_after": 3, **limits},
        "policy": {"hostwise-render": {"max_retries": 0}},
        "stage": {"hostwise-render": {"concurrency": 1}},
        "quarantine": {"failures": 1},
    }
    return fleet_of(folder, **settings)


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    with strict_fleet(tmp_path_factory.mktemp("strict"), timeout="3s") as started:
        yield started


def browser_processes(fleet):
    [worker] = fleet.worker_pids("hostwise-render")
    return [one for child in psutil.Process(worker).children() for one in child.children(recursive=True)]


def alive(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def test_a_page_that_loops_is_cut_off_and_stops_no_other(strict, site):
    check_cut_off(strict, site, "for (;;);", limit="render.timeout")


def test_a_page_that_eats_memory_is_cut_off_and_stops_no_other(tmp_path, site):
    eats = "for (const kept = []; kept.length < 30;) kept.push(new Uint8Array(2 ** 25).fill(1)); for (;;);"
    with strict_fleet(tmp_path, timeout="45s") as fleet:  # a busy machine takes seconds to fill that much
        check_cut_off(fleet, site, eats, limit="render.max_memory")


def check_cut_off(fleet, site, code, limit):
    web = site({"/bad": app(code), "/fine": app("alert(1); show('fine')")})
    crawl = crawled(fleet, map(web.url, ["/bad", "/fine"]))

    [failure] = crawl.failures()
    assert failure.url == web.url("/bad")
    assert limit in failure.error
    assert {url: item["app"] for url, item in seen(crawl).items()} == {web.url("/fine"): "fine"}

    # Another page has got through since it began to fail, so the fault is the page's own.
    assert seen(crawled(fleet, [web.url("/fine")]))
    crawl.retry(urls=[web.url("/bad")])
    crawl.wait(timeout=60)
    assert [mark.url for mark in fleet.crawler.quarantined()] == [web.url("/bad")]


def test_waiting_for_our_own_pace_is_not_the_pages_time(tmp_path, site):
    script = "for (let n = 0; n < 8; n++) await fetch('/' + n); show('done')"
    web = site({"/": app(script), "*": lambda hit: Reply(body=hit.path)}, address=PACED)
    with strict_fleet(tmp_path, timeout="6s", max_wait="8s") as fleet:  # at this pace its requests take 12 s
        assert seen(crawled(fleet, [web.url()]))[web.url()]["app"] == "done"
    assert web.paths() == ["/", *(f"/{n}" for n in range(8))]  # though it was put back, after render.max_wait


def test_pages_that_never_stop_asking_are_taken_as_they_stand(strict, site):
    def polling(start):
        return app(f"let n = 0; {start}; show(await (await fetch('/data')).json())")

    loop = "(async () => { for (;;) await fetch('/poll/' + n++).catch(() => show('error')) })()"
    ended = threading.Event()
    answered = site({"/": polling(loop), "/data": data("fares"), "*": Reply(delay=2)})
    held = site({"/": polling(loop), "/data": data("fares"), "*": lambda hit: ended.wait(60) and Reply()})
    timer = "new EventSource('/events'); setInterval(() => fetch('/tick?n=' + n++), 100)"
    ticking = site({"/": polling(timer), "/data": data("fares")}, address=TICKING)
    webs = [answered, held, ticking]
    crawl = crawled(strict, [web.url() for web in webs])
    ended.set()

    assert [seen(crawl)[web.url()]["app"] for web in webs] == ["fares"] * 3
    assert sorted(answered.paths()) == sorted(held.paths()) == ["/", "/data", "/poll/0"]
    assert ticking.hits("/events") == []
    assert len(ticking.hits()) < 50  # far from render.max_requests
    assert f"without an answer from {held.url('/poll/0')}" in why(crawl, held.url())
    assert crawl.status().failures == 0


def test_a_page_whose_selector_never_appears_is_kept_as_it_is(strict, site):
    web = site({"/": app("show('so far')")})
    crawl = crawled(strict, [web.url()], wait_for="#never")
    assert seen(crawl)[web.url()]["app"] == "so far"
    assert "#never had not appeared" in why(crawl, web.url())


def test_a_cancelled_crawl_lists_the_pages_that_it_did_not_render(strict, site):
    api = site({"/": Reply(429, headers={"Retry-After": "600"})})
    web = site({"/": app(f"fetch('{api.url()}')")})
    crawl = strict.crawl(render="always")
    crawl.enqueue([web.url()])
    eventually(api.hits, timeout=60)
    crawl.cancel()
    crawl.wait(timeout=60)
    assert ["cancelled" in failure.error for failure in crawl.failures()] == [True]
    assert seen(crawl) == {}
    assert web.url() not in [mark.url for mark in strict.crawler.quarantined()]

    api.routes["/"] = Reply()
    strict.crawler.unblock(api.host)
    crawl.resume()
    crawl.replay()
    crawl.wait(timeout=60)
    assert seen(crawl)[web.url()]["rendered"]


def test_browsers_are_recycled_and_none_outlives_its_worker(strict, site):
    web = site({"*": app()})
    crawled(strict, web.urls(1))
    first = browser_processes(strict)
    crawled(strict, web.urls(3))
    second = browser_processes(strict)
    assert first
    assert second
    assert not alive(first)

    [worker] = strict.worker_pids("hostwise-render")
    os.killpg(worker, signal.SIGKILL)
    eventually(lambda: not alive(second), timeout=30)


def test_other_users_than_root_always_have_the_sandbox(monkeypatch):
    require_program("chromium")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with launch_options(find_confinement(Render(), "out")) as options:
        assert options["chromium_sandbox"]
        assert "--no-sandbox" not in options["args"]


def test_without_a_browser_one_line_says_what_is_missing(tmp_path, site):
    web = site()
    write_settings(tmp_path, {"allow_private": True, "render": {"chromium": "no-such-browser"}})
    done = hostwise("crawl", web.url(), "--render", "always", cwd=tmp_path, expect=2)
    assert done.stderr.splitlines() == ["hostwise: render.chromium: no-such-browser is not a program that can be run"]
    assert web.log == []
