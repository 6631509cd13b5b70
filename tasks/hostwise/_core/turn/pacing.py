"""When a turn's next request may start."""

import logging
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager

import gevent
from gevent.lock import Semaphore

from _hostwise_redis.scripts import Call
from hostwise._core.state.leases import Denial, Lease
from hostwise._core.state.state import State
from hostwise._core.turn.ending import LONGEST_SLEEP, NOT_DUE, SLICE_OVER, Ending, GiveWay, HandBack, WorkerSignals
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._settings.per_host import HostSettings
from hostwise_backoff._inner import Answer, Block, Pace, Pacer, RuleSet, Signal

log = logging.getLogger("hostwise")

# A request starts within 100 ms of the last check of lease and block. The rest is margin.
_CHECK_HOLDS_FOR = 0.09
_STALE_CHECKS_THAT_WARN = 20


class Pacing:
    def __init__(
        self,
        state: State,
        retry: RedisRetry,
        lease: Lease,
        host: HostSettings,
        rules: RuleSet,
        worker: WorkerSignals,
        ending: Ending,
    ) -> None:
        """`rules` are those from before the lease was taken."""
        self.now = state.now  # on Redis's clock
        self._gates, self._database, self._retry = state.gates, state.database, retry
        self._lease, self._host, self._worker, self._ending = lease, host, worker, ending
        self._rules, self._gate, self._crawl_delay = rules, lease.gate, 0.0
        self.delay, self.connections = self._limits()
        self._pace_anew(lease.gate.pace)
        self._last_start = float("-inf")
        self._not_before = 0.0
        self._cleared = (float("-inf"), "")  # when, and for which crawl
        self._one_at_a_time = Semaphore()

    def obey_crawl_delay(self, seconds: float) -> None:
        if seconds != self._crawl_delay:
            self._crawl_delay = seconds
            self._pace_anew(self._pacer.snapshot())
            if seconds != self._gate.crawl_delay:
                self._retry(lambda: self._database.run_many(self.saving()))

    def follow_rules(self) -> None:
        """Take up what an operator has changed since the turn began."""
        if self._worker.rules is not self._rules:
            self._rules, gate = self._worker.rules, self._gates.read(self._lease.host)
            is_forgotten, self._gate = gate.pace_resets != self._gate.pace_resets, gate
            self.delay, connections = self._limits()
            self._pace_anew(None if is_forgotten else self._pacer.snapshot())
            if connections != self.connections:
                self._ending.end("its connections were changed")

    def uninterrupted(self) -> AbstractContextManager[None]:
        """Meanwhile requests wait out gaps of any length, even past the turn's time slice."""
        return self._ending.put_off(self.wait_left)

    def hold_off(self, seconds: float) -> None:
        self._not_before = max(self._not_before, time.monotonic() + seconds)

    def wait_left(self) -> float:
        return max(0.0, max(self._last_start + self.gap, self._not_before) - time.monotonic())

    def due_in(self) -> float | None:
        """When the host's next turn follows, if only the time has ended this one."""
        return self.wait_left() if self._ending.reason in (NOT_DUE, SLICE_OVER) else None

    def delay_left(self) -> float:
        """What is left of `politeness.delay`, the one part of the gap that a group shares."""
        return max(0.0, self._last_start + self.delay - time.monotonic())

    def approach(self) -> None:
        """Sleep through a short gap, or hand back. Called before connecting, so no connection idles."""
        while True:
            self.follow_rules()
            if self._ending.is_over():
                raise HandBack
            if not (self.gap or self._not_before) or not (wait := self.wait_left()):
                return
            self._ending.sleep_or_end(wait)

    def start(self, crawl_id: str, *, gives_way: bool = False) -> float:
        """Called right before a request is written. Returns the time, on Redis's clock."""
        with self._one_at_a_time:
            checks = 0
            while True:
                self.approach()
                now = time.monotonic()
                # With no gap between requests, there is no start to book. A commit that saw the gate open then counts
                # as a check.
                checked_at, checked_crawl = self._cleared if self.gap else max(self._cleared, self._lease.seen_open)
                if now - checked_at < _CHECK_HOLDS_FOR and crawl_id == checked_crawl:
                    self._last_start = now
                    if self.gap:
                        gevent.get_hub().loop.run_callback(self._written)
                    return self.now()
                if (checks := checks + 1) == _STALE_CHECKS_THAT_WARN and checked_at > self._not_before:
                    log.warning("%s waits: Redis's answers must arrive within 90 ms, and do not", self._lease.host)
                self._check(crawl_id, gives_way)

    def count_failed_connection(self) -> None:
        """No request was written, but the host was bothered all the same."""
        self._last_start = time.monotonic()

    def answered(self, started: float, answer: Answer, latency: float, headers: Mapping[str, str]) -> None:
        self._pacer.answered(started=started, now=(now := self.now()), answer=answer, latency=latency, headers=headers)
        self.gap = self._pacer.gap(now)

    def throttled(
        self, started: float, signal: Signal, headers: Mapping[str, str], block: Block, *, is_new: bool
    ) -> None:
        now = self.now()
        self._pacer.throttled(started=started, now=now, signal=signal, headers=headers, block=block, is_new=is_new)
        self.gap = self._pacer.gap(now)

    def saving(self) -> list[Call]:
        """The call that shares what this turn has learned, if anything."""
        gate, pace = self._gate, self._pacer.snapshot()
        if pace == gate.pace and self._crawl_delay == gate.crawl_delay:
            return []
        return [self._gates.pace_call(self._lease.host, pace, self._crawl_delay, resets=gate.pace_resets)]

    def _limits(self) -> tuple[float, int]:
        rule, configured = self._rules.for_host(self._lease.host), self._host.politeness
        return configured.delay if rule.delay is None else rule.delay, rule.connections or configured.connections

    def _pace_anew(self, saved: Pace | None) -> None:
        floor = max(self.delay, self._crawl_delay)
        self._pacer = Pacer(saved, floor=floor, curve=self._host.curve, learns=self._host.politeness.learn)
        self.gap = self._pacer.gap(self.now())

    def _written(self) -> None:
        """Count the gap from after the write: if we lost the CPU just before it, the host would see a short one."""
        self._last_start = time.monotonic()

    def _check(self, crawl_id: str, gives_way: bool) -> None:
        gap = self.gap
        checked_at, wait = self._lease.check_may_start(crawl_id, gap and gap + 0.1, LONGEST_SLEEP, gives_way)
        if wait is Denial.TICKET_WAITS:
            raise GiveWay
        if isinstance(wait, Denial):
            self._ending.end(wait)
        elif wait:
            self.hold_off(wait)
        else:
            self._cleared = (checked_at, crawl_id)
