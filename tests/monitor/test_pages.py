"""The pages in headless Chromium."""

import re

from playwright.sync_api import expect

from hostwise import Request
from hostwise._console import browsing
from hostwise._model.records import Entry, StageFailure
from tests.monitor.serving import click, flower_in, toast
from tests.support.fleet import finish
from tests.support.processes import eventually
from tests.support.web import Reply, page

MARKUP = """"'><img src=x onerror=alert(1)><b class=injected>{{ 7*7 }}&amp;"""
# What is left of markup in a normalised URL.
MARKUP_PATH = "/'onclick='alert(1)&lt;b&gt;#"


def find(tab, text):
    tab.get_by_label("Find a URL or a host").fill(text)
    with tab.expect_navigation():
        tab.keyboard.press("Enter")


def card_of(tab, flower, crawl):
    tab.goto(f"{flower.url}/crawls?search={crawl.name}")
    return tab.locator(f"[data-crawl={crawl.name}]")


def row_of(tab, web):
    return tab.locator("#hosts tr").filter(has=tab.get_by_text(web.host, exact=True))


def test_our_tabs_are_in_flowers_navigation_bar(flower, tab):
    tab.goto(flower.url)
    for name in ("Crawls", "Hosts", "Failures", "Tasks", "Broker"):
        tab.get_by_role("navigation", name="Primary").get_by_role("link", name=name).click()
        expect(tab).to_have_title(f"{name} · Flower")
        expect(tab.locator(".app-nav [aria-current=page]")).to_have_text(name)


def test_our_pages_leave_out_the_scripts_of_flowers_tables(flower, tab):
    tab.goto(f"{flower.url}/hosts")
    assert tab.evaluate("[typeof bootstrap, typeof jQuery, typeof moment]") == ["object", "undefined", "undefined"]


def test_what_happened_to_a_url_is_two_clicks_from_its_crawl(fleet, flower, tab, site):
    home = Reply(
        body=f'<h1>Tea</h1><a href="/teapot">x</a>{MARKUP}', headers={"X_Note": MARKUP, "Set_Cookie": "s=hush"}
    )
    web = site({"/": home, "/teapot": [Reply(418, "short and stout"), Reply()]})
    tab.goto(f"{flower.url}/crawls?utm=1")
    click(tab, "Enqueue URLs")
    dialog = tab.get_by_role("dialog")
    dialog.get_by_label("URLs, one a line").fill(f"{web.url()}\n\nftp://a.test/")
    dialog.get_by_label("Crawl").fill("by form")
    dialog.get_by_label("Depth").fill("1")
    click(dialog, "Enqueue")
    expect(toast(tab)).to_contain_text("1 accepted, 0 duplicates, 1 rejected. ftp://a.test/")

    tab.locator("[data-crawl='by form']").get_by_role("link", name="1 http_error").click()
    expect(tab.locator("#items")).to_contain_text('{"title": "Tea"}')
    expect(tab.locator("#by-host")).to_contain_text(f"{web.host} 1 http_error", use_inner_text=True)
    tab.locator("#results tbody").get_by_role("link").click()
    expect(tab.locator("#why")).to_contain_text("was answered with 418")
    click(tab, "Fetch it again")
    expect(tab.locator("#why .hw-badge")).to_have_text("fetched")

    tab.goto(f"{flower.url}/tasks")
    find(tab, web.url().removeprefix("http://"))
    expect(tab.locator("#body pre")).to_contain_text(MARKUP)
    expect(tab.locator("#headers")).to_contain_text(MARKUP)
    assert "hush" not in tab.content()


def test_the_search_box_knows_urls_ids_crawls_hosts_and_parts_of_names(fleet, flower, tab, site):
    web, crawl = site(), fleet.crawl()
    crawl.enqueue([post := Request(web.url(), method="POST", json={"q": 1})])
    crawl.wait(60)
    tab.goto(flower.url)
    for text, heading in {
        crawl.result(post).id: f"POST {web.url()}",
        crawl.name: f"Crawls / {crawl.name}",
        f"{web.host}:{web.port}": f"Hosts / {web.host}",
        "part-of": "hosts",
        "never.test/seen": "https://never.test/seen",
    }.items():
        find(tab, text)
        expect(tab.locator("h1")).to_have_text(heading)
    click(tab, "Enqueue it")
    expect(tab.get_by_label("URLs, one a line")).to_have_value("https://never.test/seen")


def test_a_selection_outlives_refreshes_and_is_retried(fleet, flower, tab, site):
    web, crawl = site({"/0": Reply(500), "*": Reply(418)}), fleet.crawl()
    crawl.enqueue(web.urls(3))
    finish(crawl)
    tab.goto(f"{flower.url}/crawl?name={crawl.name}")
    expect(tab.locator("#failed tbody tr")).to_contain_text([re.compile(f"{web.url('/0')}.*fetch.*500", re.DOTALL)])
    tab.get_by_label(f"Select {web.url('/1')}").check()
    crawl.enqueue([web.url("/more")])
    expect(tab.locator("#results tbody tr")).to_have_count(4)
    click(tab, "Retry the selected")
    expect(toast(tab)).to_have_text("Queued 1 URL.")
    finish(crawl)
    assert [len(web.hits(path)) for path in ("/1", "/2")] == [2, 1]


