"""The pace that a host was seen to accept: lowered by each incident, raised again by cautious probing.

The reasoning fits any limiter that allows a burst and then a steady rate. Of the requests accepted in a stretch of
time, at most a burst's worth came from savings, so the host has shown that it sustains the rest. For the same reason
a pace is tested only after a burst's worth of requests, so the pace rises in rounds of that many successes.

Each refusal doubles the block, so a short crawl can afford two. The first bounds the burst, a search from the slow
side draws the second, and the two together give the rate.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

# No pace is slower than this, whatever a host says or does.
LONGEST_INTERVAL = 300.0
_SHORTEST_INTERVAL = 0.001
_MARGIN = 1.03  # requests do not arrive as evenly as they leave

# Only this much of a first block is taken as the time that the limit needs, and only a share if it may be an outage.
_LONGEST_FIRST_PAUSE = 60.0
_OUTAGE_SHARE = 1 / 6
# After a possible outage, rounds last no longer than this: one 503 after hours of work must not linger for hours.
_LONGEST_DOUBTFUL_ROUND = 30.0
# A run this short shows no burst, since one of its requests may be a robots.txt that the host does not count.
_NO_BURST = 2
# Such a host is first given this many requests in a block's time. If that is too many, it is so slow that one more
# block is a small part of its crawl.
_FIRST_GUESS_WITHOUT_BURST = 12

# The share by which a round raises the rate: fast while the limit is unknown, slowly near a known one.
_SEARCH_STEP = 0.2
_FINEST_SEARCH_STEP = 0.05
_PROBE_STEP = 0.02
_STEP_GROWTH = 1.3
_SHORTEST_ROUND = 3
# A round of a search goes this share of the way to the pace that was refused. Without a burst the last step is all
# that is known of the limit, so it must be small.
_APPROACH = 0.14
_APPROACH_WITHOUT_BURST = 0.09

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
    latency: float = 0.0  # of the refused request


@dataclass(frozen=True)
class Limit:
    """What is known of a host's limit, and how far probing has come."""

    interval: float = 0.0
    cause: str = ""
    burst: int = 1  # the shortest run that ended in a refusal, so no less than the host's real burst
    burst_span: float = 0.0  # the least time that this run took, in which the host's allowance went on growing
    pause: float = 0.0  # the time lost to the refusal before this run
    round_length: int = 0
    due: int = 0  # successes left in this round
    step: float = _SEARCH_STEP
    safe: float = 0.0  # an interval that the host has sustained; 0 during a search
    refused: float = 0.0  # the interval at the last refusal; 0 if that was far from the limit
    hold_until: float = 0.0  # no probing before this time
    surprises: int = 0  # refusals in a row at a pace that was thought safe
    marks: tuple[tuple[float, int], ...] = ()  # the start of the last request, and the run's length, in recent rounds


def after_refusal(
    limit: Limit | None, refusal: LimitHit, *, accepted: int, run_started: float, floor: float
) -> Limit | None:
    """The lesson of a run of `accepted` requests that ended in `refusal`."""
    if not accepted:
        return limit
    span = max(refusal.at - run_started, 0.0)
    pause = refusal.until - refusal.at
    if limit is None:
        return _first_guess(refusal, accepted, span, floor)

    refused = max(limit.interval, floor)
    surprises = limit.surprises + 1 if refused >= limit.safe > 0 else 0
    if surprises >= _MOST_SURPRISES:
        # Slowing down does not help: the host fails at any pace, and to go on would slow it without end.
        return None

    if accepted < limit.burst:
        limit = replace(limit, burst=accepted, burst_span=min(span, accepted * refused))
    sustained = min(_proven_intervals(limit, refusal, accepted, run_started))
    # A search that the host has blocked twice, each time for long enough to restore its whole burst.
    if not limit.safe and refusal.level > 1 and limit.pause > limit.burst * refused:
        sustained = min([sustained, *_solved_intervals(limit, refusal, accepted, run_started, refused)])
    safe = min(_MARGIN * max(sustained, refused), LONGEST_INTERVAL)
    known = Limit(safe, refusal.cause, limit.burst, limit.burst_span, pause, surprises=surprises)

    if refused < limit.safe:
        safe = min(safe, limit.safe)
    elif accepted <= 2 * limit.burst and safe > 1.5 * refused:
        # Far too fast, and the block hides by how much.
        is_soon_forgiven = refusal.forgiven_at - refusal.until <= _PAUSES_WORTH_WAITING * pause
        round_length = max(limit.burst, min(limit.round_length, _SHORTEST_ROUND))
        return replace(
            known,
            round_length=round_length,
            due=round_length,
            refused=refused if accepted > limit.burst or round_length <= _NO_BURST else 0.0,
            hold_until=refusal.forgiven_at if is_soon_forgiven else 0.0,
        )

    # The limit lies between `safe` and the pace refused: a token bucket's near the one, a window's near the other.
    # Try the middle if the pace was rising, and while a wrong guess would leave the level low.
    was_probing = limit.safe > 0 and limit.step > _PROBE_STEP
    return replace(
        known,
        interval=math.sqrt(safe * refused) if was_probing and refusal.level <= 1 else safe,
        round_length=max(limit.burst, _SHORTEST_ROUND),
        due=max(limit.burst, _HOLD_REQUESTS * (2 if limit.safe else 1)),
        step=_PROBE_STEP,
        safe=safe,
        refused=refused,
        hold_until=max(refusal.forgiven_at, refusal.until + min(_HOLD_PAUSES * pause, _LONGEST_HOLD)),
    )


