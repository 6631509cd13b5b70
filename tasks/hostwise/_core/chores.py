"""Runs what a worker does again and again beside its tasks. A chore that fails is logged, and tried again."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from time import monotonic
from typing import NamedTuple

log = logging.getLogger("hostwise")

_ORIGIN = monotonic()
_EARLY = 0.005  # a timer that fires this much too soon has still had its tick
_PAUSE_AFTER_A_FAILURE = 0.5

# Takes seconds and a function, and returns what cancels that.
CallLater = Callable[[float, Callable[[], None]], Callable[[], object]]


class Chore(NamedTuple):
    work: Callable[[], object]
    every: float  # seconds; 0 if it waits by itself
    at_end: Callable[[], object] | None = None  # when the worker stops


class Chores:
    def __init__(
        self, chores: Iterable[Chore], call_later: CallLater, on_error: Callable[[Exception], None] = lambda _: None
    ) -> None:
        self._chores, self._call_later, self._on_error = list(chores), call_later, on_error
        self._cancels: dict[Chore, Callable[[], object]] = {}

    def start(self) -> None:
        """Start the chores. Any that are scheduled already start afresh."""
        self.cancel()
        for chore in self._chores:
            self._cancels[chore] = self._call_later(0, partial(self._run, chore, None))

    def cancel(self) -> None:
        while self._cancels:
            self._cancels.popitem()[1]()

    def finish(self) -> None:
        for chore in self._chores:
            if chore.at_end:
                chore.at_end()

    def _run(self, chore: Chore, last_problem: str | None) -> None:
        pause, problem = 0.0, None
        try:
            chore.work()
        except Exception as error:
            self._on_error(error)
            pause, problem = _PAUSE_AFTER_A_FAILURE, f"{type(error).__name__}: {error}"
            if problem != last_problem:
                log.warning("%s (trying again)", problem)
        if chore in self._cancels:
            pause += chore.every and until_next_tick(chore.every)
            self._cancels[chore] = self._call_later(pause, partial(self._run, chore, problem))


def until_next_tick(period: float) -> float:
    """The seconds to the next multiple of `period`. Chores then wake together, which saves an idle process CPU."""
    return period + _EARLY - (monotonic() - _ORIGIN + _EARLY) % period
