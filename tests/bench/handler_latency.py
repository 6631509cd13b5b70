"""Time from `enqueue` until an idle handler has the page: python -m tests.bench.handler_latency"""

import random
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.fleet import fleet_of
from tests.support.web import sites

REQUESTS = 100


def main():
    handlers = {"clock": "tests.bench.handler_code:clock"}
    with tempfile.TemporaryDirectory() as folder, sites() as site, fleet_of(Path(folder), handlers=handlers) as fleet:
        web, crawl = site(), fleet.crawl()
        fleet.await_workers(1, "clock")
        time.sleep(3)  # until the fetch worker has heard of it
        for url in web.urls(REQUESTS):
            crawl.enqueue([url], meta={"enqueued_at": time.time()})
            time.sleep(random.uniform(0.1, 0.2))
        crawl.wait(60)
        times = [item["milliseconds"] for item in crawl.items()]
    print(f"median {statistics.median(times):.1f} ms, 95th percentile {statistics.quantiles(times, n=20)[-1]:.1f} ms")


if __name__ == "__main__":
    main()
