"""The pages in headless Chromium. What needs no script is in test_views.py, which is far cheaper."""

import csv
import re
from datetime import timedelta

from playwright.sync_api import expect

from hostwise import Request
from hostwise._model.records import Entry, StageFailure
from hostwise_backoff._inner import HostRule
from tests.monitor.serving import click, flower_in, toast
from tests.support.fleet import finish
from tests.support.processes import eventually
from tests.support.web import Reply, page

MARKUP = """"'><img src=x onerror=alert(1)><b class=injected>{{ 7*7 }}&amp;"""
# What is left of markup in a normalised URL.
MARKUP_PATH = "/'onclick='alert(1)&lt;b&gt;#"


def find(tab, text):
    tab.get_by_label("Find a URL, a host or a crawl").fill(text)
    with tab.expect_navigation():
        tab.keyboard.press("Enter")


def card_of(tab, flower, crawl):
    tab.goto(f"{flower.url}/crawls?search={crawl.name}")
    return tab.locator(f"[data-crawl={crawl.name}]")


def row_of(tab, web):
    return tab.locator("#hosts tr").filter(has=tab.get_by_text(web.host, exact=True))


def test_what_happened_to_a_url_is_two_clicks_from_its_crawl(fleet, flower, tab, site):
    home = Reply(
        body=f'<h1>Tea</h1><a href="/teapot">x</a>{MARKUP}', headers={"X_Note": MARKUP, "Set_Cookie": "s=hush"}
    )
    web = site({"/": home, "/teapot": [Reply(418, "short and stout"), Reply()]})
    tab.goto(f"{flower.url}/crawls?utm=1")
    assert tab.evaluate("[typeof bootstrap, typeof jQuery, typeof moment]") == ["object", "undefined", "undefined"]
    click(tab, "Enqueue URLs")
    dialog = tab.get_by_role("dialog")
    dialog.get_by_label("URLs, one a line").fill(f"{web.url()} {web.url('/second')}\n\nftp://a.test/")
    dialog.get_by_label("Crawl").fill("by form ")
    dialog.get_by_label("Depth").fill("1")
    click(dialog, "Enqueue")
    expect(toast(tab)).to_contain_text("Crawl by form: 2 accepted, 0 duplicates, 1 rejected. ftp://a.test/")

    tab.locator("[data-crawl='by form']").get_by_role("link", name="1 http_error").click()
    expect(tab.locator("#items")).to_contain_text('{"title": "Tea"}')
    expect(tab.locator("#by-host")).to_contain_text(f"{web.host} 1 http_error", use_inner_text=True)
    tab.locator("#results tbody").get_by_role("link").click()
    expect(tab.locator("#why")).to_contain_text("was answered with 418")
    click(tab, "Fetch it again")
    expect(tab.locator("#why .hw-badge")).to_have_text("fetched")

    eventually(flower.tasks)
    tab.get_by_role("navigation", name="Primary").get_by_role("link", name="Tasks").click()
    tab.locator("#tasks-table tbody a[href*='/task/']").first.click()
    tab.wait_for_url("**/task/*")
    expect(tab.locator("main")).to_contain_text("hostwise.")
    find(tab, web.url().removeprefix("http://"))
    expect(tab.locator("#body pre")).to_contain_text(MARKUP)
    expect(tab.locator("#headers")).to_contain_text(MARKUP)
    expect(tab.locator("#items")).to_contain_text('{"title": "Tea"}')
    assert "hush" not in tab.content()


