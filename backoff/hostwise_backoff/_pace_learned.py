"""The pace that a host was seen to accept: lowered by each incident, raised again by cautious probing.

The reasoning fits any limiter that allows a burst and then a steady rate. Of the requests accepted in a stretch of
time, at most a burst's worth came from savings, so the host has shown that it sustains the rest.
"""

from dataclasses import dataclass, replace

MARGIN = 1.04
FIRST_PAUSE = 60.0
SEARCH_STEP = 0.2
PROBE_STEP = 0.02
ACCEL = 1.3
MIN_ROUND = 4
MARKS = 6
SHORT = 2.0
HOLD_N = 50
HOLD_PAUSES = 20


@dataclass(frozen=True)
class Refusal:
    """The end of a run of accepted requests. Incidents with no success between them are one refusal."""

    at: float = 0.0
    until: float = 0.0  # the end of the latest block
    forgiven_at: float = 0.0  # before this, another incident would raise the level
    cause: str = ""


@dataclass(frozen=True)
class Limit:
    """What is known of a host's limit, and how far probing has come."""

    interval: float = 0.0
    cause: str = ""
    burst: int = 1  # the shortest run that ended in a refusal, so no less than the host's real burst
    pause: float = 0.0  # the time lost to the refusal before this run
    settled: float = 0.0  # the interval that this run began with, if it was well founded
    hold_until: float = 0.0  # no probing before this time
    step: float = 0.0  # the share by which the next round raises the rate
    due: int = 0  # successes left in this round
    marks: tuple[tuple[float, int], ...] = ()  # the time and the run's length at the end of the latest rounds


def after_refusal(limit: Limit | None, refusal: Refusal, *, accepted: int, run_started: float) -> Limit | None:
    """The lesson of a run of `accepted` requests that ended in `refusal`."""
    if not accepted:
        return limit
    span = max(refusal.at - run_started, 0.0)
    pause = refusal.until - refusal.at
    if limit is None:
        interval = (span + min(pause, FIRST_PAUSE)) / accepted
        return Limit(interval, refusal.cause, accepted, pause, step=SEARCH_STEP, due=max(accepted, MIN_ROUND))

    burst = min(limit.burst, accepted)
    shown = [(limit.pause + span) / accepted]
    for time, count in ((run_started, 0), *limit.marks):
        if accepted - count > burst:
            shown.append((refusal.at - time) / (accepted - count - burst))
    interval = max(min(shown), limit.interval) * MARGIN
    if limit.interval < limit.settled:
        interval = min(interval, limit.settled * 1.01)
    if accepted <= SHORT * burst and interval > 1.5 * limit.interval:
        return Limit(interval, refusal.cause, burst, pause, step=SEARCH_STEP, due=max(burst, MIN_ROUND))
    hold_until = max(refusal.forgiven_at, refusal.until + min(HOLD_PAUSES * pause, 1800))
    return Limit(interval, refusal.cause, burst, pause, interval, hold_until, PROBE_STEP, max(burst, HOLD_N))


def after_round(limit: Limit, *, now: float, accepted: int, unpaced: float) -> Limit | None:
    """Raise the pace after a round of successes. None once it is well above what we would send anyway."""
    limit = replace(limit, due=max(limit.burst, MIN_ROUND), marks=(*limit.marks, (now, accepted))[-MARKS:])
    if now < limit.hold_until:
        return limit
    if limit.interval < unpaced / 2:
        return None
    return replace(limit, interval=limit.interval / (1 + limit.step), step=min(limit.step * ACCEL, SEARCH_STEP))
