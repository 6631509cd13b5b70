"""A crawl's files that Redis names: results, queues, items and rendered pages.

A file is written in full before Redis refers to it, and never changes. A file that has been replaced is deleted a
little later, once Redis has the change on disk. A reader that finds its file gone asks Redis for the new one.
"""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import TypeVar

from _hostwise_redis.database import Database
from hostwise._archive.blobs import Blobs, FolderBlobs
from hostwise._archive.names import SHARED_STORE
from hostwise._archive.threads import off_loop
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.roots import Roots
from hostwise._core.state.scripts import script, write_call
from hostwise._errors import DataLost
from hostwise._http.clock import is_cooperative
from hostwise._http.cpu import giving_way

# Redis flushes its append-only file every second, and may be a second late.
SETTLE_FOR = 2.0
_LEFT_TO_ITS_STORE = 3600.0
OTHER_FILES = "files"  # the counter of stored bytes for all files but WARC files

ADD_TO_COUNTER = script("add_to_counter")

_Place = TypeVar("_Place")
_Read = TypeVar("_Read")


class Files:
    """A name is `<folder>/<crawl id>/...`."""

    def __init__(self, database: Database, roots: Roots) -> None:
        self._database, self._roots, self._discarded = database, roots, f"{database.meta}discarded"
        self._is_registered = False

    def write(self, name: str, data: bytes) -> None:
        """If the crawl has been deleted, the file is removed again and `CrawlDeleted` is raised."""
        if not self._is_registered:
            self._roots.register(self._roots.own)
            self._is_registered = True
        if is_cooperative() and isinstance(self._roots.own, FolderBlobs):
            off_loop(partial(self._roots.own.put, name, data))  # an fsync would stop the event loop
        else:
            self._roots.own.put(name, data)
        folder, crawl_id, _ = name.split("/", 2)
        if not self.count(crawl_id, OTHER_FILES, len(data)):
            self.erase(crawl_id, [folder], is_own_only=True)
            raise CrawlDeleted

    def read(self, name: str, start: int, length: int) -> bytes:
        return self._roots.read(lambda blobs: blobs.read(name, start, length))

    def count(self, crawl_id: str, kind: str, size: int) -> bool:
        """Add to the crawl's stored bytes. Return whether it exists."""
        call = ADD_TO_COUNTER(self._database.prefix_of(crawl_id), crawl=crawl_id, counter=f"stored:{kind}", by=size)
        return self._database.run(call) is not None

    def discard(self, crawl_id: str, sizes: Mapping[str, int], *, within: float = math.inf) -> None:
        """Have files deleted that Redis no longer refers to.

        That happens after `SETTLE_FOR` seconds, or after `within` if that is less.
        """
        due, store = self._database.clock.now() + min(SETTLE_FOR, within), self._roots.store
        notes = [
            write_call(self._database, "ZADD", self._discarded, "NX", due, f"{store} {crawl_id} {n}") for n in sizes
        ]
        if size := sum(compress(sizes.values(), self._database.run_many(notes))):
            self.count(crawl_id, OTHER_FILES, -size)

    def discarded(self) -> set[str]:
        return {member.decode().split(" ", 2)[2] for member in self._database.redis.zrange(self._discarded, 0, -1)}

    def delete_discarded(self, *, waits: bool = False) -> None:
        """Delete the discarded files that are due. With `waits`, first wait until all of them are."""
        redis, now = self._database.redis, self._database.clock.now
        for _, last in redis.zrange(self._discarded, -1, -1, withscores=True) if waits else ():
            time.sleep(min(max(0.0, last - now()) + 0.001, SETTLE_FOR + 0.01))
        by_crawl: dict[str, dict[bytes, str]] = {}
        for member, due in redis.zrangebyscore(self._discarded, "-inf", now(), withscores=True):
            store, crawl_id, name = member.decode().split(" ", 2)
            if self._roots.is_shared or store in (self._roots.store, SHARED_STORE) or due < now() - _LEFT_TO_ITS_STORE:
                by_crawl.setdefault(crawl_id, {})[member] = name
        for crawl_id, names in by_crawl.items():
            self._roots.delete(crawl_id, partial(_delete_each, names.values()))
            redis.zrem(self._discarded, *names)

    def erase(self, crawl_id: str, folders: Sequence[str], *, is_own_only: bool = False) -> None:
        def erase_from(blobs: Blobs) -> None:
            for folder in folders:
                blobs.erase(f"{folder}/{crawl_id}/")

        self._roots.delete(crawl_id, erase_from, is_own_only=is_own_only)
        if is_own_only:
            return
        if own := dict(self._database.redis.zscan_iter(self._discarded, f"* {crawl_id} */{crawl_id}/*")):
            self._database.redis.zrem(self._discarded, *own)


def _delete_each(names: Iterable[str], blobs: Blobs) -> None:
    for name in giving_way(names):
        blobs.delete(name)


def follow(locate: Callable[[], _Place], read: Callable[[_Place], _Read], place: _Place | None = None) -> _Read:
    """Read the file that Redis points to.

    If it is missing, ask Redis again, since it may just have been replaced. It is lost only if the answer is the same.
    """
    place = locate() if place is None else place
    while True:
        try:
            return read(place)
        except DataLost:
            tried, place = place, locate()
            if place == tried:
                raise
