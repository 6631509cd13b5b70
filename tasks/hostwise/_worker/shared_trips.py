"""Lets thousands of greenlets share round trips to Redis."""

from collections.abc import Sequence
from typing import Any

import gevent
from gevent.event import AsyncResult

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import Call

# In a crowd, waiting a moment fills the trip, and turns that come back together do the same work on warm caches.
_CROWD, _LINGER = 8, 0.01


class SharedTripsDatabase(Database):
    """Calls made while one pipeline is under way leave together in the next."""

    def __init__(self, url: str, partitions: int | None = None) -> None:
        super().__init__(url, partitions)
        self._waiting: list[tuple[Sequence[Call], AsyncResult[list[Any]]]] = []
        self._is_flushing = self._is_crowded = False

    def submit(self, calls: Sequence[Call]) -> list[Any]:
        result: AsyncResult[list[Any]] = AsyncResult()
        self._waiting.append((calls, result))
        if not self._is_flushing:
            self._is_flushing = True
            gevent.spawn_raw(self._flush)
        return result.get() or []

    def _flush(self) -> None:
        while self._waiting:
            if self._is_crowded:
                gevent.sleep(_LINGER)
            waiting, self._waiting = self._waiting, []
            self._is_crowded = len(waiting) >= _CROWD
            calls = [call for own, _ in waiting for call in own]
            try:
                replies = self._execute(calls)
            except Exception as error:
                replies = [error] * len(calls)
            start = 0
            for own, result in waiting:
                result.set(replies[start : (start := start + len(own))])
        self._is_flushing = False
