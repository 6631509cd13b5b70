"""A worker beside 100,000 hosts that are blocked for a day, each with a URL waiting."""

import contextlib
import time
from dataclasses import dataclass

import psutil

from hostwise_backoff._inner import Signal
from tests.bench.capacity import redis_bytes, without_workers
from tests.bench.crawlers import HOSTWISE, check_output
from tests.bench.meter import cpu_seconds, peak_megabytes, role_of
from tests.bench.plan import scratch
from tests.bench.report import Figure
from tests.bench.web import ENVIRONMENT, Web, require, serving
from tests.support.processes import eventually, running

_DAY = 86400


@dataclass(frozen=True)
class Run:
    bytes_a_host: float
    idle_worker: float  # shares of a core
    idle_redis: float
    worker_megabytes: float
    supervisor_megabytes: float
    pages_a_second: float


def blocked(plan):
    count = plan.scaled(100_000)
    alone, beside = _run(plan, 0), _run(plan, count)
    yield Figure(f"worker's peak RSS, {count:,} hosts blocked", beside.worker_megabytes, "{:.0f} MB", at_most=150)
    yield Figure("its supervisor's peak RSS", beside.supervisor_megabytes, "{:.0f} MB")
    yield Figure("idle CPU of worker and supervisor", beside.idle_worker, "{:.1%}", at_most=0.02)
    yield Figure("the same with no host blocked", alone.idle_worker, "{:.1%}")
    yield Figure("idle CPU of Redis", beside.idle_redis, "{:.1%}")
    yield Figure("Redis memory: a blocked host, its incident and one URL", beside.bytes_a_host, "{:,.0f} B")
    yield Figure("other hosts' pages a second", beside.pages_a_second)
    ratio = beside.pages_a_second / alone.pages_a_second
    yield Figure("÷ the same with no host blocked (90% counts as full speed)", ratio, "{:.0%}", at_least=0.9)


def _run(plan, count):
    web = Web(plan.scaled(200), 100)
    with scratch() as folder, serving(web, folder) as server, without_workers(plan, folder) as crawler:
        crawl, empty = crawler.crawl("bench"), redis_bytes(crawler)
        _block(crawler, crawl, count, server.port)
        bytes_a_host = (redis_bytes(crawler) - empty) / max(count, 1)
        redis = psutil.Process(crawler._deployment.state.database.redis.info("server")["process_id"])

        with _worker(plan, crawler, folder) as (supervisor, worker):
            time.sleep(min(5, 10 * plan.scale))  # start-up is not idling
            idle = _shares_of_a_core([supervisor, worker, redis], seconds=max(0.2, min(30, 60 * plan.scale)))
            crawl.enqueue(server.urls())
            eventually(lambda: crawl.status().done >= web.size, timeout=900, step=0.25)
            megabytes = [peak_megabytes(process.pid) for process in (worker, supervisor)]

        seen = server.check_all_fetched()
        require(crawl.status().waiting == count, "URLs of blocked hosts did not stay queued")
        crawl.export(folder / "out" / "results.jsonl")
        check_output(server, folder / "out")
        return Run(bytes_a_host, idle[0] + idle[1], idle[2], *megabytes, web.size / seen.last_page_at)


def _block(crawler, crawl, count, port):
    names = [f"blocked-{number}.test" for number in range(count)]
    for name in names:
        crawler._deployment.state.gates.signal(
            name, Signal("HTTP 429", _DAY, is_rate_limit=True), curve=crawler._service.hosts.settings_of(name).curve
        )
    crawl.enqueue(f"http://{name}:{port}/" for name in names)


@contextlib.contextmanager
def _worker(plan, crawler, folder):
    command = [*HOSTWISE, "worker", "--out", folder / "out", "--allow-private", "--set", "politeness.delay=0"]
    command += ["--set", "dns.resolver=tests.bench.web:resolve_to_first_host", *plan.hostwise_flags]
    with (
        (log_file := folder / "worker.log").open("wb") as log,
        running(command, cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log) as process,
    ):
        eventually(lambda: process.poll() is not None or crawler._deployment.state.fleet.roll_call()[0], timeout=90)
        require(process.poll() is None, f"the worker did not start: {log_file.read_text()[-2000:]}")
        supervisor = psutil.Process(process.pid)
        [worker] = [child for child in supervisor.children() if role_of(child.cmdline()) == "workers"]
        yield supervisor, worker


def _shares_of_a_core(processes, seconds):
    before = [cpu_seconds(process) for process in processes]
    time.sleep(seconds)
    return [(cpu_seconds(process) - used) / seconds for process, used in zip(processes, before, strict=True)]
