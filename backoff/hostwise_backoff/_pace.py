"""A host's pace: the slowest of what its incidents taught, what its headers state and what its latency suggests."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ._curve import Block, Curve, forgotten_at
from ._pace_latency import Latency
from ._pace_learned import LONGEST_INTERVAL, Limit, LimitHit, after_refusal, after_round
from ._pace_observed import Spacing, after_gap, rate
from ._pace_stated import Stated, after_headers
from ._rate_headers import RATE_HEADERS, parse_rate_headers
from ._signals import Answer, Signal

# Seconds for which an unused Pace is kept. It outlives the longest block of the default curve, jitter included.
PACE_LIFETIME = 2 * 86400.0
# A lull this much longer than the pace means that we had nothing to ask, which says nothing about the host.
_IDLE = 120.0


@dataclass(frozen=True)
class Pace:
    """What is remembered between turns. `interval` and `source` are for operators; the rest is the Pacer's own."""

    interval: float = 0.0  # seconds between the starts of requests; 0 is no opinion
    source: str = ""
    last_start: float = 0.0
    run_started: float = 0.0
    accepted: int = 0  # requests since `run_started`
    latency: tuple[float, float, int] = (0.0, 0.0, 0)  # usual, recent, samples
    limit: Limit | None = None
    refusal: LimitHit | None = None
    stated: Stated | None = None
    spacing: Spacing = (0.0, 0)

    def observed_rate(self, now: float) -> float:
        """The requests per second that the host has been getting; 0 once they have stopped."""
        return rate(self.spacing, now - self.last_start)

    def observed_latency(self) -> float | None:
        """The seconds that the host's last few answers took."""
        _, recent, samples = self.latency
        return recent if samples else None


