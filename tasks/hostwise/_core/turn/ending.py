"""Whether a turn is over, and why."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from gevent.event import Event

from hostwise_backoff._inner import RuleSet

# A sleeping greenlet is cheaper than a message, up to about here.
LONGEST_SLEEP = 3.0
_LONGEST_DOZE = 1.5  # between looks at the worker's signals

NOT_DUE, SLICE_OVER, SLOT_WANTED = "not due yet", "time slice over", "its slot is wanted"


class WorkerSignals(Protocol):
    """What a worker tells its running turns."""

    @property
    def is_stopping(self) -> bool: ...
    @property
    def is_crowded(self) -> bool: ...
    @property
    def rules(self) -> RuleSet: ...


class HandBack(Exception):
    """The turn ends here. The URL in hand stays queued, untouched."""


class GiveWay(Exception):
    """A request with a ticket has arrived, and goes first. The URL in hand stays queued, untouched."""


class Ending:
    def __init__(self, worker: WorkerSignals, time_slice: float) -> None:
        self.reason: str | None = None  # the first that was given
        self._worker, self._slice_ends = worker, time.monotonic() + time_slice
        self._put_off, self._is_slot_wanted = 0, Event()
        self.is_asleep = False

    def end(self, reason: str) -> None:
        self.reason = self.reason or reason

    @property
    def is_cut_short(self) -> bool:
        return bool(self._is_slot_wanted.is_set())

    def cut_short(self) -> None:
        """End the time slice now, because another host needs the slot."""
        self._slice_ends = 0.0
        self._is_slot_wanted.set()

    def is_over(self) -> bool:
        if self._worker.is_stopping:
            self.end("worker stopping")
        elif time.monotonic() > self._slice_ends and not self._put_off:
            self.end(SLOT_WANTED if self.is_cut_short else SLICE_OVER)
        return self.reason is not None

    def sleep_or_end(self, wait: float) -> None:
        """Sleep through some of a short wait. A long one ends the turn."""
        if wait > LONGEST_SLEEP and not self._put_off:
            self.end(NOT_DUE)
        elif self.is_cut_short:
            time.sleep(min(wait, _LONGEST_DOZE))
        else:
            self.is_asleep = True
            self._is_slot_wanted.wait(min(wait, _LONGEST_DOZE))
            self.is_asleep = False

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
