"""The handle on the state that the crawler and its users' own clients share."""

import contextlib
import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Protocol

from _hostwise_redis.connecting import REDIS_ERRORS
from _hostwise_redis.database import Database, StateError
from _hostwise_redis.urls import REDIS_SCHEMES, hide_password
from hostwise_backoff._client_pacing import Booking, ClientPacing, ClientSettings
from hostwise_backoff._curve import Curve, WaitStrategy
from hostwise_backoff._host_names import host_name
from hostwise_backoff._refusals import HostBlocked
from hostwise_backoff._signals import THROTTLE_STATUSES, answer_of, throttle_signal

log = logging.getLogger("hostwise_backoff")

_LONGEST = 10 * 365 * 86400.0
# Kept on a response, so that an adapter, a task and a wait strategy can all see it and it counts once.
_VERDICT = "_hostwise_verdict"


class Response(Protocol):
    """What is read of a response. One from requests has it all."""

    @property
    def url(self) -> object: ...
    @property
    def status_code(self) -> int: ...
    @property
    def headers(self) -> Mapping[str, str]: ...
    @property
    def elapsed(self) -> timedelta: ...


@dataclass(slots=True)
class TaskRun:
    """A task's body is running. `booking` is the start that it has waited for, until a request uses it."""

    redis_url: str
    booking: Booking | None


running_task: ContextVar[TaskRun | None] = ContextVar("hostwise_running_task", default=None)


class SharedHosts:
    """Every host's block and pace, in the crawler's Redis. Durations are in seconds.

    It connects on first use, and may be shared by threads, greenlets and forked processes.
    """

    def __init__(
        self,
        redis_url: str,
        *,
        delay: float = 1.0,
        learn: bool = True,
        max_wait: float = 10.0,
        status_codes: Iterable[int] = THROTTLE_STATUSES,
        base: float = Curve.base,
        factor: float = Curve.factor,
        max: float = Curve.max,
        decay: float = Curve.decay,
        jitter: float = Curve.jitter,
        max_retry_after: float = Curve.max_retry_after,
        wait: WaitStrategy | None = None,
    ) -> None:
        if not isinstance(redis_url, str) or not redis_url.startswith(tuple(f"{s}://" for s in REDIS_SCHEMES)):
            raise ValueError("redis_url: expected a redis://, rediss://, redis+sentinel:// or unix:// URL")
        codes = frozenset(status_codes) if isinstance(status_codes, Iterable) else None
        if codes is None or not all(isinstance(code, int) and 400 <= code <= 999 for code in codes):
            raise ValueError(f"status_codes = {status_codes!r}: expected a list of statuses from 400 up")
        if wait is not None and (not callable(wait) or isinstance(wait, type)):
            raise ValueError(f"wait = {wait!r}: expected a tenacity wait strategy, such as wait_fixed(60)")
        curve = Curve(
            base=_checked("base", base),
            factor=_checked("factor", factor, least=1),
            max=_checked("max", max),
            decay=_checked("decay", decay),
            jitter=_checked("jitter", jitter, most=1),
            max_retry_after=_checked("max_retry_after", max_retry_after),
            wait=wait,
        )
        self._redis_url = redis_url
        self._settings = ClientSettings(_checked("delay", delay), learn, curve)
        self._status_codes = codes
        self._max_wait = _checked("max_wait", max_wait)
        self._connection: tuple[int, ClientPacing] | None = None

    def __repr__(self) -> str:
        return f"SharedHosts({hide_password(self._redis_url)!r}, delay={self._settings.delay})"

    def wait(self, url: str) -> None:
        """Book the host's next start and sleep until then. Beyond `max_wait`, raise `HostNotDue` or `HostBlocked`."""
        self._book(host_name(url))

    def due_in(self, url: str) -> float:
        """The seconds until the host may have a request. Books nothing."""
        with self._pacing() as pacing:
            return pacing.due_in(host_name(url))

    def report(self, response: Response) -> bool:
        """Tell the fleet how a host answered. Return whether it was a throttle, which blocks the host."""
        return self._report(response) is not None

    def close(self) -> None:
        """Close the connections. The next use opens new ones."""
        connection, self._connection = self._connection, None
        if connection and connection[0] == os.getpid():
            connection[1].database.close()

    def _book(self, host: str) -> Booking:
        run = running_task.get()
        with self._pacing() as pacing:
            if run is None:
                return pacing.book(host, patience=self._max_wait, block_patience=self._max_wait)
            if run.booking and (run.redis_url, run.booking.host) == (self._redis_url, host):
                booking, run.booking = run.booking, None
                if pacing.redeem(booking):
                    return replace(booking, start=pacing.now())
            # A refusal starts the body again, so one that could not sit out a whole gap would never get past its
            # first request. A block is different: no worker sleeps through one.
            return pacing.book(host, patience=self._max_wait + pacing.gap(host), block_patience=0, queue_up=True)

    def _report(self, response: Response) -> HostBlocked | None:
        if not hasattr(response, _VERDICT):
            host, status = host_name(str(response.url)), response.status_code
            headers = {name.lower(): value for name, value in response.headers.items()}
            signal = throttle_signal(status, headers, status_codes=self._status_codes, now=time.time())
            try:
                with self._pacing() as pacing:
                    verdict = pacing.report(
                        host, signal or answer_of(status), headers, response.elapsed.total_seconds()
                    )
            except StateError as error:
                # The request has been made, and raising would lose its answer. The next `wait` does raise.
                log.warning("HTTP %d from %s was not reported: %s", status, host, error)
                return HostBlocked(host, 0.0, time.time(), signal.cause) if signal else None
            setattr(response, _VERDICT, verdict)
        blocked: HostBlocked | None = getattr(response, _VERDICT)
        return blocked

    @contextlib.contextmanager
    def _pacing(self) -> Iterator[ClientPacing]:
        # No lock, which a fork could copy while it is held. Threads that race here waste one connection.
        connection = self._connection
        if connection is None or connection[0] != os.getpid():
            connection = self._connection = (os.getpid(), ClientPacing(Database(self._redis_url), self._settings))
        try:
            yield connection[1]
        except REDIS_ERRORS as error:
            raise StateError(f"cannot use Redis at {hide_password(self._redis_url)}: {error}") from None


def _checked(name: str, value: object, *, least: float = 0, most: float = _LONGEST) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        raise ValueError(f"{name} = {value!r}: expected a number from {least:g} to {most:,.0f}")
    return float(value)
