"""The web and the handler of the crawl in format-1-mid-crawl/, and the script that recorded that folder.

It was run once, from the root of this repository, by the Python of an installation of b8850f2:

    python -m tests.state.mid_crawl tests/state/format-1-mid-crawl

The hosts are reached through a proxy on loopback, so that no port is part of a URL.
"""

import base64
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from hostwise import Crawler
from tests.support.processes import eventually
from tests.support.redis_server import redis_server
from tests.support.web import Reply, Site, page

SMALL_HOSTS = [f"http://h{number}.test/" for number in range(12)]
SHOP_PAGES = ["/a", "/b", "/private", "/gone", "/big", "/flaky"]


def answer(hit, *, is_recording):
    host, _, path = hit.path.removeprefix("http://").partition("/")
    match host, path:
        case _, "robots.txt":
            return Reply(body="User-agent: *\nDisallow: /private", headers={"Content-Type": "text/plain"})
        case "shop.test", "":
            return page(*SHOP_PAGES, Set_Cookie="basket=7")
        case _, "gone":
            return Reply(404)
        case _, "big":
            return Reply(body="x" * 5000)
        case _, "flaky" if is_recording:
            return Reply(500)
        case "slow.test", _ if is_recording:
            return Reply(delay=600)
    return Reply(body=f"<p>{host}/{path}")


def note(page):
    """While the folder is recorded, it hangs on the shop's second page."""
    if os.environ.get("HANDLER_HANGS") and page.url.endswith("/a"):
        time.sleep(600)
    with open("handled.txt", "a") as file:
        print(page.url, file=file)


def record(folder, server, web):
    (folder / "hostwise.toml").write_text(
        f'redis = "{server.url}"\nallow_private = true\nstage = {{fetch.concurrency = 1, note.concurrency = 1}}\n'
        f'http = {{proxy = "{web.origin}", max_body = 2000, timeout = 600, deadline = 600}}\n'
        'politeness = {delay = 0, learn = false}\npolicy = {fetch = {delay = "20s"}}\n'
        'handlers = {note = "tests.state.mid_crawl:note"}\n'
    )
    environment = {**os.environ, "PYTHONPATH": os.getcwd(), "HANDLER_HANGS": "1"}
    worker = subprocess.Popen([sys.executable, "-m", "hostwise", "worker"], cwd=folder, env=environment)
    try:
        with Crawler(config=folder / "hostwise.toml", out=folder / "out") as crawler:
            crawl = crawler.crawl("shop", depth=1)
            crawler.block("blocked.test", "3650d")
            crawl.enqueue(["http://shop.test/", "http://blocked.test/"], meta={"job": 1})
            eventually(lambda: crawl.status().done == 6, timeout=120)
            crawl.compact()
            crawl.enqueue(["http://shop.test/late"], priority=5)
            eventually(lambda: crawl.status().done == 7)

            crawl.enqueue(["http://slow.test/", "http://slow.test/next"])  # takes the only slot
            eventually(lambda: web.hits("http://slow.test/"))
            crawl.enqueue(SMALL_HOSTS)
            for name, options in (("paused", {}), ("limited", {"time_limit": 3}), ("empty", {})):
                other = crawler.crawl(name, **options)
                if name == "paused":
                    other.pause()
                other.enqueue([] if name == "empty" else ["http://blocked.test/other"])
            time.sleep(1.5)
    finally:
        for process in [*psutil.Process(worker.pid).children(recursive=True), psutil.Process(worker.pid)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        worker.wait()


def commands_for(client):
    """Commands, which any server version takes, and without expiry times."""
    for key in sorted(client.scan_iter()):
        match client.type(key):
            case b"string":
                yield [b"SET", key, client.get(key)]
            case b"hash":
                yield [b"HSET", key, *(word for pair in client.hgetall(key).items() for word in pair)]
            case b"list":
                yield [b"RPUSH", key, *client.lrange(key, 0, -1)]
            case b"set":
                yield [b"SADD", key, *client.smembers(key)]
            case b"zset":
                scored = client.zrange(key, 0, -1, withscores=True)
                yield [b"ZADD", key, *(word for member, score in scored for word in (b"%r" % score, member))]
            case b"stream":
                for id, fields in client.xrange(key):
                    yield [b"XADD", key, id, *(word for pair in fields.items() for word in pair)]


def main(target):
    with tempfile.TemporaryDirectory() as name, redis_server(Path(name) / "redis") as server:
        with contextlib.closing(Site({"*": lambda hit: answer(hit, is_recording=True)})) as web:
            record(Path(name), server, web)
        shutil.copytree(Path(name) / "out", target)
        shutil.copy(Path(name) / "handled.txt", target)
        with (target / "keys.jsonl").open("w") as file:
            for command in commands_for(server.client):
                words = (w.replace(name.encode(), b"/srv") for w in command)
                print(json.dumps([base64.b64encode(word).decode() for word in words]), file=file)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
