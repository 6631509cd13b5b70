"""Where a worker's captures go: growing files in a folder, or small segments in an object store."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from hostwise._warc.blobs import Blobs, FolderBlobs
from hostwise._warc.folder import FolderWarcWriter
from hostwise._warc.records import Capture, WarcLocation
from hostwise._warc.repair import repair_folder
from hostwise._warc.segments import SegmentWarcWriter

__all__ = ["WarcLocation", "WarcWriter", "open_warc_writer", "repair_abandoned"]


class WarcWriter(Protocol):
    """One writer serves all the greenlets or threads of a process. Every failure is a `StorageError`."""

    def append(self, captures: Sequence[Capture]) -> list[WarcLocation]:
        """Add the captures' records, and return where each one's response or revisit is."""

    def confirm(self, locations: Iterable[WarcLocation]) -> None:
        """Return once another process can read these records. Raise if any of them was lost."""

    def sync(self) -> None:
        """Make what was appended survive a power cut. Safe to call from a native thread beside gevent."""

    def close(self) -> None:
        """Store what is left. Later appends fail."""


def open_warc_writer(blobs: Blobs, *, rotate_bytes: int, software: str) -> WarcWriter:
    if isinstance(blobs, FolderBlobs):
        return FolderWarcWriter(blobs.root, rotate_bytes, software)
    return SegmentWarcWriter(blobs, rotate_bytes, software)


def repair_abandoned(blobs: Blobs) -> None:
    """Cut torn tails off the files of dead writers. An upload is all or nothing, so S3 has none."""
    if isinstance(blobs, FolderBlobs):
        repair_folder(blobs.root)
