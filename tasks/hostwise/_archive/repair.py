"""Markers for WARC files that are being written, and the repair of those whose writer died.

A writer holds `flock` on a marker named after its file. The kernel drops the lock when the process dies, and keeps it
while the process is only frozen. The marker holds the file's size at its last fsync, so a repair reads only the tail.
"""

import fcntl
import os
from collections.abc import Iterator
from io import FileIO
from pathlib import Path
from typing import BinaryIO

from hostwise._archive.blobs import make_folder, storage_errors
from hostwise._archive.members import BadMember, Inflation
from hostwise._permissions import private_opener

MARKERS = ".writing"
_CHUNK = 16 * 1024
_CAPTURE_ENDS = (b"WARC/1.1\r\nWARC-Type: response", b"WARC/1.1\r\nWARC-Type: revisit")


class Marker:
    def __init__(self, root: Path, warc_name: str) -> None:
        self.path = root / MARKERS / warc_name
        make_folder(self.path.parent)
        while True:
            self._file = FileIO(self.path, "w", opener=private_opener)
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX)
            except OSError:
                self.remove()
                raise
            if os.fstat(self._file.fileno()).st_nlink:
                return
            self._file.close()  # A repair took it for abandoned in the moment before it was locked.

    def note_synced(self, size: int) -> None:
        os.pwrite(self._file.fileno(), b"%020d" % size, 0)

    def remove(self) -> None:
        with self._file:
            self.path.unlink(missing_ok=True)

    def abandon(self) -> None:
        """Leave the file to the next repair."""
        self._file.close()


def repair_folder(root: Path) -> None:
    with storage_errors(f"repair the WARC files in {root}"):
        for path in (root / MARKERS).glob("*.warc.gz"):
            try:
                marker = path.open("r+b")
            except (FileNotFoundError, PermissionError):  # finished meanwhile, or another user's to repair
                continue
            with marker:
                try:
                    fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                if os.fstat(marker.fileno()).st_nlink:
                    synced = marker.read(20)
                    _cut_torn_tail(root / "warc" / path.name, int(synced) if synced.isdigit() else 0)
                    path.unlink(missing_ok=True)


def _cut_torn_tail(path: Path, synced: int) -> None:
    if not path.exists():
        return
    with path.open("r+b") as file:
        whole = file.seek(synced if synced <= path.stat().st_size else 0)
        for opening, end in _whole_members(file):
            if opening.startswith(_CAPTURE_ENDS):  # A request without its response goes too.
                whole = end
        file.truncate(whole)
        os.fsync(file.fileno())
    if not whole:
        path.unlink()


def _whole_members(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield the first bytes and the end offset of each gzip member, up to the first that is torn or damaged."""
    while True:
        start, opening = file.tell(), b""
        member = Inflation(iter(lambda: file.read(_CHUNK), b""))
        try:
            for piece in member:
                opening += piece[: 64 - len(opening)]
        except BadMember:
            return
        yield opening, file.seek(start + member.length)
