"""Three workers crawl through every kind of fault: python -m tests.faults.run --urls 50000 --seed 1"""

import argparse
import contextlib
import gzip
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from celery import Celery
from warcio.archiveiterator import ArchiveIterator

from hostwise import HostwiseError
from hostwise._archive.reader import open_response
from hostwise._tickets.outbox import Outbox
from hostwise._web.urls import host_of
from tests.deployment.relay import relay_to
from tests.faults import judge
from tests.faults.injections import BROKER_DATABASE, CALLBACK_QUEUE, CLOCK_ERRORS, Injector
from tests.faults.payments import Payments
from tests.faults.web import DELAY, Web, read_log, serving
from tests.support.fleet import fleet_of
from tests.support.processes import eventually, free_port
from tests.support.redis_server import redis_server
from tests.support.web import sites

_PATIENCE = 600
_ONE_TICKET_IN = 11


def run(folder, *, urls, seed, lease=None):
    """Return the violations, and the figures."""
    web, log_file = Web.of_size(urls, free_port(), seed), folder / "requests.log"
    with (
        serving(web, log_file),
        sites() as start_site,
        redis_server(folder / "redis", "--appendonly", "yes") as server,
        relay_to(server.port) as broker_relay,
    ):
        settings = {
            "redis": server.url,
            "broker": f"redis://127.0.0.1:{broker_relay.port}/{BROKER_DATABASE}",
            "politeness": {"delay": DELAY, "learn": False},
            "backoff": {"base": "500ms", "max": "2s"},
            "hosts": {host: {"politeness": {"delay": delay}} for host, delay in web.delays().items() if delay != DELAY},
            "turn": {"lease": lease} if lease else {},
            "storage": {"shared": True, "waiting_in_redis": 0, "results_in_redis": 1000},  # so every queue overflows
        }
        with fleet_of(folder, workers=0, **settings) as fleet:
            injector = Injector(fleet, server, broker_relay, log_file, random.Random(seed))
            app = Celery(
                broker=settings["broker"], set_as_current=False, changes={"task_default_queue": CALLBACK_QUEUE}
            )
            crawl, started = fleet.crawl(depth=1, scope="any", on_finished=app.signature("finished")), time.monotonic()
            payments = Payments(fleet.crawl(), start_site)
            faults, tickets = _crawl_through_faults(crawl, web, app, payments, injector.in_random_order())
            seconds, results = time.monotonic() - started, list(crawl.results())
            unheard = list(_wrong_answers(fleet, web, tickets, injector, len(results)))
            mispaid, paid = payments.judge(_PATIENCE)
            blocks = defaultdict(list)
            for incident in fleet.crawler.incidents(limit=urls):
                blocks[incident.host].append((incident.start.timestamp(), incident.end.timestamp()))
            unreadable = list(_unreadable_records(fleet, crawl, web))
            overflowed = sum(int(server.client.hget(key, "last")) for key in server.client.keys("*:overflow:*"))
        unreadable += damaged_files(fleet.out)

    log = read_log(log_file)
    requested = {web.url(request.host, request.path[1:]): request.at for request in log}
    violations = [
        *judge.wrong_outcomes(web.outcomes(), [(result.url, result.outcome) for result in results], requested),
        *unreadable,
        *unheard,
        *mispaid,
        *judge.impolite_requests(log, web.delays(), blocks, faults),
        *judge.stuck_hosts(log, faults),
        *judge.too_many_repeats(log, faults),
        *judge.missed_faults(log, blocks, faults),
        *(
            f"{result.url} is dated by a wrong clock"
            for result in results
            if result.fetched_at and abs(result.fetched_at.timestamp() - requested.get(result.url, 0)) > 300
        ),
        *(f"worker {name} fetched nothing" for name in CLOCK_ERRORS.keys() - {request.worker for request in log}),
    ]
    violations += [] if overflowed else ["no queue overflowed"]
    counts = {"tickets": len(tickets), "payments": paid, "files of queues": overflowed}
    return violations, counts | _figures(log, results, blocks, faults, seconds)


