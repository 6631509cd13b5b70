"""A handler worker's service: the parent sweeps for jobs and sends wake-ups, and its child processes run them."""

import logging
import math
import mmap
import os
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from celery import signals
from celery.utils.log import current_process_index  # type: ignore[attr-defined]

from hostwise._core.membership import ANNOUNCE_EVERY, Membership
from hostwise._core.messages import HANDLE_TASK
from hostwise._core.state.state import State
from hostwise._handlers.progress import ProgressTable
from hostwise._handlers.runner import JobRunner, Stage
from hostwise._handlers.stage import HandlerStage
from hostwise._settings.model import Settings
from hostwise_backoff._inner import REDIS_ERRORS

log = logging.getLogger("hostwise")

_SWEEP_EVERY = 0.25
# More pages than this between sweeps are left for the sweep: a message for each would cost more than they do.
_MOST_PROMPTED = 16


class JobWakeups:
    """A wake-up is for a queue: the process that gets it serves all of that queue's partitions."""

    def __init__(self, worker: Any, settings: Settings, state: State, membership: Membership) -> None:
        self._app, self._settings, self._jobs, self._membership = worker.app, settings, state.jobs, membership
        self._recent_pages, self._counted_at = 0.0, time.monotonic()
        self._prompted, self._has_prompted = set[tuple[str, int]](), threading.Event()

    def partitions_of(self, stage: str, queue: str) -> list[int]:
        return [p for p in range(self._settings.partitions) if self._settings.queue_of(stage, p) == queue]

    def send(self, stage: str, queue: str, wanted: int) -> None:
        """See to it that `wanted` wake-ups are on their way."""
        partition = self.partitions_of(stage, queue)[0]
        for generation in self._jobs.plan_wakeups(stage, partition, wanted):
            arguments = (stage, partition, generation)
            self._app.send_task(HANDLE_TASK, arguments, queue=queue, argsrepr=stage, ignore_result=True)

    def prompt(self, stages: Iterable[str], partition: int) -> None:
        """Note a page whose jobs were just queued, so that an idle stage need not wait for its sweep."""
        now = time.monotonic()
        self._recent_pages = 1 + self._recent_pages * math.exp((self._counted_at - now) / _SWEEP_EVERY)
        self._counted_at = now
        if self._recent_pages <= _MOST_PROMPTED:
            self._prompted.update((stage, partition) for stage in stages)
            self._has_prompted.set()

    def send_prompted(self) -> None:
        """Wait for prompts, and send their wake-ups."""
        self._has_prompted.wait()
        self._has_prompted.clear()
        while self._prompted:
            stage, partition = self._prompted.pop()
            queue = self._settings.queue_of(stage, partition)
            # Nothing is due if the stage is halted, or if a process was quicker.
            if self._membership.consumers_of(queue) and self._jobs.sweep(stage, [partition])[partition].due:
                self.send(stage, queue, 1)


class HandlerService:
    def __init__(self, worker: Any, settings: Settings, handlers: list[str], queues: list[str]) -> None:
        self.wanted_slots = 0.0
        self._worker, self._settings, self._queues = worker, settings, queues
        self._state = state = State(settings)
        # Imported before the fork: a broken handler stops the worker at once, and children start quickly.
        self._runners = {name: JobRunner(_stage(name, settings, state), settings, state) for name in handlers}
        self._membership = Membership(state, settings, handlers, queues)
        self._wakeups = JobWakeups(worker, settings, state, self._membership)
        self._is_stopping = mmap.mmap(-1, 1)  # shared with the children
        self._progress = ProgressTable()
        self._parent = os.getpid()
        self._timers: list[Any] = []
        signals.worker_process_shutdown.connect(self._close_stages, weak=False)

    def start(self) -> None:
        self._state.jobs.register_handlers(self._settings.handlers)
        self._state.jobs.make_known(self._runners)
        _guarded(self._announce)

    def connected(self) -> None:
        """Celery 5.5 empties the worker's timer when it loses the broker, so each connection sets the chores anew."""
        self._cancel_chores()
        chores = ((_SWEEP_EVERY, self._sweep), (ANNOUNCE_EVERY, self._announce))
        self._timers = [self._worker.timer.call_repeatedly(pause, _guarded, (chore,)) for pause, chore in chores]

    def begin_stopping(self) -> None:
        self._is_stopping[0] = 1

    def stop(self) -> None:
        self.begin_stopping()
        self._cancel_chores()
        _guarded(self._membership.leave)

    def handle(self, handler: str, partition: int, generation: int, task_id: str) -> str:
        """Runs in a child."""

        def is_stopping() -> bool:
            return bool(self._is_stopping[0]) or self._parent not in (os.getppid(), os.getpid())

        partitions = self._wakeups.partitions_of(handler, self._settings.queue_of(handler, partition))
        progress = self._progress.progress_of(current_process_index(base=0) or 0, task_id)
        try:
            if not self._state.jobs.accept_wakeup(handler, partition, generation):
                return "stale"
            return self._runners[handler].work(partitions, progress, is_stopping)
        except REDIS_ERRORS as error:
            progress.end()
            return f"Redis failed: {type(error).__name__}"

    def process_lost(self, handler: str, partition: int, task_id: str) -> None:
        if unfinished := self._progress.take_unfinished(task_id):
            _guarded(partial(self._state.jobs.release_isolation_lock, unfinished[0]))
            _guarded(partial(self._state.jobs.settle, *unfinished))

    def _cancel_chores(self) -> None:
        for timer in self._timers:
            timer.cancel()

    def _close_stages(self, **_: object) -> None:
        for name, runner in self._runners.items():
            try:
                runner.close()
            except Exception:
                log.exception("closing stage %s raised", name)

    def _announce(self) -> None:
        self._membership.announce(self._worker.pool.num_processes)

    def _sweep(self) -> None:
        demands = {}
        for name in () if self._is_stopping[0] else self._runners:
            # Enough for an idle worker to get one, whatever the busy ones have reserved.
            slots = max(self._settings.concurrency_of(name), self._worker.pool.num_processes)
            for queue in set(self._settings.queues_of(name)).intersection(self._queues):
                found = self._state.jobs.sweep(name, self._wakeups.partitions_of(name, queue)).values()
                due = sum(demand.due for demand in found)
                demands[queue] = due + sum(demand.running for demand in found)
                if due:
                    self._wakeups.send(name, queue, min(due, slots * max(1, self._membership.consumers_of(queue))))
        self.wanted_slots = self._membership.share_of(demands)
        self._membership.note_sweep()


def _stage(name: str, settings: Settings, state: State) -> Stage[Any]:
    if name != settings.render_stage:
        return HandlerStage(name, settings, state)
    from hostwise._render.stage import RenderStage  # needs the extra `browser`

    return RenderStage(settings, state)


def _guarded(chore: Callable[[], object]) -> None:
    try:
        chore()
    except Exception as error:
        log.warning("%s: %s (trying again)", type(error).__name__, error)