def test_a_watched_crawl_is_not_called_finished_and_shows_its_changes(flower, tab, site):
    web, route = site({"/": [Reply(body="one"), Reply(body="two"), Reply(404)]}), "crawls/watched"
    assert flower.api("POST", f"{route}/watch", urls=[web.url()], every="200ms")["accepted"] == 1
    tab.goto(f"{flower.url}/crawl?name=watched")
    expect(tab.locator("#changes .hw-badge")).to_have_text(["gone", "changed", "new"])
    expect(tab.locator("#crawl .hw-badge")).to_have_text("watching")
    cursor = flower.api("GET", f"{route}/changes", limit=2)["cursor"]
    rest = flower.api("GET", f"{route}/changes", after=cursor)
    assert [change["kind"] for change in rest["changes"]] == ["gone"]
    assert flower.api("GET", f"{route}/changes", after=rest["cursor"]) == rest | {"changes": []}
    assert flower.api("POST", f"{route}/unwatch", urls=[web.url()]) == {"unwatched": 1}
    expect(tab.locator("#crawl .hw-badge")).to_have_text("finished")
    assert flower.api("POST", f"{route}/refresh", older_than="1h") == {"queued": 0}


def test_stretches_of_results_leave_none_out(fleet, monkeypatch):
    crawl = fleet.crawl()
    crawl.pause()
    crawl.enqueue(urls := [f"http://host{number % 7}.test/{number}" for number in range(700)])
    crawl.cancel()
    monkeypatch.setattr(browsing, "RESULTS_READ", 30)
    for host, wanted in ((None, urls), ("host3.test", urls[3::7])):
        seen, cursor = [], (0, 0, 0)
        while cursor:
            stretch = browsing.read_stretch(crawl, {"expired"}, host, cursor)
            seen, cursor = seen + [result.url for result in stretch.results], stretch.next
        assert sorted(seen) == sorted(wanted)
    crawl.delete()


def test_a_hosts_page_shows_what_limits_it_and_sets_its_pace(fleet, flower, tab, site):
    web, crawl = site(), fleet.crawl()
    tab.goto(f"{flower.url}/host?name={web.host}")
    click(tab, "Set its pace")
    tab.get_by_label("Delay").fill("200ms")
    click(tab.get_by_role("dialog"), "Set")
    expect(toast(tab)).to_have_text(f"{web.host}: a delay of 0.2s.")
    crawl.enqueue(web.urls(500))
    expect(tab.locator("#host")).to_contain_text("the delay")
    expect(tab.locator(".metric-card", has_text="Observed rate")).to_contain_text("a second")
    tab.goto(f"{flower.url}/crawl?name={crawl.name}")
    expect(tab.locator(".metric-card", has_text="Time left")).to_contain_text(re.compile(r"\dm"))
    crawl.delete()

    tab.goto(f"{flower.url}/hosts?search={web.host}")
    click(tab.locator("#rules"), "Change")
    expect(tab.get_by_label("Delay")).to_have_value("0.2s")
    tab.get_by_label("Delay").clear()
    click(tab.get_by_role("dialog"), "Set")
    expect(tab.locator("#rules")).to_have_count(0)


def test_a_host_is_blocked_found_and_unblocked(fleet, flower, tab, site):
    web, crawl = site(), fleet.crawl()
    crawl.pause()
    crawl.enqueue(web.urls(3))
    tab.goto(f"{flower.url}/hosts")
    tab.get_by_label("Filter by name").fill(web.url("/pasted"))
    tab.keyboard.press("Enter")
    tab.wait_for_url("**/hosts?search=*")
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


def test_a_suspension_is_not_taken_for_a_block(fleet, flower, tab, site):
    web, crawl = site({"/robots.txt": Reply(500)}), fleet.crawl()
    crawl.enqueue([web.url()])
    tab.goto(f"{flower.url}/hosts?search={web.host}")
    expect(row := row_of(tab, web)).to_contain_text("suspended")
    expect(row.get_by_role("button")).to_have_text("Block")
    fleet.crawler.block(web.host, "1m")
    click(row, "Unblock")
    expect(toast(tab)).to_contain_text(re.compile("stays suspended until .*robots.txt"))
    expect(toast(tab)).to_contain_class("text-bg-warning")
    crawl.delete()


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
    for path in ("crawls", "hosts"):
        tab.goto(f"{flower.url}/{path}?search={MARKUP.replace('&', '%26')}")
        expect(tab.get_by_label("Filter by name")).to_have_value(MARKUP)
    tab.goto(f"{flower.url}/failures?host={MARKUP.replace('&', '%26')}")
    expect(tab.get_by_role("alert")).to_contain_text("not a host")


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

    tab.goto(failures := f"{flower.url}/failures?host={web.host}")
    expect(tab.locator("#failing svg text")).to_have_text(["3"])
    expect(tab.locator("#failing rect title")).to_have_text(MARKUP)
    expect(tab.locator("#quarantine tbody td")).to_contain_text([held, MARKUP])
    click(tab, "Release and fetch")
    expect(toast(tab)).to_contain_text(f"Released. Queued in crawl {crawl.name}.")
    expect(tab.locator("#quarantine")).to_be_focused()
    click(tab.locator("#dead tr", has_text="/back"), "Retry")
    expect(tab.locator("#dead tbody tr")).to_have_count(2)

    click(tab.locator("#dead tr", has_text=forgotten), "Forget")
    toast(tab).get_by_role("link", name="Go on to fetch it").click()
    click(tab, "Fetch it again")
    eventually(lambda: crawl.status().outcomes == {"fetched": 3})

    tab.goto(failures)
    click(tab.locator("#dead tr", has_text=MARKUP), "Forget")
    toast(tab).get_by_role("link", name="Go on to fetch it").click()
    click(tab, "Enqueue it")
    expect(tab.get_by_label("URLs, one a line")).to_have_value(web.url("/told"))
    assert [*fleet.crawler.dead(web.host), *fleet.crawler.quarantined(web.host)] == []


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
    expect(toast(tab)).to_have_text("Nothing was queued, because the crawl is cancelled. Resume it first.")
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


