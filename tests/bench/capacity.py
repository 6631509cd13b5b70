"""Workloads on a large frontier: how fast it fills, and what it takes in Redis."""

import contextlib
import itertools
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

from hostwise import Crawler
from hostwise._archive.names import Owner, new_file_name
from hostwise._archive.records import payload_digest
from hostwise._core.state import leases
from hostwise._core.state.archiver import Archiver
from hostwise._handlers.jobs import Ending, Jobs
from hostwise._http.spool import Spool
from hostwise._model.records import Verdict
from hostwise._settings.sources import parse_assignments
from tests.bench.crawlers import check_output
from tests.bench.meter import peak_megabytes
from tests.bench.plan import scratch
from tests.bench.report import Figure
from tests.bench.web import Web, require, serving
from tests.support.cluster import redis_cluster

_URL_LENGTH = 80
_URLS_A_HOST = 1000


def made_up_urls(count, hosts):
    """Only for a deployment without workers: nothing serves them."""
    for number in range(count):
        start = f"https://www.site-{number % hosts}.test/articles/{number}/"
        yield (start + "a-title-in-words-" * 4)[:_URL_LENGTH]


def redis_bytes(crawler):
    """Redis's `used_memory`, less the buffers that come and go with traffic."""
    database = crawler._deployment.state.database
    nodes = database.redis.info("memory", target_nodes="primaries").values() if database.is_cluster else None
    infos = nodes or [database.redis.info("memory")]
    return sum(info["used_memory"] - info["mem_clients_normal"] - info["mem_aof_buffer"] for info in infos)


def without_workers(plan, folder):
    """The embedded server, append-only file and all."""
    return Crawler.local(folder / "out", processes=0, **parse_assignments(plan.assignments))


def enqueue(plan):
    count = plan.scaled(1_000_000, least=10)
    # A new process for each size, because peak memory only ever rises.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        (_, small), (rate, large) = (pool.submit(_enqueue, plan, size).result() for size in (count // 10, count))
    yield Figure(f"{count:,} URLs from Python", rate, "{:,.0f}/s", at_least=40_000)
    yield Figure(f"client's peak memory, {count // 10:,} URLs", small, "{:.0f} MB")
    yield Figure(f"client's peak memory, {count:,} URLs", large, "{:.0f} MB")
    yield Figure("its growth (within 10% counts as constant)", large / small - 1, "{:+.0%}", at_most=0.1)


