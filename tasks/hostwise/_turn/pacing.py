"""When a turn's next request may start."""

import logging
import time
from collections.abc import Mapping

import gevent
from gevent.lock import Semaphore

from hostwise._settings.per_host import HostSettings
from hostwise._state.leases import Denial, Lease
from hostwise._turn.node import Node
from hostwise_backoff._inner import Block, Call, Pace, Pacer

log = logging.getLogger("hostwise")

# A request starts within 100 ms of the last check of lease and block. The rest is margin.
_CHECK_HOLDS_FOR = 0.09
# A sleeping greenlet is cheaper than a message, up to about here.
LONGEST_SLEEP = 3.0
_STALE_CHECKS_THAT_WARN = 20


class HandBack(Exception):
    """The turn ends here. The URL in hand stays queued, untouched."""


class Pacing:
    def __init__(self, node: Node, lease: Lease, host: HostSettings) -> None:
        self.ended_because: str | None = None
        self.is_blocked = False  # by a signal in this turn
        self._node, self._lease, self._host = node, lease, host
        self._now = node.state.now
        self._learns = host.politeness.learn
        self._crawl_delay, self._floor = 0.0, host.politeness.delay
        self._pacer = Pacer(lease.gate.pace, floor=self._floor, curve=host.curve)
        self.gap = self._gap_now()
        self._slice_ends = time.monotonic() + node.settings.turn.slice
        self._last_start = float("-inf")
        self._not_before = 0.0
        self._cleared = (float("-inf"), "")  # when, and for which crawl
        self._one_at_a_time = Semaphore()

    def end(self, reason: str) -> None:
        self.ended_because = self.ended_because or reason

    def end_by_block(self, cause: str) -> None:
        self.is_blocked = True
        self.end(f"blocked: {cause}")

    def obey_crawl_delay(self, seconds: float) -> None:
        if seconds != self._crawl_delay:
            self._crawl_delay, self._floor = seconds, max(seconds, self._host.politeness.delay)
            self._pacer = Pacer(self._pacer.snapshot(), floor=self._floor, curve=self._host.curve)
            self.gap = self._gap_now()
            self._node.patiently(lambda: self._node.state.database.run_many(self.saving(only_news=True)))

    def hold_off(self, seconds: float) -> None:
        self._not_before = max(self._not_before, time.monotonic() + seconds)

    def wait_left(self) -> float:
        return max(0.0, max(self._last_start + self.gap, self._not_before) - time.monotonic())

    def delay_left(self) -> float:
        """What is left of `politeness.delay`, the one part of the gap that a group shares."""
        return max(0.0, self._last_start + self._host.politeness.delay - time.monotonic())

    def has_started(self) -> bool:
        return self._last_start > float("-inf")

    def is_over(self) -> bool:
        if self._node.is_stopping:
            self.end("worker stopping")
        elif time.monotonic() > self._slice_ends:
            self.end("time slice over")
        return self.ended_because is not None

    def approach(self) -> None:
        """Sleep through a short gap, or hand back. Called before connecting, so no connection idles."""
        while not self.is_over() and (self.gap or self._not_before) and (wait := self.wait_left()) > 0:
            if wait > LONGEST_SLEEP:
                self.end("not due yet")
            else:
                time.sleep(wait)
        if self.ended_because:
            raise HandBack

    def start(self, crawl_id: str) -> float:
        """Called right before a request is written. Returns the time, on Redis's clock."""
        with self._one_at_a_time:
            checks = 0
            while True:
                self.approach()
                now = time.monotonic()
                # Without a gap there is no start to book, so a commit that saw the gate open is a check too.
                checked_at, checked_crawl = self._cleared if self.gap else max(self._cleared, self._lease.seen_open)
                if now - checked_at < _CHECK_HOLDS_FOR and crawl_id == checked_crawl:
                    self._last_start = now
                    if self.gap:
                        gevent.get_hub().loop.run_callback(self._written)
                    return self._now()
                if (checks := checks + 1) == _STALE_CHECKS_THAT_WARN and checked_at > self._not_before:
                    log.warning("%s waits: Redis's answers must arrive within 90 ms, and do not", self._lease.host)
                self._check(crawl_id)

    def count_failed_connection(self) -> None:
        """No request was written, but the host was bothered all the same."""
        self._last_start = time.monotonic()

    def answered(self, started: float, status: int, latency: float, headers: Mapping[str, str]) -> None:
        if self._learns:
            self._pacer.answered(started=started, now=self._now(), status=status, latency=latency, headers=headers)
            self.gap = self._gap_now()

    def throttled(self, started: float, headers: Mapping[str, str], block: Block, *, is_new: bool) -> None:
        if self._learns:
            self._pacer.throttled(started=started, now=self._now(), headers=headers, block=block, is_new=is_new)
            self.gap = self._gap_now()

    def saving(self, *, only_news: bool = False) -> list[Call]:
        """The call that shares what this turn has learned, if anything. News is what changes others' gaps."""
        gate = self._lease.gate
        pace = self._pacer.snapshot() if self._learns else gate.pace
        is_same = _interval(pace) == _interval(gate.pace) if only_news else pace == gate.pace
        if is_same and self._crawl_delay == gate.crawl_delay:
            return []
        return [self._node.state.gates.pace_call(self._lease.host, pace, self._crawl_delay)]

    def _gap_now(self) -> float:
        return self._pacer.gap(self._now()) if self._learns else self._floor

    def _written(self) -> None:
        """Count the gap from after the write: if we lost the CPU just before it, the host would see a short one."""
        self._last_start = time.monotonic()

    def _check(self, crawl_id: str) -> None:
        gap = self.gap
        checked_at, wait = self._lease.clear(crawl_id, booked=gap and gap + 0.1, patience=LONGEST_SLEEP)
        if isinstance(wait, Denial):
            self.end("blocked" if wait is Denial.BLOCKED else "crawl stopped")
        elif wait:
            self.hold_off(wait)
        else:
            self._cleared = (checked_at, crawl_id)


def _interval(pace: Pace | None) -> float:
    return pace.interval if pace else 0.0
