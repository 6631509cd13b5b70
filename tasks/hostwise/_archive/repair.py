"""Markers for WARC files that are being written, and the repair of those whose writer died.

A marker is named after its file and its writer. It holds the file's size at its last fsync, so a repair reads only the
tail. A writer holds `flock` on one lock file for all its markers. The kernel drops that lock when the process dies, and
keeps it while the process is only frozen.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import suppress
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
    def __init__(self, root: Path, warc_name: str, writer: str) -> None:
        self.path, self._unowned = root / MARKERS / f"{warc_name}.{writer}", root / MARKERS / warc_name
        FileIO(self.path, "w", opener=private_opener).close()

    def note_synced(self, size: int) -> None:
        with FileIO(self.path, "r+") as file:
            file.write(b"%020d" % size)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def abandon(self) -> None:
        """Leave the file to the next repair."""
        self.path.rename(self._unowned)


class Markers:
    """Those of one writer."""

    def __init__(self, root: Path) -> None:
        self._root, self._writer = root, os.urandom(8).hex()
        self._path = root / MARKERS / f"{self._writer}.lock"
        self._lock: FileIO | None = None

    def new(self, warc_name: str) -> Marker:
        # The folder may have been removed, or a repair took the lock for abandoned in the moment before it was held.
        while not (self._lock and os.fstat(self._lock.fileno()).st_nlink):
            self.close()
            make_folder(self._path.parent)
            self._lock = FileIO(self._path, "w", opener=private_opener)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX)
            except OSError:
                self.close()
                raise
        return Marker(self._root, warc_name, self._writer)

    def close(self) -> None:
        lock, self._lock = self._lock, None
        if lock:
            with lock:
                self._path.unlink(missing_ok=True)


def repair_folder(root: Path) -> None:
    with storage_errors(f"repair the WARC files in {root}"):
        # Markers first: a writer has its lock before it has any.
        markers = list((root / MARKERS).glob("*.warc.gz*"))
        alive = {path.stem for path in (root / MARKERS).glob("*.lock") if _is_held(path)}
        for path in markers:
            stem, _, writer = path.name.partition(".warc.gz")
            if writer.removeprefix(".") not in alive:
                with suppress(FileNotFoundError, PermissionError):  # finished meanwhile, or another user's to repair
                    synced = path.read_bytes()
                    _cut_torn_tail(root / "warc" / f"{stem}.warc.gz", int(synced) if synced.isdigit() else 0)
                    path.unlink()


def _is_held(lock: Path) -> bool:
    """Whether a live writer holds the lock. If none does, the lock file is removed."""
    try:
        with lock.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lock.unlink()
    except (BlockingIOError, PermissionError):
        return True
    except FileNotFoundError:
        pass
    return False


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
