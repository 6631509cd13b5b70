"""format-1-mid-crawl/ is what b8850f2 left when its workers were killed in mid-crawl. mid_crawl.py recorded it."""

import json
import shutil
import threading
import time
from pathlib import Path

import pytest

from _hostwise_redis.database import FORMAT_KEY
from hostwise import Crawler, HostwiseError
from tests.state import mid_crawl
from tests.state.cutting import assert_any_cut_ends_the_same
from tests.state.test_format import load_keys
from tests.support.fleet import finish
from tests.support.processes import eventually

STORED = Path(__file__).parent / "format-1-mid-crawl"
WORKERS = "hw1:{meta}:workers"


@pytest.fixture
def old(redis):
    load_keys(redis, STORED)
    return redis


def test_the_crawl_finishes_on_this_release(old, new_fleet, site, tmp_path):
    assert old.client.keys("hostwise.fetch.*")
    assert all(old.client.keys(f"hw1:*:{key}") for key in ("leases", "later:*", "claims", "jobs:*", "segments:*"))
    # As if the upgrade had taken a while, even when this runs at once.
    for key in [*old.client.keys("hw1:*:claims"), *old.client.keys("hw1:*:later:*"), *old.client.keys("hw1:*:leases")]:
        old.client.zadd(key, dict.fromkeys(old.client.zrange(key, 0, -1), 1))
    web = site({"*": lambda hit: mid_crawl.answer(hit, is_recording=False)})
    shutil.copytree(STORED, tmp_path / "out")
    fleet = new_fleet(
        workers=0,
        out=tmp_path / "out",
        redis=old.url,
        http={"proxy": web.origin},
        handlers={"note": "tests.state.mid_crawl:note"},
        turn={"lease": 3},
    )
    # Format 1 refuses any version above its own.
    assert old.client.hgetall(FORMAT_KEY) == {b"version": b"3", b"partitions": b"16"}
    census = fleet.state.crawls.census()
    assert (census.crawls, census.waiting) == ({"running": 2, "paused": 1, "halted": 0, "finished": 1}, 18)
    assert b"/private" in fleet.state.sites.robots_txt("shop.test", "http://shop.test")

    shutil.copy(STORED / "handled.txt", fleet.folder)
    fleet.start_worker()
    crawl = fleet.crawler.crawl("shop")
    eventually(lambda: crawl.status().waiting == 1 and crawl.result("http://shop.test/big").outcome == "fetched", 90)
    assert not [hit for hit in web.log if "blocked.test" in hit.path]
    assert [result.outcome for result in finish(fleet.crawler.crawl("limited")).values()] == ["expired"]
    fleet.crawler.unblock("blocked.test")
    results = finish(crawl)

    others = {"http://shop.test/private": "disallowed", "http://shop.test/gone": "dead"}
    pages = [f"http://shop.test{path}" for path in ("/", "/a", "/b", "/late", "/big", "/flaky")]
    pages += ["http://slow.test/", "http://slow.test/next", "http://blocked.test/", *mid_crawl.SMALL_HOSTS]
    assert {url: result.outcome for url, result in results.items()} == dict.fromkeys(pages, "fetched") | others
    assert (results["http://shop.test/flaky"].attempts, results["http://blocked.test/"].meta) == (2, {"job": 1})
    assert crawl.body("http://shop.test/a") == b"<p>shop.test/a"
    assert sorted((fleet.folder / "handled.txt").read_text().split()) == sorted(pages)
    at_the_shop = [hit for hit in web.log if "shop.test" in hit.path and "robots" not in hit.path]
    # There are several crawls, so nobody can say whose the cookie was.
    assert sorted((hit.path, hit.headers["Cookie"]) for hit in at_the_shop) == [
        ("http://shop.test/big", None),
        ("http://shop.test/flaky", None),
    ]

    paused = fleet.crawler.crawl("paused")
    assert paused.status().state == "paused"
    paused.resume()
    assert [result.outcome for result in finish(paused).values()] == ["fetched"]


def test_a_migration_that_is_cut_short_at_any_step_ends_the_same(redis, tmp_path):
    def load():
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        shutil.copytree(STORED, tmp_path / "out")
        load_keys(redis, STORED)

    assert_any_cut_ends_the_same(redis.client, load, lambda: Crawler(redis=redis.url, out=tmp_path / "out").close())


def test_it_refuses_while_a_format_1_worker_is_alive_and_changes_nothing(old):
    name, record = next(iter(old.client.hgetall(WORKERS).items()))
    is_done = threading.Event()

    def announce():
        old.client.hset(WORKERS, name, json.dumps(json.loads(record) | {"seen_at": time.time()}))

    def keep_announcing():
        while not is_done.wait(0.1):
            announce()

    announce()
    threading.Thread(target=keep_announcing).start()
    try:
        with pytest.raises(HostwiseError, match=f"workers of format 1 are running on it .*{name.decode()}.*stop them"):
            Crawler(redis=old.url)
    finally:
        is_done.set()
    assert old.client.hget(FORMAT_KEY, "version") == b"1"
    assert not old.client.keys("hw1:*:unfinished")


def test_a_worker_that_was_killed_a_moment_ago_is_waited_out(old):
    name, record = next(iter(old.client.hgetall(WORKERS).items()))
    old.client.hset(WORKERS, name, json.dumps(json.loads(record) | {"seen_at": time.time() - 11.5}))
    Crawler(redis=old.url).close()
    assert old.client.hget(FORMAT_KEY, "version") == b"3"
