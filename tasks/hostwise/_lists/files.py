"""Open a user's file or standard input, and unpack it."""

import bz2
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from hostwise._errors import UsageError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Kind = Literal["text", "workbook", "parquet"]

BLOCK = 64 * 1024

_PEEKED = 4096
_MOST_LAYERS = 3
_UNPACKERS: dict[bytes | tuple[bytes, ...], Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_DAMAGE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error, zstd.ZstdError)


@contextmanager
def explaining_errors(name: str) -> Iterator[None]:
    """Whatever goes wrong in reading the file becomes a `UsageError` that names it."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None
    except _DAMAGE as error:
        raise UsageError(f"{name} is damaged or incomplete, and cannot be unpacked: {error}") from error
    except UnicodeError as error:
        raise UsageError(f"{name} cannot be read in this encoding: {error}") from None
    except FileNotFoundError as error:
        if "://" in name:
            raise UsageError("this must be a file, not a URL: download it first, or pipe it in") from error
        raise UsageError(f"{name} does not exist: check the path") from error
    except IsADirectoryError as error:
        raise UsageError(f"{name} is a folder: name a file in it") from error
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror or error}") from error


@contextmanager
def unpacked(source: str) -> Iterator[tuple[Kind, str, Any]]:
    """What the file holds, its name inside any archive, and its bytes. `-` is standard input.

    The first bytes tell the format, not the name. Only text may be a stream that cannot seek.
    """
    with ExitStack() as stack:
        name = source
        stream: Any = sys.stdin.buffer if source == "-" else stack.enter_context(Path(source).open("rb"))
        for _ in range(_MOST_LAYERS + 1):
            start, stream = _peek(stream)
            if unpack := next((opener for magic, opener in _UNPACKERS.items() if start.startswith(magic)), None):
                name, stream = Path(name).stem, stack.enter_context(unpack(stream))
            elif start.startswith(b"PAR1\x15"):
                yield "parquet", name, _seekable(stream, stack)
                return
            elif start.startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(stream := _seekable(stream, stack)))
                if "xl/workbook.xml" in archive.namelist():
                    yield "workbook", name, stream
                    return
                name, stream = _only_member(archive)
            else:
                yield "text", name, stream
                return
        raise UsageError(f"it is packed more than {_MOST_LAYERS} times over: unpack it first")


def as_stream(blocks: Iterator[bytes]) -> "io.BufferedReader[_Blocks]":
    return io.BufferedReader(_Blocks(filter(None, blocks)), BLOCK)


def _peek(stream: io.BufferedIOBase) -> tuple[bytes, io.BufferedIOBase]:
    """The first bytes, and the whole stream. A pipe cannot seek, and its own `peek` may return a single byte."""
    start = stream.read(_PEEKED)
    return start, as_stream(chain([start], iter(partial(stream.read1, BLOCK), b"")))


def _seekable(stream: io.BufferedIOBase, stack: ExitStack) -> Any:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (the stack closes it)
    shutil.copyfileobj(stream, copy)
    return copy


def _only_member(archive: zipfile.ZipFile) -> tuple[str, Any]:
    files = [name for name in archive.namelist() if not name.endswith(("/", ".DS_Store")) and "__MACOSX/" not in name]
    if len(files) != 1:
        raise UsageError(
            f"this zip archive holds {len(files)} files, not one list: unpack it, or save a document as .xlsx or CSV"
        )
    try:
        return files[0], archive.open(files[0])
    except RuntimeError as error:  # a password, or an unusual method
        raise UsageError(f"this zip archive cannot be opened: {error}") from None


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._block = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._block.readinto(buffer):
            return size
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.readinto(buffer)
