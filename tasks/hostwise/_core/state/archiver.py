"""Moves rows from Redis to files, and writes a file anew when enough of its rows have been revised."""

import secrets
import zlib
from bisect import bisect
from collections import Counter
from hashlib import sha1
from itertools import accumulate, chain

import msgspec

from _hostwise_redis.scripts import new_call_id
from hostwise._core.state import results
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.results import Segment, decode_segment
from hostwise._core.state.scripts import script
from hostwise._core.state.state import State
from hostwise._model.records import encode

_ARCHIVE = script("archive")

_MAGIC = b"hostwise results 1\n"
_MOST_PER_FILE = 8192
_SMALL_FILE = 1024  # the last file takes in new rows while it has fewer
_REVISED_SHARE = 1 / 8  # of a file's rows, at which writing it anew is worth the cost


class Archiver:
    def __init__(self, state: State) -> None:
        self._state, self._database, self._redis = state, state.database, state.database.redis

    def work(self, at_least: int) -> None:
        """Wherever Redis has gained this many rows since the last time. Each crawl goes to one worker."""
        for partition, prefix in enumerate(self._database.prefixes):
            for crawl_id in self._redis.zrangebyscore(key := f"{prefix}log_lengths", at_least, "+inf", 0, 100):
                try:
                    if self._redis.zrem(key, crawl_id):
                        self._archive(crawl_id.decode(), partition, _REVISED_SHARE)
                except CrawlDeleted:
                    continue
                except Exception:
                    self._redis.zincrby(key, at_least, crawl_id)
                    raise

    def archive_all(self, crawl_id: str) -> int:
        """Return how many rows left Redis."""
        return sum(self._archive(crawl_id, partition, 0) for partition in range(self._database.partitions))

    def _archive(self, crawl_id: str, partition: int, revised_share: float) -> int:
        prefix = self._database.prefixes[partition]
        stored = self._redis.zrange(f"{prefix}segments:{crawl_id}", 0, -1)
        segments = list(map(decode_segment, stored))
        starts = [segment.first for segment in segments]
        revised = Counter(bisect(starts, int(row)) - 1 for row in self._redis.hkeys(f"{prefix}revised:{crawl_id}"))
        # By its first row: the segment that a new file replaces, and where the new one ends.
        plan = {
            segment.first: (stored[i], segment.first + segment.rows)
            for i, segment in enumerate(segments)
            if revised[i] > revised_share * segment.rows
        }
        first = segments[-1].first + segments[-1].rows if segments else 0
        rows = int(self._redis.hget(f"{prefix}crawl:{crawl_id}", "rows") or 0)
        if rows > first and segments and segments[-1].rows < _SMALL_FILE:
            first = min(starts[-1] + _MOST_PER_FILE, rows)
            plan[starts[-1]] = (stored[-1], first)
        plan |= {start: (None, min(start + _MOST_PER_FILE, rows)) for start in range(first, rows, _MOST_PER_FILE)}
        return sum(self._write(crawl_id, partition, start, end, replaced) for start, (replaced, end) in plan.items())

    def _write(self, crawl_id: str, partition: int, first: int, end: int, replaced: bytes | None) -> int:
        files, old, block = self._state.files, decode_segment(replaced) if replaced else None, results.BLOCK
        rows = list(chain.from_iterable(self._state.results.rows(crawl_id, partition, first, end)))
        blocks = [zlib.compress(encode(rows[start : start + block]), 1) for start in range(0, len(rows), block)]
        name = f"results/{crawl_id}/{partition}-{first}-{secrets.token_hex(4)}.bin"
        offsets = list(accumulate(map(len, blocks), initial=len(_MAGIC)))
        index = msgspec.json.encode(Segment(name, first, block, offsets, len(rows)))
        files.write(name, b"".join([_MAGIC, *blocks, index, len(index).to_bytes(4)]))
        swap = _ARCHIVE(
            self._database.prefixes[partition],
            crawl=crawl_id,
            first=first,
            replaced=replaced,
            replaced_rows=old.rows if old else 0,
            segment=index,
            digests="".join(sha1(row, usedforsecurity=False).hexdigest()[:16] for row in rows),
            call_id=new_call_id(),
        )
        moved = int(self._database.run(swap))
        files.discard([name] if moved < 0 else [old.file] if old and old.file else [])
        return max(moved, 0)
