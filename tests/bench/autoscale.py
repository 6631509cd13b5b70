"""How fast a fetch pool follows demand: python -m tests.bench.autoscale"""

import tempfile
import time
from pathlib import Path

from tests.faults.web import Web, serving
from tests.support.fleet import fleet_of
from tests.support.processes import eventually, free_port
from tests.tasks.plain_celery import celery_app_of

HOSTS, MOST, FEWEST = 500, 200, 2
_TRICKLE_SLOTS = 5


class Bench:
    def __init__(self, fleet, web):
        self._fleet, self._web = fleet, web
        self._inspect = celery_app_of(fleet).control.inspect(limit=1, timeout=10)

    def seconds_until(self, is_reached, meanwhile=lambda: None):
        started = time.monotonic()

        def look():
            meanwhile()
            replies = self._inspect.stats() or {}
            return any(is_reached(stats["autoscaler"]["current"]) for stats in replies.values())

        eventually(look, timeout=120)
        return time.monotonic() - started

    def grow(self, pages):
        """Returns the crawl, and the seconds from its hosts becoming due to a full pool."""
        self.seconds_until(lambda slots: slots == FEWEST)
        crawl = self._fleet.crawl()
        crawl.pause()
        crawl.enqueue(self._web.url(host, 10 * page + 6) for host in self._web.hosts() for page in range(pages))
        started = time.monotonic()
        crawl.resume()
        self.seconds_until(lambda slots: slots == MOST)
        return crawl, time.monotonic() - started

    def done(self):
        crawl, growth = self.grow(pages=2)
        crawl.wait(timeout=120)
        return growth, self.seconds_until(lambda slots: slots == FEWEST)

    def trickle(self):
        """Five URLs a second, each on another host."""
        crawl, growth = self.grow(pages=2)
        crawl.wait(timeout=120)
        started = time.monotonic()

        def drip():
            crawl.enqueue([self._web.url(self._web.host(int(5 * (time.monotonic() - started))), 7)])

        return growth, self.seconds_until(lambda slots: slots <= _TRICKLE_SLOTS, drip)

    def blocked(self):
        _, growth = self.grow(pages=100)
        for host in self._web.hosts():
            self._fleet.crawler.block(host, "1h")
        return growth, self.seconds_until(lambda slots: slots == FEWEST)


def main():
    web = Web(HOSTS, pages=1000, port=free_port(), seed=1)
    with (
        tempfile.TemporaryDirectory() as name,
        serving(web, Path(name) / "requests.log"),
        fleet_of(Path(name), workers=0, politeness={"delay": 1}) as fleet,
    ):
        fleet.start_worker("--autoscale", f"{MOST},{FEWEST}")
        fleet.await_workers(1)
        bench = Bench(fleet, web)
        for scenario in (bench.done, bench.trickle, bench.blocked):
            growth, shrinking = scenario()
            print(f"{FEWEST} to {MOST} slots in {growth:.1f} s; {scenario.__name__}: shrank in {shrinking:.1f} s")


if __name__ == "__main__":
    main()