def _enqueue(plan, count):
    with scratch() as folder, without_workers(plan, folder) as crawler:
        crawl, began = crawler.crawl("bench"), time.monotonic()
        _fill(crawl, count, hosts=max(1, count // _URLS_A_HOST))
        return count / (time.monotonic() - began), peak_megabytes(os.getpid())


def memory(plan):
    count = plan.scaled(1_000_000, least=10)
    hosts = max(1, count // _URLS_A_HOST)
    with scratch() as folder, without_workers(plan, folder) as crawler:
        crawl, empty = _warmed_up(crawler)
        _fill(crawl, count, hosts)
        waiting = (redis_bytes(crawler) - empty) / count
        _finish(crawler._deployment.state)
        require(crawl.status().outcomes == {"fetched": count}, f"not all URLs were finished: {crawl.status()}")
        crawl.compact()
        state = crawler._deployment.state
        filed = sum(Archiver(state).extent(crawl.id, partition)[0] for partition in range(state.database.partitions))
        require(filed == count, "not all results were moved to files")
        compacted = (redis_bytes(crawler) - empty) / count
        require(crawl.result(next(made_up_urls(count, hosts))).status == 200, "a moved result cannot be read")
    yield Figure(f"a waiting URL, of {count:,} on {hosts:,} hosts", waiting, "{:,.0f} B", at_most=250)
    yield Figure("a finished URL, after `compact`", compacted, "{:,.0f} B", at_most=100)

    hosts = plan.scaled(100_000)
    with scratch() as folder, without_workers(plan, folder) as crawler:
        crawl, empty = _warmed_up(crawler)
        _fill(crawl, hosts, hosts)
        yield Figure("a host and its one waiting URL", (redis_bytes(crawler) - empty) / hosts, "{:,.0f} B")
    yield Figure("a host just crawled: robots.txt, pace, one moved result", _crawled_host(plan), "{:,.0f} B")


@contextlib.contextmanager
def on_a_cluster(plan, folder):
    with redis_cluster(folder) as nodes, Crawler(nodes[0].url, out=folder / "out", storage={"shared": True}) as crawler:
        yield crawler


def deep(plan, connect=without_workers):
    """With a budget, and a handler's job for each page, so that every key which grows with URLs is counted."""
    count = plan.scaled(1_000_000, least=10)
    with scratch() as folder, connect(plan, folder) as crawler:
        (_, empty), state, began = _warmed_up(crawler), crawler._deployment.state, time.monotonic()
        crawl = crawler.crawl("bench", max_pages=count)

        def figure(name):
            state.memory.make_room()  # as any worker does each second
            return Figure(name, (redis_bytes(crawler) - empty) / count, "{:,.1f} B", at_most=50)

        _fill(crawl, count, hosts=20)
        yield Figure(f"enqueueing {count:,} URLs on 20 hosts", count / (time.monotonic() - began), "{:,.0f}/s")
        yield figure("a waiting URL")
        _finish(state, stages=["handler"])
        require(crawl.status().outcomes == {"fetched": count}, f"not all URLs were finished: {crawl.status()}")
        yield figure("a finished URL that waits for its handler")
        _handle(state, "handler")
        require(crawl.status().state == "finished", f"not all pages were handled: {crawl.status()}")
        yield figure("a finished URL whose items are stored")
        require(crawl.result(next(made_up_urls(count, 20))).status == 200, "a moved result cannot be read")


def _handle(state, stage):
    """A handler's own steps in Redis. The name of a file of items has this length, and a full one 4,096 pages."""
    jobs = Jobs(state)
    for partition in range(state.database.partitions):
        pages = itertools.count()
        while batch := jobs.claim(stage, partition, most=128, seconds=600):
            stems = (f"{next(pages) // 4096:08x}-262144-4096-{partition}" for _ in batch.jobs)
            jobs.settle(
                batch, [Ending(job.id, "done", output=stem) for job, stem in zip(batch.jobs, stems, strict=True)]
            )


def _crawled_host(plan):
    web = Web(plan.scaled(5000, least=2), 1)
    with scratch() as folder, serving(web, folder) as server, without_workers(plan, folder) as crawler:
        settings = parse_assignments((*plan.assignments, "allow_private=true", "politeness.delay=0"))

        def bytes_after(crawl, urls):
            crawl.enqueue(urls)
            with Crawler.local(folder / "out", **settings):
                crawl.wait(timeout=600)
            crawl.compact()
            return redis_bytes(crawler)

        # The first host also pays for the workers' scripts and Celery's keys.
        crawl, (first, *others) = crawler.crawl("bench"), server.urls()
        before = bytes_after(crawl, [first])
        after = bytes_after(crawl, others)
        crawl.export(folder / "out" / "results.jsonl")
        server.check_all_fetched()
        check_output(server, folder / "out")
        return (after - before) / len(others)


def _warmed_up(crawler):
    """Redis allocates for each script and command on its first use, which is no cost of a URL."""
    warm_up = crawler.crawl("warm-up")
    warm_up.enqueue(["https://warm-up.test/"])
    _finish(crawler._deployment.state)
    warm_up.compact()
    warm_up.delete()
    return crawler.crawl("bench"), redis_bytes(crawler)


def _fill(crawl, count, hosts):
    accepted = crawl.enqueue(made_up_urls(count, hosts)).accepted
    require(accepted == count, f"{accepted} of {count} URLs were accepted")


def _finish(state, stages=()):
    """A worker's own steps in Redis (wake-up, lease, commits, release), with a made-up answer for each request."""
    file, digest = new_file_name(Owner("0123456789")), payload_digest(Spool())
    while wakeups := state.wakeups.sweep(range(state.database.partitions), patience=3600)[0]:
        for wakeup in wakeups:
            lease = leases.Lease.acquire(state, wakeup.host, wakeup.generation, 600)
            if not isinstance(lease, leases.Lease):
                continue
            place = (file, 500_000_000, 5000)
            verdict = Verdict("fetched", None, 200, 1, state.now(), "text/html; charset=utf-8", place, digest, '"1-1"')
            changes = []
            while batch := lease.commit(changes, then_peek=200):
                changes = [leases.end(queued, verdict, leases.ALIVE)._replace(stages=stages) for queued in batch]
                state.memory.note_growth(len(batch))
            lease.release(0, b"")
