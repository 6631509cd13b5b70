"""A real deployment for a test: a Redis server, a settings file, and `hostwise worker` processes."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import redis

from hostwise import Crawler
from hostwise._settings.sources import merge
from tests.support.keys import undeclared_keys
from tests.support.processes import eventually, running
from tests.support.redis_server import redis_server

ROOT = Path(__file__).parents[2]
HOSTWISE = [sys.executable, "-m", "hostwise"]
# Workers import the tests' handlers and resolvers as `tests.<...>`.
ENVIRONMENT = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))}

QUICK = {
    "allow_private": True,
    "politeness": {"delay": 0, "learn": False},
    "backoff": {"base": "300ms"},
    "robots": {"defer_delay": "300ms"},
    "policy": {"fetch": {"delay": "50ms"}},
}

_crawl_numbers = itertools.count(1)


def to_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {to_toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value, default=str)


def write_settings(folder, settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "hostwise.toml").write_text("".join(f"{key} = {to_toml(value)}\n" for key, value in settings.items()))
    return folder / "hostwise.toml"


def hostwise(*arguments, cwd, expect=0, **options):
    """Run the command to its end, and check its exit status."""
    command = [*HOSTWISE, *map(str, arguments)]
    options = {"env": ENVIRONMENT, "text": True, "timeout": 120, **options}
    done = subprocess.run(command, cwd=cwd, capture_output=True, **options)
    assert done.returncode == expect, f"{done.stdout}\n{done.stderr}"
    return done


def read_results(out):
    return {row["url"]: row for row in map(json.loads, (out / "results.jsonl").read_text().splitlines())}


class Fleet:
    def __init__(self, stack, folder, redis_url, settings):
        self.folder, self.out, self.log = folder, folder / "out", folder / "workers.log"
        self.config = write_settings(folder, merge(QUICK, {"redis": redis_url, "out": self.out, **settings}))
        self.crawler = stack.enter_context(Crawler(config=self.config))
        self.state = self.crawler._deployment.state
        self._stack = stack

    def start_worker(self, *arguments, environment=None):
        """Returns the supervisor's process. `worker_pids` gives the workers' own."""
        log = self._stack.enter_context(self.log.open("ab"))
        command, env = [*HOSTWISE, "worker", *arguments], {**ENVIRONMENT, **(environment or {})}
        return self._stack.enter_context(running(command, cwd=self.folder, env=env, stdout=log, stderr=log))

    def worker_pids(self, stage="fetch"):
        return [int(w.name.rpartition(":")[2]) for w in self.state.fleet.roll_call()[0] if stage in w.stages]

    def await_workers(self, count, stage="fetch"):
        eventually(lambda: len(self.worker_pids(stage)) >= count, timeout=90)

    def crawl(self, **options):
        return self.crawler.crawl(f"crawl{next(_crawl_numbers)}", **options)

    def run(self, urls, **options):
        """Crawl the URLs to the end in a new crawl. Returns the results by URL."""
        crawl = self.crawl(**options)
        crawl.enqueue(urls)
        return finish(crawl)

    def cli(self, *arguments, **options):
        return hostwise(*arguments, cwd=self.folder, **options)


def finish(crawl):
    crawl.wait(timeout=90)
    results = list(crawl.results())
    assert len(results) == len({result.url for result in results}) == crawl.status().done
    return {result.url: result for result in results}


@contextlib.contextmanager
def fleet_of(folder, workers=1, **settings):
    """QUICK settings with these on top. Starts a Redis unless `redis` is given."""
    with contextlib.ExitStack() as stack:
        server = None if "redis" in settings else stack.enter_context(redis_server(folder / "redis"))
        fleet = Fleet(stack, folder, settings.get("redis") or server.url, settings)
        fleet.redis = server
        if workers:
            fleet.start_worker("--processes", workers)
            fleet.await_workers(workers)
        yield fleet
        with contextlib.suppress(redis.ConnectionError):  # some tests stop the server
            assert not (server and (leaked := undeclared_keys(server.client))), leaked
