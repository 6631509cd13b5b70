"""Bytes that are hashed as they arrive, and go to disk once they are many."""

import os
import tempfile
from collections.abc import Iterator
from hashlib import sha1
from typing import IO

MOST_IN_MEMORY = 256 * 1024
CHUNK = 64 * 1024


class Spool:
    """The file has no name, so it goes when the spool is closed, collected, or its process killed."""

    __slots__ = ("_file", "_folder", "_hash", "_memory", "size")

    def __init__(self, data: bytes = b"", *, folder: str | None = None) -> None:
        self.size = len(data)
        self._memory: bytes | bytearray = data
        self._hash = sha1(data, usedforsecurity=False)
        self._folder = folder
        self._file: IO[bytes] | None = None

    def write(self, data: bytes) -> None:
        self._hash.update(data)
        self.size += len(data)
        if self._file is None and self.size > MOST_IN_MEMORY:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115 (`close` closes it)
            self._file.write(self._memory)
            self._memory = b""
        if self._file is not None:
            self._file.write(data)
        elif isinstance(self._memory, bytearray):
            self._memory += data
        else:
            self._memory = bytearray(self._memory) + data if self._memory else data

    def sha1(self) -> bytes:
        return self._hash.digest()

    def in_memory(self) -> bytes | None:
        """All the bytes, unless they are on disk."""
        return bytes(self._memory) if self._file is None else None

    def chunks(self) -> Iterator[bytes]:
        """Any number of readers may be under way at once."""
        if self._file is None:
            yield bytes(self._memory)
            return
        self._file.flush()
        for offset in range(0, self.size, CHUNK):
            yield os.pread(self._file.fileno(), CHUNK, offset)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
