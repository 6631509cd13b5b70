"""What a fetch and the connections under its adapter share: the limits, and what was seen on the wire."""

import ssl
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from hostwise._http.clock import TIMER_ERROR, Clock, current_clock
from hostwise._http.failures import (
    ConnectionFailed,
    DeadlineExceeded,
    FetchError,
    LookupFailed,
    StaleConnection,
    TimedOut,
)
from hostwise._http.head import Head
from hostwise._http.options import HttpOptions
from hostwise._http.origin import Origin
from hostwise._http.resolver import Resolver
from hostwise._http.signing import Signer, signature_for
from hostwise._http.tls import tls_failure
from hostwise._http.waiting import Alarm
from hostwise._trouble import LocalTrouble, shortage

_LONGEST_WAIT_ONCE_PREPARED = 1.0


class CallbackFailed(BaseException):
    """Carries the exception of a caller's callback past libraries and adapters that would wrap it, or retry."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class PreparedTooEarly(BaseException):
    """The request has waited since `http.before_request` ran, and must be prepared anew. Nothing was written."""


class Attempt:
    # What connections find out about the latest request.
    reused = False
    address: str | None = None
    is_forwarded = False  # by a proxy that reads it
    sent_head = b""
    sent_body: object = None
    head: Head | None = None
    declared_length: int | None = None
    surplus = b""  # what came with the body, beyond its declared length
    lacks_close_notify = False  # at the end of a body that only the connection's end delimits
    started_at = 0.0
    latency = 0.0

    may_write = False  # `before_send` has returned, and no request has been written since
    prepared_at: float | None = None
    _sent_at = 0.0
    _paused_at: float | None = None

    def __init__(
        self,
        options: HttpOptions,
        resolver: Resolver,
        max_body: int | None = None,
        before_send: Callable[[], None] | None = None,
        clock: Clock | None = None,
        signer: Signer | None = None,
    ) -> None:
        self.options = options
        self.resolver = resolver
        self.max_body = max_body
        self.signer = signer
        self.signature: Mapping[str, str] = {}  # the headers that were last added to a request
        self.timeout = options.timeout
        self.clock = clock = clock or current_clock()
        self._before_send = before_send
        self._ends_at = clock.now() + options.deadline
        self._stalled_before = clock.stalled

    def next_wait(self) -> float:
        """How long the next wait on the network may last."""
        remaining = self._ends_at - self.clock.now()
        if remaining <= 0:
            raise self.overdue()
        return self.timeout if self.timeout < remaining else remaining

    def alarm(self) -> Alarm:
        """Enforces the deadline on code that does not ask `next_wait`."""
        return Alarm(self.clock, self._time_left)

    def off_the_clock(self, action: Callable[[], None]) -> float:
        """The deadline measures the host, so it waits for what is our own doing. Return how long that took."""
        self._paused_at = paused_at = self.clock.now()
        try:
            action()
        finally:
            self._paused_at, took = None, self.clock.now() - paused_at
            self._ends_at += took
        return took

    def before_write(self) -> float:
        """Wait until the caller allows the request to be written, and return how long that took."""
        waited = 0.0
        if not self.may_write and self._before_send is not None:
            try:
                waited = self.off_the_clock(self._before_send)
            except Exception as error:
                raise CallbackFailed(error) from None
        prepared_at, self.prepared_at = self.prepared_at, None
        if prepared_at is not None and time.monotonic() - prepared_at > _LONGEST_WAIT_ONCE_PREPARED:
            self.may_write = True
            raise PreparedTooEarly
        self.may_write, self.head, self.surplus, self.lacks_close_notify = False, None, b"", False
        self._sent_at, self.started_at = self.clock.now(), time.time()
        return waited

    def sign(self, origin: Origin, headers: Mapping[Any, Any]) -> Mapping[str, str]:
        """The headers to add to a request. Call it after `before_write`, so that no wait ages the signature."""
        added = signature_for(self.signer, origin, headers) if self.signer else {}
        self.signature = added or self.signature
        return added

    def note_answered(self) -> None:
        self.latency = self.clock.now() - self._sent_at

    def resolve(self, host: str) -> tuple[str, ...]:
        try:
            return self.resolver.resolve(host, timeout=self.next_wait())
        except LookupFailed:
            if self._time_left() <= TIMER_ERROR:
                raise self.overdue() from None
            raise
        except (FetchError, LocalTrouble):
            raise
        except Exception as error:  # from `on_resolved` or the user's resolver, and no fault of the host
            raise CallbackFailed(error) from None

    def overdue(self) -> DeadlineExceeded:
        return DeadlineExceeded(f"not done within http.deadline ({self.options.deadline:g}s)")

    def failure(self, error: OSError) -> FetchError | LocalTrouble:
        if isinstance(error, TimeoutError):
            if self._time_left() <= TIMER_ERROR:
                return self.overdue()
            # Other libraries' timers run on through a stall. Ours do not, and raise a Silence.
            if not isinstance(error, Silence) and self.clock.stalled - self._stalled_before > self.timeout / 2:
                return LocalTrouble("this worker was too busy to wait for the answer")
            return TimedOut(f"no answer within http.timeout ({self.options.timeout:g}s)")
        if isinstance(error, ssl.SSLError):
            return tls_failure(error)
        return shortage(error) or ConnectionFailed(
            f"connection failed: {(error.strerror or type(error).__name__).lower()}"
        )

    def failure_before_response(self, error: OSError | None) -> FetchError | LocalTrouble:
        """`error` is None if the server merely closed the connection."""
        failure = self.failure(error) if error else ConnectionFailed("connection closed without a response")
        if self.reused and not isinstance(error, TimeoutError) and not isinstance(failure, LocalTrouble):
            return StaleConnection("connection closed without a response")
        return failure

    def _time_left(self) -> float:
        if self._paused_at is not None:
            return max(self._ends_at - self._paused_at, TIMER_ERROR)
        return self._ends_at - self.clock.now()


class Silence(TimeoutError):
    """A wait ran out on the attempt's own clock."""


# `send` has no argument for it, and a user's adapter may stand in between. Each greenlet and thread has its own.
current_attempt: ContextVar[Attempt] = ContextVar("current_attempt")
