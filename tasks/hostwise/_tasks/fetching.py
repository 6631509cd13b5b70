"""A fetch worker's service: runs turns, sweeps for hosts that are due, and keeps leases alive."""

import logging
import time
import uuid
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import gevent
from celery import signals
from gevent.event import Event
from gevent.threadpool import ThreadPool

from hostwise._errors import StorageError
from hostwise._settings.model import Settings
from hostwise._state.leases import Lease
from hostwise._state.state import State
from hostwise._state.wakeups import Wakeup
from hostwise._tasks.membership import ANNOUNCE_EVERY, Membership
from hostwise._tasks.messages import FETCH_TASK
from hostwise._tasks.shared_trips import SharedTripsDatabase
from hostwise._tasks.suspects import Suspects
from hostwise._turn.node import Node
from hostwise._turn.turn import Turn
from hostwise._warc.writer import repair_abandoned
from hostwise_backoff._inner import REDIS_ERRORS

log = logging.getLogger("hostwise")

_SWEEP_EVERY = 0.25
_BETWEEN_PROMPT_SWEEPS = 0.02
_MOST_PATIENCE = 60.0
_LOOKUP_THREADS = 64
_HARMLESS_CLOCK_ERROR = 0.05


class FetchService:
    def __init__(self, worker: Any, settings: Settings, queues: list[str]) -> None:
        self.wanted_slots = 0.0
        self._worker, self._settings = worker, settings
        self._state = State(settings, SharedTripsDatabase)
        self._node = Node(settings, self._state, self._sweep_soon)
        self._membership = Membership(self._state, settings, ["fetch"], queues)
        self._suspects = Suspects(self._state.wakeups)
        self.serves_named_queues = not set(queues) <= set(settings.queues_of("fetch"))
        self._turns: set[Turn] = set()
        self._chores: list[gevent.Greenlet[..., None]] = []
        self._prompted, self._prompt = set[int](), Event()
        self._next_full_sweep = 0.0
        self._needs_hastening = True
        self._lateness = 0.0
        self._running = 0
        self._disk_thread = ThreadPool(1)

    def start(self) -> None:
        gevent.get_hub().threadpool.maxsize = _LOOKUP_THREADS
        signals.task_received.connect(self._put_eta_on_own_clock, weak=False)
        self._state.roots.register(self._state.roots.own)
        self._state.jobs.register_handlers(self._settings.handlers)
        chores = [
            (self._sweep, _BETWEEN_PROMPT_SWEEPS),
            (self._renew_leases, min(self._settings.turn.lease / 4, 2.0)),
            (self._announce, ANNOUNCE_EVERY),
            (self._expire_closed_crawls, 1.0),
            (lambda: self._disk_thread.apply(self._node.sync_records), 1.0),
            (self._archive_results, 10.0),
            (lambda: repair_abandoned(self._state.roots.own), 30.0),
        ]
        self._chores = [gevent.spawn(self._repeat, chore, pause) for chore, pause in chores]

    def begin_stopping(self) -> None:
        self._node.is_stopping = True

    def stop(self, is_out_of_time: Callable[[], bool] = lambda: False) -> None:
        """Finish the requests in flight, and hand the leases back."""
        self.begin_stopping()
        while self._running and not is_out_of_time():
            time.sleep(0.01)
        gevent.killall(self._chores, block=False)
        try:
            self._node.warc.close()
            self._membership.leave()
            self._node.witnesses.publish()
            self._node.traffic.publish()
            self._state.wakeups.hasten_resends()
        except (StorageError, *REDIS_ERRORS) as error:
            log.warning("while stopping: %s", error)

    def fetch(self, host: str, generation: int, due: float) -> str:
        if self._node.is_stopping:
            return "worker stopping"
        self._lateness = max(self._lateness, self._state.now() - due)
        # Counted from before the lease is asked for, so that `stop` cannot leave one behind.
        self._running += 1
        try:
            lease = Lease.acquire(self._state.database, host, generation, self._settings.turn.lease)
            return lease if isinstance(lease, str) else self._take_turn(lease)
        except REDIS_ERRORS as error:
            self._needs_hastening = True
            return f"Redis failed: {self._node.scrub(str(error))}"
        finally:
            self._running -= 1

    def _take_turn(self, lease: Lease) -> str:
        if not self._suspects.admit(lease):
            return "waiting while another URL is tried that may have killed a worker"
        self._turns.add(turn := Turn(self._node, lease))
        try:
            return turn.run()
        finally:
            self._turns.discard(turn)
            self._suspects.turn_ended(lease.host)

    def _put_eta_on_own_clock(self, request: Any, **_: Any) -> None:
        """An ETA is on Redis's clock, and Celery times it by this machine's. A slow one would sit on it."""
        if request.eta and abs(error := time.time() - self._state.now()) > _HARMLESS_CLOCK_ERROR:
            request._eta += timedelta(seconds=error)

    def _repeat(self, chore: Callable[[], object], pause: float) -> None:
        last_problem = None
        while True:
            try:
                chore()
                last_problem = None
            except Exception as error:
                if not isinstance(error, StorageError):  # then it is Redis or the broker, and wake-ups may be lost
                    self._needs_hastening = True
                    self._node.outages += 1
                if (problem := f"{type(error).__name__}: {error}") != last_problem:
                    log.warning("%s (trying again)", last_problem := problem)
                time.sleep(0.5)
            time.sleep(pause)

    def _sweep_soon(self, partitions: set[int]) -> None:
        self._prompted |= partitions
        self._prompt.set()

    def _sweep(self) -> None:
        self._prompt.wait(max(0.0, self._next_full_sweep - time.monotonic()))
        self._prompt.clear()
        partitions, self._prompted = sorted(self._prompted), set()
        if self._node.is_stopping:
            time.sleep(_SWEEP_EVERY)
            return
        if is_full := time.monotonic() >= self._next_full_sweep:
            partitions, self._next_full_sweep = list(range(self._settings.partitions)), time.monotonic() + _SWEEP_EVERY
            self._lateness *= 0.9
        if self._needs_hastening:
            self._needs_hastening = False
            self._state.wakeups.hasten_resends()

        has_no_slot = len(self._turns) >= self._worker.pool.num_processes
        patience = _MOST_PATIENCE if has_no_slot else min(2 * self._lateness, _MOST_PATIENCE)
        wakeups, demands = self._state.wakeups.sweep(
            partitions, patience=patience, spread=self._settings.turn.lease / 3
        )
        if is_full:
            by_queue: Counter[str] = Counter()
            for partition, demand in demands.items():
                by_queue[self._settings.queue_of("fetch", partition)] += demand
            self.wanted_slots = self._membership.share_of(by_queue)
        if wakeups:
            with self._worker.app.producer_or_acquire() as producer, producer.batch():
                for wakeup in sorted(wakeups, key=lambda wakeup: wakeup.due):
                    self._send(wakeup, producer)

    def _send(self, wakeup: Wakeup, producer: Any) -> None:
        """`send_task` would cost twice as much, on routing and a result that these messages do not have."""
        if own_queue := self._node.per_host(wakeup.host).queue:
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

    def _renew_leases(self) -> None:
        renewals = [(turn, turn.renewals()) for turn in self._turns]
        replies = iter(self._state.database.run_many([call for _, calls in renewals for call in calls]))
        for turn, calls in renewals:
            own = [next(replies) for _ in calls]
            if turn in self._turns:
                turn.renewed(own)

    def _announce(self) -> None:
        self._membership.announce(self._worker.pool.num_processes)
        self._node.witnesses.publish()
        self._node.traffic.publish()

    def _expire_closed_crawls(self) -> None:
        for crawl_id in self._state.crawls.closed():
            self._state.frontier.expire(crawl_id)
            if not self._state.crawls.counts(crawl_id).waiting:
                self._state.crawls.mark_drained(crawl_id)

    def _archive_results(self) -> None:
        """Only where every machine can read the files."""
        storage, touched = self._settings.storage, self._node.touched_crawls
        self._node.touched_crawls = set()
        for crawl_id in touched if storage.shared or storage.url else ():
            at_least = storage.results_in_redis // self._settings.partitions
            while self._state.results.archive(crawl_id, self._state.roots.own, at_least=at_least):
                time.sleep(0.1)
