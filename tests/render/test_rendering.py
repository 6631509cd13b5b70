"""What a render gives: the document, its links, and when it is taken."""

import contextlib
import struct
import threading

import psutil
import pytest

from hostwise import HostwiseError, Request
from tests.render.pages import app, crawled, data, script, seen, why
from tests.support.processes import eventually
from tests.support.web import Reply, page


def test_a_page_is_fetched_once_and_its_second_costs_only_its_data(fleet, site, tmp_path):
    shell = app(head='<link rel=stylesheet href="/app.css"><script defer src="/app.js"></script><img src="/logo.png">')
    web = site(
        {
            "/one": shell,
            "/two": shell,
            "/app.js": script("fetch('/api' + location.pathname).then(r => r.json()).then(show)"),
            "/app.css": Reply(body="body {background: url(/back.png)}", headers={"Content-Type": "text/css"}),
            "/api/one": data('Première <a href="/two">page</a>'),
            "/api/two": data('Second <a href="/three">page</a>'),
        }
    )
    crawl = crawled(fleet, [web.url("/one")], depth=5, max_pages=2)

    assert sorted(web.paths()) == ["/api/one", "/api/two", "/app.css", "/app.js", "/one", "/two"]
    assert crawl.result(web.url("/three")).outcome == "refused"  # two pages spent the budget, and nothing else did
    items = seen(crawl)
    assert {url: item["app"] for url, item in items.items()} == {
        web.url("/one"): "Première page",
        web.url("/two"): "Second page",
    }
    assert all(item["body"] == shell.body and item["rendered"] for item in items.values())
    assert "It was rendered: the crawl renders every page." in why(crawl, web.url("/one"))

    web.log.clear()
    assert "Première" in fleet.cli("cat", web.url("/one"), "--rendered", "--name", crawl.name).stdout
    crawl.reprocess()
    crawl.wait(timeout=60)
    assert seen(crawl) == items
    assert web.log == []


def test_a_request_overrides_its_crawl(fleet, site):
    web = site({"*": app("show('built')"), "/moved": Reply(302, headers={"Location": "/yes"}), "/data": data(1)})
    asked = crawled(fleet, [Request(web.url("/moved"), render=True), web.url("/plain")], render="never")
    assert {url: item["app"] for url, item in seen(asked).items()} == {web.url("/yes"): "built", web.url("/plain"): ""}

    spared = crawled(fleet, [Request(web.url("/no"), render=False), web.url("/data")])
    assert [item["rendered"] for item in seen(spared).values()] == [False, False]
    assert "It was not rendered: it is not HTML." in why(spared, web.url("/data"))


def test_a_url_can_be_both_a_page_and_data_and_data_is_never_another_pages(fleet, site):
    answers = iter(range(100))
    asks = app("await fetch('/b'); show(await (await fetch('/now')).text()); show('<a href=/b></a>')")
    web = site({"/a": asks, "/b": asks, "/now": lambda hit: data(next(answers))})
    items = seen(crawled(fleet, [web.url("/a")], depth=1))
    assert {url: item["app"] for url, item in items.items()} == {web.url("/a"): "0", web.url("/b"): "1"}


def test_no_page_finds_what_another_has_stored(fleet, site):
    found = "show(`[${localStorage.a ?? ''}${sessionStorage.a ?? ''}${document.cookie}${name}]`);"
    web = site({"*": app(found + "localStorage.a = sessionStorage.a = name = document.cookie = 'a=1'")})
    assert [item["app"] for item in seen(crawled(fleet, web.urls(3))).values()] == ["[]"] * 3


def test_each_crawl_archives_its_own_copy_of_a_script(fleet, site):
    web = site({"*": app(head="<script src=/app.js></script>"), "/app.js": script("", Cache_Control="max-age=9999")})
    for _ in range(3):  # more than there are browsers
        crawled(fleet, [web.url()])
    assert len(web.hits("/app.js")) == 3


def test_a_refresh_finds_new_data_and_code_under_an_unchanged_shell(fleet, site):
    web = site({"/": app(head="<script defer src=/app.js></script>"), "/api": [data("old"), data("new")]})
    web.routes["/app.js"] = [script(f"fetch('/api').then(r => r.json()).then(t => show(t + {n}))") for n in (1, 2)]
    crawl = crawled(fleet, [web.url()])
    assert seen(crawl)[web.url()]["app"] == "old1"
    crawl.refresh()
    crawl.wait(timeout=60)
    assert crawl.result(web.url()).outcome == "not_modified"
    assert seen(crawl)[web.url()]["app"] == "new2"
    eventually(lambda: len(list((fleet.out / "rendered" / crawl.id).rglob("*.gz"))) == 1)
    assert crawl.retry(host=web.host) == 1  # the page, which brings its own sub-requests


