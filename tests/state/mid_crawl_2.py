"""The web and the handlers of the crawls in format-2-mid-crawl/, and the script that recorded that folder.

It was run once, in a checkout of 9dbf881 into which this file and mid_crawl.py had been copied:

    python -m tests.state.mid_crawl_2 format-2-mid-crawl

Never record it again. The hosts are reached through a proxy on loopback, so that no port is part of a URL.
"""

import base64
import collections
import contextlib
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import psutil
from celery import Celery

from hostwise import Request
from tests.state.mid_crawl import commands_for
from tests.support.fleet import fleet_of
from tests.support.processes import eventually
from tests.support.web import Reply, Site, page, redirect

FOR_GOOD = "3650d"
# Callbacks name their broker. This stands for the server's address, and is as long.
BROKER = b"127.0.0.1:BROKR"
SIGNED = Request("http://api.test/signed", headers={"X-Token": "first"})
SIGNED_AND_WAITING = Request("http://held.test/signed", headers={"X-Token": "second"})
PAYMENT = Request("http://pay.test/502", method="POST", json={"cents": 5})
THROTTLED = Request("http://busy.test/429", method="POST", json={"cents": 6})
UNSENT = Request("http://held.test/order", method="POST", json={"cents": 7})
SITEMAP = '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"><url><loc>{}</loc></url></urlset>'
SCRIPTED = "<p id=x></p><script>fetch('/data').then(r => r.text()).then(t => x.textContent = t)</script>"


def settings(web):
    return {
        "http": {"proxy": web.origin, "timeout": 600, "deadline": 600},
        "hosts": {"auth.test": {"http": {"auth": "user:secret"}}},
        "handlers": {name: f"tests.state.mid_crawl_2:{name}" for name in ("note", "lenient", "strict")},
        "stage": {name: {"concurrency": 1, "timeout": 600} for name in ("note", "lenient", "strict")},
        "policy": {
            "fetch": {"delay": "1h", "max_delay": "1h"},
            "note": {"max_retries": 1, "delay": "1h", "max_delay": "1h"},
            "lenient": {"continue_on_failure": True},
        },
    }


class Web:
    """A page's body names its version, which is 1 unless `versions` has another. Version 0 is a 404."""

    def __init__(self, versions=(), *, is_recording=False):
        self.versions, self.is_recording = collections.defaultdict(lambda: 1, versions), is_recording

    def __call__(self, hit):
        host, _, path = hit.path.removeprefix("http://").partition("/")
        match host, path:
            case _, "robots.txt":
                return Reply(body="User-agent: *\nDisallow: /private", headers={"Content-Type": "text/plain"})
            case "shop.test", "":
                return page("/a", "/b", "/gone", "/private", "/moved", "/poison")
            case "auth.test", "":
                return page("/500")
            case "api.test", "login":
                return page(Set_Cookie="session=7")
            case "app.test", "":
                return Reply(body=SCRIPTED)
            case _, "map.xml":
                return Reply(body=SITEMAP.format(f"http://{host}/listed"), headers={"Content-Type": "application/xml"})
            case _, "moved":
                return redirect("/target")
            case _, "gone":
                return Reply(404)
            case _, "429" | "500" | "502" if self.is_recording:
                return Reply(int(path), headers={"Retry-After": "3600"} if path == "429" else {})
            case "slow.test", _ if self.is_recording:
                return Reply(delay=600)
        tag = f'"{(version := self.versions[hit.path])}"'
        status = 404 if not version else 304 if hit.headers["If-None-Match"] == tag else 200
        return Reply(status, f"{host}/{path} v{version}" if status == 200 else "", {"ETag": tag})


def note(page):
    if "IS_RECORDING" in os.environ and page.url.endswith("/hangs"):
        Path("hanging").touch()
        time.sleep(600)
    yield from strict(page)


def strict(page):
    if "IS_RECORDING" in os.environ and page.url.endswith("/raises"):
        raise ValueError("not yet")
    with open("handled.txt", "a") as file:
        print(page.crawl, page.text, file=file)
    yield {"text": page.text}


lenient = strict


