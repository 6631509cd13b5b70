"""How many URLs a broad crawl finds in a small Redis, and how fast it goes: python -m tests.bench.broad

It runs twice: with its queues in Redis alone, until that is full, and then with overflow.
"""

import itertools
import tempfile
import time
from pathlib import Path

from tests.crawling import crowd
from tests.support.fleet import fleet_of

MAXMEMORY = 48 * 2**20
TIMES = 5
PATIENCE = 600


def crawl_until(enough, *, overflows):
    """Return the URLs found, the memory used, and the pages a second in each quarter of the run."""
    settings = {"dns": crowd.RESOLVER, "politeness": {"delay": 1}, "storage": {"shared": overflows}}
    with tempfile.TemporaryDirectory() as folder, fleet_of(Path(folder), **settings) as fleet, crowd.crowd() as web:
        fleet.redis.client.config_set("maxmemory", MAXMEMORY)
        (crawl := fleet.crawl(depth=1000, scope="any")).enqueue(web.urls("broad", crowd.BROAD_HOSTS))
        samples = [(time.monotonic(), 0)]
        while (status := crawl.status()).waiting + status.done < enough and len(samples) < PATIENCE:
            if status.trouble and not overflows:
                break
            time.sleep(1)
            samples.append((time.monotonic(), status.done))
        quarters = [samples[(len(samples) - 1) * quarter // 4] for quarter in range(5)]
        rates = [(b[1] - a[1]) / max(b[0] - a[0], 1) for a, b in itertools.pairwise(quarters)]
        repeats = sum(len(times) - 1 for (_, path), times in list(web.hits.items()) if path != "/robots.txt")
        found, used = status.waiting + status.done, fleet.redis.client.info("memory")["used_memory"]
    speed = ", ".join(f"{rate:.0f}" for rate in rates)
    print(f"{found:,} URLs in {used / 2**20:.0f} MB, at {speed} pages a second; {repeats} fetched twice", flush=True)
    return found, used


def main():
    found, used = crawl_until(float("inf"), overflows=False)
    most = found * MAXMEMORY / used
    print(f"{crawl_until(TIMES * most, overflows=True)[0] / most:.1f} times the {most:,.0f} that fit without overflow")


if __name__ == "__main__":
    main()