def test_clearing_a_halt_does_not_undo_a_cancellation(fleet, flower, tab, site):
    web, held, crawl = site({"/": Reply(body="halt")}), site(), fleet.crawl()
    fleet.crawler.block(held.host, "1h")
    crawl.enqueue([web.url(), *held.urls(3)])
    card = card_of(tab, flower, crawl)
    expect(card.locator(".hw-halt")).to_contain_text("told to halt")
    click(card, "Pause")
    expect(card.locator(".hw-badge")).to_have_text(["halted", "paused"])
    click(card, "Resume")
    expect(card.locator(".hw-badge")).to_have_text(["halted"])
    click(card, "Cancel")
    expect(card.locator(".hw-badge")).to_have_text(["cancelled", "halted"])
    click(card, "Skip it")
    expect(card.locator(".hw-badge")).to_have_text(["cancelled"])
    assert crawl.wait(60).outcomes == {"fetched": 1, "expired": 3}


def test_a_halt_is_shown_skipped_and_replayed(fleet, flower, tab, site):
    web, crawl = site(), fleet.crawl()
    url = web.url(MARKUP_PATH[:-1])
    fleet.state.failures.halt(crawl.id, StageFailure("store", url, MARKUP, fleet.state.now()))
    crawl.enqueue([url])
    card = card_of(tab, flower, crawl)
    expect(card.locator(".hw-halt p")).to_have_text(f"Stage store halted on {url}{MARKUP}")
    click(card, "Skip it")
    expect(card).to_contain_text("1 gave_up")
    click(card, "Replay 1 failed")
    eventually(lambda: crawl.status().outcomes == {"fetched": 1})


def test_every_page_says_that_redis_is_down_and_comes_back_whole(new_fleet, tab):
    fleet = new_fleet(workers=0)
    with flower_in(fleet.folder) as flower:
        assert tab.request.get(flower.link).ok
        fleet.crawler.block("a.test", "1h")
        tab.goto(f"{flower.url}/hosts")
        expect(banner := tab.locator("#hw-banner")).to_have_text("No worker is running, so nothing is fetched.")
        tab.get_by_role("button", name="Unblock").hover()
        fleet.redis.stop()
        expect(tab.locator("#hw-status")).to_contain_text("Stale: Redis failed")
        for path in ("workers", "tasks", "broker", "hosts"):
            tab.goto(f"{flower.url}/{path}")
            expect(banner).to_contain_text("Redis failed")
        for path in ("/metrics", "/api/hostwise/hosts"):
            response = flower.get(path)
            assert (response.status_code, "Redis failed" in response.text) == (503, True)

        fleet.redis.start()
        expect(tab.get_by_label("Filter by name")).to_be_visible()
        click(tab, "Block a host")
        tab.get_by_role("dialog").get_by_label("Host").fill("b.test")
        click(tab.get_by_role("dialog"), "Block")
        expect(toast(tab)).to_contain_text("b.test is paused until")
        expect(tab.locator("#hw-status")).to_have_text("Live")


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


def test_a_tasks_row_links_to_its_details(fleet, flower, tab, site):
    fleet.run([site().url()])
    eventually(flower.tasks)
    tab.goto(f"{flower.url}/tasks")
    tab.locator("#tasks-table tbody a[href*='/task/']").first.click()
    expect(tab.locator("main")).to_contain_text("hostwise.")
    assert "/task/" in tab.url


def test_a_workers_page_offers_only_what_works(flower, tab):
    [worker] = eventually(lambda: [name for name in flower.get("/api/workers?refresh=1").json() if "fetch" in name])
    tab.goto(f"{flower.url}/worker/{worker}")
    expect(tab.locator("#worker-pool-grow, #worker-pool-shrink, #worker-pool-restart")).to_have_count(0)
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
    assert not fleet.state.crawls.counts(crawl.id).is_paused
