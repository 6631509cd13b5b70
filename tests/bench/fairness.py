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
    bulk, other = fleet.crawl(), fleet.crawl()
    bulk.enqueue(web.urls("bulk", hosts, pages))
    eventually(lambda: bulk.status().done > 3000, timeout=120)
    began, done_before, waits = time.monotonic(), bulk.status().done, []
    for url in web.urls("idle", TICKETS):
        asked_at = time.monotonic()
        other.submit(url).get(120)
        waits.append(time.monotonic() - asked_at)
    rate, done_before = (bulk.status().done - done_before) / (time.monotonic() - began), bulk.status().done
    (small := fleet.crawl()).enqueue(web.urls("small", 3))
    small.wait(120)
    return (
        f"beside {hosts * pages:,} URLs on {hosts:,} hosts, at {rate:,.0f} pages a second: a ticket's median "
        f"{statistics.median(waits):.2f} s, 95th percentile {statistics.quantiles(waits, n=20)[-1]:.2f} s; a small "
        f"crawl is done after {bulk.status().done - done_before:,} more bulk pages"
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
    # Its delay makes a ticket for a new host wait a second after robots.txt, so the idle hosts have none.
    "polite": lambda fleet, web: beside(fleet, web, 2000, 60),
    "wide": lambda fleet, web: beside(fleet, web, 20_000, 5),
    "shares": shares,
    "promotion": promotion,
}


def main(names):
    hosts = {pattern: {"politeness": {"delay": 0}} for pattern in ("idle-*", "small-[012].test")}
    for name in names or SCENARIOS:
        with (
            tempfile.TemporaryDirectory() as folder,
            fleet_of(Path(folder), hosts=hosts, **DEFAULTS) as fleet,
            crowd.crowd() as web,
        ):
            print(SCENARIOS[name](fleet, web), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