def stall_tickets(request):
    """From now on, the worker is as good as killed between a commit and what follows from it."""
    from hostwise._tickets.courier import Courier
    from hostwise._tickets.dispatcher import Dispatcher

    Dispatcher.send_some = lambda self: 0
    if request.url.endswith("/news"):
        Courier._act_on = lambda self, items: []


def read(crawler):
    """What a user can see, as JSON."""
    crawls = {
        crawl.status().name: {
            "status": crawl.status(),
            "results": sorted(crawl.results(), key=lambda result: result.id),
            "bodies": {r.id: crawl.body(r.id).decode() for r in crawl.results(outcome=["fetched", "not_modified"])},
            "pages": sorted((page.url, page.text) for page in crawl.pages()),
            "items": sorted(crawl.items(), key=lambda item: (item["_url"], item["_handler"])),
            "changes": list(crawl.changes()),
            "failures": list(crawl.failures()),
        }
        for crawl in crawler.crawls()
    }
    marks = {
        kind: sorted((mark.url, mark.id, mark.status, mark.reason) for mark in getattr(crawler, kind)())
        for kind in ("dead", "quarantined")
    }
    backlogs = {host.host: host.backlog for host in crawler.hosts() if host.backlog}
    return json.loads(msgspec.json.encode({"crawls": crawls, "backlogs": backlogs, **marks}))


def record_shop(crawler, web):
    """Results in files and in Redis, some superseded, and a refresh that one blocked host holds up."""
    crawl = crawler.crawl("shop", depth=1, handlers=["note"])
    crawler.quarantine(["http://shop.test/poison"], FOR_GOOD, reason="an operator's")
    crawl.enqueue(["http://shop.test/", "http://stale.test/filed"], meta={"job": 1})
    crawl.wait(90)
    crawl.compact()
    crawl.enqueue(["http://shop.test/late", "http://stale.test/kept"])
    crawl.wait(90)
    crawler.block("stale.test", FOR_GOOD)
    web.versions |= {"http://shop.test/a": 2, "http://shop.test/late": 2}
    crawl.refresh()
    eventually(lambda: (crawl.status().waiting, crawl.status().handling) == (2, 0), 90)
    for priority in (0, 9, -3, 4):
        crawl.enqueue([f"http://ranked.test/{priority}/{letter}" for letter in "ab"], priority=priority)
    crawl.enqueue(["http://ranked.test/-3/b"], priority=6)
    crawl.enqueue(["http://held.test/map.xml"])
    crawl.enqueue_sitemaps(["http://held.test/map.xml"])


def record_watched(crawler, web):
    crawl = crawler.crawl("watched", handlers=[])
    urls = [f"http://watched.test/{name}" for name in ("same", "changes", "goes")]
    crawl.watch(urls, every="1s")
    eventually(lambda: len(list(crawl.changes())) == 3, 90)
    for count, versions in ((4, {urls[1]: 2}), (5, {urls[2]: 0}), (6, {urls[1]: 3})):
        crawl.compact()
        web.versions |= versions
        eventually(lambda count=count: len(list(crawl.changes())) == count, 90)
    crawl.watch(urls, every=FOR_GOOD)
    crawl.wait(90)


def record_others(crawler):
    rendered = crawler.crawl("rendered", render="always", handlers=["note"])
    rendered.enqueue(["http://app.test/"])
    rendered.wait(120)
    failed = crawler.crawl("failed", handlers=["lenient"])
    failed.enqueue(["http://failed.test/raises", "http://failed.test/fine"])
    failed.wait(90)
    halted = crawler.crawl("halted", handlers=["strict"])
    halted.enqueue(["http://halted.test/raises"])
    eventually(lambda: halted.status().halts, 90)
    halted.enqueue(["http://halted.test/behind"])
    eventually(lambda: halted.status().done == 2, 90)
    auth = crawler.crawl("auth", depth=1, handlers=[])
    auth.enqueue(["http://auth.test/"])
    eventually(lambda: "500" in " ".join(auth.why("http://auth.test/500").lines[1:]), 90)
    auth.compact()


