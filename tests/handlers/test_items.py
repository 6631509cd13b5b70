"""Items and yielded requests, on real workers."""

import csv
import io
import json
import os
import signal
import threading
from collections import Counter

import psutil
import pyarrow.parquet
import pytest

from hostwise import Request, UsageError
from hostwise._errors import StorageError
from tests.crawling.user_code import notes
from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.s3 import s3_bucket
from tests.support.web import Reply, redirect

SHOP = {"shop": "tests.handlers.shop:Shop"}
RETRYING = {"shop": {"max_retries": 1, "delay": 0}}
TWO_ITEMS = {"*": lambda hit: Reply(body=f"<h1>a{hit.path}</h1><h1>b{hit.path}</h1>")}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    handlers = SHOP | {"patient": "tests.handlers.shop:patient"}
    policy = RETRYING | {"patient": {"continue_on_failure": True}}
    with fleet_of(tmp_path_factory.mktemp("fleet"), handlers=handlers, policy=policy) as fleet:
        yield fleet


def shop_crawl(fleet, urls, meta=None, **options):
    crawl = fleet.crawl(handlers=["shop"], **options)
    crawl.enqueue(urls, meta=meta)
    return crawl


def names(crawl):
    return sorted(item["name"] for item in crawl.items())


def two_items_of(urls):
    return sorted(f"{part}/{url.rpartition('/')[2]}" for url in urls for part in "ab")


def listing(*paths):
    return Reply(body="".join(f'<a class="product" href="{path}">{path}</a>' for path in paths))


def test_a_handler_yields_requests_and_items_and_a_crawl_chooses_its_handlers(fleet, site):
    web = site({"/all/": Reply(body=listing("one").body + "<form>"), "/all/search": Reply(), **TWO_ITEMS})
    crawl = shop_crawl(fleet, [web.url("/all/")])
    result = finish(crawl)[web.url("/all/one")]

    source = {"meta": {"listed": "one"}, "_url": result.url, "_fetched_at": result.fetched_at, "_handler": "shop"}
    assert list(crawl.items()) == [
        {"name": "a/all/one", "part": 0, **source},
        {"name": "b/all/one", "part": 1, **source},
    ]
    assert [(hit.method, hit.body) for hit in web.hits("/all/search")] == [("POST", b"q=all")]
    seen = {(page.url, page.label, page.method, page.depth) for page in crawl.pages()}
    assert seen == {
        (web.url("/all/"), None, "GET", 0),
        (web.url("/all/one"), "product", "GET", 1),
        (web.url("/all/search"), "found", "POST", 1),
    }
    calls = [call for call in notes(fleet.folder, "calls") if web.origin in call["url"]]
    assert sorted((call["url"], call["label"], call["method"]) for call in calls) == sorted(page[:3] for page in seen)
    assert not [note for note in notes(fleet.folder, "retries") if web.origin in note["url"]]


def test_items_are_exported_in_each_format(fleet, site):
    web = site(TWO_ITEMS)
    finish(crawl := shop_crawl(fleet, web.urls(3)))
    lines = fleet.cli("export", "--items", "--name", crawl.name).stdout.splitlines()
    crawl.export(table := io.BytesIO(), format="csv", items=True)
    crawl.export(file := fleet.folder / "items.parquet", format="parquet", items=True)
    tables = (
        map(json.loads, lines),
        csv.DictReader(io.StringIO(table.getvalue().decode("utf-8-sig"))),
        pyarrow.parquet.read_table(file).to_pylist(),
    )
    for rows in map(list, tables):
        assert sorted(row["name"] for row in rows) == two_items_of(web.urls(3))
        assert {row["_url"] for row in rows if row["_fetched_at"]} == set(web.urls(3))


def test_a_page_that_fails_or_kills_after_its_first_item_has_each_item_once(fleet, site):
    web = site(TWO_ITEMS)
    urls = [*web.urls(40), web.url("/kills"), web.url("/raises"), web.url("/last")]
    finish(crawl := shop_crawl(fleet, urls))
    assert names(crawl) == two_items_of(urls)
    calls = Counter(call["url"] for call in notes(fleet.folder, "calls"))
    assert min(calls[web.url("/kills")], calls[web.url("/raises")]) >= 2


def test_a_page_that_is_fetched_again_replaces_its_items(fleet, site):
    versions = [Reply(body="<h1>first</h1>"), Reply(body="<h1>second</h1>"), Reply(body="no items")]
    web = site({"/changes": versions, "/stays": Reply(body="<h1>same</h1>")})
    finish(crawl := shop_crawl(fleet, [web.url("/changes"), web.url("/stays")]))
    for expected in (["same", "second"], ["same"]):
        crawl.refresh()
        finish(crawl)
        assert names(crawl) == expected
    assert sorted(page.text for page in crawl.pages()) == ["<h1>same</h1>", "no items"]


