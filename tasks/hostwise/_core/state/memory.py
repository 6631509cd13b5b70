"""Keeps a state within Redis's memory: moves what it can to files, and stops new work before the limit."""

from __future__ import annotations

import logging
import threading
import time
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from redis.exceptions import NoPermissionError, OutOfMemoryError

from hostwise._core.state.archiver import Archiver
from hostwise._core.state.frontier import BATCH, CrawlDeleted
from hostwise._errors import HostwiseError, StorageError
from hostwise._settings.model import Storage

if TYPE_CHECKING:
    from hostwise._core.state.state import State

log = logging.getLogger("hostwise")

_TIGHT = 0.6  # of maxmemory. From here on, all that can move to files does.
_RESERVE, _LARGEST_RESERVE = 0.1, 256 * 2**20  # for the pages in flight, and for the commands that make room
_READING_HOLDS = 0.1
_FEW_URLS, _FEW_ROWS = 4, 128  # the fewest that are worth a file when memory is tight
_TAILS_AT_ONCE = 512
_WAIT_FOR_WORKERS = 2.0


class RedisFull(HostwiseError, OutOfMemoryError):
    """It is also a Redis error, so a worker treats it as an outage and tries again."""


class _Reading(NamedTuple):
    """Redis's memory, in bytes. In a cluster, that of the fullest server."""

    used: int
    limit: int

    @property
    def is_tight(self) -> bool:
        return 0 < self.limit * _TIGHT <= self.used

    @property
    def is_full(self) -> bool:
        return self.limit > 0 and self.used >= self.limit - min(self.limit * _RESERVE, _LARGEST_RESERVE)


class Memory:
    def __init__(self, state: State, settings: Storage) -> None:
        self.reading, self._read_at = _Reading(0, 0), float("-inf")
        self._state, self._database, self._settings = state, state.database, settings
        self._growth, self._making_room = 0, threading.Lock()

    def read(self) -> _Reading:
        if time.monotonic() > self._read_at + _READING_HOLDS:
            self._read_at, self.reading = time.monotonic(), self._measure()
        return self.reading

    def trouble(self) -> str | None:
        if not (reading := self.read()).is_full:
            return None
        used = f" ({reading.used / 2**20:,.0f} of {reading.limit / 2**20:,.0f} MB)" if reading.limit > 1 else ""
        return (
            f"Redis is at its maxmemory{used}, so no request starts and no URL is taken: "
            "raise that limit, or compact or delete a crawl"
        )

    def require_room(self) -> None:
        """Raise `RedisFull` if there is no room for new work.

        Workers first get a moment to move what this process cannot.
        """
        gives_up_at = time.monotonic() + _WAIT_FOR_WORKERS
        while cause := self.trouble():
            self.make_room()
            if time.monotonic() > gives_up_at:
                raise RedisFull(cause)
            time.sleep(_READING_HOLDS)

    def note_growth(self, urls: int) -> None:
        """A process that adds many URLs or rows also moves some to files, so it cannot outrun the workers."""
        self._growth += urls
        if self._growth >= BATCH:
            self._growth = 0
            try:
                self.make_room()
            except StorageError as error:
                log.debug("moving state to files is left to the workers: %s", error)

    def may_use_files(self) -> bool:
        """Whether state may move to files.

        Every machine must be able to read them, and this process's root must be one that the state uses already, unless
        it has none yet.
        """
        roots = self._state.roots
        return roots.is_shared and roots.is_in_use_or_first()

    def make_room(self) -> None:
        if not self._state.roots.is_shared:
            return
        with self._making_room:
            is_tight, storage = self.read().is_tight, self._settings
            kept = 0 if is_tight else storage.waiting_in_redis // 200
            fewest = _FEW_URLS if is_tight else max(storage.waiting_in_redis // 50, _FEW_URLS)
            if (tails := self._long_tails(fewest + kept)) and self.may_use_files():
                self._spill(tails, kept, fewest, is_tight)
            rows = storage.results_in_redis // self._database.partitions
            Archiver(self._state).work(min(rows, _FEW_ROWS) if is_tight else rows, self.may_use_files)

    def _long_tails(self, shortest: int) -> dict[str, dict[int, list[tuple[str, str]]]]:
        """The lanes that could overflow by at least `shortest` ids, each with its host, by crawl and partition."""
        pipeline = self._database.redis.pipeline(transaction=False)
        for prefix in self._database.prefixes:
            pipeline.zrevrangebyscore(f"{prefix}tails", "+inf", shortest, 0, _TAILS_AT_ONCE)
        tails = defaultdict[str, dict[int, list[tuple[str, str]]]](dict)
        for partition, members in enumerate(pipeline.execute()):
            for lane, _, host in (member.decode().partition(":") for member in members):
                tails[lane.partition("/")[0]].setdefault(partition, []).append((lane, host))
        return tails

    def _spill(
        self, tails: dict[str, dict[int, list[tuple[str, str]]]], kept: int, fewest: int, is_tight: bool
    ) -> None:
        for crawl_id, by_partition in tails.items():
            if not is_tight and self._state.crawls.counts(crawl_id).waiting <= self._settings.waiting_in_redis:
                continue
            try:
                for partition, own in by_partition.items():
                    while self._state.overflow.spill(crawl_id, partition, own, kept, fewest):
                        pass
            except CrawlDeleted:
                continue

    def _measure(self) -> _Reading:
        redis = self._database.redis
        try:
            if self._database.is_cluster:
                servers = [redis.get_redis_connection(node).info("memory") for node in redis.get_primaries()]
            else:
                servers = [redis.info("memory")]
        except NoPermissionError:
            return self._probe()
        readings = (
            _Reading(info["used_memory"] - info.get("mem_not_counted_for_evict", 0), info.get("maxmemory", 0))
            for info in servers
        )
        return max(readings, key=lambda reading: reading.limit and reading.used / reading.limit)

    def _probe(self) -> _Reading:
        """If an ACL forbids INFO, try a write: Redis refuses it when it is full."""
        try:
            self._database.redis.set(f"{self._database.meta}synced", 1, px=1000)
        except OutOfMemoryError:
            return _Reading(1, 1)
        return _Reading(0, 0)
