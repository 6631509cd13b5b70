"""A crawl's results: one log a partition, whose head moves to indexed files.

Redis keeps a URL's position in the log, and a position says which block of which file to read. So moving results
rewrites no pointer, and a look-up costs one ranged read.
"""

import secrets
import zlib
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate

import msgspec

from hostwise._archive.blobs import Blobs
from hostwise._core.state.crawls import Crawls
from hostwise._core.state.roots import Roots
from hostwise._core.state.scripts import script
from hostwise._errors import StorageError
from hostwise._model.records import Entry, Keyed, Verdict, decode_result, encode
from hostwise._web.urls import host_of
from hostwise_backoff._inner import Database

_READ_LOG = script("read_log")
_FIND_PLACES = script("find_places")
_FREEZE_LOG = script("freeze_log")
_ARCHIVE = script("archive")
_TAKE_LONG_LOGS = script("take_long_logs")

_MAGIC = b"hostwise results 1\n"
_BLOCK = 256
_MOST_PER_FILE = 64 * _BLOCK

Stored = tuple[Entry, Verdict]
Cursor = tuple[int, int]  # partition, position


class Segment(msgspec.Struct, frozen=True):
    """A file of results: a first line, zlib blocks of MessagePack, this index as JSON, and the index's length."""

    file: str
    first: int
    block: int  # results in each block but the last
    offsets: list[int]  # where each block starts, and where the last one ends


