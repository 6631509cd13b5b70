"""Undoes content codings, never producing much more than it was asked for."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

import brotli
from isal import isal_zlib

from hostwise._net.failures import BrokenResponse
from hostwise._net.limits import MAX_CHAINED_ENCODINGS, MAX_COMPRESSED_MEMBERS

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Each member's decompressor copies the input that it leaves over, so later members get it in slices.
_SLICE = 16 * 1024
_ZSTD_MAGICS = (b"\x28\xb5\x2f\xfd", *(bytes([first]) + b"\x2a\x4d\x18" for first in range(0x50, 0x60)))


def known_codings(header: str) -> list[str]:
    """The codings to undo, outermost first. Servers also put "none" or "utf-8" here, which browsers ignore."""
    codings = [name for part in reversed(header.lower().split(",")) if (name := part.strip()) in _DECODERS]
    if len(codings) > MAX_CHAINED_ENCODINGS:
        raise BrokenResponse(f"more than {MAX_CHAINED_ENCODINGS} chained encodings")
    return codings


def decode(data: bytes, coding: str, limit: int, *, partial: bool = False) -> bytes:
    """Return at most `limit` + 1 bytes, so that the caller sees an excess. `partial` data was cut short on purpose."""
    if not data:
        return b""
    try:
        output, finished = _DECODERS[coding](data, limit + 1)
    except (zlib.error, brotli.error, zstd.ZstdError):
        raise BrokenResponse(f"the {coding} body is corrupt") from None
    if not (finished or partial or len(output) > limit):
        raise BrokenResponse(f"the {coding} body ended early")
    return output


def _members(new: Callable[[], Any], magics: tuple[bytes, ...], data: bytes, room: int) -> tuple[bytes, bool]:
    """Decode streams that follow one another. Whatever else follows a whole stream is ignored."""
    pieces: list[bytes] = []
    position, step = 0, len(data)
    for _ in range(MAX_COMPRESSED_MEMBERS):
        decompressor = new()
        while not decompressor.eof:
            if position == len(data) or room == 0:
                return b"".join(pieces), False
            given = data[position : position + step]
            position += len(given)
            pieces.append(decompressor.decompress(given, room))
            room -= len(pieces[-1])
        position -= len(decompressor.unused_data)
        if not data.startswith(magics, position):
            return b"".join(pieces), True
        step = _SLICE
    raise BrokenResponse(f"more than {MAX_COMPRESSED_MEMBERS} compressed members")


def _gzip(data: bytes, room: int) -> tuple[bytes, bool]:
    # ISA-L is the faster, and decodes the usual body: one whole member. zlib judges all the others.
    decompressor = isal_zlib.decompressobj(31)
    try:
        output = decompressor.decompress(data, room)
    except isal_zlib.error:  # type: ignore[misc]  # its stub declares an instance
        pass
    else:
        if len(output) == room or (decompressor.eof and not decompressor.unused_data):
            return output, decompressor.eof
        del output
    return _members(lambda: zlib.decompressobj(31), (b"\x1f\x8b",), data, room)


def _deflate(data: bytes, room: int) -> tuple[bytes, bool]:
    # RFC 9110 §8.4.1.2: the zlib wrapper belongs there, but some servers leave it out.
    wrapped = data[0] & 0x8F == 8 and int.from_bytes(data[:2]) % 31 == 0
    return _members(lambda: zlib.decompressobj(15 if wrapped else -15), (), data, room)


def _zstd(data: bytes, room: int) -> tuple[bytes, bool]:
    return _members(zstd.ZstdDecompressor, _ZSTD_MAGICS, data, room)


def _brotli(data: bytes, room: int) -> tuple[bytes, bool]:
    decompressor = brotli.Decompressor()
    pieces = []
    # The limit is only a hint that may be doubled, so ask for a little at a time.
    while room > 0 and (piece := decompressor.process(data, output_buffer_limit=256 * 1024)):
        pieces.append(piece[:room])
        room -= len(piece)
        data = b""
        if decompressor.is_finished():
            break
    return b"".join(pieces), decompressor.is_finished()


_DECODERS = {"gzip": _gzip, "x-gzip": _gzip, "deflate": _deflate, "br": _brotli, "zstd": _zstd}
