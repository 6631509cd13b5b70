"""Bytes that are hashed as they arrive, and go to disk once they are many."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha1
from pathlib import Path
from typing import IO

from hostwise._permissions import make_private_folders

MOST_IN_MEMORY = 256 * 1024
CHUNK = 64 * 1024


class Spool:
    """The file has no name, so it goes when the spool is closed, collected, or its process killed."""

    __slots__ = ("_file", "_hash", "_memory", "folder", "size")

    def __init__(self, data: bytes = b"", *, folder: str | None = None) -> None:
        self.size = len(data)
        self._memory: bytes | bytearray = data
        self._hash = sha1(data, usedforsecurity=False)
        self.folder = folder
        self._file: IO[bytes] | None = None

    def write(self, data: bytes) -> None:
        """Raises OSError if the disk is full, and never leaves that for a reader to find."""
        self._hash.update(data)
        self.size += len(data)
        if self._file is None and self.size > MOST_IN_MEMORY:
            if self.folder is not None:
                make_private_folders(Path(self.folder))
            self._file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115 (`close` closes it)
            self._file.write(self._memory)
            self._memory = b""
        if self._file is not None:
            self._file.write(data)
            self._file.flush()
        elif isinstance(self._memory, bytearray):
            self._memory += data
        else:
            self._memory = bytearray(self._memory) + data if self._memory else data

    def sha1(self) -> bytes:
        return self._hash.digest()

    def in_memory(self) -> bytes | None:
        """All the bytes, unless they are on disk."""
        if self._file is not None:
            return None
        self._memory = bytes(self._memory)
        return self._memory

    def chunks(self) -> Iterator[bytes]:
        """Any number of readers may be under way at once."""
        if self._file is None:
            yield bytes(self._memory)
            return
        for offset in range(0, self.size, CHUNK):
            yield os.pread(self._file.fileno(), CHUNK, offset)

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # it tries once more to write what a full disk refused
                self._file.close()
