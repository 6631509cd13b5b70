"""A request as bytes (RFC 9112)."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from urllib3.util import SKIP_HEADER
from urllib3.util.request import body_to_chunks

from hostwise._http.failures import InvalidRequest

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_BLOCK = 64 * 1024


def request_head(method: str, target: str, authority: str, headers: Mapping[Any, Any]) -> bytes:
    lines = "".join([_line(name, headers[name]) for name in headers])
    host = "" if "\nhost:" in f"\n{lines.lower()}" else f"Host: {authority}\r\n"
    return f"{checked_method(method)} {target} HTTP/1.1\r\n{host}{lines}\r\n".encode("latin-1")


def checked_method(method: str) -> str:
    if method != "GET" and not _TOKEN.fullmatch(method):
        raise InvalidRequest("the request has an invalid method")
    return method


def framing_headers(body: object, headers: Mapping[Any, Any]) -> dict[str, str]:
    """The header that says where a body ends, if its request has none. A Session sets one; code by hand may not."""
    if "Content-Length" in headers or "Transfer-Encoding" in headers:
        return {}
    length = body_to_chunks(body, "POST", _BLOCK).content_length
    return {"Transfer-Encoding": "chunked"} if length is None else {"Content-Length": str(length)}


def body_blocks(body: object, *, chunked: bool) -> Iterator[bytes]:
    """Take any body that requests takes: bytes, text, a file or an iterable."""
    for chunk in body_to_chunks(body, "POST", _BLOCK).chunks or ():
        data = memoryview(chunk.encode() if isinstance(chunk, str) else chunk).cast("B")
        for start in range(0, len(data), _BLOCK):
            block = bytes(data[start : start + _BLOCK])
            yield b"%x\r\n%b\r\n" % (len(block), block) if chunked else block
    if chunked:
        yield b"0\r\n\r\n"


def header_value(name: str, value: str) -> str:
    """Check a header, and return its value with one character for each byte. Errors never quote the value."""
    if not _TOKEN.fullmatch(name):
        raise InvalidRequest("a request header has an invalid name")
    if "\r" in value or "\n" in value or "\0" in value:
        raise InvalidRequest(f"the request header {name} holds a line break or NUL")
    if not value.isascii() and max(value) > "\xff":
        value = value.encode("utf-8", "replace").decode("latin-1")
    return value.strip(" \t")


def as_text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


@lru_cache(maxsize=256)
def _line(name: str | bytes, value: object) -> str:
    name, value = as_text(name), as_text(value)
    return "" if value == SKIP_HEADER else f"{name}: {header_value(name, value)}\r\n"
