"""Append captures to growing WARC files in a folder."""

import contextlib
import os
import threading
from _thread import RLock
from collections.abc import Iterable, Iterator, Sequence
from io import FileIO
from itertools import accumulate
from pathlib import Path

from hostwise._archive.blobs import make_folder, storage_errors
from hostwise._archive.records import WarcLocation, encode_warcinfo, new_file_name
from hostwise._archive.repair import Marker
from hostwise._archive.threads import off_loop, take
from hostwise._errors import StorageError
from hostwise._permissions import private_opener

_MAX_RETIRED = 8
_MAX_WHOLE_FILES = 16  # being written at once; each holds two descriptors
_STEP = 1024 * 1024
_MOST_UNSYNCED = 64 * _STEP


class _GrowingFile:
    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self.path = root / self.name
        self.size = 0
        self.torn = False
        self._synced = 0
        make_folder(self.path.parent)
        self._marker = Marker(root, self.path.name)
        # Opened now, because a flush that found no free descriptor would put committed records in doubt.
        self._unsynced_folders: list[int] = []
        try:
            for folder in (self.path.parent, self._marker.path.parent):
                self._unsynced_folders.append(os.open(folder, os.O_RDONLY))
            self._file = FileIO(self.path, "a", opener=private_opener)
        except OSError:
            self._close_folders()
            self._marker.remove()
            raise
        self._descriptor = self._file.fileno()

    def write(self, data: bytes) -> None:
        """Write all of `data` or none."""
        try:
            written = os.write(self._descriptor, data)
            while written < len(data):  # A short write gives no cause; the next one does.
                written += os.write(self._descriptor, memoryview(data)[written:])
        except BaseException:
            try:
                os.ftruncate(self._descriptor, self.size)
            except OSError:
                self.torn = True
            raise
        self.size += written

    def write_some(self, pieces: Iterator[bytes]) -> bool:
        """Return whether there were any. Flushing on the way keeps the last fsync, and other files', short."""
        before = self.size
        self.write(take(pieces, _STEP))
        if self.size // _MOST_UNSYNCED > before // _MOST_UNSYNCED:
            os.fsync(self._descriptor)  # Not `sync`: a repair can only start at the end of a record.
        return self.size > before

    def is_deleted(self) -> bool:
        return os.fstat(self._descriptor).st_nlink == 0

    def sync(self) -> None:
        size = self.size
        if size == self._synced:
            return
        os.fsync(self._descriptor)
        self.sync_folders()
        self._synced = size
        with contextlib.suppress(OSError):  # The note only shortens a repair, and a full disk has no room for it.
            self._marker.note_synced(size)

    def sync_folders(self) -> None:
        """The file and its marker survive a power cut only once their folders' entries do."""
        for descriptor in self._unsynced_folders:
            os.fsync(descriptor)
        self._close_folders()

    def close(self) -> None:
        with contextlib.suppress(OSError), contextlib.ExitStack() as finish:
            finish.callback(self._marker.abandon)
            self._close_folders()
            self._file.close()
            if not self.size:
                self.path.unlink(missing_ok=True)
            if not self.torn:  # A marker that stays, here or after an error, hands the file to the next repair.
                self._marker.remove()

    def _close_folders(self) -> None:
        while self._unsynced_folders:
            os.close(self._unsynced_folders.pop())


class GrowingFiles:
    """Appends never wait for the disk: `sync` does every fsync, and closes the files that rotation retired."""

    gather_for = 0.0

    def __init__(self, root: Path, rotate_bytes: int, software: str) -> None:
        self._root = root
        self._rotate_bytes = rotate_bytes
        self._software = software
        self._current: _GrowingFile | None = None
        self._retired: list[_GrowingFile] = []
        self._lost: dict[str, str] = {}
        self._closed = False
        # Native locks, which gevent does not patch: they are shared with a native thread, and no holder yields.
        self._state_lock = RLock()
        self._sync_lock = RLock()
        self._whole_files = threading.Semaphore(_MAX_WHOLE_FILES)

    def add(self, captures: Sequence[tuple[bytes, bytes]]) -> list[WarcLocation]:
        members = [member for pair in captures for member in pair]
        if len(self._retired) >= _MAX_RETIRED:
            self.sync()
        with self._state_lock:
            if self._closed:
                raise StorageError("the WARC writer is closed")
            try:
                file = self._write(records := b"".join(members))
            except OSError as error:
                raise StorageError(f"cannot write a WARC file in {self._root}: {error.strerror or error}") from error
            offsets = list(accumulate(map(len, members), initial=file.size - len(records)))
        return [WarcLocation(file.name, offsets[i], len(members[i])) for i in range(1, len(members), 2)]

    def write_file(self, name: str, pieces: Iterator[bytes], about: int) -> int:
        with self._whole_files, storage_errors(f"write a WARC file in {self._root}"):
            file = _GrowingFile(self._root, name)
            try:
                off_loop(file.sync_folders)  # at once, to hold two descriptors and not four
                while off_loop(lambda: file.write_some(pieces)):
                    pass
                off_loop(file.sync)
                if file.is_deleted():
                    raise StorageError(f"{file.path} was deleted while it was being written")
            except BaseException:
                file.size = 0  # so that closing removes it
                raise
            finally:
                off_loop(file.close)
        return file.size

    def confirm(self, locations: Iterable[WarcLocation], spare: float) -> None:
        with self._state_lock, storage_errors(f"check the WARC file in {self._root}"):
            if self._current and self._current.is_deleted():
                self._lost[self._current.name] = "the file was deleted while it was being written"
                self._retire()
        for location in locations:
            if cause := self._lost.get(location.file):
                raise StorageError(f"records in {self._root / location.file} were lost: {cause}")

    def sync(self) -> None:
        with self._sync_lock:
            with self._state_lock:
                retired, self._retired = self._retired, []
                files = [*retired, self._current] if self._current else retired
            failures = [failure for file in files if (failure := self._sync_file(file))]
            for file in retired:
                file.close()
        if failures:
            raise StorageError(failures[0])

    def close(self) -> None:
        with self._state_lock:
            self._closed = True
            self._retire()
        self.sync()

    def _write(self, records: bytes) -> _GrowingFile:
        file = self._current
        if file is None:
            file = _GrowingFile(self._root, new_file_name())
            records = encode_warcinfo(file.name, self._software) + records
        try:
            file.write(records)
        finally:
            if not file.size:
                file.close()
            else:
                self._current = file
                if file.torn or file.size >= self._rotate_bytes:
                    self._retire()
        return file

    def _retire(self) -> None:
        if self._current:
            self._retired.append(self._current)
            self._current = None

    def _sync_file(self, file: _GrowingFile) -> str | None:
        if file.name in self._lost:
            return None
        try:
            file.sync()
        except OSError as error:
            # The kernel may drop the pages that it failed to write, so a later fsync that passes proves nothing.
            with self._state_lock:
                self._lost[file.name] = cause = error.strerror or str(error)
                file.torn = True
                if file is self._current:
                    self._retire()
            return f"cannot flush {file.path}: {cause}"
        return None
