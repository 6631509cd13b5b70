"""Moves rows from Redis to files, and writes a file anew when enough of its rows have been revised."""

from __future__ import annotations

import math
import secrets
import zlib
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from hashlib import sha1
from itertools import accumulate
from typing import TYPE_CHECKING

import msgspec

from _hostwise_redis.scripts import new_call_id
from hostwise._core.state import results
from hostwise._core.state.frontier import BATCH, CrawlDeleted
from hostwise._core.state.results import Segment, decode_segment
from hostwise._core.state.scripts import script
from hostwise._model.records import decode_result, encode

if TYPE_CHECKING:
    from hostwise._core.state.state import State

_ARCHIVE = script("archive")
_COUNT_ROWS = script("count_rows")
_PACK_POINTERS = script("pack_pointers")

_MAGIC = b"hostwise results 1\n"
_MOST_PER_FILE = 8192
_SMALL_FILE = 1024  # the last file takes in new rows while it has fewer
_SHARE_IN_REDIS = 1 / 64
_REVISED_SHARE = 1 / 8  # of a file's rows, at which writing it anew is worth the cost


class Archiver:
    def __init__(self, state: State, discards_within: float = math.inf) -> None:
        self._discards_within = discards_within
        self._state, self._database, self._redis = state, state.database, state.database.redis

    def work(self, at_least: int, may_use_files: Callable[[], bool]) -> None:
        """Move rows to files wherever Redis has gained `at_least` new ones. Only one process takes each crawl."""
        pipeline = self._redis.pipeline(transaction=False)
        for prefix in self._database.prefixes:
            pipeline.zrangebyscore(f"{prefix}log_lengths", min(at_least, _SMALL_FILE), "+inf", withscores=True)
        for partition, gains in enumerate(pipeline.execute()):
            key = f"{self._database.prefixes[partition]}log_lengths"
            for crawl_id, gained in ((id.decode(), gained) for id, gained in gains):
                # A crawl that has outgrown Redis keeps only a small part of its rows there.
                is_due = gained >= at_least or 0 < self.extent(crawl_id, partition)[0] * _SHARE_IN_REDIS <= gained
                try:
                    if is_due and may_use_files() and self._redis.zrem(key, crawl_id):
                        self._archive(crawl_id, partition, _REVISED_SHARE)
                except CrawlDeleted:
                    continue
                except Exception:
                    self._redis.zincrby(key, gained, crawl_id)
                    raise

    def archive_all(self, crawl_id: str) -> int:
        """Return how many rows left Redis."""
        return sum(self._archive(crawl_id, partition, 0) for partition in range(self._database.partitions))

    def drop_expired(self, crawl_id: str, partition: int, empty_in_log: Sequence[int]) -> None:
        """Rewrite the files that hold expired rows. Drop those in the log too, once they are a good part of it."""
        stored, revised = self._read_segments(crawl_id, partition)
        for record, segment in stored.items():
            if (rows := revised.get(segment.first)) and b"" in rows:
                self._write(crawl_id, partition, segment.first, segment.end, record, has_file=bool(segment.file))
        filed, rows_in_all = self.extent(crawl_id, partition)
        if len(empty_in_log) > (rows_in_all - filed) * _REVISED_SHARE:
            for start in range(filed, end := empty_in_log[-1] + 1, _MOST_PER_FILE):
                self._write(crawl_id, partition, start, min(start + _MOST_PER_FILE, end), replaced=None, has_file=False)

    def _archive(self, crawl_id: str, partition: int, revised_share: float) -> int:
        stored, revised = self._read_segments(crawl_id, partition)
        # The files to write, by their first row: the segment that each replaces, if any, and the row at which it ends.
        plan: dict[int, tuple[bytes | None, int]] = {
            segment.first: (record, segment.end)
            for record, segment in stored.items()
            if len(revised.get(segment.first, ())) > revised_share * segment.rows
        }
        first, rows = self.extent(crawl_id, partition)
        for record, last in list(stored.items())[-1:]:
            if rows > first == last.end and last.rows < _SMALL_FILE:
                first = min(last.first + _MOST_PER_FILE, rows)
                plan[last.first] = (record, first)
        plan |= {start: (None, min(start + _MOST_PER_FILE, rows)) for start in range(first, rows, _MOST_PER_FILE)}
        return sum(self._write(crawl_id, partition, start, end, replaced) for start, (replaced, end) in plan.items())

    def _read_segments(self, crawl_id: str, partition: int) -> tuple[dict[bytes, Segment], dict[int, list[bytes]]]:
        """Return the segments by their stored records, and their revised rows.

        Those are grouped by the segment's first row, and cut to one byte, which tells them from the empty rows that
        have expired.
        """
        stored = {record: decode_segment(record) for record in self._state.results.segments(crawl_id, partition)}
        starts, revised = [segment.first for segment in stored.values()], defaultdict[int, list[bytes]](list)
        key = f"{self._database.prefixes[partition]}revised:{crawl_id}"
        for number, row in self._redis.hscan_iter(key, count=1000) if starts else ():
            revised[starts[bisect(starts, int(number)) - 1]].append(row[:1])
        return stored, revised

    def extent(self, crawl_id: str, partition: int) -> tuple[int, int]:
        """Return how many rows have left Redis's log, and how many there are in all."""
        filed, rows = self._database.run(_COUNT_ROWS(self._database.prefixes[partition], crawl=crawl_id))
        return filed, rows

    def _write(
        self, crawl_id: str, partition: int, first: int, end: int, replaced: bytes | None, *, has_file: bool = True
    ) -> int:
        """Return how many rows left Redis.

        Without `has_file`, no file is written: expired rows are dropped, and the others stay in Redis as revised rows.
        """
        files, old, block = self._state.files, decode_segment(replaced) if replaced else None, results.BLOCK
        rows = [row for _, some in self._state.results.rows(crawl_id, partition, first, end) for row in some]
        if len(rows) < end - first:
            return 0  # they have all expired, and another process has dropped them
        is_empty = not any(rows)
        if has_file and not is_empty:
            blocks = [zlib.compress(encode(rows[start : start + block]), 1) for start in range(0, len(rows), block)]
            name = f"results/{crawl_id}/{partition}-{first}-{secrets.token_hex(4)}.bin"
            offsets = list(accumulate(map(len, blocks), initial=len(_MAGIC)))
            index = msgspec.json.encode(Segment(name, first, block, offsets, len(rows)))
            files.write(name, b"".join([_MAGIC, *blocks, index, len(index).to_bytes(4)]))
        else:
            rows = [b""] * len(rows)
            index = msgspec.json.encode(Segment("", first, block, [0] * (len(rows) // block + 2), len(rows)))
        swap = _ARCHIVE(
            self._database.prefixes[partition],
            crawl=crawl_id,
            first=first,
            replaced=replaced,
            replaced_rows=old.rows if old else 0,
            segment=None if is_empty else index,
            digests="".join(sha1(row, usedforsecurity=False).hexdigest()[:16] for row in rows),
            call_id=new_call_id() if has_file else None,
        )
        moved = int(self._database.run(swap))
        if unneeded := index if moved < 0 else replaced:
            files.discard(crawl_id, dict(file_of(unneeded)), within=self._discards_within)
        if moved >= 0 and has_file:
            self._pack_pointers(crawl_id, partition, [decode_result(row)[0].id for row in rows if row])
        return max(moved, 0)

    def _pack_pointers(self, crawl_id: str, partition: int, ids: Sequence[bytes]) -> None:
        prefix = self._database.prefixes[partition]
        for start in range(0, len(ids), BATCH):
            self._database.run(_PACK_POINTERS(prefix, crawl=crawl_id, ids=ids[start : start + BATCH]))


def file_of(record: bytes) -> list[tuple[str, int]]:
    """A segment's file and its size, if it has one."""
    segment = decode_segment(record)
    return [(segment.file, segment.offsets[-1] + len(record) + 4)] if segment.file else []
