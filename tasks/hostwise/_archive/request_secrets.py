"""Requests as they are archived: without the values of password-like fields, and with a length that agrees."""

import base64
import re
from dataclasses import replace
from hashlib import sha1

from hostwise._archive import members
from hostwise._archive.records import Capture
from hostwise._http.head import lenient_fields

_LENGTH = re.compile(rb"(?<=\ncontent-length:)[^\r\n]*", re.IGNORECASE)
_BLOCK_DIGEST = re.compile(rb"(?<=\nWARC-Block-Digest:)[^\r\n]*")


def redacted_capture(capture: Capture) -> Capture:
    if not capture.request_body:
        return capture
    head, body = redacted_request(capture.request_head, capture.request_body)
    return replace(capture, request_head=head, request_body=body)


def redacted_request(head: bytes, body: bytes) -> tuple[bytes, bytes]:
    if not body:
        return head, body
    from hostwise._http.secret_fields import without_secrets  # slow to import, and needed only for bodies

    shown = without_secrets(body, lenient_fields(head).headers.get("content-type", ""))
    # The true length would also tell that of the password.
    return _LENGTH.sub(b" %d" % len(shown), head), shown


def with_block(warc_head: bytes, block: bytes) -> bytes:
    """The member of a record that has this head, up to its empty line, and another block."""
    digest = base64.b32encode(sha1(block, usedforsecurity=False).digest())
    warc_head = _BLOCK_DIGEST.sub(b" sha1:" + digest, _LENGTH.sub(b" %d" % len(block), warc_head))
    return members.deflate(warc_head + block + b"\r\n\r\n")
