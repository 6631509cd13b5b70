"""A handler worker's service: the parent sweeps for jobs and sends prompts, and its child processes run them."""

import logging
import math
import mmap
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from celery import signals
from celery.utils.log import current_process_index  # type: ignore[attr-defined]
from celery.worker.state import reserved_requests

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._core.chores import Chore, Chores
from hostwise._core.membership import ANNOUNCE_EVERY, Membership
from hostwise._core.state.state import State
from hostwise._handlers.jobs import Jobs
from hostwise._handlers.progress import ProgressTable
from hostwise._handlers.prompts import MOST_PROMPTED, SWEEP_EVERY, send_prompt
from hostwise._handlers.runner import JobRunner, Stage
from hostwise._settings.model import Settings

log = logging.getLogger("hostwise")

_GATHER_FOR, _MOST_GATHERED = 2.0, 1024


class HandlerService:
    def __init__(self, worker: Any, settings: Settings, handlers: list[str], queues: list[str]) -> None:
        self.wanted_slots = 0.0
        self._worker, self._settings, self._queues = worker, settings, queues
        self._state = state = State(settings)
        # Imported before the fork: a broken handler stops the worker at once, and children start quickly.
        self._runners = {name: JobRunner(_stage(name, state), settings, state) for name in handlers}
        self._membership = Membership(state, settings, handlers, queues)
        self._jobs = Jobs(state)
        self._is_stopping = mmap.mmap(-1, 1)  # shared with the children
        self._progress = ProgressTable()
        self._parent = os.getpid()
        self._prompted_at: dict[str, float] = {}
        self._chores = Chores(
            [Chore(self._sweep, SWEEP_EVERY), Chore(self._announce, ANNOUNCE_EVERY)], self._call_later
        )
        signals.worker_process_shutdown.connect(self._close_stages, weak=False)

    def start(self) -> None:
        self._jobs.register_handlers(self._settings.handlers)
        self._state.fleet.make_known(self._runners)
        _guarded(self._announce)

    def connected(self) -> None:
        """Celery 5.5 empties the worker's timer when it loses the broker, so each connection sets the chores anew."""
        self._chores.start()

    def begin_stopping(self) -> None:
        self._is_stopping[0] = 1

    def stop(self) -> None:
        self.begin_stopping()
        self._chores.cancel()
        _guarded(self._membership.leave)

    def handle(self, handler: str, partition: int, task_id: str) -> str:
        """Runs in a child."""

        def is_stopping() -> bool:
            return bool(self._is_stopping[0]) or self._parent not in (os.getppid(), os.getpid())

        partitions = self._partitions_of(handler, self._settings.queue_of(handler, partition))
        progress = self._progress.progress_of(current_process_index(base=0) or 0, task_id)
        try:
            return self._runners[handler].work(partitions, progress, is_stopping)
        except REDIS_ERRORS as error:
            progress.end()
            return f"Redis failed: {type(error).__name__}"

    def process_lost(self, handler: str, partition: int, task_id: str) -> None:
        if unfinished := self._progress.take_unfinished(task_id):
            _guarded(partial(self._jobs.release_isolation_lock, unfinished[0]))
            _guarded(partial(self._jobs.settle, *unfinished))

    def _call_later(self, seconds: float, function: Callable[[], None]) -> Callable[[], object]:
        """On Celery's own loop, because a process that forks must have no threads."""
        cancel: Callable[[], object] = self._worker.timer.call_after(seconds, function).cancel
        return cancel

    def _partitions_of(self, stage: str, queue: str) -> list[int]:
        return [p for p in range(self._settings.partitions) if self._settings.queue_of(stage, p) == queue]

    def _close_stages(self, **_: object) -> None:
        for name, runner in self._runners.items():
            try:
                runner.close()
            except Exception:
                log.exception("closing stage %s raised", name)

    def _announce(self) -> None:
        self._membership.announce(self._worker.pool.num_processes)

    def _sweep(self) -> None:
        demands, consumer = {}, self._worker.consumer.task_consumer
        # One prompt for each process, and one in reserve. Only a worker with room sends any, so none pile up.
        room = 2 * self._worker.pool.num_processes - len(reserved_requests)
        for name in () if self._is_stopping[0] else self._runners:
            for queue in set(self._settings.queues_of(name)).intersection(self._queues):
                found = self._jobs.sweep(name, partitions := self._partitions_of(name, queue)).values()
                due, running = sum(demand.due for demand in found), sum(demand.running for demand in found)
                demands[queue] = due + running
                if not (consumer and consumer.consuming_from(queue)) or self._is_gathering(queue, due, running):
                    continue
                for _ in range(min(due, room)):
                    send_prompt(self._worker.app, self._settings, name, partitions[0])
                    self._prompted_at[queue] = time.monotonic()
        self.wanted_slots = self._membership.share_of(demands)
        self._membership.note_sweep()

    def _is_gathering(self, queue: str, due: int, running: int) -> bool:
        """Whether to wait for more pages before the next prompt.

        A batch has a high fixed cost, so a stage that keeps up with its pages takes them in larger ones.
        """
        is_recent = time.monotonic() < self._prompted_at.get(queue, -math.inf) + _GATHER_FOR
        return is_recent and not running and MOST_PROMPTED < due < _MOST_GATHERED


def _stage(name: str, state: State) -> Stage[Any]:
    stage: Stage[Any] = next(filter(None, (feature.stage(name) for feature in state.slices)))
    return stage


def _guarded(chore: Callable[[], object]) -> None:
    try:
        chore()
    except Exception as error:
        log.warning("%s: %s", type(error).__name__, error)