def test_it_waits_for_a_selector_scrolls_and_takes_a_screenshot(fleet, site):
    endless = """
        await new Promise(done => setTimeout(done, 1500));
        let n = 0, busy = false;
        const more = () => fetch('/rows/' + ++n).then(r => r.json())
            .then(row => show(`<p class=row style="height: 1500px">${row}`));
        await more();
        onscroll = async () => {
            if (busy || scrollY + innerHeight < document.body.scrollHeight - 50) return;
            busy = true; await more(); busy = false;
        }"""
    web = site({"/": app(endless), "*": lambda hit: data(hit.path[-1])})
    crawl = crawled(fleet, [web.url()], wait_for="p.row", scroll=2, screenshot=True)
    assert seen(crawl)[web.url()]["app"] == "123"
    png = crawl.screenshot(web.url())
    width, height = struct.unpack(">II", png[16:24])
    assert png.startswith(b"\x89PNG")
    assert width == 1280
    assert height > 4500


def test_links_come_from_shadow_roots_and_from_scripts_that_send_the_browser_on(fleet, site):
    web = site(
        {
            "/": app("document.getElementById('app').attachShadow({mode: 'open'}).innerHTML = '<a href=/in>x</a>'"),
            "/in": app("show('leaving'); location = '/on'"),
            "/on": page(),
        }
    )
    crawl = crawled(fleet, [web.url()], depth=1)
    assert web.paths() == ["/", "/in", "/on"]
    assert seen(crawl)[web.url("/in")]["app"] == "leaving"
    assert f"It sends the browser on to {web.url('/on')}." in why(crawl, web.url("/in"))


def test_requisites_load_once_whether_the_page_or_a_script_names_them(fleet, site):
    picture = Reply(body='<svg xmlns="http://www.w3.org/2000/svg"/>', headers={"Content-Type": "image/svg+xml"})
    shell = app("show('<img src=/late' + '.svg>')", head="<script src=/app.js></script><img src=/logo.svg>")
    web = site({"/": shell, "/app.js": script(""), "*": picture})
    crawled(fleet, [web.url()], requisites=True)
    assert sorted(web.paths()) == ["/", "/app.js", "/late.svg", "/logo.svg"]


def test_an_answer_that_is_stuck_in_the_browsers_network_process_is_waited_for(fleet, site):
    def stall_it(_):
        family = (one for pid in fleet.worker_pids("render") for one in psutil.Process(pid).children(recursive=True))
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                if "NetworkService" in " ".join(process.cmdline()):
                    process.suspend()
                    threading.Timer(1.5, process.resume).start()
                    stalled.append(process)
        return Reply(body="late")

    stalled, web = [], site({"/": app("show(await (await fetch('/api')).text())"), "/api": stall_it})
    assert (seen(crawled(fleet, [web.url()]))[web.url()]["app"], bool(stalled)) == ("late", True)


def test_an_earlier_result_never_gives_a_later_render(fleet, site):
    web = site(
        {"/": app("fetch('/api').then(r => r.json()).then(show)"), "/api": [data("old"), data("old"), data("new")]}
    )
    crawl = crawled(fleet, [web.url()])
    first = crawl.result(web.url())
    crawl.refresh()
    crawl.wait(timeout=60)
    assert crawl.page(first).css("#app")[0].text() == "old"
    crawl.refresh()
    crawl.wait(timeout=60)
    with pytest.raises(HostwiseError, match="has expired"):
        crawl.rendered(first)
    assert (crawl.page(web.url()).css("#app")[0].text(), crawl.body(first)) == ("new", crawl.body(web.url()))


def test_a_lost_script_is_fetched_again_and_everything_expires_in_the_end(fleet, site):
    web = site({"*": app(head="<script defer src=/app.js></script>"), "/app.js": script("show('ran')")})
    crawl = crawled(fleet, [web.url("/first")])
    for file in fleet.out.glob(f"warc/*{crawl.id}*"):
        file.unlink()
    crawl.enqueue([web.url("/second")])
    assert (crawl.wait(timeout=60).failures, seen(crawl)[web.url("/second")]["app"]) == (0, "ran")
    assert len(web.hits("/app.js")) == 2
    fleet.crawler.crawl(crawl.name, keep="1s")
    eventually(lambda: not any(path.is_file() for path in fleet.out.glob("[!.]*/**/*") if crawl.id in str(path)))


def test_a_price_that_a_script_moves_is_a_change_and_visits_leave_nothing_behind(fleet, site):
    prices = [10]
    code = "fetch('/api?_=' + Date.now() + '&n=' + crypto.randomUUID()).then(r => r.json()).then(show)"
    shell = app(code + "; document.title = Math.random()")
    web = site({"/": shell, "*": lambda hit: data(prices[-1])})
    crawl, sizes = fleet.crawl(render="always", fingerprint="#app"), []
    crawl.watch([web.url()], every="1h")
    for price in (10, 12, 12, 15):
        crawl.wait(timeout=60)
        prices.append(price)
        crawl.refresh()
        sizes.append(crawl.wait(timeout=60).done)
    new, *changes = crawl.changes()
    assert [crawl.diff(change).splitlines()[3:] for change in changes] == [["-10", "+12"], ["-12", "+15"]]
    assert (new.kind, crawl.page(new.result).css("#app")[0].text()) == ("new", "10")
    [item] = crawl.items()
    assert (item["app"], item["_fetched_at"]) == ("15", crawl.result(web.url()).fetched_at)
    assert sizes[1:] == sizes[:-1]