def test_a_crawl_is_retried_in_part_changed_downloaded_and_erased(fleet, flower, tab, site):
    web, crawl = site({"/0": Reply(500), "*": Reply(418)}), fleet.crawl(depth=3, exclude="/never")
    crawl.enqueue(web.urls(3))
    finish(crawl)
    tab.goto(f"{flower.url}/crawl?name={crawl.name}")
    expect(tab.locator("#failed tbody tr")).to_contain_text([re.compile(f"{web.url('/0')}.*fetch.*500", re.DOTALL)])
    tab.get_by_label(f"Select {web.url('/1')}").check()
    crawl.enqueue([web.url("/more")])
    expect(tab.locator("#results tbody tr")).to_have_count(4)
    click(tab, "Retry the selected")
    expect(toast(tab)).to_have_text(f"Queued {web.url('/1')} in crawl {crawl.name}.")
    finish(crawl)
    assert [len(web.hits(path)) for path in ("/1", "/2")] == [2, 1]

    click(tab, "Enqueue URLs")
    (dialog := tab.get_by_role("dialog")).get_by_label("URLs").fill(web.url("/one"))
    dialog.get_by_label("Depth").fill("0")
    click(dialog, "Enqueue")
    expect(dialog.get_by_role("alert")).to_contain_text(f"Crawl {crawl.name} has depth 3 for all its URLs")
    click(dialog, "Close")
    click(tab, "Change options")
    dialog.get_by_label("Most pages", exact=True).fill("90")
    click(dialog, "Change")
    expect(toast(tab)).to_have_text(f"All of crawl {crawl.name} now has max_pages 90 (was not set).")
    expect(tab.locator("#options li")).to_have_text(["depth 3", "scope host", "exclude /never", "max_pages 90"])

    with tab.expect_download() as started:
        tab.locator("#results").get_by_role("link", name="CSV").click()
    assert started.value.suggested_filename == f"{crawl.name}-results.csv"
    rows = csv.DictReader(started.value.path().read_text().splitlines())
    assert sorted(row["url"] for row in rows) == [*web.urls(3), web.url("/more")]

    click(tab, "Delete the crawl")
    dialog.get_by_label("Type its name again").fill("another")
    dialog.get_by_label("Erase").check()
    click(dialog, "Delete")
    expect(dialog.get_by_role("alert")).to_contain_text("type its name")
    dialog.get_by_label("Type its name again").fill(crawl.name)
    click(dialog, "Delete")
    expect(toast(tab)).to_have_text(f"Crawl {crawl.name} is erased.")
    assert (tab.url, list(fleet.out.glob(f"warc/*{crawl.id}*"))) == (f"{flower.url}/crawls", [])


def test_a_page_is_watched_and_shows_what_changed(flower, tab, site):
    web = site({"/": [Reply(body=f"<p>Tea</p>\n<p>{price}</p>") for price in ("one", "two", "three")]})
    tab.goto(f"{flower.url}/url?url={web.url()}")
    click(tab, "Watch it")
    (dialog := tab.get_by_role("dialog")).get_by_label("Crawl").fill("watched")
    dialog.get_by_label("Every").fill("200ms")
    click(dialog, "Watch")
    expect(tab.locator("#versions .hw-badge")).to_have_text(["changed", "changed", "new"])
    expect(tab.locator("#diff .hw-added").last).to_contain_text("three")
    click(tab, "Unwatch")
    expect(toast(tab)).to_have_text(f"Crawl watched no longer watches {web.url()}.")
    tab.locator("#versions tbody a").nth(1).click()
    expect(tab.locator("#diff .hw-removed").last).to_contain_text("one")
    expect(tab.locator("#body pre")).to_contain_text("two")


def test_setting_one_value_of_a_pace_keeps_the_other_unless_it_is_shown_and_emptied(fleet, flower, tab):
    fleet.state.rules.write(HostRule("*.paced.test", delay=5))
    tab.goto(f"{flower.url}/hosts?search=www.paced.test")
    click(tab, "Set a pace")
    (dialog := tab.get_by_role("dialog")).get_by_label("Host or pattern").fill("*.paced.test ")
    dialog.get_by_label("Connections").fill("2")
    click(dialog, "Set")
    expect(toast(tab)).to_have_text("*.paced.test: a delay of 5s and 2 connections.")
    click(tab.locator("#rules"), "Change")
    expect(dialog.get_by_label("Host or pattern")).not_to_be_editable()
    expect(dialog.get_by_label("Delay")).to_have_value("5s")
    dialog.get_by_label("Delay").clear()
    click(dialog, "Set")
    expect(toast(tab)).to_have_text("*.paced.test: 2 connections.")
    click(tab.locator("#rules"), "Remove")
    expect(tab.locator("#rules")).to_have_count(0)


