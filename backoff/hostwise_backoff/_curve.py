"""How long a host is blocked after it signals that it has had enough."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenacity import RetryCallState

log = logging.getLogger("hostwise_backoff")

WaitStrategy = Callable[["RetryCallState"], float]


@dataclass(frozen=True)
class Curve:
    """The settings of the backoff curve. Durations are in seconds."""

    base: float = 60.0
    factor: float = 2.0
    max: float = 86400.0
    decay: float = 1800.0
    jitter: float = 0.1
    max_retry_after: float = 86400.0
    wait: WaitStrategy | None = None  # replaces `base` and `factor`, with the level as its attempt number


@dataclass(frozen=True)
class Block:
    """A host's latest incident. Times are epoch seconds."""

    started: float
    until: float
    level: int  # headerless incidents not yet forgiven
    cause: str
    folded: int  # further failures during this block
    failing_since: float | None  # the first incident since the last success


def after_signal(
    previous: Block | None,
    *,
    now: float,
    cause: str,
    retry_after: float | None,
    curve: Curve,
    random: Callable[[], float],
) -> Block:
    """The host's block after a throttle signal: a new incident, or the active one with this failure folded in."""

    def end_after(seconds: float) -> float:
        # Jitter comes after the cap, or all hosts at the cap would return together.
        return now + seconds * (1 + curve.jitter * random())

    asked = min(retry_after, curve.max_retry_after) if retry_after is not None and retry_after > 0 else None

    if previous is not None and now < previous.until:
        # Compared before jitter: otherwise each repeat would draw again, and the longest draw would win.
        until = end_after(asked) if asked is not None and now + asked > previous.until else previous.until
        failing_since = now if previous.failing_since is None else previous.failing_since
        return replace(previous, until=until, folded=previous.folded + 1, failing_since=failing_since)

    level, failing_since = 0, now
    if previous is not None and now < forgotten_at(previous, curve):
        level = previous.level
        if previous.failing_since is not None:
            failing_since = previous.failing_since
    if asked is not None:
        return Block(now, end_after(asked), level, cause, 0, failing_since)
    return Block(now, end_after(_duration(level + 1, curve)), level + 1, cause, 0, failing_since)


def after_success(block: Block) -> Block:
    """A success ends the run of failures. Only time forgives the level."""
    return replace(block, failing_since=None)


def forgotten_at(block: Block, curve: Curve) -> float:
    """When the record may be dropped. Counted from the block's end, so that a long block cannot outlast its level."""
    return block.until + curve.decay


def imposed(previous: Block | None, *, now: float, seconds: float, cause: str) -> Block:
    """An operator's block is an incident of its own, with no jitter, cap or change of level. A longer block stays."""
    until = now + seconds
    if previous is None:
        return Block(now, until, level=0, cause=cause, folded=0, failing_since=None)
    return replace(previous, started=now, until=until, cause=cause, folded=0) if until > previous.until else previous


def _duration(level: int, curve: Curve) -> float:
    if curve.wait is not None:
        try:
            return min(_ask(curve.wait, level), curve.max)
        except Exception:
            log.exception("the wait strategy %r failed at level %d, so the built-in curve is used", curve.wait, level)
    try:
        return min(curve.base * float(curve.factor) ** (level - 1), curve.max)
    except OverflowError:
        return curve.max


def _ask(wait: WaitStrategy, level: int) -> float:
    # Not at the top: tenacity imports `ssl`, which a worker must patch first.
    from tenacity import RetryCallState, Retrying

    state = RetryCallState(Retrying(wait=wait), fn=None, args=(), kwargs={})
    state.attempt_number = level
    seconds: object = wait(state)
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
        raise ValueError(f"expected a number of seconds, not {seconds!r}")
    return seconds
