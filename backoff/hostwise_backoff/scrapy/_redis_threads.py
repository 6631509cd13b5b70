"""Redis's round trips, off the reactor's thread."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from scrapy.utils.asyncio import is_asyncio_available, run_in_thread
from twisted.internet.defer import Deferred

from _hostwise_redis.database import StateError
from hostwise_backoff._client_pacing import ClientPacing
from hostwise_backoff._shared import SharedHosts

T = TypeVar("T")

log = logging.getLogger("hostwise_backoff")

_THREADS = 4
_REST_AFTER_FAILURE = 1.0
_COMPLAIN_EVERY = 60.0


class RedisThreads:
    """A host keeps to one thread, so its calls run in order. Scrapy's own pool can be full of slow DNS look-ups."""

    def __init__(self, hosts: SharedHosts) -> None:
        self._hosts = hosts
        self._threads = [ThreadPoolExecutor(1, "hostwise") for _ in range(_THREADS)]
        self._failed_at = self._complained_at = float("-inf")
        self._owed: dict[str, list[Callable[[ClientPacing], object]]] = {}

    def submit(self, host: str, call: Callable[[ClientPacing], T], *, insist: bool = False) -> Future[T]:
        """While Redis is away, the future fails with `StateError`, which has been logged.

        With `insist`, a call that failed so is made again before any later one for that host.
        """
        return self._threads[hash(host) % _THREADS].submit(self._call, host, call, insist)

    def run(self, host: str, call: Callable[[ClientPacing], T]) -> Awaitable[T]:
        future = self.submit(host, call)
        if is_asyncio_available():
            return asyncio.wrap_future(future)
        from twisted.internet import reactor  # importing it any earlier would install one

        done: Deferred[Any] = Deferred()
        future.add_done_callback(lambda _: reactor.callFromThread(done.callback, None))
        return done.addCallback(lambda _: future.result())

    async def close(self) -> None:
        """The last reports go out first."""
        for thread in self._threads:
            await run_in_thread(thread.shutdown)
        self._hosts.close()

    def _call(self, host: str, call: Callable[[ClientPacing], T], insist: bool) -> T:
        owed = self._owed.pop(host, [])
        try:
            while owed:
                self._attempt(owed[0])
                del owed[0]
            return self._attempt(call)
        except StateError:
            if owed := [*owed, call] if insist else owed:
                self._owed[host] = owed
            raise

    def _attempt(self, call: Callable[[ClientPacing], T]) -> T:
        # Otherwise every call in the queue would sit out a timeout of its own.
        if time.monotonic() < self._failed_at + _REST_AFTER_FAILURE:
            raise StateError("Redis is away")
        try:
            with self._hosts._pacing() as pacing:
                return call(pacing)
        except StateError as error:
            self._failed_at = now = time.monotonic()
            if now > self._complained_at + _COMPLAIN_EVERY:
                self._complained_at = now
                log.error("no request is sent without Redis: %s", error)
            raise
