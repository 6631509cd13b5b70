"""A fetch worker's service: its turns, and the chores that go on beside them."""

import logging
import time
from collections.abc import Callable
from typing import Any

import gevent

from hostwise._archive.writer import repair_abandoned
from hostwise._core.frontier import oversized
from hostwise._core.membership import ANNOUNCE_EVERY, Membership
from hostwise._core.state.repair import Repair
from hostwise._core.state.state import State
from hostwise._core.state.wakeups import Wakeup
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._errors import StorageError
from hostwise._handlers.service import JobWakeups
from hostwise._settings.model import Settings
from hostwise._settings.per_host import PerHost
from hostwise._settings.secrets import Scrubber
from hostwise._tickets.courier import Courier
from hostwise._tickets.dispatcher import Dispatcher
from hostwise._watch.visits import queue_due
from hostwise._worker.joining import users_app
from hostwise._worker.sending import Publisher
from hostwise._worker.shared_trips import SharedTripsDatabase
from hostwise._worker.sweeper import SWEEP_EVERY, Sweeper
from hostwise._worker.ticks import until_next_tick
from hostwise._worker.turn_runner import TurnRunner
from hostwise_backoff._inner import REDIS_ERRORS

log = logging.getLogger("hostwise")


class FetchService:
    def __init__(self, worker: Any, settings: Settings, queues: list[str]) -> None:
        self.serves_named_queues = not set(queues) <= set(settings.queues_of("fetch"))
        self._worker, self._settings, self._scrub = worker, settings, Scrubber(settings)
        self._state = state = State(settings, SharedTripsDatabase)
        self._retry, per_host = RedisRetry(settings.turn.lease), PerHost(settings)
        self._membership = Membership(state, settings, ["fetch"], queues)
        self._sweeper = Sweeper(worker, state, settings, per_host, self._membership)
        self._job_wakeups = JobWakeups(worker, settings, state, self._membership)
        self._runner = TurnRunner(
            state,
            settings,
            per_host,
            self._retry,
            self._sweeper,
            slots=worker.max_concurrency or worker.concurrency,
            on_jobs=self._job_wakeups.prompt,
        )
        app = users_app(settings) or worker.app
        self._courier, self._dispatcher = (
            Courier(state, settings),
            Dispatcher(state, settings, app, Publisher(app).producer),
        )
        self._chores: list[gevent.Greenlet[..., None]] = []

    @property
    def wanted_slots(self) -> float:
        return self._sweeper.wanted_slots

    def start(self) -> None:
        state, runner = self._state, self._runner
        state.roots.register(state.roots.own)
        state.jobs.register_handlers(self._settings.handlers)
        chores: list[tuple[Callable[[], object], float]] = [
            (self._sweep, 0.0),
            (self._sweeper.hear_clients, 0.0),
            (self._job_wakeups.send_prompted, 0.0),
            (self._courier.work, 0.0),
            (self._dispatcher.work, 0.0),
            (runner.renew_leases, min(self._settings.turn.lease / 4, 2.0)),
            (runner.read_rules, SWEEP_EVERY),
            (runner.tend_waiting_room, SWEEP_EVERY),
            (runner.flush_records, 1.0),
            (lambda: queue_due(state), SWEEP_EVERY),
            (self._announce, ANNOUNCE_EVERY),
            (Repair(state.database).work, 1.0),
            (self._expire_closed_crawls, 1.0),
            (lambda: oversized.catch_up(state, self._settings), 5.0),
            (self._archive_results, 10.0),
            (lambda: repair_abandoned(state.roots.own), 30.0),
        ]
        self._chores = [gevent.spawn(self._repeat, chore, period) for chore, period in chores]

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
            self._courier.deliver()  # so that a local crawl's last callbacks leave with it
            self._dispatcher.send_some()
        except Exception as error:
            log.warning("while stopping: %s", error)

    def fetch(self, host: str, generation: int, due: float) -> str:
        self._sweeper.note_arrival(due)
        try:
            return self._runner.run(Wakeup(self._state.database.partition_of(host), host, generation, due, False))
        except REDIS_ERRORS as error:
            self._sweeper.note_outage()
            return f"Redis failed: {self._scrub(str(error))}"

    def clock_error(self) -> float:
        """The seconds by which this machine's clock is ahead of Redis's."""
        return time.time() - self._state.now()

    def _repeat(self, chore: Callable[[], object], period: float) -> None:
        last_problem = None
        while True:
            try:
                chore()
                last_problem = None
            except Exception as error:
                if not isinstance(error, StorageError):
                    self._sweeper.note_outage()
                    self._retry.note_outage()
                if (problem := f"{type(error).__name__}: {error}") != last_problem:
                    log.warning("%s (trying again)", last_problem := problem)
                time.sleep(0.5)
            time.sleep(period and until_next_tick(period))

    def _sweep(self) -> None:
        if self._runner.is_stopping:
            time.sleep(SWEEP_EVERY)
        else:
            self._sweeper.sweep(self._runner.running)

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
