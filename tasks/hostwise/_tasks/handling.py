"""A handler worker's service: the parent sweeps for jobs, and its child processes run them."""

import logging
import mmap
import os
from typing import Any

from hostwise._handlers.stage import HandlerStage
from hostwise._settings.model import Settings
from hostwise._state.state import State
from hostwise._tasks.membership import ANNOUNCE_EVERY, Membership
from hostwise._tasks.messages import HANDLE_TASK
from hostwise_backoff._inner import REDIS_ERRORS

log = logging.getLogger("hostwise")

_SWEEP_EVERY = 0.25


class HandlerService:
    def __init__(self, worker: Any, settings: Settings, handlers: list[str], queues: list[str]) -> None:
        self.wanted_slots = 0.0
        self._worker, self._settings, self._queues = worker, settings, queues
        self._state = State(settings)
        # Imported before the fork: a broken handler stops the worker at once, and children start quickly.
        self._stages = {name: HandlerStage(name, settings, self._state) for name in handlers}
        self._membership = Membership(self._state, settings, handlers, queues)
        self._is_stopping = mmap.mmap(-1, 1)  # shared with the children
        self._parent = os.getpid()
        self._timers: list[Any] = []

    def start(self) -> None:
        self._state.jobs.register_handlers(self._settings.handlers)
        chores = ((_SWEEP_EVERY, self._sweep), (ANNOUNCE_EVERY, self._announce))
        self._timers = [self._worker.timer.call_repeatedly(pause, self._guarded, (chore,)) for pause, chore in chores]
        self._guarded(self._announce)

    def begin_stopping(self) -> None:
        self._is_stopping[0] = 1

    def stop(self) -> None:
        self.begin_stopping()
        for timer in self._timers:
            timer.cancel()
        self._guarded(self._membership.leave)

    def handle(self, handler: str, partition: int, generation: int, token: str) -> str:
        """Runs in a child."""

        def is_stopping() -> bool:
            return bool(self._is_stopping[0]) or self._parent not in (os.getppid(), os.getpid())

        try:
            return self._stages[handler].take_turn(partition, generation, token, is_stopping)
        except REDIS_ERRORS as error:
            return f"Redis failed: {type(error).__name__}"

    def process_lost(self, handler: str, partition: int, token: str) -> None:
        self._guarded(lambda: self._state.jobs.abandon(handler, partition, token))

    def _guarded(self, chore: Any) -> None:
        try:
            chore()
        except Exception as error:
            log.warning("%s: %s (trying again)", type(error).__name__, error)

    def _announce(self) -> None:
        self._membership.announce(self._worker.pool.num_processes)

    def _sweep(self) -> None:
        demands = {}
        for name in () if self._is_stopping[0] else self._stages:
            for queue in set(self._settings.queues_of(name)).intersection(self._queues):
                partitions = [p for p in range(self._settings.partitions) if self._settings.queue_of(name, p) == queue]
                wakeups, demands[queue] = self._state.jobs.sweep(name, partitions)
                for partition, generation in wakeups:
                    self._worker.app.send_task(
                        HANDLE_TASK, (name, partition, generation), queue=queue, argsrepr=name, ignore_result=True
                    )
        self.wanted_slots = self._membership.share_of(demands)