def record_jobs(crawler, web, folder):
    """Jobs that wait for a retry, are claimed, and wait behind those: for results in a file, and superseded ones."""
    crawl = crawler.crawl("jobs", handlers=["note"])
    crawl.enqueue(["http://jobs.test/raises"])
    time.sleep(3)
    crawl.enqueue(["http://jobs.test/hangs"])
    eventually((folder / "hanging").exists, 90)
    crawl.enqueue(["http://jobs.test/filed", "http://jobs.test/filed-twice"])
    eventually(lambda: crawl.status().done == 4)
    assert crawl.compact() == 4
    crawl.enqueue(["http://jobs.test/kept", "http://jobs.test/kept-twice"])
    eventually(lambda: crawl.status().done == 6)
    web.versions |= dict.fromkeys(twice := ["http://jobs.test/filed-twice", "http://jobs.test/kept-twice"], 2)
    crawl.refresh(urls=twice)
    eventually(lambda: (crawl.status().waiting, crawl.status().handling) == (0, 8))


def record_api(crawler, site, app):
    """Cookies, requests of the user's own, and tickets at each step of their way. Returns the tickets' ids."""
    crawl = crawler.crawl("api", handlers=[], on_finished=app.signature("finished"))
    crawl.enqueue([SIGNED_AND_WAITING, UNSENT, PAYMENT, THROTTLED, SIGNED, "http://api.test/login"])
    eventually(lambda: crawl.status().done == 2 and site.hits(PAYMENT.url) and site.hits(THROTTLED.url))

    def submit(url):
        links = {"link": app.signature("page", [url]), "link_error": app.signature("no_page", [url])}
        return crawl.submit(url, meta={"for": url}, **links)

    tickets = {url: submit(url) for url in ("http://held.test/moved", "http://held.test/gone")}
    for url in ("http://stalls.test/answered", "http://stalls.test/news"):
        time.sleep(2)
        tickets[url] = submit(url)
        eventually(lambda url=url: crawl.result(url))
    time.sleep(2)
    assert [ticket.ready() for ticket in tickets.values()] == [False, False, True, False]
    crawl.enqueue(["http://slow.test/", "http://slow.test/next"])
    eventually(lambda: site.hits("http://slow.test/"))
    return {url: ticket.id for url, ticket in tickets.items()}


def record(fleet, site, web):
    worker = psutil.Process(fleet.start_worker(environment={"IS_RECORDING": "1", "PYTHONPATH": ":".join(sys.path)}).pid)
    try:
        for host in ("held.test", "ranked.test"):
            fleet.crawler.block(host, FOR_GOOD)
        record_shop(fleet.crawler, web)
        record_watched(fleet.crawler, web)
        record_others(fleet.crawler)
        record_jobs(fleet.crawler, web, fleet.folder)
        return record_api(fleet.crawler, site, Celery(broker=fleet.redis.url))
    finally:
        for process in [worker, *worker.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def dump(fleet, target):
    """Each stand-in is as long as what it replaces, because records hold their strings' lengths."""
    folder = bytes(fleet.folder)
    stand_ins = {f"127.0.0.1:{fleet.redis.port}".encode(): BROKER, folder: b"/srv/".ljust(len(folder), b"x")}
    target.mkdir(exist_ok=True)
    with (target / "keys.jsonl").open("w") as file:
        for command in commands_for(fleet.redis.client):
            for private, plain in stand_ins.items():
                command = [word.replace(private, plain) for word in command]
            print(json.dumps([base64.b64encode(word).decode() for word in command]), file=file)


def main(target):
    web = Web(is_recording=True)
    with tempfile.TemporaryDirectory() as name, contextlib.closing(Site({"*": web})) as site:
        options = settings(site)
        options["hosts"]["stalls.test"] = {"http": {"before_request": "tests.state.mid_crawl_2:stall_tickets"}}
        with fleet_of(Path(name), workers=0, **options) as fleet:
            tickets = record(fleet, site, web)
            fleet.crawler.crawl("watched").watch(["http://watched.test/same"], every="20s")  # its visit is due
            time.sleep(13)  # until the workers count as gone
            shutil.copytree(fleet.out, target)
            dump(fleet, target)
            seen = read(fleet.crawler) | {"tickets": tickets, "versions": web.versions}
            (target / "seen.json").write_text(json.dumps(seen, indent=1) + "\n")
            for crawl in fleet.crawler.crawls():
                if crawl.status().name != "api":
                    crawl.delete()
            dump(fleet, target / "one-crawl")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
