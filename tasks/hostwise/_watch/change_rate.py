"""How often a watched page changes, and so when to visit it next. Pure. Durations are in seconds.

Changes are taken to come at random. A change then waits half an interval to be found, and for a given number of
fetches the mean wait is least when each page is visited in proportion to the square root of its rate.
"""

import math
from typing import NamedTuple

# The share of the evidence that outlasts a visit. A change costs more, so a page that wakes up is soon followed.
_KEPT_AFTER_NO_CHANGE = 0.98
_KEPT_AFTER_CHANGE = 0.75
# One visit cannot show more changes than about this.
_MOST_CHANGES_IN_A_VISIT = 4.0
# Keeps the quotients finite.
_TINY = 1e-9


class ChangeRate(NamedTuple):
    """About `changes` changes were seen in `seconds`, with the older ones counting less."""

    changes: float
    seconds: float


def first_estimate(shortest: float, *, age: float | None = None) -> ChangeRate:
    """The estimate after a page's first visit. `age` is the time since its `lastmod`, if it has one."""
    # Half a change, so that the first real ones outweigh the guess.
    return ChangeRate(0.5, 0.5 * max(shortest, age or 0.0))


def after_visit(rate: ChangeRate, *, elapsed: float, changed: bool, age: float | None = None) -> ChangeRate:
    """Take in a visit that came `elapsed` after the one before. An `age` that contradicts the visit is ignored."""
    elapsed = max(elapsed, _TINY)
    if not changed:
        kept, changes, seconds = _KEPT_AFTER_NO_CHANGE, 0.0, elapsed
    elif age is not None and 0 < age < elapsed:
        # Looking back from the visit, it took exactly this long to meet one change.
        kept, changes, seconds = _KEPT_AFTER_CHANGE, 1.0, age
    else:
        kept, changes, seconds = _KEPT_AFTER_CHANGE, _changes_behind_one(rate, elapsed), elapsed
    return ChangeRate(max(kept * rate.changes + changes, _TINY), kept * rate.seconds + seconds)


def next_interval(rate: ChangeRate, shortest: float, longest: float) -> float:
    """A page that changes every `shortest` is visited that often, and one that is 100 times slower a tenth as often."""
    return min(max(math.sqrt(shortest * rate.seconds / rate.changes), shortest), longest)


def _changes_behind_one(rate: ChangeRate, elapsed: float) -> float:
    """A visit shows only that there was at least one change. This is how many there were, on average."""
    expected = elapsed * rate.changes / max(rate.seconds, _TINY)
    return min(expected / -math.expm1(-expected), _MOST_CHANGES_IN_A_VISIT)
