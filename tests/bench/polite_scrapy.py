"""Scrapy processes that share the throttled web through `PoliteMiddleware`: python -m tests.bench.polite_scrapy

Each has every host, and its own share of the pages. The delay and the backoff are those of the workload `throttled`.
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.bench import report, scrapy_settings, throttled
from tests.bench.__main__ import key_and_json
from tests.bench.meter import measure
from tests.bench.plan import Plan, scratch
from tests.bench.web import require
from tests.support.redis_server import redis_server

SETTINGS = scrapy_settings.STOCK | {
    "CONCURRENT_REQUESTS": 16,  # Scrapy's default
    "DOWNLOADER_MIDDLEWARES": {"hostwise_backoff.scrapy.PoliteMiddleware": 950},
    "HOSTWISE_DELAY": 0,
    "HOSTWISE_BACKOFF": {"base": 1, "decay": 5},
}


def figures(web, processes, changed):
    with scratch() as folder, web.serving(folder) as server, redis_server(folder / "redis") as redis:
        settings = json.dumps(SETTINGS | {"HOSTWISE_REDIS": redis.url} | changed)

        def crawl(share):
            (own := folder / str(share)).mkdir()
            urls = (server.url(host, n) for n in range(share, web.pages, processes) for host in range(web.hosts))
            (own / "urls.txt").write_text("\n".join(urls))
            cost = measure([sys.executable, "-m", "tests.bench.scrapy_spider", "urls.txt", "list-stock", settings], own)
            return int((own / "output.txt").read_text().split()[-1]), cost.cpu

        with ThreadPoolExecutor(processes) as pool:
            parsed, cpu = map(sum, zip(*pool.map(crawl, range(processes)), strict=True))
        seen = server.seen()
    require(parsed == seen.pages, f"{seen.pages} pages were served, but the spiders parsed {parsed}")
    for label, value, form, most in throttled.figures(web, seen):
        # Clients hold no lease, so one's request can be on its way when another's is refused.
        yield report.Figure(label, value, form, at_most=None if "Retry-After" in label else most)
    too_late = throttled.requests_inside_retry_after(seen.log, in_flight=0.1)
    yield report.Figure("requests inside a Retry-After, over 100 ms after its 429", too_late, at_most=0)
    yield report.Figure("the spiders' CPU seconds", cpu, "{:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--scrapy-set", type=key_and_json, action="append", default=[], metavar="KEY=JSON")
    given, machine = parser.parse_args(), report.machine()
    measured = list(figures(throttled.job(Plan(scale=given.scale)).web, given.processes, dict(given.scrapy_set)))
    print(report.HEADER, *report.rows(f"{given.processes} × Scrapy, polite", [measured]), "", machine, sep="\n")


if __name__ == "__main__":
    main()