class Results:
    def __init__(self, database: Database, crawls: Crawls, roots: Roots) -> None:
        self._database, self._crawls, self._roots = database, crawls, roots

    def find(self, crawl_id: str, request: Keyed) -> Stored | None:
        """A request's latest result. It stays while the request is waiting again, until a newer one replaces it."""
        return self.find_each(crawl_id, [request]).get(request.id)

    def find_each(self, crawl_id: str, requests: Iterable[Keyed]) -> dict[bytes, Stored]:
        """The latest results of those that have one, by id."""
        ids: dict[int, list[bytes]] = {}
        for request in requests:
            ids.setdefault(self._database.partition_of(host_of(request.url)), []).append(request.id)
        found = {}
        for partition, own in ids.items():
            positions = {
                p: id for p, id in zip(self._positions(crawl_id, partition, own), own, strict=True) if p is not None
            }
            found.update({positions[p]: stored for p, stored in self.at_each(crawl_id, partition, positions).items()})
        return found

    def position_of(self, crawl_id: str, request: Keyed) -> int | None:
        return self._positions(crawl_id, self._database.partition_of(host_of(request.url)), [request.id])[0]

    def at(self, crawl_id: str, partition: int, position: int) -> Stored | None:
        return next(map(decode_result, self._read(crawl_id, partition, position, 1)), None)

    def at_each(self, crawl_id: str, partition: int, positions: Collection[int]) -> dict[int, Stored]:
        """The results that are still there, by position. Neighbours share one read."""
        read: dict[int, bytes] = {}
        for position in sorted(positions):
            if position not in read:
                count = max(near for near in positions if near < position + _BLOCK) - position + 1
                read.update(enumerate(self._read(crawl_id, partition, position, count), position))
        return {position: decode_result(read[position]) for position in positions if position in read}

    def stream(self, crawl_id: str, host: str | None = None) -> Iterator[Stored]:
        """Each URL's latest result, once. Results that arrive meanwhile are left out."""
        return (stored for _, _, stored in self.located(crawl_id, host))

    def located(self, crawl_id: str, host: str | None = None) -> Iterator[tuple[int, int, Stored]]:
        """What `stream` gives, each with its partition and position."""
        for (partition, _), results in self._blocks(crawl_id, host, (0, 0)):
            yield from ((partition, position, stored) for position, stored in results.items())

    def blocks(
        self, crawl_id: str, host: str | None = None, start: Cursor = (0, 0)
    ) -> Iterator[tuple[Cursor, list[Stored]]]:
        """What `stream` gives, in blocks, each with the cursor from which a later call can start."""
        return ((cursor, list(results.values())) for cursor, results in self._blocks(crawl_id, host, start))

    def take_long_logs(self, at_least: int) -> set[str]:
        """The crawls that have grown to this many results in one partition's Redis. Each goes to one caller."""
        replies = self._database.run_many([_TAKE_LONG_LOGS(p, at_least=at_least) for p in self._database.prefixes])
        return {crawl_id.decode() for reply in replies for crawl_id in reply}

    def archive(self, crawl_id: str, blobs: Blobs, *, at_least: int = 1) -> int:
        """Move one file's worth of results out of each partition that holds `at_least`. Return how many moved."""
        counts, moved = self._crawls.counts(crawl_id), 0
        for partition, first in enumerate(counts.archived_by_partition):
            if (held := counts.logged_by_partition[partition] - first) >= max(at_least, 1):
                moved += self._archive_partition(crawl_id, blobs, partition, first, min(held, _MOST_PER_FILE))
        return moved

    def _blocks(self, crawl_id: str, host: str | None, start: Cursor) -> Iterator[tuple[Cursor, dict[int, Stored]]]:
        counts = self._crawls.counts(crawl_id)
        for partition in [self._database.partition_of(host)] if host else range(start[0], self._database.partitions):
            first, end = start[1] if partition == start[0] else 0, counts.logged_by_partition[partition]
            while first < end and (page := self._read(crawl_id, partition, first, min(_BLOCK, end - first))):
                results = dict(enumerate(map(decode_result, page), first))
                if counts.superseded:
                    results = self._only_current(crawl_id, partition, results)
                if host:
                    results = {at: stored for at, stored in results.items() if host_of(stored[0].url) == host}
                yield (partition, first), results
                first += len(page)

    def _archive_partition(self, crawl_id: str, blobs: Blobs, partition: int, first: int, count: int) -> int:
        prefix, blocks = self._database.prefixes[partition], []
        self._database.run(_FREEZE_LOG(prefix, crawl=crawl_id, position=first + count))
        for position in range(first, first + count, _BLOCK):
            page = self._read(crawl_id, partition, position, wanted := min(_BLOCK, first + count - position))
            if len(page) != wanted:
                return 0  # another worker has moved them
            blocks.append(zlib.compress(encode(page), 1))
        name = f"results/{crawl_id}/{partition}-{first}-{secrets.token_hex(4)}.bin"
        offsets = list(accumulate(map(len, blocks), initial=len(_MAGIC)))
        index = msgspec.json.encode(Segment(name, first, _BLOCK, offsets))
        self._roots.register(blobs)
        blobs.put(name, b"".join([_MAGIC, *blocks, index, len(index).to_bytes(4)]))
        if self._database.run(_ARCHIVE(prefix, crawl=crawl_id, first=first, number=count, segment=index)):
            return count
        blobs.delete(name)
        return 0

    def _read(self, crawl_id: str, partition: int, position: int, count: int) -> list[bytes]:
        read = _READ_LOG(self._database.prefixes[partition], crawl=crawl_id, position=position, wanted=count)
        where, found = self._database.run(read)
        if where == b"redis":
            return list(found)
        segment = msgspec.json.decode(found, type=Segment)
        block, skip = divmod(position - segment.first, segment.block)
        start, end = segment.offsets[block : block + 2]
        data = self._roots.read(lambda blobs: blobs.read(segment.file, start, end - start))
        try:
            return msgspec.msgpack.decode(zlib.decompress(data), type=list[bytes])[skip : skip + count]
        except (zlib.error, msgspec.DecodeError) as error:
            raise StorageError(f"{segment.file} is damaged at byte {start}: {error}") from None

    def _only_current(self, crawl_id: str, partition: int, results: dict[int, Stored]) -> dict[int, Stored]:
        current = set(self._positions(crawl_id, partition, [entry.id for entry, _ in results.values()]))
        return {position: stored for position, stored in results.items() if position in current}

    def _positions(self, crawl_id: str, partition: int, ids: list[bytes]) -> list[int | None]:
        return list(self._database.run(_FIND_PLACES(self._database.prefixes[partition], crawl=crawl_id, ids=ids)))
