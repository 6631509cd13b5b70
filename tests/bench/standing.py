"""Redis's memory while a watched crawl is visited round after round: python -m tests.bench.standing

Each round is started with `refresh`, so that it is the same round for every page.
"""

import argparse
import tempfile
from pathlib import Path

from tests.support.fleet import fleet_of
from tests.support.web import Reply, sites

HOSTS = 20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--urls", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=50)
    given, sizes = parser.parse_args(), []

    def answer(hit):
        """A tenth of the pages change in each round."""
        etag = f'"{(len(sizes) + int(hit.path[1:])) // 10}"'
        return Reply(304, b"") if hit.headers["If-None-Match"] == etag else Reply(body=etag, headers={"ETag": etag})

    with tempfile.TemporaryDirectory() as folder, sites() as site, fleet_of(Path(folder)) as fleet:
        webs, crawl = [site({"*": answer}) for _ in range(HOSTS)], fleet.crawl()
        crawl.watch((url for web in webs for url in web.urls(given.urls // HOSTS)), every="7d")
        while len(sizes) < given.rounds:
            if sizes:
                assert crawl.refresh() == given.urls
            outcomes, server = crawl.wait().outcomes, fleet.redis.client
            sizes.append(server.info("memory")["used_memory"])
            if len(sizes) in (1, 2, 3, 5) or len(sizes) % 10 == 0:
                print(f"round {len(sizes)}: {sizes[-1] / 1e6:.2f} MB, {outcomes}", flush=True)
            for web in webs:
                web.log.clear()
    print(f"growth since round 1: {sizes[-1] / sizes[0] - 1:.1%}; since round 2: {sizes[-1] / sizes[1] - 1:.1%}")


if __name__ == "__main__":
    main()
