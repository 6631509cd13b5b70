"""What a ticket and a small crawl wait beside bulk work, on default settings.

python -m tests.bench.fairness [polite] [wide] [shares] [promotion]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.crawling import crowd
from tests.support.fleet import fleet_of
from tests.support.processes import eventually

DEFAULTS = {"dns": crowd.RESOLVER, "politeness": {"delay": 1, "learn": True}}
TICKETS = 30


def beside(fleet, web, hosts, pages):
    """The idle hosts' robots.txt is known. A new host's would cost a ticket the delay, which is a second."""
    bulk, other, small = fleet.crawl(), fleet.crawl(), fleet.crawl()
    urls = web.urls("idle", TICKETS, pages=2)
    fleet.run(urls[:TICKETS])
    bulk.enqueue(web.urls("bulk", hosts, pages))
    eventually(lambda: bulk.status().done > 3000, timeout=120)
    began, done_before, waits = time.monotonic(), bulk.status().done, []
    for url in urls[-TICKETS:]:
        asked_at = time.monotonic()
        other.submit(url).get(120)
        waits.append(time.monotonic() - asked_at)
    rate, done_before = (bulk.status().done - done_before) / (time.monotonic() - began), bulk.status().done
    began = time.monotonic()
    small.enqueue(web.urls("small", 3))
    small.wait(120)
    return (
        f"beside {hosts * pages:,} URLs on {hosts:,} hosts, at {rate:,.0f} pages a second: a ticket's median "
        f"{statistics.median(waits):.2f} s, 95th percentile {statistics.quantiles(waits, n=20)[-1]:.2f} s; three pages "
        f"on new hosts take {time.monotonic() - began:.1f} s, and {bulk.status().done - done_before:,} more bulk pages"
    )


def shares(fleet, web):
    large, small = fleet.crawl(), fleet.crawl()
    large.enqueue(web.urls("large", 6000, 40))
    eventually(lambda: large.status().done > 2000, timeout=120)
    small.enqueue(web.urls("small", 700, 60))
    time.sleep(10)
    before = [crawl.status().done for crawl in (large, small)]
    time.sleep(15)
    gains = [crawl.status().done - done for crawl, done in zip((large, small), before, strict=True)]
    return f"crawls of 6,000 and 700 hosts got {gains[0]:,} and {gains[1]:,} pages in 15 s"


def promotion(fleet, web):
    crawl, urls = fleet.crawl(), web.urls("deep", 1, 500_000)
    crawl.pause()
    crawl.enqueue(urls)
    before = fleet.redis.client.info("cpu")
    crawl.enqueue(urls[-1::-500], priority=5)
    after = fleet.redis.client.info("cpu")
    spent = sum(after[kind] - before[kind] for kind in ("used_cpu_user", "used_cpu_sys"))
    return f"promoting 1,000 URLs in a queue of 500,000 costs Redis {spent:.2f} s"


SCENARIOS = {
    "polite": lambda fleet, web: beside(fleet, web, 2000, 60),
    "wide": lambda fleet, web: beside(fleet, web, 20_000, 5),
    "shares": shares,
    "promotion": promotion,
}


def main(names):
    for name in names or SCENARIOS:
        with (
            tempfile.TemporaryDirectory() as folder,
            fleet_of(Path(folder), **DEFAULTS) as fleet,
            crowd.crowd() as web,
        ):
            print(SCENARIOS[name](fleet, web), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
