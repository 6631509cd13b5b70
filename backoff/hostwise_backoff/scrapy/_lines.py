"""One process's requests line up for each host, and the first in line books a start with the fleet."""

import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakValueDictionary

from scrapy.utils.asyncio import call_later, sleep
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import DeferredLock, DeferredSemaphore

from _hostwise_redis.database import StateError
from hostwise_backoff._client_pacing import BOOKING_HOLDS_FOR, Booking, ClientPacing
from hostwise_backoff._refusals import HostBlocked, HostNotDue
from hostwise_backoff._signals import Answer, Signal
from hostwise_backoff.scrapy._redis_threads import RedisThreads

log = logging.getLogger("hostwise_backoff")

# As far ahead as the crawler books its own starts, so that neither starves the other.
_BOOK_AHEAD = 3.0
# A block may be lifted, a delay shortened, or the spider closed.
_LOOK_AGAIN_AFTER = 1.0
_LONG_WAIT = 60.0
_NO_LIMIT = 2**31


class Stopped(Exception):
    """The request was told to stop waiting."""


@dataclass
class _Line:
    head: DeferredLock = field(default_factory=DeferredLock)
    last_start: float = float("-inf")
    throttles: int = 0


class Lines:
    def __init__(self, redis: RedisThreads, *, most_at_once: int) -> None:
        self._redis = redis
        self._connections = DeferredSemaphore(most_at_once or _NO_LIMIT)
        self._lines: WeakValueDictionary[str, _Line] = WeakValueDictionary()

    @asynccontextmanager
    async def start(self, host: str, delay: float, should_stop: Callable[[bool], bool]) -> AsyncIterator[None]:
        """Enters at the moment when a request may leave, at least `delay` seconds after our last one.

        `should_stop` is told whether the wait has no near end: a block, a spent quota, or Redis is away.
        """
        line = self._lines.setdefault(host, _Line())
        await maybe_deferred_to_future(line.head.acquire())
        try:
            booking = await self._wait(host, line, delay, should_stop)
            line.last_start = started = time.monotonic()
            if booking.gap:
                self._redis.submit(host, lambda pacing: pacing.started(booking, ago=time.monotonic() - started))
        finally:
            # Released in a later call. Without asyncio, each waiter that gives up would wake the next on the same
            # stack, and overflow it.
            call_later(0, line.head.release)
        try:
            yield
        finally:
            call_later(0, self._connections.release)

    def report(
        self, host: str, answer: Answer | Signal, headers: Mapping[str, str], sent_at: float, latency: float
    ) -> None:
        """The response does not wait for Redis."""

        def report(pacing: ClientPacing) -> None:
            if blocked := pacing.report(host, answer, headers, latency, ago=time.monotonic() - sent_at - latency):
                log.info("%s", blocked)

        is_throttle = isinstance(answer, Signal)
        self._redis.submit(host, report, insist=is_throttle)
        if line := self._lines.get(host):
            line.throttles += is_throttle

    async def _wait(self, host: str, line: _Line, delay: float, should_stop: Callable[[bool], bool]) -> Booking:
        is_held_up = False
        while not should_stop(is_held_up):
            try:
                if (wait := line.last_start + delay - time.monotonic()) <= 0 and (
                    booking := await self._take_start(host, line)
                ):
                    return booking
            except HostNotDue as refusal:
                is_held_up = isinstance(refusal, HostBlocked) or refusal.wait > _LONG_WAIT
                wait = refusal.wait - _BOOK_AHEAD
            except StateError:
                is_held_up, wait = True, _LOOK_AGAIN_AFTER
            await sleep(min(max(wait, 0.0), _LOOK_AGAIN_AFTER))
        raise Stopped

    async def _take_start(self, host: str, line: _Line) -> Booking | None:
        """With a booking, the caller also holds a connection. None if a throttle has overtaken the booking."""
        throttles, is_taken = line.throttles, False
        booking, booked_at = await self._book(host)
        await maybe_deferred_to_future(self._connections.acquire())
        try:
            # All connections were in use, or a callback held the reactor.
            is_late = time.monotonic() > booked_at + BOOKING_HOLDS_FOR
            if is_late and not await self._redis.run(host, partial(ClientPacing.redeem, booking=booking)):
                booking, _ = await self._book(host)
            is_taken = line.throttles == throttles
            return booking if is_taken else None
        finally:
            if not is_taken:
                self._connections.release()

    async def _book(self, host: str) -> tuple[Booking, float]:
        """Also return when Redis last said that the way was clear."""
        steps: Iterator[float | Booking] | None = None

        def advance(pacing: ClientPacing) -> tuple[float | Booking, float]:
            nonlocal steps
            steps = steps or pacing.booking_steps(host, patience=_BOOK_AHEAD, block_patience=_BOOK_AHEAD)
            return next(steps), time.monotonic()

        while True:
            step, at = await self._redis.run(host, advance)
            if isinstance(step, Booking):
                return step, at
            await sleep(max(0.0, at + step - time.monotonic()))