def test_a_second_click_or_key_does_not_act_on_what_the_first_has_put_there(fleet, flower, tab):
    marks = fleet.state.marks
    marks.mark_dead([Entry(f"http://twice.test/{number}") for number in range(4)], "HTTP 404", 3600)
    tab.goto(f"{flower.url}/failures?host=twice.test")
    tab.evaluate("window.rests = true")
    # The page reacts in the moment of the redraw, so that a busy machine cannot make the second press a late one.
    again_at_redraw = """() => new MutationObserver((_, observer) => {
        observer.disconnect();
        document.querySelector("[data-action=forget], [data-key=pause]").click();
    }).observe(document.getElementById("toast-container"), {childList: true})"""
    tab.evaluate(again_at_redraw)
    first = tab.locator("#dead tbody a").first.inner_text()
    (button := tab.get_by_role("button", name="Forget").first).dblclick(delay=60)
    expect(toast(tab)).to_contain_text(f"{first} is no longer marked dead.")
    expect(button).to_be_enabled()
    button.click(click_count=2, delay=400)  # a slow double click, whose second half may come after the rest
    expect(button).to_be_enabled()
    assert len(list(marks.dead("twice.test"))) == 2

    (crawl := fleet.crawl()).enqueue([Request("http://twice.test/later", not_before=timedelta(hours=1))])
    card = card_of(tab, flower, crawl)
    tab.evaluate("window.rests = true")
    tab.evaluate(again_at_redraw)
    card.get_by_role("button", name="Pause").press("Enter")
    expect(card.get_by_role("button", name="Resume")).to_be_enabled()
    assert crawl.status().is_paused
    crawl.delete()


def test_a_button_cannot_be_pressed_before_its_script_has_come(flower, browser):
    with browser.new_page() as tab:
        held = []
        tab.route("**/pages.js", lambda route: held.append(route))
        tab.goto(f"{flower.url}/crawls", wait_until="commit")
        expect(tab.get_by_role("button", name="Enqueue URLs")).to_be_disabled()
        eventually(lambda: tab.title() and held)  # Playwright delivers events only while it is called
        held[0].continue_()
        click(tab, "Enqueue URLs")
        expect(tab.get_by_role("dialog")).to_be_visible()


def test_a_host_is_blocked_found_and_unblocked(fleet, flower, tab, site):
    web, crawl = site(), fleet.crawl()
    crawl.pause()
    crawl.enqueue(web.urls(3))
    tab.goto(f"{flower.url}/hosts?search={web.url('/pasted')}")
    row, dialog = row_of(tab, web), tab.get_by_role("dialog")
    expect(row).to_contain_text("a paused or halted crawl")
    click(row, "Block")
    dialog.get_by_label("Reason").fill(MARKUP)
    dialog.get_by_label("For").fill("a while")
    click(dialog, "Block")
    expect(dialog.get_by_role("alert")).to_contain_text("bad duration")
    dialog.get_by_label("For").fill("10min")
    click(dialog, "Block")
    expect(row).to_contain_text(MARKUP)
    expect(row).to_contain_text(re.compile(r"in 9m \d+s"))
    expect(tab.locator("#incidents rect title")).to_contain_text(MARKUP)
    expect(row.get_by_role("button", name="Unblock")).to_be_focused()

    crawl.resume()
    click(row, "Unblock")
    assert crawl.wait(60).outcomes == {"fetched": 3}
    click(tab, "Block a host")
    assert [field.input_value() for field in dialog.locator("input").all()] == ["", "1h", ""]
    click(dialog, "Close")
    expect(dialog).to_be_hidden()
    tab.get_by_label("Paused only").click()
    expect(tab.locator("#hosts")).to_contain_text("No host matches")


