"""Gather each crawl's captures into small WARC files and upload each whole, for stores that cannot append."""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from hostwise._archive.blobs import MAX_PARTS, S3Blobs
from hostwise._archive.names import Owner, new_file_name
from hostwise._archive.records import WarcLocation, encode_warcinfo
from hostwise._archive.threads import off_loop, take
from hostwise._errors import StorageError
from hostwise._trouble import LocalTrouble, own_cause

MAX_SEGMENT_BYTES = 8 * 1024 * 1024
MAX_UPLOADS = 4
PART_BYTES = 8 * 1024 * 1024
LINGER = 0.1  # seconds from a segment's first record until a confirm with no time to spare uploads it
_REMEMBERED = 1024


@dataclass(slots=True)
class _Segment:
    crawl_id: str
    name: str
    began: float
    members: list[bytes] = field(default_factory=list)
    size: int = 0
    failure: str | None = None  # not the error itself, which holds the segment's bytes
    trouble: str | None = None
    settled: threading.Event = field(default_factory=threading.Event)

    def add(self, member: bytes) -> WarcLocation:
        self.members.append(member)
        self.size += len(member)
        return WarcLocation(self.name, self.size - len(member), len(member))


class Segments:
    """A group commit with no thread of its own: the first caller to find a segment full or due uploads it for all."""

    gather_for = 30.0

    def __init__(self, blobs: S3Blobs, rotate_bytes: int, software: str) -> None:
        self._blobs = blobs
        self._segment_bytes = min(rotate_bytes, MAX_SEGMENT_BYTES)
        self._software = software
        self.written = Counter[str]()
        self._open: dict[str, _Segment] = {}  # by crawl
        self._recent: OrderedDict[str, _Segment] = OrderedDict()
        self._closed = False
        self._lock = threading.Lock()
        self._upload_slots = threading.Semaphore(MAX_UPLOADS)
        self._part_slots = threading.Semaphore(MAX_UPLOADS)

    def add(self, owner: Owner, captures: Sequence[tuple[bytes, bytes]]) -> list[WarcLocation]:
        return [self._add(owner, request, response) for request, response in captures]

    def write_file(self, name: str, pieces: Iterator[bytes], about: int) -> int:
        part_bytes, size = max(PART_BYTES, 2 * about // MAX_PARTS), 0
        with self._blobs.upload(name) as add_part:
            while True:
                with self._part_slots:  # A slot is for one part, so large files take turns, in bounded memory.
                    if not (part := off_loop(lambda: take(pieces, part_bytes))):
                        return size
                    add_part(part)
                    size += len(part)
                    del part

    def _add(self, owner: Owner, request: bytes, response: bytes) -> WarcLocation:
        while True:
            with self._lock:
                if self._closed:
                    raise StorageError("the WARC writer is closed")
                segment = self._open.get(owner.crawl_id) or self._begin_segment(owner)
                if len(segment.members) == 1 or segment.size < self._segment_bytes:
                    segment.add(request)
                    return segment.add(response)
            self._upload(segment)  # Waiting here for a slot is what bounds memory when the store is slow.

    def confirm(self, locations: Iterable[WarcLocation], spare: float) -> None:
        for name, location in {location.file: location for location in locations}.items():
            if segment := self._recent.get(name):
                due = segment.began + max(LINGER, spare)
                if self._is_open(segment) and not segment.settled.wait(max(0, due - time.monotonic())):
                    self._upload(segment)
                self._await(segment)
            else:  # a file of its own, or too old to be remembered, so the store is asked
                self._blobs.read(name, location.offset + location.length - 1, 1)

    def make_durable(self, locations: Sequence[WarcLocation]) -> None:
        """A confirmed record is durable already."""

    def sync(self) -> None:
        """There is nothing to flush, since an upload is durable."""

    def close(self) -> None:
        with self._lock:
            self._closed = True
            unsettled = [segment for segment in self._recent.values() if not segment.settled.is_set()]
        for segment in unsettled:
            self._upload(segment)
        for segment in unsettled:
            self._await(segment)

    def _is_open(self, segment: _Segment) -> bool:
        return self._open.get(segment.crawl_id) is segment

    def _begin_segment(self, owner: Owner) -> _Segment:
        segment = self._open[owner.crawl_id] = _Segment(owner.crawl_id, new_file_name(owner), time.monotonic())
        segment.add(encode_warcinfo(segment.name, self._software))
        self._recent[segment.name] = segment
        while len(self._recent) > _REMEMBERED and next(iter(self._recent.values())).settled.is_set():
            self._recent.popitem(last=False)
        return segment

    def _upload(self, segment: _Segment) -> None:
        """Upload the segment, unless another caller has taken it. It keeps growing until a slot is free."""
        if not self._is_open(segment):
            return
        with self._upload_slots:
            with self._lock:
                if not self._is_open(segment):
                    return
                del self._open[segment.crawl_id]
            segment.failure = "the upload was interrupted"  # stands if this greenlet is killed
            try:
                data, segment.members = b"".join(segment.members), []
                self._blobs.put(segment.name, data)
                segment.failure = None
                self.written[segment.crawl_id] += segment.size
            except StorageError as error:
                segment.failure, segment.trouble = str(error), own_cause(error)
            finally:
                segment.settled.set()

    def _await(self, segment: _Segment) -> None:
        segment.settled.wait()
        if segment.failure:
            raise StorageError(segment.failure) from (LocalTrouble(segment.trouble) if segment.trouble else None)
