"""The numbered lines of a file or of standard input, unpacked and decoded, in bounded memory."""

import contextlib
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from hostwise._errors import UsageError
from hostwise._lists.text_files import OR_WINDOWS_1252, SNIFFED_BYTES, detect_encoding, unreadable

MAX_LINE_LENGTH = 128 * 1024  # characters; also the csv module's limit for a cell

Line = tuple[int, str]


def name_of(source: str) -> str:
    return "standard input" if source == "-" else source


def read_lines(source: str) -> Iterator[Line]:
    """Yield lines without their ends. One that is too long is cut to `MAX_LINE_LENGTH + 1` characters."""
    name, number = name_of(source), 0
    try:
        with _open(source) as raw:
            start, stream = _peek(raw)
            if start.startswith(b"\x1f\x8b"):
                start, stream = _peek(gzip.GzipFile(fileobj=stream))
            readline = io.TextIOWrapper(stream, detect_encoding(start, name), OR_WINDOWS_1252).readline
            while line := readline(MAX_LINE_LENGTH + 1):
                number += 1
                rest = line
                while len(rest) > MAX_LINE_LENGTH and rest[-1] != "\n":
                    rest = readline(MAX_LINE_LENGTH + 1)
                # Joined files keep their byte order marks, and DOS tools end a file with Ctrl-Z.
                yield number, line.strip("\n\ufeff\x1a") if rest is line else line
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UsageError(f"{name} is a damaged or incomplete gzip file after line {number}: {error}") from error
    except OSError as error:
        if isinstance(error, FileNotFoundError) and "://" in source:
            raise UsageError("the URL list must be a file, not a URL: download it first, or pipe it in") from error
        raise unreadable(name, error) from error


def _open(source: str) -> contextlib.AbstractContextManager[io.BufferedIOBase]:
    if source == "-":
        return contextlib.nullcontext(cast(io.BufferedIOBase, sys.stdin.buffer))
    return Path(source).open("rb")


def _peek(stream: io.BufferedIOBase) -> tuple[bytes, "io.BufferedReader[_Rewound]"]:
    """A pipe cannot seek, and its own `peek` may return a single byte."""
    start = stream.read(SNIFFED_BYTES)
    return start, io.BufferedReader(_Rewound(start, stream), 64 * 1024)


class _Rewound(io.RawIOBase):
    def __init__(self, start: bytes, rest: io.BufferedIOBase) -> None:
        self._start = io.BytesIO(start)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._start.readinto(buffer) or self._rest.readinto1(buffer)
