"""Append captures to growing WARC files in a folder: one for each crawl.

A file is open only while it is written or flushed, so any number of crawls fit a worker's descriptors.
"""

import contextlib
import errno
import functools
import os
import threading
import time
from _thread import RLock
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from hostwise._archive.blobs import make_folder, storage_errors, sync_path
from hostwise._archive.names import Owner, new_file_name
from hostwise._archive.records import WarcLocation, encode_warcinfo
from hostwise._archive.repair import MARKERS, Markers
from hostwise._archive.threads import off_loop, take
from hostwise._errors import StorageError
from hostwise._permissions import private_opener

_MAX_WHOLE_FILES = 16  # being written at once
_STEP = 1024 * 1024
_MOST_UNSYNCED = 64 * _STEP
_LONGEST_IDLE = 3600.0
_NO_DESCRIPTOR = (errno.EMFILE, errno.ENFILE)


class _Tampered(OSError):
    """Someone has deleted the file, or changed its length."""


class _GrowingFile:
    def __init__(self, root: Path, name: str, markers: Markers) -> None:
        self.name, self.path = name, root / name
        self.size = self.synced = 0
        self.began_at = self.grows_until = time.monotonic()
        self.is_torn = False
        make_folder(self.path.parent)
        self._marker = markers.new(self.path.name)

    def write(self, data: bytes) -> None:
        """Write all of `data` or none."""
        flags = os.O_WRONLY | os.O_APPEND
        try:
            descriptor = os.open(self.path, flags) if self.size else private_opener(self.path, flags | os.O_CREAT)
        except FileNotFoundError:
            raise _Tampered("it was deleted while it was being written") from None
        try:
            if os.lseek(descriptor, 0, os.SEEK_END) != self.size:
                self.is_torn = True
                raise _Tampered("its length was changed while it was being written")
            self._append(descriptor, data)
        finally:
            os.close(descriptor)
        self.size += len(data)

    def write_some(self, pieces: Iterator[bytes]) -> bool:
        """Return whether there were any. Flushing on the way keeps the last fsync, and other files', short."""
        before = self.size
        self.write(take(pieces, _STEP))
        if self.size // _MOST_UNSYNCED > before // _MOST_UNSYNCED:
            sync_path(self.path)  # Not `sync`: a repair can only start at the end of a record.
        return self.size > before

    def sync(self) -> None:
        size = self.size
        sync_path(self.path)
        self.synced = size
        with contextlib.suppress(OSError):  # The note only shortens a repair, and a full disk has no room for it.
            self._marker.note_synced(size)

    def finish(self) -> None:
        with contextlib.suppress(OSError):
            if not self.size:
                self.path.unlink(missing_ok=True)
            if self.is_torn:
                self._marker.abandon()
            else:
                self._marker.remove()

    def _append(self, descriptor: int, data: bytes) -> None:
        try:
            written = os.write(descriptor, data)
            while written < len(data):  # A short write gives no cause; the next one does.
                written += os.write(descriptor, memoryview(data)[written:])
        except BaseException:
            try:
                os.ftruncate(descriptor, self.size)
            except OSError:
                self.is_torn = True
            raise


