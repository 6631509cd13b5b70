"""Keeps the requests that wait for one host from holding up a spider's other hosts.

Scrapy counts every request in its downloader against CONCURRENT_REQUESTS, so sixteen for a blocked host would stop the
whole spider. All that reaches into Scrapy's engine is in this file.
"""

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, cast

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.pqueues import DownloaderAwarePriorityQueue

# Scrapy's default queue holds back the requests of a waiting host. Other queues hand them out, and up to this many then
# wait here in memory.
_MOST_WAITING = 1000


class WaitingRoom:
    """A request waits from when it reaches its download slot until it is sent."""

    def __init__(self, crawler: Crawler, download: Callable[[Request], Awaitable[Response]]) -> None:
        """`download` takes the place of the download handlers, and reaches them through `send`."""
        self._engine = cast(Any, crawler.engine)
        self._downloader, self._download = self._engine.downloader, download
        self._slot_of: dict[Request, str] = {}  # those that wait
        self._waiting: Counter[str] = Counter()  # by slot
        self._sent: set[Request] = set()

        self._send = self._downloader.handlers.download_request_async
        self._downloader.handlers.download_request_async = self._pass_through
        self._downloader.needs_backout = self._is_full
        for name in ("mqs", "dqs"):
            if isinstance(queue := getattr(self._engine.scheduler, name, None), DownloaderAwarePriorityQueue):
                self._pass_over_waiting_slots(queue._downloader_interface)
        crawler.signals.connect(self.enter, signals.request_reached_downloader)

    def enter(self, request: Request) -> None:
        key = self._slot_of[request] = self._downloader.get_slot_key(request)
        self._waiting[key] += 1
        self._wake_engine()

    async def send(self, request: Request) -> Response:
        self._leave(request)
        self._slot(request).lastseen = time.monotonic()  # from which DOWNLOAD_DELAY counts
        self._sent.add(request)
        self._wake_engine()
        try:
            response: Response = await self._send(request)
            return response
        finally:
            self._sent.discard(request)

    def own_delay(self, request: Request) -> float:
        """What DOWNLOAD_DELAY or AutoThrottle asks for. Requests that a block has gathered must keep to it too."""
        return float(self._slot(request).download_delay())

    def is_closing(self) -> bool:
        return self._engine._slot is None or self._engine._slot.closing is not None

    async def _pass_through(self, request: Request) -> Response:
        try:
            return await self._download(request)
        finally:
            self._leave(request)
            slot = self._slot(request)
            if self.is_closing() and len(slot.queue) > self._downloader.total_concurrency:
                slot.delay = 0  # they only go back to the scheduler

    def _leave(self, request: Request) -> None:
        if (key := self._slot_of.pop(request, None)) is not None:
            self._waiting[key] -= 1
            if not self._waiting[key]:
                del self._waiting[key]

    def _is_full(self) -> bool:
        downloader = self._downloader
        if not (limit := downloader.total_concurrency) or len(downloader.active) < limit:
            return False
        if len(downloader.active) >= limit + _MOST_WAITING:
            return True
        # A request that is still in the middlewares, as for its robots.txt, counts as waiting if others of its slot
        # wait.
        others = downloader.active.difference(self._slot_of, self._sent)
        return bool(len(self._sent) + sum(downloader.get_slot_key(one) not in self._waiting for one in others) >= limit)

    def _pass_over_waiting_slots(self, interface: Any) -> None:
        stats = interface.stats

        def stats_of_ready_slots(slots: Iterable[str]) -> Any:
            return stats(slot for slot in slots if slot not in self._waiting)

        interface.stats = stats_of_ready_slots

    def _slot(self, request: Request) -> Any:
        return self._downloader._get_slot(request)[1]

    def _wake_engine(self) -> None:
        """Otherwise it looks for more requests only when one ends, or after five seconds."""
        if not self.is_closing():
            self._engine._slot.nextcall.schedule()
