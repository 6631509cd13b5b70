"""Reads a crawl's results. Each request has one row, in Redis or in a file, and a newer result takes its place."""

import zlib
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any

import msgspec

from _hostwise_redis.database import Database
from hostwise._core.state.crawls import Crawls
from hostwise._core.state.files import Files, follow
from hostwise._core.state.frontier import BATCH, CrawlDeleted
from hostwise._core.state.rows import Stored
from hostwise._core.state.scripts import script
from hostwise._errors import DataLost
from hostwise._model.records import Keyed, decode_result
from hostwise._web.urls import host_of

_READ_ROWS = script("read_rows")
_FIND_ROWS = script("find_rows")

BLOCK = 256

Cursor = tuple[int, int]  # partition, row


class Segment(msgspec.Struct, frozen=True):
    """A file of rows: a first line, zlib blocks of MessagePack, this index as JSON, and the index's length."""

    file: str  # empty if there is no file, because all its rows have expired or are revised
    first: int
    block: int  # rows in each block but the last
    offsets: list[int]  # where each block starts, and where the last one ends
    rows: int

    @property
    def end(self) -> int:
        return self.first + self.rows


decode_segment = msgspec.json.Decoder(Segment).decode


class Results:
    def __init__(self, database: Database, crawls: Crawls, files: Files) -> None:
        self._database, self._crawls, self._files = database, crawls, files

    def find(self, crawl_id: str, request: Keyed) -> Stored | None:
        """A request's latest result. It stays while the request is waiting again, until a newer one replaces it."""
        return self.find_each(crawl_id, [request]).get(request.id)

    def find_each(self, crawl_id: str, requests: Iterable[Keyed]) -> dict[bytes, Stored]:
        """The latest results of those that have one, by id."""
        ids: dict[int, list[bytes]] = {}
        for request in requests:
            ids.setdefault(self._database.partition_of(host_of(request.url)), []).append(request.id)
        return {id: found for p, own in ids.items() for id, found in self.by_id(crawl_id, p, own).items()}

    def by_id(self, crawl_id: str, partition: int, ids: Iterable[bytes]) -> dict[bytes, Stored]:
        return {id: decode_result(row) for id, row in self.rows_by_id(crawl_id, partition, ids)}

    def rows_by_id(self, crawl_id: str, partition: int, ids: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
        remaining = iter(ids)
        while some := list(islice(remaining, BATCH)):
            call = _FIND_ROWS(self._database.prefixes[partition], crawl=crawl_id, ids=some)
            rows = follow(partial(self._database.run, call), self._found_rows)
            yield from ((id, row) for id, row in zip(some, rows, strict=True) if row)

    def stream(self, crawl_id: str, host: str | None = None) -> Iterator[Stored]:
        """Each request that has a result now, once, whatever changes meanwhile. Raises if the crawl is deleted."""
        return (stored for _, results in self.blocks(crawl_id, host) for stored in results)

    def blocks(
        self, crawl_id: str, host: str | None = None, start: Cursor = (0, 0)
    ) -> Iterator[tuple[Cursor, list[Stored]]]:
        """What `stream` gives, in blocks, each with the cursor from which a later call can start."""
        ends = self._crawls.counts(crawl_id).rows_by_partition
        for partition in [self._database.partition_of(host)] if host else range(start[0], len(ends)):
            first = start[1] if partition == start[0] else 0
            for number, rows in self.rows(crawl_id, partition, first, ends[partition]):
                results = [decode_result(row) for row in rows if row]
                yield (partition, number), [s for s in results if host_of(s[0].url) == host] if host else results
        self._crawls.check_exists(crawl_id)

    def rows(self, crawl_id: str, partition: int, first: int, end: int) -> Iterator[tuple[int, list[bytes]]]:
        """Up to a block at a time, with the first one's number. A row that has expired is empty, or is left out."""
        while first < end:
            call = _READ_ROWS(
                self._database.prefixes[partition], crawl=crawl_id, first=first, wanted=min(BLOCK, end - first)
            )
            rows = follow(partial(self._database.run, call), partial(self._rows_from, first))
            if isinstance(rows, int):
                first = rows
            elif not rows:
                raise DataLost(f"Redis has lost {end - first:,} results of the crawl")
            else:
                yield first, rows
                first += len(rows)

    def segments(self, crawl_id: str, partition: int) -> list[bytes]:
        return list(self._database.redis.zrange(f"{self._database.prefixes[partition]}segments:{crawl_id}", 0, -1))

    def _rows_from(self, first: int, reply: Any) -> list[bytes] | int:
        """The rows from `first` on. If those have expired and left a gap, the number of the row after the gap."""
        if reply == b"deleted":
            raise CrawlDeleted
        if len(reply) == 1:
            return [row for row in reply[0] if row is not None]
        segment = decode_segment(reply[1]) if reply[1] else None
        if segment is None or first >= segment.end:
            return int(reply[2])
        block, skip = divmod(first - segment.first, segment.block)
        filed = self._block(segment.file, *_place_of(segment, block))[skip:]
        return [row if revised is None else revised for row, revised in zip(filed, reply[0], strict=False)]

    def _found_rows(self, reply: Any) -> Sequence[bytes | None]:
        """Neighbours in a file share one read."""
        found, segments = reply[0], sorted(map(decode_segment, reply[1]), key=lambda segment: segment.first)
        read = cache(self._block) if segments else self._block

        def filed(number: int) -> bytes:
            segment = segments[bisect(segments, number, key=lambda segment: segment.first) - 1]
            block, place = divmod(number - segment.first, segment.block)
            return read(segment.file, *_place_of(segment, block))[place]

        return [filed(row) if isinstance(row, int) else row for row in found]

    def _block(self, file: str, start: int, length: int, rows: int) -> list[bytes]:
        if not file:
            return [b""] * rows
        try:
            return msgspec.msgpack.decode(zlib.decompress(self._files.read(file, start, length)), type=list[bytes])
        except (zlib.error, msgspec.DecodeError) as error:
            raise DataLost(f"{file} is damaged at byte {start}: {error}") from None


def _place_of(segment: Segment, block: int) -> tuple[int, int, int]:
    """Its start, its length and its rows."""
    start, end = segment.offsets[block : block + 2]
    return start, end - start, min(segment.block, segment.rows - block * segment.block)
