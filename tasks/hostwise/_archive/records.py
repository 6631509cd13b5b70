"""WARC 1.1 records as bytes, each a gzip member of its own. This runs once a page, so it is written for speed."""

import functools
import os
import random
import re
import string
import time
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha1
from itertools import chain
from typing import NamedTuple
from urllib.parse import quote

from hostwise._archive import members
from hostwise._archive.http_heads import stored_request_head, stored_response_head
from hostwise._archive.names import Owner
from hostwise._http.spool import Spool

# A revisit's profile says how the page is known to be unchanged. WARC 1.1 §6.7 allows profiles of one's own.
NOT_MODIFIED = b"http://netpreserve.org/warc/1.1/revisit/server-not-modified"
SAME_DIGEST = b"http://netpreserve.org/warc/1.1/revisit/identical-payload-digest"
SAME_FINGERPRINT = b"urn:hostwise:revisit:identical-fingerprint"
ORIGINAL_FIELD = "Hostwise-Refers-To"  # the original's file, offset and length


@dataclass(frozen=True, slots=True)
class Revisit:
    profile: bytes
    original_at: float
    original_digest: str
    original: tuple[str, int, int]


@dataclass(slots=True)
class Capture:
    owner: Owner
    url: str
    at: float  # when the fetch began, in seconds since the epoch
    request_head: bytes
    response_head: bytes  # as received
    raw_body: Spool  # de-chunked, still content-encoded
    address: str | None
    digest: str  # payload_digest(raw_body)
    revisit: Revisit | None = None
    request_body: bytes | None = None
    method: str = "GET"
    is_truncated: bool = False  # only the start of the body was read
    may_be_cut: bool = False  # the connection ended, and nothing shows that the body had


class WarcLocation(NamedTuple):
    """The gzip member that holds a response or revisit record."""

    file: str
    offset: int
    length: int


_OPENING = b"WARC/1.1\r\n%bContent-Length: %d\r\n\r\n%b"
_END = b"\r\n\r\n"
_TRUNCATED = b"WARC-Truncated: length\r\n"
_DISCONNECTED = b"WARC-Truncated: disconnect\r\n"
_REQUEST = (
    b"WARC-Type: request\r\nWARC-Record-ID: %b\r\n%bWARC-Concurrent-To: %b\r\n"
    b"Content-Type: application/http; msgtype=request\r\n"
)
_RESPONSE = b"WARC-Type: %b\r\nWARC-Record-ID: %b\r\n%bWARC-Payload-Digest: %b\r\n"
_HOLDS_HTTP = b"Content-Type: application/http; msgtype=response\r\n"
_REVISIT = b"WARC-Profile: %b\r\nWARC-Refers-To-Target-URI: %b\r\nWARC-Refers-To-Date: %b\r\n%b: %b %d %d\r\n"
_WARCINFO = (
    b"WARC-Type: warcinfo\r\nWARC-Record-ID: %b\r\nWARC-Date: %b\r\nWARC-Filename: %b\r\n"
    b"Content-Type: application/warc-fields\r\n"
)
_PACKED = re.compile(
    rb"\ncontent-(?:encoding:[ \t]*(?:(?:x-)?gzip|deflate|br|zstd)|type:[ \t]*(?:"
    rb"image/(?:jpeg|png|gif|webp|avif|heic|jxl)|video/|audio/(?!(?:x-)?wav)|font/woff"
    rb"|application/(?:x-)?(?:g?zip|zstd|xz|bzip2|7z-compressed)))"
)
_VISIBLE = (string.ascii_letters + string.digits + string.punctuation).encode()
_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)


def payload_digest(raw_body: Spool) -> str:
    return "sha1:" + _base32(raw_body.sha1()).decode()


def encode_warcinfo(file_name: str, software: str) -> bytes:
    fields = _WARCINFO % (_record_id(), _date(int(time.time())), _token(file_name.rpartition("/")[2]))
    block = (
        f"software: {' '.join(software.split())}\r\nformat: WARC File Format 1.1\r\n"
        "conformsTo: http://iipc.github.io/warc-specifications/specifications/warc-format/warc-1.1/\r\n"
    )
    return _small_member(fields, block.encode())


def encode_capture(capture: Capture) -> tuple[bytes, bytes]:
    """Return the request's member, and the response's or the revisit's."""
    request, response = stream_capture(capture)
    return request, b"".join(response)


def stream_capture(capture: Capture) -> tuple[bytes, Iterable[bytes]]:
    """As `encode_capture`, with the second member in pieces. A body on disk is read as they are taken."""
    url = _token(capture.url)
    shared = b"WARC-Date: %b\r\nWARC-Target-URI: %b\r\n" % (_date(int(capture.at)), url)
    if capture.address:
        shared += b"WARC-IP-Address: %b\r\n" % _token(capture.address)
    response_id = _record_id()
    sent = stored_request_head(capture.request_head) + (capture.request_body or b"")
    request = _small_member(_REQUEST % (_record_id(), shared, response_id), sent)
    if revisit := capture.revisit:
        # WARC 1.1 §6.7: under both profiles the payload is the original's, and so is its digest.
        fields = _RESPONSE % (b"revisit", response_id, shared, _token(revisit.original_digest))
        return request, [_revisit_member(capture, revisit, fields)]
    # A block digest would hash the body a second time. The head has gzip's checksum.
    fields = _RESPONSE % (b"response", response_id, shared, _token(capture.digest)) + _HOLDS_HTTP
    if capture.is_truncated:
        fields += _TRUNCATED
    elif capture.may_be_cut:
        fields += _DISCONNECTED
    return request, _response_member(capture, fields)


def _response_member(capture: Capture, fields: bytes) -> Iterable[bytes]:
    body = capture.raw_body
    head = stored_response_head(capture.response_head, None if capture.method == "HEAD" else body.size)
    opening = _OPENING % (fields, len(head) + body.size, head)
    if body.size > len(opening) and _PACKED.search(head.lower()):
        return members.stored(chain([opening], body.chunks(), [_END]))
    if (whole := body.in_memory()) is not None:
        return [members.deflate(b"".join([opening, whole, _END]))]
    return members.deflated(chain([opening], body.chunks(), [_END]))


def _revisit_member(capture: Capture, revisit: Revisit, fields: bytes) -> bytes:
    file, offset, length = revisit.original
    when, original = _date(int(revisit.original_at)), (ORIGINAL_FIELD.encode(), _token(file), offset, length)
    fields += _REVISIT % (revisit.profile, _token(capture.url), when, *original)
    if revisit.profile != SAME_DIGEST:
        # The block stays empty. Given the 304's own head, pywb replays an empty 304 in place of the page.
        return _small_member(fields, b"")
    head = stored_response_head(capture.response_head, capture.raw_body.size or None)
    return _small_member(fields + _HOLDS_HTTP + _TRUNCATED, head)


def _small_member(fields: bytes, block: bytes) -> bytes:
    fields += b"WARC-Block-Digest: sha1:%b\r\n" % _base32(sha1(block, usedforsecurity=False).digest())
    return members.deflate(_OPENING % (fields, len(block), block) + _END, members.SMALL_LEVEL)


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
