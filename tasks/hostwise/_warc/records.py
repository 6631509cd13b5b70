"""WARC 1.1 records as bytes, each a gzip member of its own. This runs once a page, so it is written for speed."""

import functools
import os
import random
import string
import time
from dataclasses import dataclass
from hashlib import sha1
from typing import NamedTuple, cast
from urllib.parse import quote

from isal import igzip_lib, isal_zlib

from hostwise._warc.http_heads import stored_request_head, stored_response_head


@dataclass(frozen=True, slots=True)
class Revisit:
    not_modified: bool  # True for a 304; False for a body with the same digest as before
    original_at: float
    original_digest: str


@dataclass(slots=True)
class Capture:
    url: str
    at: float  # seconds since the epoch
    request_head: bytes
    response_head: bytes  # as received
    raw_body: bytes  # de-chunked, still content-encoded
    address: str | None
    digest: str  # payload_digest(raw_body)
    revisit: Revisit | None = None


class WarcLocation(NamedTuple):
    """The gzip member that holds a response or revisit record."""

    file: str
    offset: int
    length: int


GZIP = 31  # zlib's `wbits` for a gzip wrapper
BadGzip = cast(type[Exception], isal_zlib.error)  # isal's stub declares an instance
# On HTML, level 1 is as small as level 2, and level 3 saves 3% for three times the CPU. Level 0 builds no Huffman
# tables, which is most of what a record of a few hundred bytes costs.
_PAGE_LEVEL = 1
_SMALL_LEVEL = 0

_RECORD = b"WARC/1.1\r\n%bContent-Length: %d\r\n\r\n%b%b\r\n\r\n"
_REQUEST = (
    b"WARC-Type: request\r\nWARC-Record-ID: %b\r\n%bWARC-Concurrent-To: %b\r\n"
    b"Content-Type: application/http; msgtype=request\r\n"
)
_RESPONSE = b"WARC-Type: %b\r\nWARC-Record-ID: %b\r\n%bWARC-Payload-Digest: %b\r\n"
_HOLDS_HTTP = b"Content-Type: application/http; msgtype=response\r\n"
_REVISIT = (
    b"WARC-Profile: http://netpreserve.org/warc/1.1/revisit/%b\r\n"
    b"WARC-Refers-To-Target-URI: %b\r\nWARC-Refers-To-Date: %b\r\n"
)
_WARCINFO = (
    b"WARC-Type: warcinfo\r\nWARC-Record-ID: %b\r\nWARC-Date: %b\r\nWARC-Filename: %b\r\n"
    b"Content-Type: application/warc-fields\r\n"
)
_VISIBLE = (string.ascii_letters + string.digits + string.punctuation).encode()
_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)


def payload_digest(raw_body: bytes) -> str:
    return "sha1:" + _base32(sha1(raw_body, usedforsecurity=False).digest()).decode()


def new_file_name() -> str:
    """Sorts by time, and is unique across a fleet whose clocks disagree."""
    return f"warc/hostwise-{time.strftime('%Y%m%d%H%M%S', time.gmtime())}-{os.urandom(8).hex()}.warc.gz"


def encode_warcinfo(file_name: str, software: str) -> bytes:
    fields = _WARCINFO % (_record_id(), _date(int(time.time())), _token(file_name.rpartition("/")[2]))
    block = (
        f"software: {' '.join(software.split())}\r\nformat: WARC File Format 1.1\r\n"
        "conformsTo: http://iipc.github.io/warc-specifications/specifications/warc-format/warc-1.1/\r\n"
    )
    return _small_member(fields, block.encode())


def encode_capture(capture: Capture) -> tuple[bytes, bytes]:
    """Return the request's member, and the response's or the revisit's."""
    url, body, revisit = _token(capture.url), capture.raw_body, capture.revisit
    shared = b"WARC-Date: %b\r\nWARC-Target-URI: %b\r\n" % (_date(int(capture.at)), url)
    if capture.address:
        shared += b"WARC-IP-Address: %b\r\n" % _token(capture.address)
    response_id = _record_id()
    fields = _REQUEST % (_record_id(), shared, response_id)
    request = _small_member(fields, stored_request_head(capture.request_head))

    if revisit is None:
        # A block digest would hash the body a second time. The head has gzip's checksum.
        fields = _RESPONSE % (b"response", response_id, shared, _token(capture.digest)) + _HOLDS_HTTP
        return request, _member(fields, stored_response_head(capture.response_head, len(body)), body, _PAGE_LEVEL)

    # WARC 1.1 §6.7: under both profiles the payload is the original's, and so is its digest.
    profile = b"server-not-modified" if revisit.not_modified else b"identical-payload-digest"
    fields = _RESPONSE % (b"revisit", response_id, shared, _token(revisit.original_digest))
    fields += _REVISIT % (profile, url, _date(int(revisit.original_at)))
    if revisit.not_modified:
        # The block stays empty. Given the 304's own head, pywb replays an empty 304 in place of the page.
        return request, _small_member(fields, b"")
    head = stored_response_head(capture.response_head, len(body) or None)
    return request, _small_member(fields + _HOLDS_HTTP, head)


def _small_member(fields: bytes, block: bytes) -> bytes:
    digest = _base32(sha1(block, usedforsecurity=False).digest())
    return _member(b"%bWARC-Block-Digest: sha1:%b\r\n" % (fields, digest), block, b"", _SMALL_LEVEL)


def _member(fields: bytes, head: bytes, body: bytes, level: int) -> bytes:
    record = _RECORD % (fields, len(head) + len(body), head, body)
    return igzip_lib.compress(record, level, igzip_lib.COMP_GZIP, igzip_lib.MEM_LEVEL_SMALL)


def _token(text: str) -> bytes:
    """Percent-encode whatever could end a WARC header or start another."""
    raw = text.encode("utf-8", "surrogatepass")
    return quote(raw, safe=_VISIBLE).encode() if raw.translate(None, _VISIBLE) else raw


def _record_id() -> bytes:
    """A version 4 UUID (RFC 9562 §5.4), without the uuid module's system call."""
    digits = b"%030x" % _random.getrandbits(120)
    return b"<urn:uuid:%b-%b-4%b-a%b-%b>" % (digits[:8], digits[8:12], digits[12:15], digits[15:18], digits[18:])


@functools.lru_cache(maxsize=64)
def _date(second: int) -> bytes:
    """Whole seconds, so that a revisit names its original exactly even if that time was stored less finely."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second)).encode()


# Each step halves the groups of bits and moves every upper half up, until each 5 bits have a byte to themselves.
_SPREAD = [
    (sum(((1 << 5 * half) - 1) << (16 * half * group + 5 * half) for group in range(16 // half)), 3 * half)
    for half in (16, 8, 4, 2, 1)
]
_BASE32 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567" * 8


def _base32(digest: bytes) -> bytes:
    """`base64.b32encode` for 20 bytes. That one loops in Python, and a page needs two digests."""
    bits = int.from_bytes(digest)
    for upper_halves, shift in _SPREAD:
        upper = bits & upper_halves
        bits = (bits ^ upper) | (upper << shift)
    return bits.to_bytes(32).translate(_BASE32)