def after_round(limit: Limit, *, now: float, accepted: int, floor: float, latency: float) -> Limit | None:
    """Raise the pace after a round whose last request started `now`. None once it has long held nothing back."""
    marks = (*limit.marks, (now, accepted))[-_MARKS:]
    limit = replace(limit, due=limit.round_length, marks=marks)
    if now < limit.hold_until:
        return limit
    if limit.interval < max(floor / 2, _SHORTEST_INTERVAL):
        return None
    if len(marks) > 1 and (now - marks[-2][0]) / (accepted - marks[-2][1]) > 4 * max(limit.interval, latency):
        # We had too little to ask to put this pace to the test.
        return limit
    if not limit.safe:
        return replace(limit, interval=limit.interval / (1 + _search_step(limit)))
    # Steps stay small up to the pace last refused. If the host takes that too, its limit has risen.
    largest = _PROBE_STEP * _STEP_GROWTH if limit.interval > limit.refused > 0 else _SEARCH_STEP
    return replace(limit, interval=limit.interval / (1 + limit.step), step=min(limit.step * _STEP_GROWTH, largest))


def _search_step(limit: Limit) -> float:
    """The steps shrink as the pace nears one that was refused, so that the search overshoots the limit by little."""
    if not limit.interval > limit.refused > 0:
        return _SEARCH_STEP
    share = _APPROACH if limit.burst > _NO_BURST else _APPROACH_WITHOUT_BURST
    return min(max(share * math.log(limit.interval / limit.refused), _FINEST_SEARCH_STEP), _SEARCH_STEP)


def _first_guess(refusal: LimitHit, accepted: int, span: float, floor: float) -> Limit:
    """Burst and rate cannot be told apart yet, so suppose that the run is earned back during the block."""
    pause = refusal.until - refusal.at
    earning = min(pause, _LONGEST_FIRST_PAUSE)
    # A short Retry-After is the host's own word on the time that it needs. A block by the curve is not.
    is_hosts_word = not refusal.level and pause <= _LONGEST_FIRST_PAUSE
    if accepted <= _NO_BURST and not is_hosts_word:
        interval = max(2 * floor, earning / _FIRST_GUESS_WITHOUT_BURST)
    elif not refusal.is_rate_limit:
        doubtful = _OUTAGE_SHARE * (_LONGEST_FIRST_PAUSE if is_hosts_word else earning)
        interval = (span + min(pause, doubtful)) / accepted
    elif is_hosts_word:
        interval = (span + earning) / accepted
    else:
        # The longer a run lasted at our own delay, the nearer that is to the limit, and the less the block adds to it.
        interval = math.hypot(floor, (span + earning) / accepted - floor)
    interval = min(max(interval, _SHORTEST_INTERVAL), LONGEST_INTERVAL)
    length = accepted if refusal.is_rate_limit else min(accepted, max(int(_LONGEST_DOUBTFUL_ROUND / interval), 1))
    if is_hosts_word:
        length = max(length, _SHORTEST_ROUND)
    return Limit(interval, refusal.cause, accepted, min(span, accepted * floor), pause, length, length, refused=floor)


def _proven_intervals(limit: Limit, refusal: LimitHit, accepted: int, run_started: float) -> Iterator[float]:
    """Intervals that this run shows the host to sustain, whatever its kind of limiter."""
    # From one refusal to the next there were no savings at either end, so every request counts.
    yield (limit.pause + max(refusal.at - run_started, 0.0)) / accepted
    for time, count in ((run_started, 0), *limit.marks):
        if (earned := accepted - count - limit.burst) > 0:
            yield (refusal.at - time) / earned


def _solved_intervals(
    limit: Limit, refusal: LimitHit, accepted: int, run_started: float, gap: float
) -> Iterator[float]:
    """Closer bounds, from comparing each stretch of this run with the shortest run. A fixed window can break them."""
    last_accepted = refusal.at - refusal.latency - gap
    for time, count in ((run_started, 1), *limit.marks):
        seconds, more = last_accepted - time, accepted - count + 1 - limit.burst
        if more > 0:
            yield seconds / more
        # The shortest run was no pure burst: the extra requests were earned in the extra time, give or take one.
        if more > 1 and (interval := (seconds - limit.burst_span) / (more - 1)) > gap:
            yield interval
