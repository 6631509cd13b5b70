"""Does a worker's part by hand. These are all the private names that test_model.py and test_rows.py need."""

from msgspec.structs import replace

from hostwise._archive.blobs import FolderBlobs
from hostwise._archive.names import Owner
from hostwise._archive.records import Capture, payload_digest
from hostwise._archive.writer import open_warc_writer
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state import leases
from hostwise._core.upkeep.expiry import Expiry
from hostwise._handlers.jobs import Jobs
from hostwise._handlers.progress import ProgressTable
from hostwise._handlers.runner import JobRunner
from hostwise._handlers.stage import HandlerStage
from hostwise._http.spool import Spool
from hostwise._model.records import Verdict
from hostwise._tickets.relay import OutboxRelay
from hostwise._watch.visits import queue_due

_STATUSES = {"fetched": 200, "not_modified": 304, "dead": 404, "http_error": 500}


def read_in_small_steps(monkeypatch):
    """So that a reader of a few rows goes back to the store many times. A replaced file is deleted at once."""
    monkeypatch.setattr("hostwise._core.state.results.BLOCK", 2)
    monkeypatch.setattr("hostwise._core.state.overflow.BLOCK", 2)
    monkeypatch.setattr("hostwise._core.state.files.SETTLE_FOR", 0)
    monkeypatch.setattr("hostwise._watch.change_log._READ_AT_ONCE", 2)
    monkeypatch.setattr("hostwise._core.stored_pages._READ_TOGETHER", 2)


def interrupt_reading(monkeypatch, action):
    """Run `action` once, when this process is about to read its second piece of a file. Returns a list of the runs."""
    read, reads, runs = FolderBlobs.read, [], []

    def slow_read(*arguments):
        reads.append(arguments)
        if len(reads) == 2:
            runs.append(action())
        return read(*arguments)

    monkeypatch.setattr(FolderBlobs, "read", slow_read)
    return runs


def stored_under(fleet, crawl):
    """A function that gives the crawl's keys and its files, even after it is deleted."""
    id = fleet.state.crawls.find(crawl.name).id
    return lambda: (fleet.redis.client.keys(f"*{id}*"), [f for f in fleet.out.glob(f"*/{id}/**/*") if f.is_file()])


class Driver:
    def __init__(self, fleet):
        self._deployment, self._state = fleet.crawler._deployment, fleet.state
        self._database, settings = fleet.state.database, self._deployment.settings
        self._warc = open_warc_writer(FolderBlobs(fleet.out), rotate_bytes=2**30, software="test")
        Jobs(self._state).register_handlers(settings.handlers)
        self._runners = {
            name: JobRunner(HandlerStage(name, settings, self._state), settings, self._state)
            for name in settings.handlers
        }

    def close(self):
        self._warc.close()

    def host_in(self, partition):
        return next(host for n in range(999) if self._database.partition_of(host := f"h{n}.test") == partition)

    def take_turn(self, host, most, answer):
        """End up to `most` URLs of a host that is alone in its partition. `answer(url)` gives each one's verdict."""
        lease = leases.Lease.take_next_due(self._state, self._database.partition_of(host), 60)
        assert lease, f"{host} is not due"
        while most and (shown := lease.peek(most)):
            ends = [leases.end(queued, answer(queued.entry.url)) for queued in shown]
            stages = list(self._runners)
            lease.commit([e._replace(stages=stages) if e.outcome == "fetched" else e for e in ends])
            most -= len(shown)
        lease.release(0, b"")

    def verdict(self, crawl, url, outcome, at, body):
        """Its `etag` is the body, so that a result says which answer it is of."""
        verdict = Verdict(outcome, None, _STATUSES[outcome], 1, at, "text/plain", etag=body)
        if outcome == "fetched":
            spool, head = Spool(body.encode()), b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\n"
            owner = Owner(crawl.id, self._state.roots.store)
            verdict.digest = payload_digest(spool)
            places = self._warc.append(
                [Capture(owner, url, at, b"GET / HTTP/1.1\r\n\r\n", head, spool, None, verdict.digest)]
            )
            self._warc.confirm(places)
            verdict.warc = places[0]
        return verdict

    def too_large(self, limit):
        return Verdict("refused", barrier="size", size_limit=limit)

    def run_jobs(self):
        partitions, progress = range(self._database.partitions), ProgressTable().progress_of(0, "task")
        for runner in self._runners.values():
            while runner.work(partitions, progress, lambda: False) != "nothing to do":
                pass

    def expire(self, crawl, before):
        spec = self._state.crawls.by_id(crawl.id)
        Expiry(self._state, CrawlRules(replace(spec, options={"keep": self._state.now() - before}))).run()

    def overflow(self, crawl):
        """Every URL that waits."""
        for partition, prefix in enumerate(self._database.prefixes):
            lanes = [key.decode().split(":")[-2:] for key in self._database.redis.keys(f"{prefix}ready:{crawl.id}/*")]
            self._state.overflow.spill(crawl.id, partition, [pair for pair in lanes if int(pair[0][11:]) <= 1000], 0, 1)

    def queue_visits(self):
        queue_due(self._state)

    def answer_tickets(self):
        OutboxRelay(self._state, self._deployment.settings).deliver()
