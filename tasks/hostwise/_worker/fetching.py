"""A fetch worker's service: its turns, and the chores that go on beside them."""

import logging
import time
from collections.abc import Callable
from typing import Any

import gevent

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._archive.writer import repair_abandoned
from hostwise._core.chores import Chore, Chores
from hostwise._core.frontier import oversized
from hostwise._core.membership import ANNOUNCE_EVERY, Membership
from hostwise._core.slices import FetchWorker
from hostwise._core.state.deleting import Deletions
from hostwise._core.state.repair import Repair
from hostwise._core.state.state import State
from hostwise._core.state.wakeups import Wakeup
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._core.upkeep import expiry, stocktaking
from hostwise._errors import StorageError
from hostwise._settings.model import Settings
from hostwise._settings.per_host import PerHost
from hostwise._settings.secrets import Scrubber
from hostwise._worker.joining import users_app
from hostwise._worker.sending import Publisher
from hostwise._worker.shared_trips import SharedTripsDatabase
from hostwise._worker.slots import Slots
from hostwise._worker.sweeper import SWEEP_EVERY, Sweeper
from hostwise._worker.turn_runner import TurnRunner

log = logging.getLogger("hostwise")

_TAKE_STOCK_EVERY = 6 * 3600.0


class FetchService:
    def __init__(self, worker: Any, settings: Settings, queues: list[str]) -> None:
        self.serves_named_queues = not set(queues) <= set(settings.queues_of("fetch"))
        self._worker, self._settings, self._scrub = worker, settings, Scrubber(settings)
        self._state = state = State(settings, SharedTripsDatabase)
        self._retry, per_host = RedisRetry(settings.turn.lease), PerHost(settings)
        self._membership = Membership(state, settings, ["fetch"], queues)
        served = {p for p in range(settings.partitions) if settings.queue_of("fetch", p) in queues}
        self._slots = slots = Slots(self._most_slots, served, are_routed=bool(settings.named_queues()))
        self._sweeper = Sweeper(worker, state, settings, per_host, self._membership, slots)
        self._runner = TurnRunner(state, settings, per_host, self._retry, self._sweeper, slots)
        app = users_app(settings) or worker.app
        fetch_worker = FetchWorker(worker.app, app, Publisher(app).producer, self._membership)
        of_slices = (chore for feature in state.slices for chore in feature.chores(fetch_worker))
        self._takes_stock_at = 0.0
        self._chores = Chores([*self._own_chores(), *of_slices], _call_later, self._note_error)

    @property
    def wanted_slots(self) -> float:
        return self._sweeper.wanted_slots

    def start(self) -> None:
        self._state.roots.register(self._state.roots.own)
        # A wake-up that finds no slot goes back to Redis at once, and must not stop those behind it from being read.
        self._worker.pool.spare = 0 if self._settings.named_queues() else 2
        self._chores.start()

    def begin_stopping(self) -> None:
        self._runner.begin_stopping()

    def stop(self, is_out_of_time: Callable[[], bool] = lambda: False) -> None:
        """Finish the requests in flight, and hand the leases back."""
        self.begin_stopping()
        while self._slots.running and not is_out_of_time():
            time.sleep(0.01)
        self._chores.cancel()
        try:
            self._runner.close()
            self._membership.leave()
            self._state.wakeups.hasten_resends()
            self._chores.finish()
        except Exception as error:
            log.warning("while stopping: %s", error)

    def fetch(self, host: str, generation: int, due: float) -> str:
        self._sweeper.note_arrival(partition := self._state.database.partition_of(host), due)
        try:
            return self._runner.run(Wakeup(partition, host, generation, due, is_ahead=False))
        except REDIS_ERRORS as error:
            self._sweeper.note_outage()
            return f"Redis failed: {self._scrub(str(error))}"

    def clock_error(self) -> float:
        """The seconds by which this machine's clock is ahead of Redis's."""
        return time.time() - self._state.now()

    def _own_chores(self) -> list[Chore]:
        state, runner = self._state, self._runner
        return [
            Chore(self._sweep, 0.0),
            Chore(self._sweeper.hear_clients, 0.0),
            Chore(runner.renew_leases, min(self._settings.turn.lease / 4, 2.0)),
            Chore(runner.read_rules, SWEEP_EVERY),
            Chore(runner.tend_waiting_room, SWEEP_EVERY),
            Chore(runner.flush_records, 1.0),
            Chore(self._announce, ANNOUNCE_EVERY),
            Chore(Repair(state).work, 1.0),
            Chore(self._expire_closed_crawls, 1.0),
            Chore(lambda: oversized.catch_up(state, self._settings), 5.0),
            Chore(self._watch_memory, SWEEP_EVERY),
            Chore(state.memory.make_room, 1.0),
            Chore(state.files.delete_discarded, 1.0),
            Chore(Deletions(state).work, 1.0),
            Chore(lambda: expiry.work(state), SWEEP_EVERY),
            Chore(self._check_folder, 30.0),
        ]

    def _most_slots(self) -> int:
        """Flower may change it."""
        worker = self._worker
        if autoscaler := getattr(worker, "autoscaler", None):
            return int(autoscaler.max_concurrency)
        return int(worker.max_concurrency or (worker.pool.num_processes if worker.pool else worker.concurrency))

    def _note_error(self, error: Exception) -> None:
        if not isinstance(error, StorageError):
            self._sweeper.note_outage()
            self._retry.note_outage()

    def _sweep(self) -> None:
        if self._runner.is_stopping:
            time.sleep(SWEEP_EVERY)
        else:
            self._sweeper.sweep()

    def _announce(self) -> None:
        self._membership.announce(self._worker.pool.num_processes)
        self._runner.publish()

    def _expire_closed_crawls(self) -> None:
        for crawl_id in self._state.crawls.closed():
            self._state.frontier.expire(crawl_id)
            if not self._state.crawls.counts(crawl_id).waiting:
                self._state.crawls.mark_drained(crawl_id)

    def _check_folder(self) -> None:
        """First when the worker starts, which is when a power cut shows."""
        repair_abandoned(self._state.roots.own)
        if time.monotonic() >= self._takes_stock_at:
            stocktaking.check_folder(self._state)
            self._takes_stock_at = time.monotonic() + _TAKE_STOCK_EVERY

    def _watch_memory(self) -> None:
        if (cause := self._state.memory.trouble()) and not self._slots.are_shut:
            log.warning("%s", cause)
        self._slots.shut(bool(cause))


def _call_later(seconds: float, function: Callable[[], None]) -> Callable[[], object]:
    """Not Celery's timer, which is emptied when the broker is lost."""
    greenlet = gevent.spawn_later(seconds, function) if seconds else gevent.spawn(function)
    return lambda: greenlet.kill(block=False)
