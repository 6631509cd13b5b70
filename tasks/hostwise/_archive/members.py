"""Gzip members, made and read in bounded pieces. Each WARC record is one."""

import struct
from collections.abc import Iterable, Iterator

from isal import igzip_lib, isal_zlib

MAGIC = b"\x1f\x8b\x08"
# On HTML, level 1 is as small as level 2, and level 3 saves 3% for three times the CPU. Level 0 builds no Huffman
# tables, which is most of what a record of a few hundred bytes costs.
PAGE_LEVEL = 1
SMALL_LEVEL = 0

_GZIP = 31  # zlib's `wbits` for a gzip wrapper
_HEADER = MAGIC + b"\0\0\0\0\0\0\xff"  # RFC 1952 §2.3: no flags, no time, any system
_BLOCK_HEADER = struct.Struct("<BHH")  # RFC 1951 §3.2.4: whether it is the last, its length, and that inverted
_BLOCK = 32 * 1024
_MOST_INFLATED = 256 * 1024


class BadMember(ValueError):
    """The bytes are torn or damaged."""


def deflate(data: bytes, level: int = PAGE_LEVEL) -> bytes:
    return igzip_lib.compress(data, level, igzip_lib.COMP_GZIP, igzip_lib.MEM_LEVEL_SMALL)


def deflated(chunks: Iterable[bytes]) -> Iterator[bytes]:
    deflater = isal_zlib.compressobj(PAGE_LEVEL, wbits=_GZIP)
    yield from map(deflater.compress, chunks)
    yield deflater.flush()


def stored(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A member that is not compressed. ISA-L has no such level, and zlib's costs more than ISA-L's compression."""
    yield _HEADER
    checksum = size = 0
    for chunk in chunks:
        checksum, size = isal_zlib.crc32(chunk, checksum), size + len(chunk)
        for start in range(0, len(chunk), _BLOCK):
            block = chunk[start : start + _BLOCK]
            yield _BLOCK_HEADER.pack(False, len(block), len(block) ^ 0xFFFF) + block
    yield _BLOCK_HEADER.pack(True, 0, 0xFFFF) + struct.pack("<II", checksum, size % 2**32)


class Inflation:
    """Iterates over the content of the member that `chunks` start with. Afterwards, `length` is that member's."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self.length = 0

    def __iter__(self) -> Iterator[bytes]:
        inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
        while not inflater.eof:
            chunk = next(self._chunks, None) if inflater.needs_input else b""
            if chunk is None:
                raise BadMember("it ends early")
            self.length += len(chunk)
            try:
                yield inflater.decompress(chunk, _MOST_INFLATED)
            except igzip_lib.IsalError as error:  # type: ignore[misc]  # its stub declares an instance
                raise BadMember(str(error)) from None
        self.length -= len(inflater.unused_data)
