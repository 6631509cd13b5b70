"""Puts the host's gate between Scrapy's downloader and its download handlers.

A middleware's own hooks come too early: after them a request still waits for its download slot, and would leave off
the pace, or inside a block. Below them all, a throttle is also never cached, and never costs one of RETRY_TIMES.
"""

import logging
import os
import time
from functools import cached_property
from typing import Any, Self
from urllib.parse import urlsplit
from weakref import WeakSet

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.httpobj import urlparse_cached

from _hostwise_redis.database import StateError
from hostwise_backoff._host_names import host_name
from hostwise_backoff._shared import SharedHosts
from hostwise_backoff._signals import answer_of, throttle_signal
from hostwise_backoff.scrapy._lines import Lines, Stopped
from hostwise_backoff.scrapy._redis_threads import RedisThreads
from hostwise_backoff.scrapy._waiting_room import WaitingRoom

log = logging.getLogger("hostwise_backoff")

_URL_RETRIES = 5
_BACKOFF_KEYS = ("status_codes", "base", "factor", "max", "decay", "jitter", "max_retry_after", "wait", "url_retries")


class PoliteMiddleware:
    """A Scrapy downloader middleware that shares each host's pace and blocks with the fleet, and with other spiders.

    A throttled request is sent again after the block. While Redis is away, requests wait for it. A spider that cannot
    reach Redis at its start closes, with the reason `hostwise_redis_unreachable`.

    Args:
        HOSTWISE_REDIS: The fleet's Redis. By default, the environment variable of that name.
        HOSTWISE_DELAY: The fewest seconds between the starts of a host's requests. By default 1.
        HOSTWISE_LEARN: Whether to slow down as the host's answers suggest. By default True.
        HOSTWISE_BACKOFF: A dict of `url_retries`, and of the arguments of `SharedHosts` that shape a block.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._hosts, self._url_retries = _read_settings(crawler.settings)
        self._redis = RedisThreads(self._hosts)
        self._lines = Lines(self._redis, most_at_once=crawler.settings.getint("CONCURRENT_REQUESTS"))
        self._handed_back: WeakSet[Request] = WeakSet()
        crawler.signals.connect(self._check_redis, signals.spider_opened)
        crawler.signals.connect(self._redis.close, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        """Scrapy calls this."""
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        """Scrapy calls this."""
        self._room  # noqa: B018
        # A redirect inherits the slot of the host that it came from, which would then wait along with its target.
        if (earlier := request.meta.get("redirect_urls")) and (
            request.meta.get("download_slot") == urlsplit(earlier[-1]).hostname
        ):
            del request.meta["download_slot"]

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        """When the spider closes, waiting requests go back to the scheduler, which saves them if there is a JOBDIR."""
        if not isinstance(exception, Stopped):
            return None
        if request in self._handed_back:
            raise IgnoreRequest("the spider is closing, and the host cannot be asked now")
        self._handed_back.add(again := request.replace(dont_filter=True))
        return again

    @cached_property
    def _room(self) -> WaitingRoom:
        """Made for the first request, because the engine is not whole before."""
        return WaitingRoom(self._crawler, self._download)

    async def _check_redis(self) -> None:
        """A wrong URL should end the run, and nothing is lost yet."""
        try:
            await self._redis.run("", lambda pacing: None)
        except StateError:
            raise CloseSpider("hostwise_redis_unreachable") from None

    async def _download(self, request: Request) -> Response:
        room, stats, throttles = self._room, self._crawler.stats, 0
        if urlparse_cached(request).scheme not in ("http", "https"):
            return await room.send(request)
        host = _host_of(request)

        def should_stop(is_held_up: bool) -> bool:
            # A request that comes back after it was handed back did not come from the scheduler. It is robots.txt, or a
            # pipeline's request that an item waits for, so it is still sent if the host allows.
            return room.is_closing() and (is_held_up or request not in self._handed_back)

        while True:
            async with self._lines.start(host, room.own_delay(request), should_stop):
                sent_at = time.monotonic()
                response = await room.send(request)
            latency = min(time.monotonic() - sent_at, request.meta.get("download_latency", float("inf")))
            headers = {
                name.decode("latin-1").lower(): b", ".join(values).decode("latin-1")
                for name, values in response.headers.items()
            }
            signal = throttle_signal(response.status, headers, status_codes=self._hosts._status_codes, now=time.time())
            self._lines.report(host, signal or answer_of(response.status), headers, sent_at, latency)
            if signal is None:
                return response
            stats.inc_value("hostwise/throttled")
            if request.meta.get("dont_retry") or request.meta.get("max_retry_times") == 0:
                return response
            if (throttles := throttles + 1) > self._url_retries:
                log.error("gave up on %s: %s, %d times", request, signal.cause, throttles)
                stats.inc_value("hostwise/gave_up")
                request.meta["dont_retry"] = True
                return response
            room.enter(request)


def _host_of(request: Request) -> str:
    try:
        return host_name(request.url)
    except ValueError:  # Scrapy takes some names that browsers refuse
        return urlparse_cached(request).hostname or ""


def _read_settings(settings: BaseSettings) -> tuple[SharedHosts, int]:
    if not (url := settings.get("HOSTWISE_REDIS") or os.environ.get("HOSTWISE_REDIS")):
        raise ValueError('PoliteMiddleware needs a setting such as HOSTWISE_REDIS = "redis://localhost:6379/0"')
    backoff: dict[str, Any] = settings.getdict("HOSTWISE_BACKOFF")
    if unknown := backoff.keys() - _BACKOFF_KEYS:
        raise ValueError(f"HOSTWISE_BACKOFF has no key {min(unknown)!r}; there are: {', '.join(_BACKOFF_KEYS)}")
    if type(url_retries := backoff.pop("url_retries", _URL_RETRIES)) is not int or url_retries < 0:
        raise ValueError(f"HOSTWISE_BACKOFF: url_retries = {url_retries!r}: expected a whole number from 0 up")
    try:
        delay = settings.getfloat("HOSTWISE_DELAY", 1.0)
    except ValueError:
        raise ValueError(f"HOSTWISE_DELAY = {settings['HOSTWISE_DELAY']!r}: expected a number of seconds") from None
    return SharedHosts(url, delay=delay, learn=settings.getbool("HOSTWISE_LEARN", True), **backoff), url_retries
