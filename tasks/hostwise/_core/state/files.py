"""A crawl's files that Redis names: results, items and rendered pages.

A file is whole before Redis names it, and never changes. One that is replaced is deleted a little later, when Redis has
the change on disk. A reader that comes too late asks Redis again.
"""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from _hostwise_redis.database import Database
from hostwise._archive.blobs import Blobs
from hostwise._core.state.roots import Roots
from hostwise._errors import DataLost

# Redis flushes its append-only file every second, and may be a second late.
SETTLE_FOR = 2.0

_Place = TypeVar("_Place")
_Read = TypeVar("_Read")


class Files:
    """A name is `<folder>/<crawl id>/...`."""

    def __init__(self, database: Database, roots: Roots) -> None:
        self._database, self._roots, self._discarded = database, roots, f"{database.meta}discarded"
        self._is_registered = False

    def write(self, name: str, data: bytes) -> None:
        if not self._is_registered:
            self._roots.register(self._roots.own)
            self._is_registered = True
        self._roots.own.put(name, data)

    def read(self, name: str, start: int, length: int) -> bytes:
        return self._roots.read(lambda blobs: blobs.read(name, start, length))

    def discard(self, names: Iterable[str]) -> None:
        """For files that Redis no longer names."""
        if due := dict.fromkeys(names, self._database.clock.now() + SETTLE_FOR):
            self._database.redis.zadd(self._discarded, due, nx=True)

    def delete_discarded(self, *, waits: bool = False) -> None:
        """Those whose time has come, or with `waits` all that there are now."""
        redis, now = self._database.redis, self._database.clock.now
        for _, last in redis.zrange(self._discarded, -1, -1, withscores=True) if waits else ():
            time.sleep(min(max(0.0, last - now()) + 0.001, SETTLE_FOR + 0.01))
        while due := redis.zrangebyscore(self._discarded, "-inf", now(), 0, 500):
            by_crawl: dict[str, list[str]] = {}
            for name in map(bytes.decode, due):
                by_crawl.setdefault(name.split("/")[1], []).append(name)
            for crawl_id, names in by_crawl.items():
                self._roots.delete(crawl_id, lambda _, names=names: names)  # type: ignore[misc]
            redis.zrem(self._discarded, *due)

    def erase(self, crawl_id: str, folders: Iterable[str]) -> None:
        def names(blobs: Blobs) -> list[str]:
            return [name for folder in folders for name in blobs.names(f"{folder}/{crawl_id}")]

        self._roots.delete(crawl_id, names)


def follow(locate: Callable[[], _Place], read: Callable[[_Place], _Read], place: _Place | None = None) -> _Read:
    """Read what Redis points to. A file is lost only if Redis still points to it afterwards."""
    place = locate() if place is None else place
    while True:
        try:
            return read(place)
        except DataLost:
            if place == (place := locate()):
                raise
