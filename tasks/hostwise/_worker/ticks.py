"""One beat for a worker's periodic chores. Each waking costs an idle process CPU, so they share theirs."""

from time import monotonic

_ORIGIN = monotonic()
_EARLY = 0.005  # a timer that fires this much too soon has still had its tick


def until_next_tick(period: float) -> float:
    return period + _EARLY - (monotonic() - _ORIGIN + _EARLY) % period
