"""Lets a turn outlast a restart of Redis."""

import time
from collections.abc import Callable
from typing import TypeVar

from _hostwise_redis.connecting import REDIS_ERRORS

_Result = TypeVar("_Result")


class RedisRetry:
    """Calls an action again while Redis fails, for up to `patience` seconds. Only for what is safe to repeat."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._outages = 0

    def __call__(self, action: Callable[[], _Result]) -> _Result:
        gives_up_at = time.monotonic() + self._patience
        while True:
            try:
                return action()
            except REDIS_ERRORS:
                self.note_outage()
                if time.monotonic() > gives_up_at:
                    raise
                time.sleep(0.5)

    @property
    def outages(self) -> int:
        """Only grows. At each, Redis may have lost its last second."""
        return self._outages

    def note_outage(self) -> None:
        self._outages += 1
