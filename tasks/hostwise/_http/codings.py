"""Undoes content codings (RFC 9110 §8.4) piece by piece, so that no body is ever whole in memory."""

import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

import brotli
from isal import igzip_lib

from hostwise._errors import HostwiseError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_CHAINED_CODINGS = 5
MAX_MEMBERS = 100_000  # gzip members or zstd frames in one body
PIECE = 256 * 1024
# To yield its first N bytes, a compressed stream may need somewhat more than N: zstd decodes by blocks of 128 KiB.
COMPRESSION_SLACK = 256 * 1024
GZIP_MAGIC = b"\x1f\x8b"

# ISA-L loses its place in a gzip header that comes in parts, so a member starts with at least this much.
_MEMBER_START = 4096
# A member's decompressor copies the input that it leaves over, which must not be much.
_SLICE = 64 * 1024
_ZSTD_MAGICS = (b"\x28\xb5\x2f\xfd", *(bytes([first]) + b"\x2a\x4d\x18" for first in range(0x50, 0x60)))
_GZIP_TYPES = frozenset(
    "application/" + name
    for name in ("gzip", "x-gzip", "x-gunzip", "gzipped", "gzip-compressed", "x-gzip-compressed", "x-tgz", "tar+gzip")
)
_PAGE_TYPES = frozenset({"text/html", "application/xhtml+xml"})


class CorruptBody(HostwiseError):
    """The body is not what its Content-Encoding says, or ends early."""


class BodyOverLimit(HostwiseError):
    """The decoded body is longer than its reader allows."""


def known_codings(header: str) -> list[str]:
    """The codings to undo, outermost first. Servers also put "none" or "utf-8" here, which browsers ignore."""
    codings = [name for part in reversed(header.lower().split(",")) if (name := part.strip()) in _DECODERS]
    if len(codings) > MAX_CHAINED_CODINGS:
        raise CorruptBody(f"more than {MAX_CHAINED_CODINGS} chained encodings")
    return codings


def decoded(chunks: Iterable[bytes], content_encoding: str, limit: int | None = None) -> Iterator[bytes]:
    """Yield the body in pieces of bounded size. Past `limit` bytes, all of which are yielded, raise BodyOverLimit."""
    pieces = iter(chunks)
    for position, coding in enumerate(known_codings(content_encoding)):
        if position and limit is not None:  # a middle layer can be a bomb too
            pieces = _capped(pieces, limit + COMPRESSION_SLACK)
        pieces = _undone(pieces, coding)
    return pieces if limit is None else _capped(pieces, limit)


def content_coding(url: str, headers: Mapping[str, str], first_chunk: bytes) -> str:
    """The Content-Encoding to undo. There is none if it only describes the file, as it often does for `tool.tar.gz`."""
    header = headers.get("content-encoding", "")
    if header.strip().lower() not in ("gzip", "x-gzip"):
        return header
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type in _PAGE_TYPES:
        return header
    if media_type not in _GZIP_TYPES and not urlsplit(url).path.lower().endswith((".gz", ".tgz")):
        return header
    with suppress(CorruptBody):
        if next(decoded([first_chunk], header), b"").startswith(GZIP_MAGIC):
            return header  # the server packed the packed file once more
    return ""


def _capped(pieces: Iterator[bytes], limit: int) -> Iterator[bytes]:
    room = limit
    for piece in pieces:
        if len(piece) > room:
            yield piece[:room]
            raise BodyOverLimit(f"the body is larger than {limit} bytes once decoded")
        room -= len(piece)
        yield piece


def _undone(chunks: Iterator[bytes], coding: str) -> Iterator[bytes]:
    slices = (chunk[start : start + _SLICE] for chunk in chunks for start in range(0, len(chunk), _SLICE))
    try:
        if start := _at_least(_MEMBER_START, b"", slices):
            yield from filter(None, _DECODERS[coding](start, slices))
    except (zlib.error, igzip_lib.IsalError, brotli.error, zstd.ZstdError):  # type: ignore[misc]  # isal's stub
        raise CorruptBody(f"the {coding} body is corrupt") from None
    except EOFError:
        raise CorruptBody(f"the {coding} body ended early") from None


def _at_least(size: int, data: bytes, rest: Iterator[bytes]) -> bytes:
    while len(data) < size and (more := next(rest, b"")):
        data += more
    return data


def _members(new: Callable[[], Any], magics: tuple[bytes, ...], data: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    """Decode streams that follow one another. Whatever else follows a whole stream is ignored."""
    for _ in range(MAX_MEMBERS):
        decompressor = new()
        yield (piece := decompressor.decompress(data, PIECE))
        while not decompressor.eof:
            # A decompressor may hold output back although it has taken all its input.
            data = b"" if piece or not decompressor.needs_input else next(rest, b"")
            if not (data or piece) and decompressor.needs_input:
                raise EOFError
            yield (piece := decompressor.decompress(data, PIECE))
        data = _at_least(_MEMBER_START, decompressor.unused_data, rest)
        if not data.startswith(magics):
            return
    raise CorruptBody(f"more than {MAX_MEMBERS} compressed members")


def _deflate(start: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    # RFC 9110 §8.4.1.2: the zlib wrapper belongs there, but some servers leave it out.
    wrapped = start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0
    decompressor = zlib.decompressobj(15 if wrapped else -15)
    for data in chain([start], rest):
        yield (piece := decompressor.decompress(data, PIECE))
        while len(piece) == PIECE and not decompressor.eof:
            yield (piece := decompressor.decompress(decompressor.unconsumed_tail, PIECE))
        if decompressor.eof:
            return
    raise EOFError


def _brotli(start: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    decompressor = brotli.Decompressor()
    for data in chain([start], rest):
        yield (piece := decompressor.process(data, output_buffer_limit=PIECE))
        while piece and not decompressor.is_finished():
            yield (piece := decompressor.process(b"", output_buffer_limit=PIECE))
        if decompressor.is_finished():
            return
    raise EOFError


_gzip = partial(_members, partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP), (GZIP_MAGIC,))
_DECODERS: dict[str, Callable[[bytes, Iterator[bytes]], Iterator[bytes]]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": partial(_members, zstd.ZstdDecompressor, _ZSTD_MAGICS),
}
