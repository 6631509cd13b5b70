"""Collects and decodes a body under the size cap."""

from typing import Protocol

from hostwise._bodies.head import Head
from hostwise._net.decoding import decode, known_codings
from hostwise._net.failures import TooLarge

# To yield its first N bytes, a compressed stream may need somewhat more than N: zstd decodes by blocks of 128 KiB.
_COMPRESSION_SLACK = 256 * 1024


class BodySource(Protocol):
    head: Head

    def declared_length(self) -> int | None: ...

    def next_piece(self) -> bytes: ...

    def release(self) -> None: ...


def read_body(source: BodySource, max_body: int, truncate: bool) -> tuple[bytes, bytes, bool]:
    """Return the body as it was sent, the decoded body, and whether they were cut short."""
    headers = source.head.headers
    transfer = known_codings(headers["transfer-encoding"]) if "transfer-encoding" in headers else []
    content = known_codings(headers["content-encoding"]) if "content-encoding" in headers else []
    limit = max_body + _COMPRESSION_SLACK if truncate and (transfer or content) else max_body
    if not truncate and (source.declared_length() or 0) > limit:
        raise too_large(max_body)

    raw = _collect(source, limit)
    cut = len(raw) > limit
    if cut and not truncate:
        raise too_large(max_body)
    body = raw = raw[:limit]
    for undone, coding in enumerate(transfer + content, start=1):
        body = decode(body, coding, limit, partial=cut)
        if len(body) > limit and not truncate:
            raise too_large(max_body, " once decompressed")
        cut |= len(body) > limit
        if undone == len(transfer):
            raw = body
    return raw, body[:max_body], cut or len(body) > max_body


def _collect(source: BodySource, limit: int) -> bytes:
    first = source.next_piece()
    if len(first) > limit or not (piece := source.next_piece()):
        return first
    # A list of pieces would cost some forty bytes for each byte of a dripped body.
    buffer = bytearray(first)
    while piece:
        buffer += piece
        piece = source.next_piece() if len(buffer) <= limit else b""
    return bytes(buffer)


def too_large(max_body: int, when: str = "") -> TooLarge:
    return TooLarge(f"the body is larger than http.max_body ({max_body} bytes){when}")
