"""What 9dbf881 added: requests, handlers that yield items, tickets and watching."""

import asyncio
import csv
import json
import time
from pathlib import Path

import shop

from hostwise import Change, Crawler, Page, Request, Ticket, UsageError


def until(condition):
    for _ in range(900):
        if value := condition():
            return value
        time.sleep(0.1)
    raise TimeoutError


def requests_and_items(crawler):
    crawl = crawler.crawl("lamps", handlers=["products"])
    lamps, desks = (
        Request(
            f"{site}/search", method="POST", params={"p": 1}, json={"q": q}, headers={"X-Token": "t"}, label="search"
        )
        for q in ("lamps", "desks")
    )
    receipt = crawl.enqueue([lamps, desks, lamps, f"{site}/", f"{site}/sold", Request(site, method="CONNECT")])
    assert (receipt.accepted, receipt.duplicates, len(receipt.rejected)) == (4, 1, 1)
    assert crawl.wait(90).outcomes == {"fetched": 5, "dead": 1}

    result = crawl.result(lamps)
    assert (result.status, result.method, result.label, result.key) == (200, "POST", "search", None)
    assert json.loads(crawl.body(lamps)) == {"found": "lamps", "path": "/search?p=1", "token": "t"}
    assert crawl.body(result) == crawl.body(result.id) == crawl.body(lamps) != crawl.body(desks)
    assert "soft 404" in crawl.result(f"{site}/sold").reason
    assert crawl.enqueue([Request(f"{site}/lamp?{number}", key="one") for number in (1, 2)]).accepted == 1

    assert crawl.reprocess("products") == 5
    crawl.wait(90)
    items = list(crawl.items(handler="products"))
    assert sorted(item.get("name") or item["found"] for item in items) == ["Desk", "Lamp", "desks", "lamps"]
    [lamp] = (item for item in items if item["_url"] == f"{site}/lamp")
    assert (lamp["category"], lamp["_handler"], bool(lamp["_fetched_at"])) == (f"{site}/", "products", True)
    assert crawl.export("items.csv", format="csv", items=True) == 4
    assert {row["name"] for row in csv.DictReader(Path("items.csv").read_text("utf-8-sig").splitlines())} > {"Lamp"}
    assert sorted(page.label or "" for page in crawl.pages()) == ["", "detail", "detail", "search", "search"]

    page = Page(url=f"{site}/", headers={"Content-Type": "text/html"}, body=shop.PAGES["/"].encode())
    page.enqueue(shop.products(page))
    assert [request.url for request in page.enqueued] == [f"{site}/lamp", f"{site}/desk"]


def tickets(crawler):
    crawl = crawler.crawl("titles", handlers=[])
    ticket = crawl.submit(f"{site}/old", meta={"user": 7})
    assert isinstance(ticket, Ticket)
    result = ticket.get(timeout=90)
    assert (result.url, result.outcome, result.meta) == (f"{site}/lamp", "fetched", {"user": 7})
    assert crawl.body(result).startswith(b"<h1>Lamp")
    assert crawl.ticket(ticket.id).ready()
    assert crawl.submit(f"{site}/lamp").get(90).fetched_at == result.fetched_at
    assert crawl.submit(f"{site}/lamp", max_age=0.001).get(90).outcome == "not_modified"
    assert crawl.submit("ftp://a.test/").get(90).outcome == "refused"

    async def in_a_loop():
        async with asyncio.timeout(90):
            return await crawl.submit(f"{site}/desk", priority=5)

    assert asyncio.run(in_a_loop()).status == 200

    crawl.pause()
    waiting = crawl.submit(f"{site}/")
    try:
        waiting.get(timeout=0.1)
    except TimeoutError:
        crawl.cancel()
    assert waiting.get(90).outcome == "expired"
    try:
        crawl.ticket("unknown")
    except UsageError:
        return
    raise AssertionError


def watching(crawler):
    crawl = crawler.crawl("prices", fingerprint="main .price", handlers=[])
    urls = [f"{site}/lamp", f"{site}/desk"]
    assert crawl.watch(urls, every=("5m", "7d")).accepted == 2
    assert crawl.wait(90).watched == 2
    *_, last = changes = list(crawl.changes())
    assert isinstance(last, Change)
    assert [(change.kind, change.result.url) for change in changes] == [("new", url) for url in urls]

    shop.PAGES["/lamp"] = shop.PAGES["/lamp"].replace("5", "6")
    shop.PAGES["/desk"] += "an advertisement"
    assert crawl.refresh(urls=urls) == 2
    assert crawl.wait(90).outcomes == {"fetched": 1, "not_modified": 1}
    [change] = crawl.changes(after=last.cursor)
    assert (change.kind, change.result.url, change.at >= last.at) == ("changed", urls[0], True)

    del shop.PAGES["/desk"]
    crawl.watch(urls[1:], every="1s")
    [gone] = until(lambda: list(crawl.changes(after=change.cursor)))
    assert (gone.kind, gone.result.status) == ("gone", 404)
    assert (crawl.unwatch(urls), crawl.status().watched) == (2, 0)


site = shop.serve()
settings = {"handlers": {"products": "shop:products"}, "http": {"classify": "shop:classify"}}
with Crawler.local("out", allow_private=True, politeness={"delay": 0}, **settings) as crawler:
    requests_and_items(crawler)
    tickets(crawler)
    watching(crawler)
print("ok")