def test_each_action_on_a_failed_url_leads_on_to_the_fetch(fleet, flower, tab, site):
    web, crawl = site({"*": Reply(410)}), fleet.crawl()
    held, forgotten = web.url(MARKUP_PATH[:-1]), web.url("/forgotten")
    fleet.crawler.quarantine([held], reason=MARKUP)
    crawl.enqueue([web.url("/back<b class=injected>"), forgotten, held])
    finish(crawl)
    fleet.state.marks.mark_dead([Entry(web.url("/told"))], MARKUP, 3600)
    for _ in range(3):
        fleet.state.marks.strike(Entry(web.url("/flaky")), MARKUP, fleet.crawler._deployment.settings.quarantine, None)
    web.routes.clear()

    tab.goto(f"{flower.url}/failures?host={web.host}")
    expect(tab.locator("#failing svg text")).to_have_text(["3"])
    expect(tab.locator("#failing rect title")).to_have_text(MARKUP)
    expect(tab.locator("#quarantine tbody td")).to_contain_text([held, MARKUP])
    click(tab, "Release and fetch")
    expect(toast(tab)).to_contain_text(f"Released {held}. Queued in crawl {crawl.name}.")
    expect(tab.locator("#quarantine")).to_be_focused()
    click(tab.locator("#dead tr", has_text="/back"), "Retry")
    expect(tab.locator("#dead tbody tr")).to_have_count(2)

    click(tab.locator("#dead tr", has_text=forgotten), "Forget")
    toast(tab).get_by_role("link", name="Go on to fetch it").click()
    click(tab, "Fetch it again")
    eventually(lambda: crawl.status().outcomes == {"fetched": 3})
    assert [mark.url for mark in fleet.crawler.dead(web.host)] == [web.url("/told")]


def test_a_crawl_is_paused_resumed_cancelled_and_retried(fleet, flower, tab, site):
    web, crawl = site(), fleet.crawl()
    fleet.crawler.block(web.host, "1h")
    crawl.enqueue(web.urls(4))
    card = card_of(tab, flower, crawl)
    steps = [("Pause", "paused"), ("Resume", "running"), ("Cancel", "cancelled"), ("Undo cancellation", "running")]
    for button, state in [*steps, ("Pause", "paused"), ("Cancel", "cancelled and paused")]:
        click(card, button)
        expect(toast(tab)).to_have_text(f"Crawl {crawl.name} is {state}.")
        expect(card.locator(".hw-badge")).to_have_text(state.split(" and "))
    click(card, "Retry expired")
    expect(toast(tab)).to_have_text(f"Nothing was queued, because crawl {crawl.name} is cancelled. Resume it first.")
    click(card, "Undo cancellation")
    expect(toast(tab)).to_have_text(f"Crawl {crawl.name} is paused.")
    fleet.crawler.unblock(web.host)
    click(card, "Resume")
    expect(card).to_contain_text("4 fetched")
    expect(tab.locator("#throughput polyline")).to_be_attached()
    expect(tab.locator("#stages [data-key=titles] [data-label=Workers]")).to_have_text("1")


def test_a_page_refreshes_under_the_pointer_and_the_focus_and_moves_no_row_there(fleet, flower, tab, site):
    web, crawl = site(), fleet.crawler.crawl("aimed at")
    fleet.crawler.block(web.host, "1h")
    crawl.enqueue(web.urls(2))
    tab.goto(f"{flower.url}/crawls?search=aimed")
    button = tab.get_by_role("button", name="Pause")
    button.focus()
    button.hover()
    fleet.crawler.crawl("aimed later")
    crawl.enqueue(web.urls(5))
    expect(tab.locator(".hw-crawl")).to_contain_text(["5 waiting"])
    expect(tab.locator("#hw-status")).to_have_text("Live; rows stay in place under the pointer")
    tab.mouse.move(0, 0)
    expect(tab.locator(".hw-crawl h3")).to_have_text(["aimed later", "aimed at"])
    expect(button).to_be_focused()
    crawl.delete()


def test_each_halt_is_skipped_by_itself_and_that_does_not_undo_a_cancellation(fleet, flower, tab, site):
    web, held, crawl = site({"/": Reply(body="halt")}), site(), fleet.crawl()
    fleet.crawler.block(held.host, "1h")
    crawl.enqueue([web.url(), url := held.url(MARKUP_PATH[:-1])])
    eventually(lambda: crawl.status().halts)
    fleet.state.failures.halt(crawl.id, StageFailure("store", url, MARKUP, fleet.state.now()))
    card = card_of(tab, flower, crawl)
    handler, store = (card.locator(f".hw-halt[data-key={stage}]") for stage in ("titles", "store"))
    expect(store.locator("p")).to_have_text(f"Stage store halted on {url}{MARKUP}")
    handler.get_by_text("Traceback", exact=True).click()
    click(store, "Skip it")
    expect(toast(tab)).to_have_text(f"Stage store skipped {url}. Crawl {crawl.name} is halted.")
    expect(handler.get_by_text('raise ValueError("told to halt")')).to_be_visible()
    assert [failure.stage for failure in crawl.failures()] == ["store"]

    click(card, "Replay 1 failed")
    click(card, "Cancel")
    expect(card.locator(".hw-badge")).to_have_text(["cancelled", "halted"])
    click(handler, "Skip it")
    expect(card.locator(".hw-badge")).to_have_text(["cancelled"])
    assert crawl.wait(60).outcomes == {"fetched": 1, "expired": 1}


