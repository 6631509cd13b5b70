"""Blocks a turn's host for the whole fleet: on a signal, or when too many requests fail in a row."""

import logging

from hostwise._core.state.leases import Lease
from hostwise._core.state.state import State
from hostwise._core.turn.ending import Ending
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._model.records import ID_SIZE, Verdict
from hostwise._settings.per_host import HostSettings
from hostwise._settings.units import describe_duration
from hostwise_backoff._inner import Block, Signal

log = logging.getLogger("hostwise")

FAILURES_THAT_BLOCK = 5


class Blocker:
    def __init__(self, state: State, retry: RedisRetry, lease: Lease, host: HostSettings, ending: Ending) -> None:
        self.signal: Signal | None = None  # the last that blocked the host in this turn
        self.given_up: Verdict | None = None  # for all the host's URLs
        self._gates, self._now, self._retry = state.gates, state.now, retry
        self._name, self._host, self._ending = lease.host, host, ending
        self._is_failing = lease.gate.block is not None and lease.gate.block.failing_since is not None
        self._failed_in_a_row = {lease.notes[i : i + ID_SIZE] for i in range(0, len(lease.notes), ID_SIZE)}

    def succeeded(self) -> None:
        self._failed_in_a_row.clear()
        if self._is_failing:
            self._is_failing = False
            self._retry(lambda: self._gates.succeeded(self._name, self._host.curve))

    def failed(self, id: bytes, reason: str) -> None:
        """An outage or a wall must not burn through the queue, and one bad URL must not block its host."""
        self._failed_in_a_row.add(id)
        if len(self._failed_in_a_row) >= FAILURES_THAT_BLOCK:
            self._failed_in_a_row.clear()
            self.block(Signal(f"{FAILURES_THAT_BLOCK} URLs failed in a row, the last with: {reason}"))

    def block(self, signal: Signal) -> tuple[Block, bool]:
        """Return the block, and whether it is a new incident."""
        # First, so that the turn's other connections stop before Redis has answered.
        self._ending.end(f"blocked: {signal.cause}")
        self.signal, self._is_failing = signal, True
        block, is_new = self._retry(lambda: self._gates.signal(self._name, signal, curve=self._host.curve))
        if is_new:
            length = describe_duration(block.until - block.started)
            log.info("%s is blocked for %s: %s", self._name, length, signal.cause)
        limit = self._host.backoff.give_up_after
        if block.failing_since is not None and self._now() - block.failing_since >= limit:
            reason = f"the host has had no success for {describe_duration(limit)} (backoff.give_up_after)"
            self.given_up = Verdict("gave_up", f"{reason}: {signal.cause}")
        return block, is_new

    def notes(self) -> bytes:
        """What the host's next turn needs to know."""
        return b"".join(self._failed_in_a_row)