class GrowingFiles:
    """Appends never wait for the disk: `sync` does every fsync, and finishes the files that take no more."""

    gather_for = 0.0

    def __init__(self, root: Path, rotate_bytes: int, software: str) -> None:
        self.written = Counter[str]()
        self._root, self._rotate_bytes, self._software = root, rotate_bytes, software
        self._markers = Markers(root)
        self._growing: dict[str, _GrowingFile] = {}  # by crawl
        self._unfinished: dict[str, _GrowingFile] = {}  # by name
        self._lost: dict[str, str] = {}
        self._closed = False
        # Native locks, which gevent does not patch: they are shared with native threads, and no holder yields.
        self._state_lock = RLock()
        self._sync_lock = RLock()
        self._whole_files = threading.Semaphore(_MAX_WHOLE_FILES)

    def add(self, owner: Owner, captures: Sequence[tuple[bytes, bytes]]) -> list[WarcLocation]:
        members = [member for pair in captures for member in pair]
        with self._state_lock:
            if self._closed:
                raise StorageError("the WARC writer is closed")
            try:
                file = self._write(owner, records := b"".join(members))
            except OSError as error:
                raise StorageError(f"cannot write a WARC file in {self._root}: {error.strerror or error}") from error
            offsets = list(accumulate(map(len, members), initial=file.size - len(records)))
        return [WarcLocation(file.name, offsets[i], len(members[i])) for i in range(1, len(members), 2)]

    def write_file(self, name: str, pieces: Iterator[bytes], about: int) -> int:
        with self._whole_files, storage_errors(f"write a WARC file in {self._root}"):
            with self._state_lock:
                file = _GrowingFile(self._root, name, self._markers)
            try:
                off_loop(self._sync_folders)  # so that a power cut leaves no file without its marker
                while off_loop(lambda: file.write_some(pieces)):
                    pass
                off_loop(file.sync)
                off_loop(self._sync_folders)
            except BaseException:
                file.size = 0  # so that finishing removes it
                raise
            finally:
                off_loop(file.finish)
        return file.size

    def confirm(self, locations: Iterable[WarcLocation], spare: float) -> None:
        for location in locations if self._lost else ():
            if cause := self._lost.get(location.file):
                raise StorageError(f"records in {self._root / location.file} were lost: {cause}")

    def make_durable(self, locations: Sequence[WarcLocation]) -> None:
        files = list(filter(None, map(self._unfinished.get, {location.file for location in locations})))
        off_loop(lambda: self._sync(files))
        self.confirm(locations, 0.0)

    def sync(self) -> None:
        with self._sync_lock:
            with self._state_lock:
                now = time.monotonic()
                self._growing = {id: file for id, file in self._growing.items() if now < file.grows_until}
                files, growing = list(self._unfinished.values()), set(self._growing.values())
            try:
                self._sync(files)
            finally:
                for file in files:
                    if file not in growing and (file.synced == file.size or file.name in self._lost):
                        self._unfinished.pop(file.name).finish()

    def close(self) -> None:
        with self._state_lock:
            self._closed, self._growing = True, {}
        try:
            self.sync()
        finally:
            self._markers.close()

    def _write(self, owner: Owner, records: bytes) -> _GrowingFile:
        file = self._growing.pop(owner.crawl_id, None)
        if file and file.size < self._rotate_bytes and time.monotonic() < file.began_at + owner.grows_for:
            with contextlib.suppress(_Tampered):
                return self._grow(owner, file, records)
        file = _GrowingFile(self._root, new_file_name(owner), self._markers)
        self._unfinished[file.name] = file
        return self._grow(owner, file, encode_warcinfo(file.name, self._software) + records)

    def _grow(self, owner: Owner, file: _GrowingFile, data: bytes) -> _GrowingFile:
        try:
            file.write(data)
        except OSError as error:
            if not file.size:
                self._unfinished.pop(file.name).finish()
            elif not (file.is_torn or isinstance(error, _Tampered)):
                self._growing[owner.crawl_id] = file
            raise
        file.grows_until = min(file.began_at + owner.grows_for, time.monotonic() + _LONGEST_IDLE)
        self._growing[owner.crawl_id] = file
        self.written[owner.crawl_id] += len(data)
        return file

    def _sync(self, files: Iterable[_GrowingFile]) -> None:
        """If no descriptor is free, the file's data is still sound, and it is flushed the next time."""
        dirty, failures = [file for file in files if file.synced < file.size and file.name not in self._lost], []
        sync_folders = functools.cache(self._sync_folders)  # once for all the new files
        for file in dirty:
            try:
                if not file.synced:
                    sync_folders()
                file.sync()
            except FileNotFoundError:
                file.synced = file.size  # it has been erased, or has expired
            except OSError as error:
                if error.errno not in _NO_DESCRIPTOR:
                    self._give_up(file, error.strerror or str(error))
                failures.append((file, error))
        for file, failure in failures:
            raise StorageError(f"cannot flush {file.path}: {failure.strerror or failure}") from failure

    def _give_up(self, file: _GrowingFile, cause: str) -> None:
        """The kernel may drop the pages that it failed to write, so a later fsync that passes proves nothing."""
        with self._state_lock:
            self._lost[file.name], file.is_torn = cause, True
            self._growing = {id: other for id, other in self._growing.items() if other is not file}

    def _sync_folders(self) -> None:
        for folder in (MARKERS, "warc"):
            sync_path(self._root / folder)
