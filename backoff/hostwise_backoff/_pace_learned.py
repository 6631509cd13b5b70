"""The pace that a host was seen to accept: lowered by each incident, raised again by cautious probing.

The reasoning fits any limiter that allows a burst and then a steady rate. Of the requests accepted in a stretch of
time, at most a burst's worth came from savings, so the host has shown that it sustains the rest. For the same reason
a pace is tested only after a burst's worth of requests, so the pace rises in rounds of that many successes.
"""

import math
from dataclasses import dataclass, replace

# No pace is slower than this, whatever a host says or does.
LONGEST_INTERVAL = 300.0
_SHORTEST_INTERVAL = 0.001
_MARGIN = 1.03  # requests do not arrive as evenly as they leave

# A first refusal may be an outage, so only this much of its block is taken as the time that the limit needs.
_FIRST_PAUSE_AT_RATE_LIMIT = 60.0
_FIRST_PAUSE_OTHERWISE = 10.0
# After a possible outage, rounds last no longer than this: one 503 after hours of work must not linger for hours.
_LONGEST_DOUBTFUL_ROUND = 30.0

# The share by which a round raises the rate: fast while the limit is unknown, slowly near a known one.
_SEARCH_STEP = 0.2
_PROBE_STEP = 0.02
_STEP_GROWTH = 1.3
_SHORTEST_ROUND = 3

# Probing ends in a refusal, so it waits until that is a small cost in both requests and time.
_HOLD_REQUESTS = 50  # twice as many once an estimate has been tried
_HOLD_PAUSES = 20
_LONGEST_HOLD = 1800.0
# A search ends in a refusal too. It waits for the level to be forgiven only if that costs less than a doubled block.
_PAUSES_WORTH_WAITING = 4

_MOST_SURPRISES = 4
_MARKS = 6


@dataclass(frozen=True)
class LimitHit:
    """The end of a run of accepted requests. Incidents with no success between them are one refusal."""

    at: float = 0.0
    until: float = 0.0  # the end of the latest block
    level: int = 0
    forgiven_at: float = 0.0  # before this, another incident would raise the level
    cause: str = ""
    is_rate_limit: bool = False


@dataclass(frozen=True)
class Limit:
    """What is known of a host's limit, and how far probing has come."""

    interval: float = 0.0
    cause: str = ""
    burst: int = 1  # the shortest run that ended in a refusal, so no less than the host's real burst
    pause: float = 0.0  # the time lost to the refusal before this run
    round_length: int = 0
    due: int = 0  # successes left in this round
    step: float = _SEARCH_STEP
    safe: float = 0.0  # an interval that the host has sustained; 0 during a search
    refused: float = 0.0  # the interval at the last refusal
    hold_until: float = 0.0  # no probing before this time
    surprises: int = 0  # refusals in a row at a pace that was thought safe
    marks: tuple[tuple[float, int], ...] = ()  # the time and the run's length at the end of some recent rounds


def after_refusal(
    limit: Limit | None, refusal: LimitHit, *, accepted: int, run_started: float, floor: float
) -> Limit | None:
    """The lesson of a run of `accepted` requests that ended in `refusal`."""
    if not accepted:
        return limit
    span = max(refusal.at - run_started, 0.0)
    pause = refusal.until - refusal.at
    if limit is None:
        return _first_guess(refusal, accepted, span, pause)

    surprises = limit.surprises + 1 if max(limit.interval, floor) >= limit.safe > 0 else 0
    if surprises >= _MOST_SURPRISES:
        # Slowing down does not help: the host fails at any pace, and to go on would slow it without end.
        return None

    burst = min(limit.burst, accepted)
    round_length = max(burst, _SHORTEST_ROUND)
    refused = max(limit.interval, floor)
    safe = min(_MARGIN * max(_sustained(limit, refusal.at, span, accepted, burst), refused), LONGEST_INTERVAL)
    if refused < limit.safe:
        safe = min(safe, limit.safe)
    elif accepted <= 2 * burst and safe > 1.5 * refused:
        # Far too fast, and the block hides by how much.
        is_soon_forgiven = refusal.forgiven_at - refusal.until <= _PAUSES_WORTH_WAITING * pause
        return Limit(
            safe,
            refusal.cause,
            burst,
            pause,
            round_length,
            due=round_length,
            hold_until=refusal.forgiven_at if is_soon_forgiven else 0.0,
            surprises=surprises,
        )

    # The limit lies between `safe` and the pace refused: a token bucket's near the one, a window's near the other.
    # Try the middle if the pace was rising, and while a wrong guess would leave the level low.
    was_probing = limit.safe > 0 and limit.step > _PROBE_STEP
    interval = math.sqrt(safe * refused) if was_probing and refusal.level <= 1 else safe
    return Limit(
        interval,
        refusal.cause,
        burst,
        pause,
        round_length,
        due=max(burst, _HOLD_REQUESTS * (2 if limit.safe else 1)),
        step=_PROBE_STEP,
        safe=safe,
        refused=refused,
        hold_until=max(refusal.forgiven_at, refusal.until + min(_HOLD_PAUSES * pause, _LONGEST_HOLD)),
        surprises=surprises,
    )


def after_round(limit: Limit, *, now: float, accepted: int, floor: float, latency: float) -> Limit | None:
    """Raise the pace after a round of successes. None once it has long held nothing back."""
    marks = (*limit.marks, (now, accepted))[-_MARKS:]
    limit = replace(limit, due=limit.round_length, marks=marks)
    if now < limit.hold_until:
        return limit
    if limit.interval < max(floor / 2, _SHORTEST_INTERVAL):
        return None
    if len(marks) > 1 and (now - marks[-2][0]) / (accepted - marks[-2][1]) > 4 * max(limit.interval, latency):
        # We had too little to ask to put this pace to the test.
        return limit
    # Steps stay small up to the pace last refused. If the host takes that too, its limit has risen.
    largest = _PROBE_STEP * _STEP_GROWTH if limit.interval > limit.refused > 0 else _SEARCH_STEP
    return replace(limit, interval=limit.interval / (1 + limit.step), step=min(limit.step * _STEP_GROWTH, largest))


def _first_guess(refusal: LimitHit, accepted: int, span: float, pause: float) -> Limit:
    """Burst and rate cannot be told apart yet, so suppose that the run is earned back during the block."""
    earning = min(pause, _FIRST_PAUSE_AT_RATE_LIMIT if refusal.is_rate_limit else _FIRST_PAUSE_OTHERWISE)
    interval = min(max((span + earning) / accepted, _SHORTEST_INTERVAL), LONGEST_INTERVAL)
    length = accepted if refusal.is_rate_limit else min(accepted, int(_LONGEST_DOUBTFUL_ROUND / interval))
    length = max(length, _SHORTEST_ROUND)
    return Limit(interval, refusal.cause, accepted, pause, round_length=length, due=length)


def _sustained(limit: Limit, ended: float, span: float, accepted: int, burst: int) -> float:
    """The shortest interval that this run proves the host to sustain."""
    # From one refusal to the next there were no savings at either end, so every request counts.
    intervals = [(limit.pause + span) / accepted]
    for time, count in ((ended - span, 0), *limit.marks):
        if (earned := accepted - count - burst) > 0:
            intervals.append((ended - time) / earned)
    return min(intervals)
