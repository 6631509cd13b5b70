"""The pages in headless Chromium. Any script error, or request to another origin, fails a test."""

import os
import shutil

import pytest
from playwright.sync_api import expect

from hostwise._model.records import Entry, StageFailure
from tests.monitor.serving import chromium
from tests.support.fleet import finish
from tests.support.processes import eventually
from tests.support.web import Reply

MARKUP = """"'><img src=x onerror=alert(1)><b class=injected>{{ 7*7 }}&amp;"""
# What is left of markup in a normalised URL.
MARKUP_PATH = "/'onclick='alert(1)&lt;b&gt;#"

pytestmark = pytest.mark.skipif(
    not shutil.which("chromium") and os.environ.get("CI") != "true", reason="chromium is not on PATH"
)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser, browser.new_context() as context:
        yield context


@pytest.fixture
def tab(browser, flower):
    problems = []
    with browser.new_page() as tab:
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
        tab.on("request", lambda sent: sent.url.startswith((flower.url, "data:")) or problems.append(sent.url))
        tab.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else problems.append(dialog))
        yield tab
        assert tab.locator(".injected, main img").count() == 0
    assert problems == []


def click(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def test_our_tabs_are_in_flowers_navigation_bar(flower, tab):
    tab.goto(flower.url)
    for name in ("Crawls", "Hosts", "Failures", "Tasks", "Broker"):
        tab.get_by_role("navigation", name="Primary").get_by_role("link", name=name).click()
        expect(tab).to_have_title(f"{name} · Flower")
        expect(tab.locator(".app-nav [aria-current=page]")).to_have_text(name)


def test_our_pages_leave_out_the_scripts_of_flowers_tables(flower, tab):
    tab.goto(f"{flower.url}/hosts")
    assert tab.evaluate("[typeof bootstrap, typeof jQuery, typeof moment]") == ["object", "undefined", "undefined"]


def test_a_host_is_blocked_found_and_unblocked(fleet, flower, tab, site):
    web, crawl = site(), fleet.crawl()
    crawl.pause()
    crawl.enqueue(web.urls(3))
    tab.goto(f"{flower.url}/hosts")
    tab.get_by_label("Search hosts").fill(web.url("/pasted"))
    tab.keyboard.press("Enter")
    tab.wait_for_url("**/hosts?search=*")
    row, dialog = tab.get_by_role("row").filter(has=tab.get_by_text(web.host, exact=True)), tab.get_by_role("dialog")
    click(row, "Block")
    dialog.get_by_label("Reason").fill(MARKUP)
    dialog.get_by_label("For").fill("a while")
    click(dialog, "Block")
    expect(dialog.get_by_role("alert")).to_contain_text("bad duration")
    dialog.get_by_label("For").fill("3h")
    click(dialog, "Block")
    expect(row).to_contain_text(MARKUP)
    expect(row).to_contain_text("in 3h")
    expect(tab.locator("#incidents rect title")).to_contain_text(MARKUP)
    assert fleet.crawler.hosts(web.host, paused=True)[0].pause_reason == MARKUP

    crawl.resume()
    click(row, "Unblock")
    assert crawl.wait(60).outcomes == {"fetched": 3}
    click(tab, "Block a host")
    click(dialog, "Close")
    expect(dialog).to_be_hidden()


def test_hosts_are_paged_and_filtered(fleet, flower, tab):
    crawl = fleet.crawl()
    crawl.pause()
    crawl.enqueue(f"http://paged{number}.test/" for number in range(60))
    fleet.crawler.block("paged7.test", "1h")
    tab.goto(f"{flower.url}/hosts?search=PAGED")
    names = tab.locator("#hosts tbody a")
    first = names.all_inner_texts()
    tab.get_by_role("link", name="Next").click()
    expect(tab.locator(".hw-pager")).to_contain_text("51–60 of 60")
    assert (first[0], len({*first, *names.all_inner_texts()})) == ("paged7.test", 60)
    tab.get_by_label("Paused only").click()
    expect(names).to_have_text(["paged7.test"])
    crawl.delete()


def test_markup_in_a_query_stays_text(flower, tab):
    for path, label in {"crawls?search": "Search crawls", "hosts?search": "Search hosts"}.items():
        tab.goto(f"{flower.url}/{path}={MARKUP.replace('&', '%26')}")
        expect(tab.get_by_label(label)).to_have_value(MARKUP)
    tab.goto(f"{flower.url}/failures?host={MARKUP.replace('&', '%26')}")
    expect(tab.get_by_role("alert")).to_contain_text("not a host")


def test_failures_are_released_retried_and_forgotten(fleet, flower, tab, site):
    web, crawl = site({"*": Reply(410)}), fleet.crawl()
    crawl.enqueue([web.url("/back<b class=injected>" + MARKUP_PATH)])
    [back] = finish(crawl)
    fleet.state.marks.mark_dead([Entry(web.url("/told"))], MARKUP)
    fleet.crawler.quarantine([web.url(MARKUP_PATH)], reason=MARKUP)
    for _ in range(3):
        fleet.state.marks.strike(Entry(web.url("/flaky")), MARKUP, fleet.crawler._deployment.settings.quarantine)

    tab.goto(f"{flower.url}/failures?host={web.host}")
    expect(tab.locator("#failing svg text")).to_have_text(["3"])
    expect(tab.locator("#failing rect title")).to_have_text(MARKUP)
    held = tab.locator("#quarantine tbody tr")
    expect(held.get_by_role("cell")).to_contain_text([web.url(MARKUP_PATH[:-1]), MARKUP])
    click(held, "Release")
    expect(held).to_have_count(0)
    click(tab.locator("#dead tr", has_text=MARKUP), "Forget")
    expect(tab.locator("#dead tbody tr")).to_have_count(1)

    web.routes.clear()
    click(tab.locator("#dead tr", has_text=back), "Retry")
    expect(tab.get_by_text("1 URL queued.")).to_be_visible()
    assert crawl.wait(60).outcomes == {"fetched": 1}
    assert [*fleet.crawler.dead(web.host), *fleet.crawler.quarantined(web.host)] == []


def test_a_crawl_is_paused_resumed_cancelled_and_retried(fleet, flower, tab, site):
    web, crawl = site(), fleet.crawl()
    fleet.crawler.block(web.host, "1h")
    crawl.enqueue(web.urls(4))
    tab.goto(f"{flower.url}/crawls")
    card = tab.locator(f"[data-crawl={crawl.name}]")
    for button, state in {"Pause": "paused", "Resume": "running", "Cancel": "finished"}.items():
        click(card, button)
        expect(card.locator(".hw-badge")).to_have_text(state)
    click(card, "Retry expired")
    expect(card).to_contain_text("4 waiting")

    tab.mouse.move(0, 0)
    fleet.crawler.unblock(web.host)
    expect(card).to_contain_text("4 fetched")  # by the page's own refresh
    expect(tab.locator("#throughput polyline")).to_be_attached()


def test_a_halt_is_shown_skipped_and_replayed(fleet, flower, tab, site):
    web, crawl = site(), fleet.crawl()
    url = web.url(MARKUP_PATH[:-1])
    fleet.state.failures.halt(crawl._id, StageFailure("store", url, MARKUP, fleet.state.now()))
    crawl.enqueue([url])
    tab.goto(f"{flower.url}/crawls")
    card = tab.locator(f"[data-crawl={crawl.name}]")
    expect(card.locator(".hw-halt")).to_have_text(f"Stage store halted on {url}{MARKUP}")
    click(card, "Skip and resume")
    expect(card).to_contain_text("1 gave_up")
    click(card, "Replay 1 failed")
    eventually(lambda: crawl.status().outcomes == {"fetched": 1})


def test_flowers_own_buttons_work_without_a_password(flower, tab):
    [worker] = eventually(lambda: flower.get("/api/workers?refresh=1").json())
    tab.goto(f"{flower.url}/worker/{worker}")
    with tab.expect_response("**/api/worker/pool/autoscale/*") as answer:
        tab.locator("#min-autoscale").fill("2")
        tab.locator("#max-autoscale").fill("500")
        tab.locator(".worker-autoscale-row button").click()
    assert answer.value.ok


def test_a_page_of_another_site_cannot_write(fleet, flower, browser, site):
    crawl = fleet.crawl()
    form = f'<form method=post action="{flower.url}/api/hostwise/crawls/{crawl.name}/pause"><button>go</button></form>'
    with browser.new_page() as tab:
        tab.goto(site({"/": Reply(body=form)}).url())
        click(tab, "go")
        expect(tab.get_by_text("another site may not")).to_be_visible()
    assert not fleet.state.crawls.counts(crawl._id).is_paused
