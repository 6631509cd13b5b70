"""The state of one fetch that the client and its adapter share: the clock, the gate and what was seen on the wire."""

import ssl
from collections.abc import Callable
from itertools import zip_longest
from time import monotonic
from typing import Any, TypeVar

from hostwise._bodies.head import Head
from hostwise._net import guard
from hostwise._net.failures import ConnectionFailed, DeadlineExceeded, FetchError, LookupFailed, TimedOut, UnknownHost
from hostwise._net.limits import MAX_ADDRESSES_TRIED
from hostwise._net.options import HttpOptions
from hostwise._net.request import Origin, RequestHeaders
from hostwise._net.resolver import Resolver
from hostwise._net.tls import tls_failure
from hostwise._net.waiting import is_cooperative

T = TypeVar("T")

_SECONDS_BEFORE_NEXT_ADDRESS = 5.0


class StaleConnection(ConnectionFailed):
    """A kept-alive connection ended before any byte of the response, so the request may be sent again."""


class CallbackFailed(Exception):
    """Carries the exception of a caller's callback past libraries that would wrap it, or retry."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Alarm(BaseException):
    """Thrown into a greenlet at its deadline. An adapter's `except Exception` must not swallow it."""


class Attempt:
    # What the adapter finds out.
    method = "GET"
    body: bytes | None = None
    reused = False
    address: str | None = None
    request_head = b""
    head: Head | None = None
    sent_at = 0.0
    latency = 0.0

    gate_is_open = False  # the gate has been passed, and no request has been written since
    _alarm: Any = None

    def __init__(
        self,
        options: HttpOptions,
        resolver: Resolver,
        origin: Origin,
        target: str,
        headers: RequestHeaders,
        max_body: int,
        before_send: Callable[[], None] | None,
    ) -> None:
        self.options = options
        self.origin = origin
        self.target = target
        self.headers = headers
        self.max_body = max_body
        self._resolver = resolver
        self._before_send = before_send
        self._ends_at = monotonic() + options.deadline

    def next_wait(self) -> float:
        """How long the next wait on the network may last."""
        remaining = self._ends_at - monotonic()
        if remaining <= 0:
            raise self.overdue()
        timeout = self.options.timeout
        return timeout if timeout < remaining else remaining

    def overdue(self) -> DeadlineExceeded:
        return DeadlineExceeded(f"not done within http.deadline ({self.options.deadline:g}s)")

    def failure(self, error: OSError) -> FetchError:
        if isinstance(error, TimeoutError):
            # Timers may fire a tick early.
            if monotonic() >= self._ends_at - 0.005:
                return self.overdue()
            return TimedOut(f"no answer within http.timeout ({self.options.timeout:g}s)")
        if isinstance(error, ssl.SSLError):
            return tls_failure(error)
        return ConnectionFailed(f"connection failed: {(error.strerror or type(error).__name__).lower()}")

    def failure_before_response(self, error: OSError | None) -> FetchError:
        """`error` is None if the server merely closed the connection."""
        if self.reused and not isinstance(error, TimeoutError):
            return StaleConnection("connection closed without a response")
        return self.failure(error) if error else ConnectionFailed("connection closed without a response")

    def pass_gate(self) -> None:
        """Wait for the caller's leave to write a request. The deadline's clock stops meanwhile."""
        started = monotonic()
        if self.gate_is_open:
            self.gate_is_open = False
        elif self._before_send is not None:
            if self._alarm is not None:
                self._alarm.close()
            try:
                self._before_send()
            except Exception as error:
                raise CallbackFailed(error) from None
            self._ends_at += monotonic() - started
            if self._alarm is not None:
                self.set_alarm()
        self.sent_at = monotonic()

    def set_alarm(self) -> None:
        """Under gevent, enforce the deadline on code that does not ask `next_wait`."""
        if is_cooperative():
            import gevent

            self._alarm = gevent.Timeout.start_new(max(self._ends_at - monotonic(), 0), Alarm())

    def clear_alarm(self) -> None:
        if self._alarm is not None:
            self._alarm.close()
            self._alarm = None

    def resolve(self, host: str) -> tuple[str, ...]:
        try:
            return self._resolver.resolve(host, timeout=self.next_wait())
        except LookupFailed:
            if monotonic() >= self._ends_at - 0.005:
                raise self.overdue() from None
            raise
        except FetchError:
            raise
        except Exception as error:  # from `on_resolved`, and no fault of the host
            raise CallbackFailed(error) from None

    def connect(self, host: str, dial: Callable[[str, float], T]) -> tuple[T, str]:
        """Dial the host's allowed addresses in turn. They are numeric, so no second look-up can swap them."""
        addresses = self.resolve(host)
        allowed = [address for address in addresses if guard.is_allowed(address, self.options.allow_private)]
        if not allowed:
            raise guard.refusal(addresses[0])
        return self._dial_any(allowed, dial)

    def connect_to_proxy(self, host: str, dial: Callable[[str, float], T]) -> T:
        try:
            return self._dial_any(list(self.resolve(host)), dial)[0]
        except (UnknownHost, LookupFailed, ConnectionFailed) as error:
            # The proxy's name must not be taken for the host's, or the host would be written off as dead.
            raise ConnectionFailed(f"cannot reach the proxy: {error}") from None

    def _dial_any(self, addresses: list[str], dial: Callable[[str, float], T]) -> tuple[T, str]:
        *others, last = _alternate_families(addresses)[:MAX_ADDRESSES_TRIED] if len(addresses) > 1 else addresses
        for address in others:
            try:
                return dial(address, min(self.next_wait(), _SECONDS_BEFORE_NEXT_ADDRESS)), address
            except OSError:
                continue
        try:
            return dial(last, self.next_wait()), last
        except OSError as error:
            raise self.failure(error) from None


def _alternate_families(addresses: list[str]) -> list[str]:
    """RFC 8305 §4: a broken IPv6 route must not use up every try."""
    preferred = [address for address in addresses if (":" in address) == (":" in addresses[0])]
    rest = [address for address in addresses if address not in preferred]
    return [address for pair in zip_longest(preferred, rest) for address in pair if address]
