"""Redis keeps only totals, so Flower samples them and holds the recent rates itself."""

import asyncio
import contextlib
import time
from collections import deque
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._core.state.state import State

SAMPLE_EVERY = 2.0
_SAMPLES_KEPT = 451  # a quarter of an hour


@dataclass(frozen=True, slots=True)
class Rate:
    at: float  # on the monotonic clock
    responses: float
    bytes: float


class Throughput:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, int, int]] = deque(maxlen=_SAMPLES_KEPT)

    def record(self, at: float, responses: int, size: int) -> None:
        self._samples.append((at, responses, size))

    def rates(self) -> list[Rate]:
        """Per second, oldest first. Totals fall when Redis loses data, which is no negative rate."""
        return [
            Rate(at, max(0, responses - old_responses) / (at - then), max(0, size - old_size) / (at - then))
            for (then, old_responses, old_size), (at, responses, size) in pairwise(self._samples)
        ]

    async def follow(self, state: State, threads: Executor) -> None:
        while True:
            with contextlib.suppress(*REDIS_ERRORS):
                totals = (await asyncio.get_running_loop().run_in_executor(threads, state.fleet.measure)).totals
                self.record(time.monotonic(), totals["responses"], totals["bytes"])
            await asyncio.sleep(SAMPLE_EVERY)
