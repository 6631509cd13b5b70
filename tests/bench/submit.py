"""Time from `submit` to its result on an idle fleet: python -m tests.bench.submit"""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.fleet import fleet_of
from tests.support.web import sites


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=200)
    count = parser.parse_args().requests
    with tempfile.TemporaryDirectory() as folder, sites() as site, fleet_of(Path(folder)) as fleet:
        web, crawl = site(), fleet.crawl()
        crawl.submit(web.url("/warm-up")).get(60)
        for name, longest_pause in (("at random moments", 0.1), ("back to back", 0)):
            times = []
            for number in range(count):
                time.sleep(random.uniform(0, longest_pause))
                started = time.perf_counter()
                result = crawl.submit(web.url(f"/{longest_pause}/{number}")).get(60)
                times.append((time.perf_counter() - started) * 1000)
                assert result.outcome == "fetched"
            median, worst_in_twenty = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            print(f"{name}: median {median:.1f} ms, 95th percentile {worst_in_twenty:.1f} ms")


if __name__ == "__main__":
    main()
