"""Moves the tails of queues to files, and brings them back when their turn comes.

A block in a lane's list stands for a run of its ids, so the order stays as it was. The seen set keeps each id, with the
number of its file. A file is a first line and then blocks, each a length and a zlib-packed MessagePack `_Packed`.
"""

from __future__ import annotations

import logging
import secrets
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from _hostwise_redis.scripts import new_call_id
from hostwise._core.state.rows import half_in, overflow_file_in
from hostwise._core.state.scripts import script
from hostwise._errors import DataLost
from hostwise._model.records import StageFailure, encode, url_id

if TYPE_CHECKING:
    from hostwise._core.state.state import State

log = logging.getLogger("hostwise")

_READ_TAILS = script("read_tails")
_SPILL = script("spill")
_REFILL = script("refill")
_WRITE_OFF = script("write_off")
_RESTORE_BLOCKS = script("restore_blocks")

FOLDER = "queues"
BLOCK = 256
_MOST_PER_FILE = 4096
_MAGIC = b"hostwise queue 1\n"
_LONGEST_UNNAMED = 600.0  # how long a new file may exist before spill.lua records it in Redis


class _Packed(msgspec.Struct, array_like=True):
    lane: str
    host: str
    requests: list[tuple[bytes, bytes]]  # an id, and the first half of its row. That is empty if it has left the lane.


class _File(msgspec.Struct, array_like=True, frozen=True):
    name: str
    size: int
    urls: int


class _Placed(NamedTuple):
    offset: int
    length: int
    lane: str
    host: str
    halves: dict[bytes, bytes]


_decode_file = msgspec.json.Decoder(_File).decode
_decode_packed = msgspec.msgpack.Decoder(_Packed).decode


