import os
import shutil

import pytest
from playwright.sync_api import expect

from tests.monitor.serving import chromium, flower_in
from tests.support.fleet import fleet_of

# The pages refresh after half a second in place of five. Buttons do not rest, unless a test sets `window.rests`.
_HURRY = """{
    const wait = setTimeout;
    setTimeout = (run, ms) => wait(run, ms === 5000 ? 500 : ms === 700 && !window.rests ? 0 : ms);
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    """With a worker and a handler, and a Flower that makes its own token."""
    handlers = {"titles": "tests.monitor.handlers:titles"}
    with fleet_of(
        tmp_path_factory.mktemp("fleet"), workers=0, handlers=handlers, robots={"defer_delay": "1h"}
    ) as fleet:
        fleet.start_worker()
        with flower_in(fleet.folder) as fleet.flower:
            fleet.await_workers(1)
            yield fleet


@pytest.fixture
def flower(fleet):
    yield fleet.flower
    assert "Traceback" not in fleet.flower.log.read_text()


@pytest.fixture(scope="module")
def browser(fleet):
    """For one module only: while Playwright runs, this thread can run no other event loop."""
    if not shutil.which("chromium") and os.environ.get("CI") != "true":
        pytest.skip("chromium is not on PATH")
    with chromium() as browser, browser.new_context() as context:
        assert context.request.get(fleet.flower.link).ok
        yield context


@pytest.fixture(scope="module")
def shared_tab(browser):
    """A new one costs more than most tests do."""
    with browser.new_page() as tab:
        problems = tab.problems = []
        tab.add_init_script(_HURRY)
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
        tab.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or problems.append(sent.url))
        tab.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else problems.append(dialog))
        yield tab


@pytest.fixture
def tab(shared_tab, flower):
    """Any script error, or request beyond loopback, fails the test."""
    shared_tab.problems.clear()
    shared_tab.set_viewport_size({"width": 1100, "height": 700})
    shared_tab.mouse.move(0, 0)
    yield shared_tab
    assert shared_tab.locator(".injected, main img").count() == 0
    assert shared_tab.problems == []
