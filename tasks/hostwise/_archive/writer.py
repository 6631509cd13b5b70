"""Where a worker's captures go: growing files in a folder, or small segments in an object store."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Protocol

from hostwise._archive.blobs import Blobs, FolderBlobs, S3Blobs, storage_errors
from hostwise._archive.folder import GrowingFiles
from hostwise._archive.names import Owner, new_file_name
from hostwise._archive.records import (
    Capture,
    WarcLocation,
    encode_capture,
    encode_warcinfo,
    stream_capture,
)
from hostwise._archive.repair import repair_folder
from hostwise._archive.request_secrets import redacted_capture
from hostwise._archive.segments import Segments
from hostwise._archive.spans import StoredCapture
from hostwise._archive.threads import THREADS, off_loop
from hostwise._errors import StorageError
from hostwise._http.spool import MOST_IN_MEMORY

__all__ = ["WarcLocation", "WarcWriter", "open_warc_writer", "repair_abandoned"]

# A larger body gets a file of its own, so that no other record waits for its end.
LARGEST_SHARED = 4 * 1024 * 1024


class _Files(Protocol):
    gather_for: float
    written: Counter[str]  # bytes, by crawl

    def add(self, owner: Owner, captures: Sequence[tuple[bytes, bytes]]) -> list[WarcLocation]:
        """Add pairs of members to the crawl's growing file, and return where the second of each is."""

    def write_file(self, name: str, pieces: Iterator[bytes], about: int) -> int:
        """Store a whole file of `about` that many bytes at most, durably. Return its size."""

    def confirm(self, locations: Iterable[WarcLocation], spare: float) -> None: ...
    def make_durable(self, locations: Sequence[WarcLocation]) -> None: ...
    def sync(self) -> None: ...
    def close(self) -> None: ...


class WarcWriter:
    """One writer serves all the greenlets or threads of a process. Every failure is a `StorageError`."""

    def __init__(self, files: _Files, software: str) -> None:
        self._files, self._software = files, software
        self._encoding = threading.Semaphore(THREADS)
        self._is_closed = False

    @property
    def gather_for(self) -> float:
        """Seconds for which pages are worth holding back, where every confirm costs an upload. Otherwise 0."""
        return self._files.gather_for

    def append(self, captures: Sequence[Capture]) -> list[WarcLocation]:
        """Add the captures' records, and return where each one's response or revisit is."""
        captures = [redacted_capture(capture) for capture in captures]
        runs = groupby(filter(_is_small, captures), key=lambda capture: capture.owner)
        added = iter([at for owner, run in runs for at in self._files.add(owner, list(map(encode_capture, run)))])
        return [next(added) if _is_small(capture) else self._append_spooled(capture) for capture in captures]

    def confirm(self, locations: Iterable[WarcLocation], *, spare: float = 0) -> None:
        """Return once another process can read these records. Raise if any of them was lost.

        `spare` is the seconds that the caller would sleep anyway, in which other records may join its upload.
        """
        self._files.confirm(locations, spare)

    def make_durable(self, locations: Sequence[WarcLocation]) -> None:
        """Return once these confirmed records would survive a power cut."""
        self._files.make_durable(locations)

    def take_written(self, crawl_id: str) -> int:
        """The bytes that the crawl's files have gained since the last call."""
        return self._files.written.pop(crawl_id, 0)

    def copy_forward(self, name: str, captures: Sequence[StoredCapture]) -> list[WarcLocation]:
        """Store copies of the records, durably, as a file of their own."""
        warcinfo, locations = encode_warcinfo(name, self._software), list[WarcLocation]()
        size = len(warcinfo)
        for capture in captures:
            locations.append(WarcLocation(name, size + len(capture.request_member), capture.response.location.length))
            size = locations[-1].offset + locations[-1].length
        records = (chain([capture.request_member], capture.response.member_chunks()) for capture in captures)
        self._files.write_file(name, chain([warcinfo], chain.from_iterable(records)), size)
        return locations

    def sync(self) -> None:
        """Make what was appended survive a power cut. Safe to call from a native thread beside gevent."""
        self._files.sync()

    def close(self) -> None:
        """Store what is left. Later appends fail."""
        self._is_closed = True
        self._files.close()

    def _append_spooled(self, capture: Capture) -> WarcLocation:
        if self._is_closed:
            raise StorageError("the WARC writer is closed")
        with storage_errors(f"archive the body of {capture.url}"):
            if capture.raw_body.size <= LARGEST_SHARED:
                with self._encoding:  # bounds the members in memory
                    return self._files.add(capture.owner, [off_loop(lambda: encode_capture(capture))])[0]
            name, (request, response) = new_file_name(capture.owner), stream_capture(capture)
            opening = encode_warcinfo(name, self._software) + request
            size = self._files.write_file(name, chain([opening], response), capture.raw_body.size)
            self._files.written[capture.owner.crawl_id] += size
            return WarcLocation(name, len(opening), size - len(opening))


def _is_small(capture: Capture) -> bool:
    return capture.raw_body.size <= MOST_IN_MEMORY or capture.revisit is not None


def open_warc_writer(blobs: Blobs, *, rotate_bytes: int, software: str) -> WarcWriter:
    if isinstance(blobs, FolderBlobs):
        return WarcWriter(GrowingFiles(blobs.root, rotate_bytes, software), software)
    assert isinstance(blobs, S3Blobs)
    return WarcWriter(Segments(blobs, rotate_bytes, software), software)


def repair_abandoned(blobs: Blobs) -> None:
    """Cut torn tails off the files of dead writers. An upload is all or nothing, so S3 has none."""
    if isinstance(blobs, FolderBlobs):
        repair_folder(blobs.root)
