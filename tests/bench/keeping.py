"""Disk and Redis, period after period, in crawls with a `keep`: python -m tests.bench.keeping

One crawl is a watch whose pages seldom change. The other is a stream of `submit` calls for ever new URLs. Both have a
handler. A period's figure is the mean of twenty samples.
"""

import argparse
import contextlib
import itertools
import random
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.web import Reply, sites
from tests.upkeep.conftest import files_of, fleet_with

HOSTS, PERIODS, SAMPLES = 10, 10, 20


def answer(hit):
    """A page changes about once in twenty visits."""
    if hit.headers["If-None-Match"] and random.random() > 0.05:
        return Reply(304, b"")
    return Reply(body=random.randbytes(2000).hex(), headers={"ETag": '"1"'})


def measure(fleet, crawl, keep, step):
    """Call `step` again and again. Returns each period's bytes on disk and in Redis."""
    began, samples, client = time.monotonic(), [], fleet.redis.client
    for tick in range(1, PERIODS * SAMPLES + 1):
        step()
        time.sleep(max(0, began + tick * keep / SAMPLES - time.monotonic()))
        pipeline = client.pipeline(transaction=False)
        for key in client.keys("hw1:*"):
            pipeline.memory_usage(key, samples=0)
        samples.append((sum(files_of(fleet, crawl).values()), sum(filter(None, pipeline.execute()))))
    periods = (samples[start : start + SAMPLES] for start in range(0, len(samples), SAMPLES))
    return [[statistics.mean(sizes) for sizes in zip(*period, strict=True)] for period in periods]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["watch", "submit"])
    parser.add_argument("--keep", type=float, default=10, metavar="SECONDS")
    parser.add_argument("--urls", type=int, default=500, help="watched, or submitted in each period")
    given, numbers = parser.parse_args(), itertools.count()
    with contextlib.ExitStack() as stack:
        site, folder = stack.enter_context(sites()), Path(stack.enter_context(tempfile.TemporaryDirectory()))
        fleet = stack.enter_context(fleet_with(folder, {"shared": True}))
        webs, crawl = [site({"*": answer}) for _ in range(HOSTS)], fleet.crawl(keep=given.keep)

        def submit_some():
            for number in itertools.islice(numbers, given.urls // SAMPLES):
                crawl.submit(webs[number % HOSTS].url(f"/{number}"))

        if given.workload == "watch":
            crawl.watch((url for web in webs for url in web.urls(given.urls // HOSTS)), every=given.keep / 4)
        periods = measure(fleet, crawl, given.keep, submit_some if given.workload == "submit" else lambda: None)
    for name, sizes in zip(("disk", "Redis"), zip(*periods, strict=True), strict=True):
        changes = [size / sizes[1] - 1 for size in sizes[1:]]
        print(f"{name}, kB: {', '.join(f'{size / 1000:,.0f}' for size in sizes)}")
        print(f"{name}, against the second period: {min(changes):+.1%} to {max(changes):+.1%}")


if __name__ == "__main__":
    main()
