"""Real Scrapy processes behind `PoliteMiddleware`."""

import contextlib
import itertools
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hostwise import Crawler
from tests.support.processes import eventually, free_port, running
from tests.support.web import Reply, gaps, redirect

pytest.importorskip("scrapy")

SPIDER = Path(__file__).with_name("spider.py")


class Run:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def log(self):
        return (self.folder / "log").read_text()

    def ended(self):
        output = self.process.communicate(timeout=120)[0]
        assert not [word for word in ("Traceback", "Warning") if word in self.log()], self.log()
        return json.loads(output)


@pytest.fixture
def spider(redis, tmp_path):
    numbers = itertools.count()

    def start(urls, engine="asyncio", position=950, **settings):
        (folder := tmp_path / f"spider{next(numbers)}").mkdir()
        settings = {
            "DOWNLOADER_MIDDLEWARES": {"hostwise_backoff.scrapy.PoliteMiddleware": position},
            "HOSTWISE_REDIS": redis.url,
            "HOSTWISE_DELAY": 0,
            "HOSTWISE_LEARN": False,
            "LOG_LEVEL": "INFO",
            **settings,
        }
        command = [sys.executable, "-P", SPIDER, json.dumps([engine, settings, urls])]
        log = stack.enter_context((folder / "log").open("w"))
        return Run(stack.enter_context(running(command, cwd=folder, stdout=subprocess.PIPE, stderr=log)), folder)

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def crawler(redis):
    with Crawler(redis.url) as crawler:
        yield crawler


@pytest.mark.parametrize(
    ("engine", "position", "settings"),
    [
        ("asyncio", 950, {"ROBOTSTXT_OBEY": True}),
        ("twisted", 543, {"SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue"}),
        ("none", 50, {"CONCURRENT_REQUESTS_PER_DOMAIN": 1, "HTTPCACHE_ENABLED": True}),
    ],
    ids=["asyncio", "twisted", "none"],
)
def test_each_host_gets_what_it_asks_for_and_no_page_is_lost(spider, crawler, site, engine, position, settings):
    blocked, paced, refusing = site(), site(), site({"*": Reply(429)})
    touchy = site({"/": [Reply(429, headers={"Retry-After": "1"}), *[Reply(503)] * 3, Reply()]})
    moved = site({"/": redirect(blocked.url("/target"))})
    crawler.block(blocked.host, "1h")
    crawler.set_host(paced.host, delay=0.2)
    free = [*paced.urls(6), touchy.url(), *moved.urls(3)]
    urls = [*blocked.urls(20), moved.url(), refusing.url("/once"), refusing.url("/always"), "data:,here", *free]
    backoff = {"base": 0.02, "factor": 1}
    run = spider(urls, engine, position, CONCURRENT_REQUESTS=4, HOSTWISE_BACKOFF=backoff, **settings)

    eventually(lambda: [len(web.hits()) for web in (paced, touchy, moved, refusing)] == [6, 5, 4, 7], 90)
    assert blocked.log == []
    crawler.unblock(blocked.host)
    seen = run.ended()
    assert sorted(seen["pages"]) == sorted([*blocked.urls(20), blocked.url("/target"), "data:,here", *free])
    assert sorted(seen["failures"]) == [refusing.url("/always"), refusing.url("/once")]
    assert [len(refusing.hits(path)) for path in ("/once", "/always")] == [1, 6]
    assert gaps(touchy.hits())[0] >= 1
    assert crawler.incidents(touchy.host)[-1].cause == "HTTP 429 with Retry-After"
    assert sum(gaps(paced.hits()[1:])) > 3 * 0.2  # one gap is slack for a busy machine


def test_requests_that_a_slow_page_has_gathered_leave_at_the_pace_and_within_scrapys_own_limits(spider, crawler, site):
    slow, delayed = site({"/0": Reply(delay=1)}), site()
    crawler.set_host(slow.host, delay=0.2)
    crawler.block(delayed.host, "1h")
    own = {delayed.host: {"delay": 0.2, "jitter": 0}}
    run = spider([*slow.urls(6), *delayed.urls(6)], CONCURRENT_REQUESTS=1, DOWNLOAD_SLOTS=own)
    eventually(slow.hits, 90)
    crawler.unblock(delayed.host)
    assert len(run.ended()["pages"]) == 12
    assert min(sum(gaps(web.hits()[1:])) for web in (slow, delayed)) > 3 * 0.2
    hits = sorted([*slow.log, *delayed.log], key=lambda hit: hit.at)
    assert all(earlier.ended <= later.at for earlier, later in itertools.pairwise(hits))


def test_a_spider_waits_for_redis_with_a_live_reactor_and_forgets_no_throttle(spider, redis, site):
    def stop_redis(hit):
        redis.stop()
        return Reply(429, headers={"Retry-After": "1"})

    web = site({"/0": [stop_redis, Reply()]})
    run = spider(web.urls(3), CONCURRENT_REQUESTS_PER_DOMAIN=1)
    eventually(lambda: "no request is sent without Redis" in run.log(), 90)
    assert web.paths() == ["/0"]
    redis.start()
    redis.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(15):  # past the next attempt, which hangs
            (pulse := run.folder / "pulse").unlink()
            eventually(pulse.exists, 8)
    finally:
        redis.process.send_signal(signal.SIGCONT)
    assert sorted(run.ended()["pages"]) == web.urls(3)
    with Crawler(redis.url) as crawler:
        [incident] = crawler.incidents()
    assert web.hits()[1].at >= incident.end.timestamp() - 0.01


def test_a_spider_that_is_stopped_during_a_block_ends_and_its_job_goes_on_later(spider, crawler, site, tmp_path):
    blocked, other = site(), site()
    crawler.block(blocked.host, "1h")
    settings = {"JOBDIR": str(tmp_path / "job"), "ROBOTSTXT_OBEY": True}
    first = spider([*blocked.urls(40), other.url()], CLOSESPIDER_PAGECOUNT=2, **settings).ended()
    assert (first, blocked.log) == ({"pages": [other.url()], "failures": [], "reason": "closespider_pagecount"}, [])
    crawler.unblock(blocked.host)
    assert sorted(spider([], **settings).ended()["pages"]) == sorted(blocked.urls(40))


def test_a_spider_that_cannot_reach_redis_at_its_start_closes(spider, site):
    run = spider([(web := site()).url()], HOSTWISE_REDIS=f"redis://:secret@127.0.0.1:{free_port()}")
    assert (run.ended()["reason"], web.log) == ("hostwise_redis_unreachable", [])
    assert ("cannot use Redis" in run.log(), "secret" in run.log()) == (True, False)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"HOSTWISE_REDIS": None}, "HOSTWISE_REDIS"),
        ({"HOSTWISE_DELAY": "soon"}, "HOSTWISE_DELAY"),
        ({"HOSTWISE_BACKOFF": {"bsae": 1}}, "bsae"),
        ({"HOSTWISE_BACKOFF": {"url_retries": -1}}, "url_retries"),
    ],
)
def test_a_bad_setting_is_named(settings, named, monkeypatch):
    import scrapy.crawler

    from hostwise_backoff.scrapy import PoliteMiddleware

    monkeypatch.delenv("HOSTWISE_REDIS", raising=False)
    with pytest.raises(ValueError, match=named):
        PoliteMiddleware(scrapy.crawler.Crawler(scrapy.Spider, {"HOSTWISE_REDIS": "redis://127.0.0.1", **settings}))
