"""What a page and a count of crawls cost Redis as more crawls share one host: python -m tests.bench.many_crawls"""

import argparse
import tempfile
import time
from pathlib import Path

import psutil

from hostwise._model.records import Entry
from tests.support.fleet import fleet_of
from tests.support.processes import eventually
from tests.support.web import sites

PAGES = 2000


def measure(folder, web, crawls):
    """Every crawl has more URLs than it will get to, so all of them wait on the host throughout."""
    with fleet_of(folder, workers=0) as fleet:
        state, server = fleet.state, fleet.redis.client
        entries = [Entry(url) for url in web.urls(16 + 2 * PAGES // crawls)]
        for number in range(crawls):
            state.frontier.admit(state.crawls.open(f"job {number}", {}).id, entries, "page")
        fleet.start_worker()
        eventually(lambda: len(web.log) > 100, timeout=90)

        def totals():
            commands = sum(stats["calls"] for stats in server.info("commandstats").values())
            return sum(psutil.Process(fleet.redis.process.pid).cpu_times()[:2]), commands, len(web.log)

        start = totals()
        eventually(lambda: len(web.log) > start[2] + PAGES, timeout=600)
        seconds, commands, pages = (end - begin for begin, end in zip(start, totals(), strict=True))
        started = time.perf_counter()
        assert state.crawls.census().crawls["running"] == crawls
        census = time.perf_counter() - started
    return f"{seconds / pages * 1e6:.0f} µs and {commands / pages:.1f} commands a page; count {census * 1000:.0f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crawls", type=int, nargs="+", default=[200, 2000, 10_000])
    for crawls in parser.parse_args().crawls:
        with tempfile.TemporaryDirectory() as folder, sites() as site:
            print(f"{crawls:,} crawls: {measure(Path(folder), site(), crawls)}")


if __name__ == "__main__":
    main()