class Overflow:
    def __init__(self, state: State) -> None:
        self._state, self._database, self._redis = state, state.database, state.database.redis
        # A file never changes. While memory is short, a block is brought back a little at a time.
        self._read_block = lru_cache(1024)(lambda *place: state.files.read(*place))
        self._blocks_in = lru_cache(4)(self._read_file)

    def spill(self, crawl_id: str, partition: int, tails: Sequence[tuple[str, str]], kept: int, fewest: int) -> int:
        """Write one file from these lanes, each with its host. Return how many URLs have left Redis."""
        prefix = self._database.prefixes[partition]
        call = _READ_TAILS(prefix, crawl=crawl_id, kept=kept, fewest=fewest, most=_MOST_PER_FILE, tails=tails)
        if not (found := self._database.run(call)):
            return 0
        data, runs = bytearray(_MAGIC), []
        for lane, host, ids, values, digest in found:
            requests, places = [(id, value and half_in(value)) for id, value in zip(ids, values, strict=True)], []
            for start in range(0, len(requests), BLOCK):
                some = requests[start : start + BLOCK]
                packed = zlib.compress(encode(_Packed(lane.decode(), host.decode(), some)), 1)
                places.append(f"{len(data) + 4} {len(packed)} {len(some)}")
                data += len(packed).to_bytes(4) + packed
            runs.append((lane, host, ids[0], len(ids), digest, " ".join(places)))
        name = f"{FOLDER}/{crawl_id}/{partition}-{secrets.token_hex(6)}.bin"
        self._state.files.write(name, bytes(data))
        record = msgspec.json.encode(_File(name, len(data), sum(run[3] for run in runs)))
        moved = int(self._database.run(_SPILL(prefix, crawl=crawl_id, record=record, call_id=new_call_id(), runs=runs)))
        if not moved:
            self._state.files.discard(crawl_id, {name: len(data)})
        return moved

    def refill(self, described: Sequence[Any], most: int | None = None) -> None:
        """Bring back a block, or the first of its requests. `described` is from `describe_block` in lanes.lua."""
        lane, host, block, record = described
        crawl_id, prefix = lane.decode().partition("/")[0], self._database.prefix_of(host.decode())
        number, offset, length, size = map(int, block.split()[1:])
        file, requests = _decode_file(record) if record else None, []
        try:
            if file:
                requests = _unpack(self._read_block(file.name, offset, length), file).requests[-size:][:most]
        except DataLost as loss:
            if not (file and self._state.memory.may_use_files()):
                raise  # it may only be out of this machine's reach
            if self._redis.hexists(f"{prefix}overflow:{crawl_id}", number):
                self._write_off(crawl_id, host.decode(), number, file, loss)
        if self._database.run(_REFILL(prefix, lane=lane, host=host, block=block, requests=requests)) and file:
            self._state.files.discard(crawl_id, {file.name: file.size})

    def half_of(self, crawl_id: str, host: str, id: bytes, stored: bytes) -> bytes | None:
        """Read an overflowed request's half of a row from its file. None if it has just moved back to Redis."""
        found = self._find(crawl_id, host, id, stored)
        return found.halves[id] if found else None

    def ahead_of(self, crawl_id: str, host: str, id: bytes, stored: bytes, items: Iterable[bytes]) -> int | None:
        """How many requests come before this one, among the `items` of its lane."""
        own, number, ahead = self._find(crawl_id, host, id, stored), overflow_file_in(stored), 0
        for item in items:
            if item == id:
                return ahead
            file, offset, _, size = map(int, item.split()[1:]) if len(item) > len(id) else (0, 0, 0, 1)
            if own and (file, offset) == (number, own.offset):
                return ahead + list(own.halves).index(id) - (len(own.halves) - size)
            ahead += size
        return None

    def files(self, crawl_id: str) -> Iterator[tuple[str, int, int]]:
        """Each one's name and size, and the URLs that it holds."""
        for prefix in self._database.prefixes:
            yield from map(msgspec.structs.astuple, self._files_of(prefix, crawl_id).values())

    def discard_unnamed(self, crawl_id: str) -> None:
        """Discard the files that Redis does not know, because their writer was killed before it could record them."""
        state = self._state
        listed = state.roots.own.listing(f"{FOLDER}/{crawl_id}/")
        old = {file.name: file.size for file in listed if file.modified_at < state.now() - _LONGEST_UNNAMED}
        for name, _, _ in self.files(crawl_id) if old else ():
            old.pop(name, None)
        state.files.discard(crawl_id, old)

    def restore(self, prefix: str, crawl_id: str) -> Iterator[int]:
        """Put back the blocks of a lane whose list Redis has lost. Yield how many URLs each step has restored."""
        for number, file in self._files_of(prefix, crawl_id).items():
            for (lane, host), blocks in groupby(self._blocks_in(file), attrgetter("lane", "host")):
                places = [
                    (block.offset, block.length, len(block.halves) - first)
                    for block in blocks
                    if (first := self._first_overflowed(crawl_id, block, number)) is not None
                ]
                yield self._database.run(_RESTORE_BLOCKS(prefix, lane=lane, host=host, file=number, blocks=places))

    def _first_overflowed(self, crawl_id: str, block: _Placed, number: int) -> int | None:
        values = self._state.frontier.values(crawl_id, self._database.partition_of(block.host), list(block.halves))
        return next((place for place, stored in enumerate(values) if overflow_file_in(stored) == number), None)

    def _find(self, crawl_id: str, host: str, id: bytes, stored: bytes) -> _Placed | None:
        number = overflow_file_in(stored)
        record = number and self._redis.hget(f"{self._database.prefix_of(host)}overflow:{crawl_id}", number)
        blocks = self._blocks_in(_decode_file(record)) if record else ()
        return next((block for block in blocks if block.halves.get(id)), None)

    def _files_of(self, prefix: str, crawl_id: str) -> Mapping[int, _File]:
        stored = self._redis.hscan_iter(f"{prefix}overflow:{crawl_id}", count=1000)
        return dict(sorted((int(number), _decode_file(record)) for number, record in stored if number.isdigit()))

    def _read_file(self, file: _File) -> list[_Placed]:
        data, offset, blocks = self._state.files.read(file.name, 0, file.size), len(_MAGIC) + 4, []
        while offset < len(data):
            length = int.from_bytes(data[offset - 4 : offset])
            packed = _unpack(data[offset : offset + length], file)
            blocks.append(_Placed(offset, length, packed.lane, packed.host, dict(packed.requests)))
            offset += length + 4
        return blocks

    def _write_off(self, crawl_id: str, host: str, number: int, file: _File, loss: DataLost) -> None:
        """Give up the requests of a lost file. The crawl goes on, and takes them as new if they are offered again."""
        error = f"{file.name} is lost, and it held {file.urls:,} waiting URLs; enqueue them again ({loss})"
        log.error("crawl %s: %s", crawl_id, error)
        failure = StageFailure("store", f"http://{host}/", error, self._state.now(), url_id(file.name))
        self._state.failures.add(crawl_id, failure)
        following = [0]
        while following:
            call = _WRITE_OFF(self._database.prefix_of(host), crawl=crawl_id, file=number, first=following[0])
            _, *following = self._database.run(call)


def _unpack(data: bytes, file: _File) -> _Packed:
    try:
        return _decode_packed(zlib.decompress(data))
    except (zlib.error, msgspec.DecodeError) as error:
        raise DataLost(f"{file.name} is damaged: {error}") from None
