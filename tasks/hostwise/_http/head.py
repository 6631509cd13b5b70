"""A response's status line and headers.

llhttp parses the well-formed ones. It cannot skip a bad line, so a head that it rejects is read line by line.
"""

import re
from collections.abc import Iterator

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

MAX_HEADER_COUNT = 1000

_STATUS_LINE = re.compile(rb"HTTP/(\d(?:\.\d)?)[ \t]+([1-9]\d\d)(?!\d)", re.IGNORECASE)
# RFC 9112 §5.1: whitespace before the colon of a response's field is removed.
_FIELD_LINE = re.compile(rb"([!#$%&'*+.^_`|~0-9A-Za-z-]+)[ \t]*:(.*)", re.DOTALL)
_NAMES = re.compile(r"\n([^\s:]+):")
_BLANKED = bytes.maketrans(b"\r\0", b"  ")  # RFC 9110 §5.5
_FIRST_WINS = frozenset({"location", "content-type", "retry-after", "etag", "last-modified", "date"})


class MalformedHead(ValueError):
    """The bytes are no response's head."""


class Fields:
    """Headers by lower-case name. `on_header` is the callback that llhttp looks for."""

    __slots__ = ("headers", "set_cookies")

    def __init__(self) -> None:
        self.headers: dict[str, str] = {}
        self.set_cookies: list[str] = []

    def on_header(self, raw_name: bytes, raw_value: bytes) -> None:
        name = raw_name.lower().decode("latin-1")
        value = raw_value.decode("latin-1").strip(" \t")
        headers = self.headers
        if name == "set-cookie":
            self.set_cookies.append(value)
        if name not in headers:
            headers[name] = value
        elif name not in _FIRST_WINS:
            # An X-Robots-Tag line may begin with the robot that it is for, so those lines must stay apart.
            headers[name] += ("\n" if name == "x-robots-tag" else ", ") + value


class Head:
    __slots__ = ("headers", "is_http11", "raw", "set_cookies", "status")

    def __init__(self, raw: bytes) -> None:
        """Parse bytes that end with the head's blank line."""
        status_line = _STATUS_LINE.match(raw)
        if status_line is None:
            raise MalformedHead("the response has no valid status line")
        if len(raw) > MAX_HEADER_COUNT and raw.count(b"\n") - 2 > MAX_HEADER_COUNT:
            raise MalformedHead(f"the response has more than {MAX_HEADER_COUNT} headers")
        fields = strict_fields(raw) or lenient_fields(raw)
        self.raw = raw
        self.is_http11 = status_line[1] == b"1.1"
        self.status = int(status_line[2])
        self.headers = fields.headers
        self.set_cookies = fields.set_cookies

    def reason(self) -> str:
        return b"".join(self.raw.partition(b"\n")[0].split(None, 2)[2:]).strip().decode("latin-1")

    def fields(self) -> Iterator[tuple[str, str]]:
        """`headers` with the server's own spelling of names, and with the lines apart that cannot be joined."""
        spelling = {name.lower(): name for name in _NAMES.findall(self.raw.decode("latin-1"))}
        for name, value in self.headers.items():
            for line in self.set_cookies if name == "set-cookie" else value.split("\n"):
                yield spelling.get(name, name), line

    def keeps_alive(self) -> bool:
        """RFC 9112 §9.3"""
        connection = self.headers.get("connection", "").lower()
        return "close" not in connection and (self.is_http11 or "keep-alive" in connection)


def strict_fields(raw: bytes) -> Fields | None:
    fields = Fields()
    try:
        HttpResponseParser(fields).feed_data(raw)
    except (HttpParserError, HttpParserUpgrade):
        return None
    return fields


def lenient_fields(raw: bytes) -> Fields:
    lines: list[list[bytes]] = [[]]
    for line in raw.translate(_BLANKED).split(b"\n")[1:]:
        if not line.startswith((b" ", b"\t")):  # RFC 9112 §5.2: an indented line continues the one above
            lines.append([])
        lines[-1].append(line.strip(b" \t"))
    fields = Fields()
    for parts in lines:
        if field := _FIELD_LINE.match(b" ".join(parts)):
            fields.on_header(field[1], field[2])
    return fields
