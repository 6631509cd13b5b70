"""Whether a turn is over, and why."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from hostwise_backoff._inner import RuleSet

# A sleeping greenlet is cheaper than a message, up to about here.
LONGEST_SLEEP = 3.0
_LONGEST_DOZE = 1.0  # between looks at the worker's signals


class WorkerSignals(Protocol):
    """What a worker tells its running turns."""

    @property
    def is_stopping(self) -> bool: ...
    @property
    def rules(self) -> RuleSet: ...


class HandBack(Exception):
    """The turn ends here. The URL in hand stays queued, untouched."""


class Ending:
    def __init__(self, worker: WorkerSignals, time_slice: float) -> None:
        self.reason: str | None = None  # the first that was given
        self._worker, self._slice_ends = worker, time.monotonic() + time_slice
        self._put_off = 0

    def end(self, reason: str) -> None:
        self.reason = self.reason or reason

    def is_over(self) -> bool:
        if self._worker.is_stopping:
            self.end("worker stopping")
        elif time.monotonic() > self._slice_ends and not self._put_off:
            self.end("time slice over")
        return self.reason is not None

    def sleep_or_end(self, wait: float) -> None:
        """Sleep through some of a short wait. A long one ends the turn."""
        if wait > LONGEST_SLEEP and not self._put_off:
            self.end("not due yet")
        else:
            time.sleep(min(wait, _LONGEST_DOZE))

    @contextmanager
    def put_off(self, wait_left: Callable[[], float]) -> Iterator[None]:
        """Neither a long wait nor the end of the time slice ends the turn meanwhile."""
        self._put_off += 1
        try:
            yield
        finally:
            self._put_off -= 1
            # Otherwise a login that outlasts its slice would be followed by no page, turn after turn.
            self._slice_ends = max(self._slice_ends, time.monotonic() + wait_left() + 1)
