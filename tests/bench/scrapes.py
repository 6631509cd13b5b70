"""How fast Flower's pages answer during many scrapes at once: `python -m tests.bench.scrapes`."""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.firecrawl.service import Service
from tests.support.processes import eventually
from tests.support.web import Reply, sites

TARGET_MS = 1000
PATHS = ("/crawls", "/hosts", "/failures", "/tasks")
HOSTS = 10


def article(kilobytes):
    row = '<h2>Tea</h2><p>Some <b>words</b> on <a href="/tea">tea</a>, and how it is made.</p><ul><li>one<li>two</ul>'
    return Reply(body=f"<nav>Menu</nav><main>{row * (kilobytes * 1024 // len(row))}</main>")


def page_time(service, path):
    began = time.perf_counter()
    assert service.flower.get(path).ok
    return 1000 * (time.perf_counter() - began)


def measure(service, urls, **options):
    """The seconds that all the scrapes take, and the times of the pages that were asked for meanwhile, in ms."""

    def scrape(url):
        answer = service.call("POST", "scrape", url=url, **options)
        assert answer.ok, answer.text
        assert b"## Tea" in answer.content

    began, times, paths = time.perf_counter(), [], itertools.cycle(PATHS)
    with ThreadPoolExecutor(len(urls)) as clients:
        scrapes = [clients.submit(scrape, url) for url in urls]
        while not (times and all(one.done() for one in scrapes)):
            times.append(page_time(service, next(paths)))
            time.sleep(0.05)
    for one in scrapes:
        one.result()
    return time.perf_counter() - began, times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scrapes", type=int, default=100)
    parser.add_argument("--kilobytes", type=int, default=300, help="The size of each page.")
    given, slowest = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as folder, sites() as site, Service(Path(folder)) as service:
        flower, webs = service.flower, [site({"*": article(given.kilobytes)}) for _ in range(HOSTS)]
        flower.read_token(eventually(lambda: "token=" in (printed := flower.log.read_text()) and printed))
        urls = [webs[number % HOSTS].url(f"/{number}") for number in range(given.scrapes)]
        assert service.call("POST", "scrape", url=webs[0].url()).ok  # the worker is up
        for path in PATHS:
            page_time(service, path)  # the first use compiles its template
        print(f"{f'{given.scrapes} scrapes of {given.kilobytes} kB':24} all done, s  pages  median ms  slowest ms")
        for name, options in {"fetched": {}, "reused": {}, "with headers": {"headers": {"X-Key": "k"}}}.items():
            seconds, times = measure(service, urls, **options)
            slowest = max(slowest, *times)
            print(f"{name:24} {seconds:11.1f}  {len(times):5}  {statistics.median(times):9.0f}  {max(times):10.0f}")
    return int(slowest >= TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