def test_pages_say_that_redis_or_a_worker_is_gone_and_work_at_once_when_redis_is_back(new_fleet, tab):
    fleet = new_fleet()
    with flower_in(fleet.folder) as flower:
        assert tab.request.get(flower.link).ok
        [worker] = eventually(lambda: flower.get("/api/workers").json())
        assert flower.get(f"/worker/{worker}").ok
        tab.goto(f"{flower.url}/hosts")
        fleet.redis.client.save()
        fleet.redis.stop()
        expect(tab.locator("#hw-status")).to_contain_text("Stale: Redis failed")
        for path in ("/metrics", "/api/hostwise/hosts"):
            response = flower.get(path)
            assert (response.status_code, "Redis failed" in response.text) == (503, True)
        tab.reload()
        expect(banner := tab.locator("#hw-banner")).to_contain_text("Redis failed")
        fleet.redis.start()
        expect(tab.get_by_label("Filter by name")).to_be_visible()

        eventually(lambda: fleet.redis.client.pubsub_numpat() >= 2)  # Flower hears events, and the worker commands
        applied = flower.request("POST", f"/api/worker/pool/autoscale/{worker}", data={"min": 56, "max": 60})
        assert applied.ok, applied.text
        eventually(lambda: [one.slots for one in fleet.state.fleet.roll_call()[0]] == [56])
        tab.goto(f"{flower.url}/worker/{worker}")
        expect(tab.locator("#tab-pool tr", has_text="Max concurrency")).to_contain_text("56")
        idle = "#worker-pool-grow, #worker-pool-shrink, #worker-pool-restart, #worker-tab-limits"
        expect(tab.locator(idle)).to_have_count(0)

        click(tab, "Actions")
        click(tab, "Shut Down")
        eventually(lambda: "was shut down by an operator, and is not started again" in fleet.log.read_text())
        expect(banner).to_have_text("No worker is running, so nothing is fetched.")
        click(tab, "Actions")
        click(tab, "Refresh")
        expect(tab.locator("main")).to_contain_text(f"Worker {worker} does not answer")
        assert (fleet.worker_pids(), "starting it again" in fleet.log.read_text()) == ([], False)


def test_on_a_phone_nothing_lies_off_the_screen(fleet, flower, tab, site):
    long = "/" + "long" * 40
    web, crawl = site({"/": page(long), long: Reply(410)}), fleet.crawl(depth=1)
    crawl.enqueue([web.url()])
    finish(crawl)
    fleet.crawler.block(web.host, "1h", reason="because " * 20)
    tab.set_viewport_size({"width": 360, "height": 740})
    beyond = """() => [...document.querySelectorAll("main :is(button, td, dd, h1, pre), .hw-find")]
        .filter((part) => part.getBoundingClientRect().right > innerWidth).map((part) => part.outerHTML)"""
    paths = ["crawls", "hosts", "failures", f"crawl?name={crawl.name}", f"host?name={web.host}", f"url?url={web.url()}"]
    for path in paths:
        assert tab.goto(f"{flower.url}/{path}").ok
        assert (path, tab.evaluate(beyond)) == (path, [])


def test_a_page_of_another_site_cannot_write(fleet, flower, tab, site):
    crawl = fleet.crawl()
    form = f'<form method=post action="{flower.url}/api/hostwise/crawls/{crawl.name}/pause"><button>go</button></form>'
    tab.goto(site({"/": Reply(body=form)}, address="127.0.0.1").url())
    click(tab, "go")
    expect(tab.get_by_text("another site may not")).to_be_visible()
    assert not fleet.state.crawls.counts(crawl.id).is_paused