def _crawl_through_faults(crawl, web, app, payments, injections):
    """Each fault gets a wave of fresh URLs, so it finds the fleet busy however slow the machine is."""
    edges = [web.pages // 10 * number // len(injections) * 10 for number in range(len(injections) + 1)]
    faults, tickets = [], {}

    def feed(seeds):
        payments.feed()
        crawl.enqueue(seeds)
        for url in seeds[::_ONE_TICKET_IN]:
            link, link_error = (app.signature(name, [url]) for name in ("link", "link_error"))
            tickets[url] = crawl.submit(url, link=link, link_error=link_error)

    for inject, first, end in zip(injections, edges, edges[1:], strict=False):
        seeds = web.seeds(range(first, end))
        faults.append(inject(partial(feed, seeds)))
        eventually(lambda seeds=seeds: crawl.status().waiting <= len(seeds) // 8, timeout=_PATIENCE, step=0.2)
    crawl.wait(timeout=_PATIENCE)
    return faults, tickets


def _wrong_answers(fleet, web, tickets, injector, total):
    expected = {url: web.callback_for(url) for url in tickets}
    for url, ticket in tickets.items():
        if (final_url := ticket.get(_PATIENCE).url) != expected[url][1]:
            yield f"the ticket for {url} has the result of {final_url}"
    eventually(lambda: not any(map(fleet.state.database.redis.exists, _outboxes(fleet))), timeout=_PATIENCE)
    eventually(lambda: not Outbox(fleet.state.database).unsent_callbacks(), timeout=_PATIENCE)
    calls = injector.callbacks()
    own = [(call[3], call[0], call[2]["url"], call[1]) for call in calls if call[0] != "finished"]
    yield from judge.wrong_callbacks(expected, own)
    if len({call[1] for call in calls if call[0] == "finished" and call[2]["done"] == total}) != 1:
        yield "on_finished was not called, under one id, at the crawl's end"


def _outboxes(fleet):
    return [f"{prefix}outbox" for prefix in fleet.state.database.prefixes]


def _unreadable_records(fleet, crawl, web):
    numbers = {host: number for number, host in enumerate(web.hosts())}
    for entry, verdict in crawl._stored("fetched", None):
        try:
            body = fleet.state.roots.read(partial(open_response, location=verdict.warc)).content()
        except HostwiseError as error:
            yield f"{entry.url} has no readable record: {error}"
        else:
            if body != web.body(numbers[host_of(entry.url)], int(entry.url.rpartition("/")[2])):
                yield f"{entry.url} has another page's record"


def damaged_files(out):
    """Reads every record of every WARC file with warcio, and checks its digests."""
    damage = []
    for path in (out / "warc").glob("*.warc.gz"):
        try:
            with gzip.open(path) as members:  # warcio lets a torn last record pass
                while members.read(2**20):
                    pass
            with path.open("rb") as file:
                for record in ArchiveIterator(file, check_digests="raise"):
                    record.content_stream().read()
        except Exception as error:
            damage.append(f"{path.name} is damaged: {error!r}")
    return damage


def _figures(log, results, blocks, faults, seconds):
    repeats = judge.fetched_twice(log, faults)
    figures = {
        "seconds": round(seconds),
        "outcomes": dict(Counter(result.outcome for result in results)),
        "requests by worker's clock": dict(Counter(request.worker for request in log)),
        "blocks on record": sum(map(len, blocks.values())),
    }
    for fault in faults:
        twice = [count for (kind, _), count in repeats.items() if kind == fault.kind]
        figure = figures[fault.kind] = {"fetched twice": sum(twice), "most on one host": max(twice, default=0)}
        if fault.worker:
            waits = judge.standstills(log, fault).values()
            figure |= {"worker": fault.worker, "hosts": len(waits), "moving after": round(max(waits, default=0), 1)}
        if fault.messages is not None:
            figure["messages or commands hit"] = fault.messages
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--urls", type=int, default=50_000, help="at least 3360; rounded up to fill every host")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lease", type=float, help="turn.lease, in seconds")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the logs and WARC files")
    given = parser.parse_args()
    if given.urls < 3360:
        parser.error("--urls must be at least 3360, so that every fault has URLs to disturb")
    with contextlib.nullcontext(given.keep) if given.keep else tempfile.TemporaryDirectory() as folder:
        Path(folder).mkdir(exist_ok=not given.keep)
        violations, figures = run(Path(folder).absolute(), urls=given.urls, seed=given.seed, lease=given.lease)
    for name, figure in figures.items():
        print(f"{name}: {figure}")
    print(*violations[:50], f"{len(violations)} violations", sep="\n")
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main())
