"""Finds waiting URLs that are in no schedule, and queues them again.

No script leaves such a URL, but a key that was evicted, deleted, or lost by a cluster's node does. A crawl's count of
waiting URLs is compared with the lengths of its queues, and only a difference leads to reading the URLs themselves.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress

from _hostwise_redis.scripts import milliseconds
from hostwise._core.state.rows import entry_in, is_waiting
from hostwise._core.state.scripts import script
from hostwise._core.state.state import State
from hostwise._errors import StorageError
from hostwise._web.urls import host_of

log = logging.getLogger("hostwise")

_AUDIT = script("audit")
_RESTORE = script("restore")

# Restoring a URL reads its whole queue, and a long script would hold up every other client.
_RESTORED_AT_ONCE = 20


class Repair:
    def __init__(self, state: State) -> None:
        self._overflow, self._database, self._redis = state.overflow, state.database, state.database.redis
        self._round: Iterator[None] = iter(())
        self._searched: dict[tuple[str, str], object] = {}  # the counts at which a crawl's URLs were last read

    def work(self, seconds: float = 0.002) -> None:
        """Go on with the round for about this long, or start the next. Workers call it every second."""
        stops_at = time.monotonic() + seconds
        for _ in self._round:
            if time.monotonic() > stops_at:
                return
        self._round = self.round()

    def round(self) -> Iterator[None]:
        """One look at every unfinished crawl, in short steps."""
        for prefix in self._database.prefixes:
            for crawl_id, _ in self._redis.hscan_iter(f"{prefix}unfinished", count=500):
                yield from self._audit(prefix, crawl_id.decode())
            yield

    def _audit(self, prefix: str, crawl_id: str) -> Iterator[None]:
        cursor, queued, counts = None, 0, set[tuple[int, int]]()
        while cursor != b"0":
            cursor, found, waiting, results = self._database.run(_AUDIT(prefix, crawl=crawl_id, cursor=cursor or 0))
            queued += found
            counts.add((waiting, results))
            yield
        # Counts that moved between the pages prove nothing.
        if len(counts) == 1 and queued < waiting and self._searched.get((prefix, crawl_id)) != (counts, queued):
            yield from self._search(prefix, crawl_id)
            self._searched[prefix, crawl_id] = (counts, queued)
        elif queued >= waiting:
            self._searched.pop((prefix, crawl_id), None)

    def _search(self, prefix: str, crawl_id: str) -> Iterator[None]:
        cursor, restored = None, 0
        while cursor != 0:
            cursor, page = self._redis.hscan(f"{prefix}urls:{crawl_id}", cursor or 0, count=500)
            by_host: dict[str, list[tuple[bytes, int | None]]] = {}
            for id, stored in page.items():
                if is_waiting(stored):
                    entry = entry_in(stored)
                    not_before = milliseconds(entry.not_before) if entry.not_before else None
                    by_host.setdefault(host_of(entry.url), []).append((id, not_before))
            for host, urls in by_host.items():
                for start in range(0, len(urls), _RESTORED_AT_ONCE):
                    some = urls[start : start + _RESTORED_AT_ONCE]
                    restored += self._database.run(_RESTORE(prefix, crawl=crawl_id, host=host, urls=some))
                    yield
            yield
        with suppress(StorageError):  # which is reported when the file's turn comes
            for count in self._overflow.restore(prefix, crawl_id):
                restored += count
                yield
        log.warning("crawl %s had waiting URLs in no schedule; %d were in no queue either", crawl_id, restored)
