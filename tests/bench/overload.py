"""How long small, healthy hosts wait while a worker is overloaded.

python -m tests.bench.overload [big] [silent] [lame]
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

from tests.crawling import crowd
from tests.support.fleet import fleet_of
from tests.support.processes import eventually

DELAY = 1.0
SMALL_HOSTS = 20


def beside_small_hosts(fleet, web, start_load):
    """Return the longest that a small host waited beyond its delay. Its turns are short, so it queues for each."""
    fleet.crawl().enqueue(web.urls("small", SMALL_HOSTS, pages=1000))
    eventually(lambda: len(web.times("small")) > 2 * SMALL_HOSTS)
    began = time.time()
    start_load()
    ended, by_host = time.time(), {}
    for (host, _), times in web.times("small").items():
        by_host.setdefault(host, [began, ended]).extend(at for at in times if began < at < ended)
    return max(b - a for times in by_host.values() for a, b in itertools.pairwise(sorted(times))) - DELAY


def big(fleet, web):
    crawl = fleet.crawl(depth=1)

    def load():
        crawl.enqueue(web.urls("big", 100))
        eventually(lambda: crawl.status().waiting + crawl.status().done >= 100 * (crowd.BIG_LINKS + 1), timeout=900)

    waited = beside_small_hosts(fleet, web, load)
    most = max(map(len, web.times("big").values()))
    lost = fleet.state.fleet.measure().totals["leases_lost"]
    return f"100 pages of 30,000 links: each fetched {most} time(s), {lost} leases lost, longest wait {waited:.1f} s"


def silent(fleet, web):
    def load():
        fleet.crawl().enqueue(web.urls("silent", 3000))
        time.sleep(45)

    return f"3,000 silent hosts: longest wait {beside_small_hosts(fleet, web, load):.1f} s"


def lame(fleet, web):
    crawl, began = fleet.crawl(), time.time()
    good, bad = iter(web.urls("good", 1200)), iter(web.urls("lame", 300))
    crawl.enqueue(next(bad if number % 5 == 0 else good) for number in range(1500))
    eventually(lambda: sum("good-" in result.url for result in crawl.results()) == 1200, timeout=600, step=0.5)
    fetched = crawl.status().outcomes["fetched"]
    return f"300 hosts with dead name servers: {fetched:,} of 1,200 others fetched, in {time.time() - began:.1f} s"


def main(names):
    settings = {"dns": crowd.RESOLVER, "politeness": {"delay": DELAY}, "turn": {"slice": "5s"}}
    for scenario in (big, silent, lame):
        if scenario.__name__ in names or not names:
            with (
                tempfile.TemporaryDirectory() as folder,
                fleet_of(Path(folder), **settings) as fleet,
                crowd.crowd() as web,
            ):
                print(scenario(fleet, web), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
