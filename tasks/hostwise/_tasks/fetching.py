"""A fetch worker's service: sweeps for hosts that are due, and does the chores around its turns."""

import logging
import time
import uuid
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import gevent
from gevent.event import Event

from hostwise._errors import StorageError
from hostwise._settings.model import Settings
from hostwise._settings.per_host import PerHost
from hostwise._settings.secrets import Scrubber
from hostwise._state.leases import Change
from hostwise._state.repair import Repair
from hostwise._state.state import State
from hostwise._state.wakeups import Wakeup
from hostwise._tasks.membership import ANNOUNCE_EVERY, Membership
from hostwise._tasks.messages import FETCH_TASK
from hostwise._tasks.sending import Sender
from hostwise._tasks.shared_trips import SharedTripsDatabase
from hostwise._tasks.turn_runner import TurnRunner
from hostwise._turn.redis_retry import RedisRetry
from hostwise._warc.writer import repair_abandoned
from hostwise_backoff._inner import REDIS_ERRORS

log = logging.getLogger("hostwise")

_SWEEP_EVERY = 0.25
_BETWEEN_BUSY_SWEEPS, _FEW = 0.02, 8
_MOST_PATIENCE = 60.0
_LOOKUP_THREADS = 64


class FetchService:
    def __init__(self, worker: Any, settings: Settings, queues: list[str]) -> None:
        self.wanted_slots = 0.0
        self.serves_named_queues = not set(queues) <= set(settings.queues_of("fetch"))
        self._worker, self._settings, self._per_host = worker, settings, PerHost(settings)
        self._state, self._retry = State(settings, SharedTripsDatabase), RedisRetry(settings.turn.lease)
        self._membership = Membership(self._state, settings, ["fetch"], queues)
        self._runner = TurnRunner(
            self._state,
            settings,
            self._per_host,
            self._retry,
            slots=worker.max_concurrency or worker.concurrency,
            on_due=self._sweep_soon,
            on_commit=self._note_commit,
        )
        self._scrub, self._sender = Scrubber(settings), Sender(worker.app)
        self._chores: list[gevent.Greenlet[..., None]] = []
        self._prompted, self._prompt = set[int](), Event()
        self._next_full_sweep = 0.0
        self._needs_hastening = True
        self._lateness = 0.0

    def start(self) -> None:
        gevent.get_hub().threadpool.maxsize = _LOOKUP_THREADS
        self._state.roots.register(self._state.roots.own)
        self._state.jobs.register_handlers(self._settings.handlers)
        chores = [
            (self._sweep, 0.0),
            (self._runner.renew_leases, min(self._settings.turn.lease / 4, 2.0)),
            (self._runner.read_rules, _SWEEP_EVERY),
            (self._hear_clients, 0.0),
            (Repair(self._state.database).work, 1.0),
            (self._announce, ANNOUNCE_EVERY),
            (self._expire_closed_crawls, 1.0),
            (self._runner.flush_records, 1.0),
            (self._archive_results, 10.0),
            (lambda: repair_abandoned(self._state.roots.own), 30.0),
        ]
        self._chores = [gevent.spawn(self._repeat, chore, pause) for chore, pause in chores]

    def begin_stopping(self) -> None:
        self._runner.begin_stopping()

    def stop(self, is_out_of_time: Callable[[], bool] = lambda: False) -> None:
        """Finish the requests in flight, and hand the leases back."""
        self.begin_stopping()
        while self._runner.running and not is_out_of_time():
            time.sleep(0.01)
        gevent.killall(self._chores, block=False)
        try:
            self._runner.close()
            self._membership.leave()
            self._state.wakeups.hasten_resends()
        except (StorageError, *REDIS_ERRORS) as error:
            log.warning("while stopping: %s", error)

    def fetch(self, host: str, generation: int, due: float) -> str:
        self._lateness = max(self._lateness, self._state.now() - due)
        try:
            return self._runner.run(Wakeup(self._state.database.partition_of(host), host, generation, due, False))
        except REDIS_ERRORS as error:
            self._needs_hastening = True
            return f"Redis failed: {self._scrub(str(error))}"

    def clock_error(self) -> float:
        """The seconds by which this machine's clock is ahead of Redis's."""
        return time.time() - self._state.now()

    def _note_commit(self, host: str, changes: list[Change]) -> None:
        pass

    def _repeat(self, chore: Callable[[], object], pause: float) -> None:
        last_problem = None
        while True:
            try:
                chore()
                last_problem = None
            except Exception as error:
                if not isinstance(error, StorageError):  # then it is Redis or the broker, and wake-ups may be lost
                    self._needs_hastening = True
                    self._retry.note_outage()
                if (problem := f"{type(error).__name__}: {error}") != last_problem:
                    log.warning("%s (trying again)", last_problem := problem)
                time.sleep(0.5)
            time.sleep(pause)

    def _sweep_soon(self, partitions: set[int]) -> None:
        self._prompted |= partitions
        self._prompt.set()

    def _hear_clients(self) -> None:
        if partitions := self._state.sweep_bell.wait(5.0):
            self._sweep_soon(partitions)

    def _sweep(self) -> None:
        self._prompt.wait(max(0.0, self._next_full_sweep - time.monotonic()))
        self._prompt.clear()
        partitions, self._prompted = sorted(self._prompted), set()
        if self._runner.is_stopping:
            time.sleep(_SWEEP_EVERY)
            return
        if is_full := time.monotonic() >= self._next_full_sweep:
            partitions, self._next_full_sweep = list(range(self._settings.partitions)), time.monotonic() + _SWEEP_EVERY
            self._lateness *= 0.9
        if self._needs_hastening:
            self._needs_hastening = False
            self._state.wakeups.hasten_resends()

        has_no_slot = self._runner.running >= self._worker.pool.num_processes
        patience = _MOST_PATIENCE if has_no_slot else min(2 * self._lateness, _MOST_PATIENCE)
        wakeups, demands = self._state.wakeups.sweep(
            partitions, patience=patience, spread=self._settings.turn.lease / 3
        )
        if is_full:
            by_queue: Counter[str] = Counter()
            for partition, demand in demands.items():
                by_queue[self._settings.queue_of("fetch", partition)] += demand
            self.wanted_slots = self._membership.share_of(by_queue)
        if wakeups := wakeups + self._runner.wakeups_to_send():
            with self._sender.batch() as producer:
                for wakeup in sorted(wakeups, key=lambda wakeup: wakeup.due):
                    self._send(wakeup, producer)
        if is_full:
            self._membership.note_sweep()
        # Under load, waiting lets more hosts share the next sweep. On an idle fleet, someone may be waiting.
        time.sleep(_BETWEEN_BUSY_SWEEPS if len(wakeups) + self._runner.running > _FEW else 0)

    def _send(self, wakeup: Wakeup, producer: Any) -> None:
        """`send_task` would cost twice as much, on routing and a result that these messages do not have."""
        if own_queue := self._per_host(wakeup.host).queue:
            self._state.wakeups.leave_uncapped(wakeup)
        amqp = self._worker.app.amqp
        message = amqp.as_task_v2(
            str(uuid.uuid4()),
            FETCH_TASK,
            (wakeup.host, wakeup.generation, wakeup.due),
            eta=datetime.fromtimestamp(wakeup.due, UTC) if wakeup.is_ahead else None,
            argsrepr=wakeup.host,
            kwargsrepr="{}",
            origin=self._worker.hostname,
            ignore_result=True,
        )
        queue = own_queue or self._settings.queue_of("fetch", wakeup.partition)
        # A Redis list needs no declaring, and kombu takes as long to find that out as to send.
        declare: list[Any] | None = [] if producer.connection.transport.driver_type == "redis" else None
        amqp.send_task_message(producer, FETCH_TASK, message, queue=queue, declare=declare)

    def _announce(self) -> None:
        self._membership.announce(self._worker.pool.num_processes)
        self._runner.publish()

    def _expire_closed_crawls(self) -> None:
        for crawl_id in self._state.crawls.closed():
            self._state.frontier.expire(crawl_id)
            if not self._state.crawls.counts(crawl_id).waiting:
                self._state.crawls.mark_drained(crawl_id)

    def _archive_results(self) -> None:
        """Only where every machine can read the files."""
        storage = self._settings.storage
        at_least = storage.results_in_redis // self._settings.partitions
        for crawl_id in self._state.results.take_long_logs(at_least) if storage.shared or storage.url else ():
            while self._state.results.archive(crawl_id, self._state.roots.own, at_least=at_least):
                time.sleep(0.1)
