"""Pacing for a client that holds no lease: book a start, then report the answer."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import Call, milliseconds
from hostwise_backoff._curve import Block, Curve
from hostwise_backoff._gate import Gate, Gates
from hostwise_backoff._pace import Pacer
from hostwise_backoff._refusals import HostBlocked, HostNotDue
from hostwise_backoff._rules import HostRules
from hostwise_backoff._scripts import script
from hostwise_backoff._signals import Answer, Signal

_HOLD_START = script("hold_start")
# The crawler too starts a request within 100 ms of its check.
BOOKING_HOLDS_FOR = 0.1
# A client counts its place in line from when Redis's answer arrived, so its time is a little later than Redis's.
_PLACE_SLACK = 1.0


@dataclass(frozen=True, slots=True)
class ClientSettings:
    delay: float
    learn: bool
    curve: Curve


@dataclass(frozen=True, slots=True)
class Booking:
    """A start that has come. Times are on Redis's clock."""

    host: str
    start: float
    gap: float


class ClientPacing:
    def __init__(self, database: Database, settings: ClientSettings) -> None:
        self.database = database
        self.now = database.clock.now
        self._gates, self._rules, self._settings = Gates(database), HostRules(database), settings

    def due_in(self, host: str) -> float:
        gate = self._gates.read(host)
        return _opens_at(gate) - gate.now

    def gap(self, host: str) -> float:
        return self._gap(host, self._gates.read(host))

    def holds_place(self, host: str, place: float) -> bool:
        """Whether a place in the host's line is still valid. Changing the host's delay empties the line."""
        gate = self._gates.read(host)
        return place <= max(gate.next_start, gate.queue_ends) + _PLACE_SLACK

    def check_block(self, host: str) -> None:
        _check_block(host, self._gates.read(host), patience=0)

    def book(self, host: str, *, patience: float, block_patience: float, queue_up: bool = False) -> Booking:
        """Sleep until a start of our own, or raise `HostNotDue` if there is none within `patience` seconds."""
        steps = self.booking_steps(host, patience=patience, block_patience=block_patience, queue_up=queue_up)
        while not isinstance(step := next(steps), Booking):
            time.sleep(step)
        return step

    def booking_steps(
        self, host: str, *, patience: float, block_patience: float, queue_up: bool = False
    ) -> Iterator[float | Booking]:
        """`book`, for a caller that sleeps in its own way. Yields seconds to sleep, and at last the booking."""
        gives_up_at = time.monotonic() + patience
        gate, was_late = self._gates.read(host), False
        while True:
            left = max(0.0, gives_up_at - time.monotonic())
            _check_block(host, gate, patience=min(left, block_patience))
            gap = self._gap(host, gate)
            reservation = self._gates.reserve(host, gap=gap, patience=left, queue_up=queue_up)
            start = self.now() + reservation.wait
            if not reservation.granted:
                self.check_block(host)
                raise HostNotDue(host, reservation.wait, start)
            if not reservation.wait:
                break
            yield reservation.wait
            # Someone else may have drawn a 429 while we slept.
            gate = self._gates.read(host)
            if self._is_shut(gate):
                continue
            # After a pause of the process, all its sleepers wake together, and each needs a new start. Only once,
            # or a process that always lags would never send.
            if was_late or gate.now <= start + BOOKING_HOLDS_FOR:
                break
            was_late, gives_up_at = True, time.monotonic() + patience
        yield Booking(host, start, gap)

    def redeem(self, booking: Booking) -> bool:
        """Return whether a request may still start on a booking that was made a while ago."""
        gate = self._gates.read(booking.host)
        is_prompt = gate.now <= booking.start + BOOKING_HOLDS_FOR
        is_last_booked = gate.next_start <= booking.start + booking.gap * 1.5
        if self._is_shut(gate) or not (is_prompt or is_last_booked):
            return False
        self.database.run(self._hold(booking.host, gate.now + booking.gap))
        return True

    def started(self, booking: Booking, *, ago: float) -> None:
        """Count the gap from when the request really left."""
        self.database.run(self._hold(booking.host, self.now() - ago + booking.gap))

    def report(
        self, host: str, answer: Answer | Signal, headers: Mapping[str, str], latency: float, *, ago: float = 0.0
    ) -> HostBlocked | None:
        """The headers came `ago` seconds ago, and their names are in lower case. Return the block, for a throttle."""
        curve, block, is_new = self._settings.curve, None, False
        started = self.now() - ago - latency
        if isinstance(answer, Signal):
            block, is_new = self._gates.signal(host, answer, curve=curve)
        gate = self._gates.read(host)
        if self._settings.learn:
            pacer = self._pacer(host, gate)
            if isinstance(answer, Answer):
                pacer.answered(started=started, now=gate.now, answer=answer, latency=latency, headers=headers)
            elif block:
                pacer.throttled(
                    started=started, now=gate.now, signal=answer, headers=headers, block=block, is_new=is_new
                )
            if pace := pacer.snapshot():
                # This answer may have widened the gap, or spent a quota, since the next start was set.
                hold = self._hold(host, pace.last_start + pacer.gap(gate.now))
                self.database.run_many([self._gates.pace_call(host, pace, resets=gate.pace_resets), hold])
        if block:
            return _blocked(host, block, gate.now)
        if answer is not Answer.SERVER_ERROR and gate.block and gate.block.failing_since is not None:
            self._gates.succeeded(host, curve)
        return None

    def _pacer(self, host: str, gate: Gate) -> Pacer:
        floor = max(self._rules.current().delay(host, self._settings.delay), gate.crawl_delay)
        return Pacer(gate.pace if self._settings.learn else None, floor=floor, curve=self._settings.curve)

    def _gap(self, host: str, gate: Gate) -> float:
        """The gap after the host's next start.

        It is worked out for that moment, when a spent quota may be full again.
        """
        return self._pacer(host, gate).gap(max(_opens_at(gate), self._quota_returns_at(gate)))

    def _is_shut(self, gate: Gate) -> bool:
        return gate.blocked_for > 0 or gate.now < min(self._quota_returns_at(gate), gate.next_start)

    def _quota_returns_at(self, gate: Gate) -> float:
        return gate.pace.stated.spent_until() if self._settings.learn and gate.pace and gate.pace.stated else 0.0

    def _hold(self, host: str, until: float) -> Call:
        return _HOLD_START(self.database.prefix_of(host), host=host, time=milliseconds(until))


def _opens_at(gate: Gate) -> float:
    return max(gate.now + gate.blocked_for, gate.next_start)


def _check_block(host: str, gate: Gate, *, patience: float) -> None:
    if gate.block and gate.blocked_for > patience:
        raise _blocked(host, gate.block, gate.now)


def _blocked(host: str, block: Block, now: float) -> HostBlocked:
    return HostBlocked(host, max(0.0, block.until - now), block.until, block.cause)