class Pacer:
    """Follows one host for one turn. A Pacer built from its snapshot carries on exactly where it stopped."""

    def __init__(self, saved: Pace | None, *, floor: float, curve: Curve, learns: bool = True) -> None:
        """Without `learns` it keeps to `floor` and only observes, leaving what others have learned as it is."""
        saved = saved or Pace()
        self._saved, self._learns = saved, learns
        self._spacing = saved.spacing
        self._floor = floor
        self._curve = curve
        self._last_start = saved.last_start
        self._run_started = saved.run_started
        self._accepted = saved.accepted
        self._latency = Latency(*saved.latency)
        self._limit = saved.limit
        self._due = saved.limit.due if saved.limit else 0
        # Kept open until the host accepts a later request: answers still in flight belong to the run that it ended.
        self._refusal = saved.refusal
        self._stated = saved.stated

    def answered(
        self, *, started: float, now: float, answer: Answer, latency: float, headers: Mapping[str, str]
    ) -> None:
        """Take in a response that is no throttle signal. Header names are in lower case."""
        succeeded = answer is Answer.PAGE or answer is Answer.REDIRECT
        if started - self._last_start > _IDLE:
            self._after_lull(started)
        # With several connections answers come out of order, and an older one has a stale count.
        if not RATE_HEADERS.isdisjoint(headers) and started >= self._last_start:
            self._read_headers(headers, now, may_hasten=succeeded)
        if answer is Answer.PAGE:
            self._latency.add_page(latency)
        elif answer is Answer.REDIRECT:
            self._latency.add_redirect(latency)
        else:
            self._latency.add_error(latency)
        if answer is not Answer.SERVER_ERROR:
            self._count(started, now, succeeded=succeeded)
        self._note_start(started)

    def throttled(
        self, *, started: float, now: float, signal: Signal, headers: Mapping[str, str], block: Block, is_new: bool
    ) -> None:
        """Take in a throttle signal, and the block that the curve made of it."""
        if started - self._last_start > _IDLE:
            self._after_lull(started)
        followed = self._policy_interval(now)
        if not RATE_HEADERS.isdisjoint(headers):
            self._read_headers(headers, now, may_hasten=False)
        self._note_start(started)
        forgiven_at = forgotten_at(block, self._curve) if block.level else block.until
        if self._refusal is not None:
            self._refusal = replace(self._refusal, until=block.until, level=block.level, forgiven_at=forgiven_at)
        elif self._policy_interval(now) > max(followed, self._floor):
            # The host has just named a limit that we were not keeping, so there is nothing to guess.
            self._limit, self._accepted = None, 0
        elif is_new:
            self._refusal = LimitHit(
                now, block.until, block.level, forgiven_at, block.cause, signal.is_rate_limit, now - started
            )

    def gap(self, now: float) -> float:
        """The seconds that must pass between the start of the last request and the start of the next."""
        if not self._learns:
            return self._floor
        gap = max(self._floor, self._interval(now)[0])
        if self._stated is not None and now < (reset := self._stated.spent_until()):
            return max(gap, reset - self._last_start)
        return gap

    def snapshot(self) -> Pace | None:
        """The record to store; None until a response has left something to learn from."""
        if not (self._accepted or self._latency.samples or self._limit or self._refusal or self._stated):
            return None
        latency = (self._latency.usual, self._latency.recent, self._latency.samples)
        if not self._learns:
            return replace(self._saved, last_start=self._last_start, latency=latency, spacing=self._spacing)
        interval, source = self._interval(self._last_start)
        return Pace(
            interval,
            source,
            self._last_start,
            self._run_started,
            self._accepted,
            latency,
            self._counted_limit(),
            self._refusal,
            self._still_stated(),
            self._spacing,
        )

    def _note_start(self, started: float) -> None:
        # An answer that was overtaken adds a gap of 0, so the mean stays right.
        if self._last_start:
            self._spacing = after_gap(self._spacing, max(started - self._last_start, 0.0))
        self._last_start = max(self._last_start, started)

    def _interval(self, now: float) -> tuple[float, str]:
        interval = self._latency.interval()
        source = "rising latency" if interval else ""
        limit = self._limit if self._refusal is None else self._lesson(self._refusal)
        if limit is not None and limit.interval > interval:
            interval, source = limit.interval, f"learned from {limit.cause}"
        if self._stated is not None:
            asked, header = self._stated.interval(now)
            if asked > interval:
                interval, source = asked, f"{header} header"
        return min(interval, LONGEST_INTERVAL), source

    def _counted_limit(self) -> Limit | None:
        """`_due` is counted apart, because a new Limit for every page would be slow."""
        return self._limit and replace(self._limit, due=self._due)

    def _still_stated(self) -> Stated | None:
        return None if self._stated is None or self._stated.has_lapsed(self._last_start) else self._stated

    def _policy_interval(self, now: float) -> float:
        return self._stated.policy_in_force(now) if self._stated else 0.0

    def _lesson(self, refusal: LimitHit) -> Limit | None:
        return after_refusal(
            self._counted_limit(), refusal, accepted=self._accepted, run_started=self._run_started, floor=self._floor
        )

    def _count(self, started: float, now: float, *, succeeded: bool) -> None:
        if self._refusal is not None:
            if started <= self._refusal.at:
                self._run_started = min(self._run_started, started) if self._accepted else started
                self._accepted += 1
                return
            self._limit = self._lesson(self._refusal)
            self._due = self._limit.due if self._limit else 0
            self._refusal, self._accepted = None, 0
        if not self._accepted:
            self._run_started = started
        self._accepted += 1
        if self._limit is not None and succeeded:
            self._due -= 1
            if self._due <= 0:
                self._limit = after_round(
                    self._limit, now=started, accepted=self._accepted, floor=self._floor, latency=self._latency.usual
                )
                self._due = self._limit.due if self._limit else 0

    def _after_lull(self, started: float) -> None:
        if started - self._last_start <= _IDLE + self.gap(self._last_start):
            return
        self._latency.recent = self._latency.usual
        if self._refusal is None:
            self._accepted = 0
            self._limit = self._limit and replace(self._limit, marks=())

    def _read_headers(self, headers: Mapping[str, str], now: float, *, may_hasten: bool) -> None:
        limits = parse_rate_headers(headers, now=now)
        if limits.policies or limits.quotas:
            self._stated = after_headers(
                self._still_stated() or Stated(),
                limits,
                now=now,
                longest_wait=self._curve.max_retry_after,
                may_hasten=may_hasten,
            )