def test_reprocess_replaces_items_with_no_request_and_old_files_can_be_deleted(fleet, site):
    web = site(TWO_ITEMS)
    finish(crawl := shop_crawl(fleet, web.urls(20)))
    crawl.refresh()
    finish(crawl)
    crawl.compact()
    old_files, requests = set(fleet.out.glob("items/*/*/*")), len(web.log)

    (fleet.folder / f"mended-{crawl.name}").touch()
    assert crawl.reprocess() == 20
    finish(crawl)
    assert names(crawl) == [name.upper() for name in two_items_of(web.urls(20))]
    assert not [note for note in notes(fleet.folder, "retries") if web.origin in note["url"]]
    assert crawl.reprocess(stage="patient") == 20
    finish(crawl)
    assert len([note for note in notes(fleet.folder, "retries") if web.origin in note["url"]]) == 20
    assert len(web.log) == requests
    with pytest.raises(UsageError, match="shpo"):
        crawl.reprocess(stage="shpo")

    crawl.compact()
    files = set(fleet.out.glob(f"items/{crawl.id}/shop/*"))
    assert files.isdisjoint(old_files)
    assert len(names(crawl)) == 40
    files.pop().write_bytes(b"x" * 10_000)
    with pytest.raises(StorageError, match="is damaged"):
        names(crawl)
    crawl.delete()
    assert not list(fleet.out.glob(f"items/{crawl.id}/*/*"))
    assert not fleet.state.database.redis.keys(f"*job*{crawl.id}*")


def test_a_yielded_request_wins_over_a_plain_link_that_has_finished_is_in_flight_or_waits(fleet, site):
    paths, answer = ["/finished", "/moved", "/flying", "/retried", "/waiting"], threading.Event()
    slow = site(
        {"/flying": lambda hit: answer.wait(60) and Reply(body="<h1>a/flying</h1><h1>b/flying</h1>"), **TWO_ITEMS}
    )
    slow.routes["/retried"] = [Reply(500), TWO_ITEMS["*"]]
    quick, blocked = site({"/moved": redirect("/target"), **TWO_ITEMS}), site(TWO_ITEMS)
    urls = [web.url(path) for web, path in zip([quick, quick, slow, slow, blocked], paths, strict=True)]
    fleet.crawler.block(blocked.host, "1h")
    crawl = shop_crawl(fleet, [site({"/": listing(*urls)}).url()], meta={"gate": "links-first"}, depth=1, scope="any")
    eventually(lambda: crawl.result(quick.url("/target")) and slow.hits("/flying"))
    (fleet.folder / "links-first").touch()
    eventually(lambda: not crawl.status().handling)
    answer.set()
    fleet.crawler.unblock(blocked.host)

    results, landed = finish(crawl), {url.replace("/moved", "/target"): url for url in urls}
    expected = {url: {"listed": listed} for url, listed in landed.items()}
    assert {url: results[url].meta for url in landed} == expected
    assert sorted((item["_url"], item["meta"]) for item in crawl.items() if not item["part"]) == sorted(
        expected.items()
    )
    assert {page.url for page in crawl.pages() if page.label == "product"} == set(landed)
    assert Counter(quick.paths() + slow.paths() + blocked.paths()) == Counter([*paths, "/target", "/retried", "/moved"])


def test_a_celery_tasks_own_retries_wait_in_redis(fleet, site):
    web, crawl = site(), fleet.crawl(handlers=["patient"])
    crawl.enqueue([Request(url := web.url("/busy"))])
    finish(crawl)
    tries = [note for note in notes(fleet.folder, "retries") if note["url"] == url]
    assert [note["retries"] for note in tries] == [0, 1, 2]
    assert min(tries[1]["at"] - tries[0]["at"], tries[2]["at"] - tries[1]["at"]) >= 0.3
    assert [failure.error for failure in crawl.failures()] == ["ConnectionError: still busy"]


def test_items_on_s3_survive_kill_9_of_the_whole_worker_and_resources_are_closed(tmp_path, site, monkeypatch):
    web = site(TWO_ITEMS)
    s3 = s3_bucket()
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    storage, stage = {"url": f"s3://{s3.bucket}/x", "endpoint": s3.endpoint}, {"shop": {"timeout": "3s"}}
    with fleet_of(tmp_path, workers=0, handlers=SHOP, storage=storage, stage=stage, partitions=1) as fleet:
        fleet.start_worker(environment=s3.environment)
        crawl = shop_crawl(fleet, web.urls(200), meta={"sleep": 0.02})
        eventually(lambda: len(notes(tmp_path, "calls")) > 40, timeout=90)
        worker = psutil.Process(fleet.worker_pids("shop")[0])
        for process in (worker, *worker.children()):
            os.kill(process.pid, signal.SIGKILL)
        killed = {note["pid"] for note in notes(tmp_path, "resource")}
        finish(crawl)
        assert names(crawl) == two_items_of(web.urls(200))
    assert not list(fleet.out.glob("items"))
    events = [note for note in notes(tmp_path, "resource") if note["pid"] not in killed]
    pids = {note["pid"] for note in events}
    assert pids
    assert all([note["event"] for note in events if note["pid"] == pid] == ["open", "close"] for pid in pids)
