"""Sizes a pool by the work that may be done now, not by the length of a queue."""

import contextlib
import math
import time
from collections import deque
from typing import Any

from celery.worker import state
from celery.worker.autoscale import Autoscaler

from hostwise._core.chores import until_next_tick

_LOOK_EVERY = 0.25
_REMEMBER_PEAKS_FOR = 10.0


class Peaks:
    """Grow at once, and shrink once a peak is some seconds old. Pure."""

    def __init__(self, memory: float) -> None:
        self._memory = memory
        self._falling: deque[tuple[float, int]] = deque()

    def highest(self, wanted: int, now: float) -> int:
        while self._falling and self._falling[-1][1] <= wanted:
            self._falling.pop()
        self._falling.append((now, wanted))
        while self._falling[0][0] < now - self._memory:
            self._falling.popleft()
        return self._falling[0][1]


class DemandAutoscaler(Autoscaler):
    pool: Any
    worker: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # On an event loop, Celery calls `maybe_scale` every `keepalive` seconds.
        super().__init__(*args, **{**kwargs, "keepalive": _LOOK_EVERY})
        self._peaks = Peaks(_REMEMBER_PEAKS_FOR)

    @property
    def qty(self) -> int:
        share = math.ceil(self.worker.hostwise.wanted_slots)
        if not self.pool.is_green:
            return max(share, len(state.active_requests))
        reserved = len(state.reserved_requests)
        # Demand is not split by named queue. All that shows of one is a message that waits: a full pool reads no more.
        is_falling_behind = reserved > self.processes and self.worker.hostwise.serves_named_queues
        return max(share, 4 * reserved if is_falling_behind else reserved)

    def body(self) -> None:
        with self.mutex:
            self.maybe_scale()
        time.sleep(until_next_tick(_LOOK_EVERY))

    def maybe_scale(self, req: object = None) -> None:
        wanted = self._peaks.highest(self.qty, time.monotonic())
        change = min(max(wanted, self.min_concurrency, 1), self.max_concurrency) - self.processes
        if change > 0:
            self.pool.grow(change)
        elif change < 0:
            with contextlib.suppress(ValueError):  # every process is busy
                self.pool.shrink(-change)
        if change:
            self.pool.maintain_pool()
