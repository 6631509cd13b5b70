"""The GET that is sent, and the copy of its head that is safe to store."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from hostwise._net.failures import FetchError

_ORIGIN = re.compile(r"(https?)://(?:[^/]*@)?((\[[0-9A-Fa-f:.]+\]|[^\0- \x7f-\U0010ffff:/?#\[\]]+)(?::([0-9]{1,5}))?)")
_URL = re.compile(r"(https?://[^/?#]+)([!\"$-~]*)(?:#.*)?")
_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CREDENTIALS = frozenset({"authorization", "proxy-authorization", "cookie"})
_HARMLESS = frozenset(
    {"host", "user-agent", "from", "connection", "cache-control", "pragma", "dnt"}
    | {"accept", "accept-charset", "accept-encoding", "accept-language"}
)


@dataclass(frozen=True, slots=True)
class Origin:
    scheme: str
    authority: str  # as in the Host header
    host: str  # IPv6 in brackets
    port: int


def split_url(url: str) -> tuple[Origin, str]:
    """Return the origin, and the path and query untouched."""
    parts = _URL.fullmatch(url)
    if parts is None:
        raise FetchError("not a normalised HTTP URL")
    target = parts[2]
    return _origin(parts[1]), target if target.startswith("/") else "/" + target


@lru_cache(maxsize=8192)
def _origin(text: str) -> Origin:
    parts = _ORIGIN.fullmatch(text)
    if parts is None or int(parts[4] or 0) > 65535:
        raise FetchError("not a normalised HTTP URL")
    scheme, authority, host, port = parts.groups()
    return Origin(scheme, authority, host, int(port) if port else 443 if scheme == "https" else 80)


class _Field(NamedTuple):
    name: str
    value: str
    secret: bool


class RequestHeaders:
    """Checked headers, rendered once both for the wire and for the record."""

    __slots__ = ("_fields", "_sent", "_shown")

    def __init__(self, fields: dict[str, _Field]) -> None:
        sent = shown = ""
        for name, value, secret in fields.values():
            line = f"{name}: {value}\r\n"
            sent += line
            shown += f"{name}: [redacted]\r\n" if secret else line
        self._fields = fields
        self._sent = sent
        self._shown = sent if shown == sent else shown

    def __contains__(self, lower_case_name: str) -> bool:
        return lower_case_name in self._fields

    def plus(self, headers: Mapping[str, str], secret: bool = False) -> "RequestHeaders":
        """Add one request's own headers. They replace standing ones, except that cookies add up."""
        fields = self._fields.copy()
        for name, value in headers.items():
            key = name.lower()
            standing = fields.get(key)
            if standing and key == "cookie":
                value = f"{standing.value}; {value}"
            fields[key] = _field(name, value, secret=secret or (standing.secret if standing else key in _CREDENTIALS))
        return RequestHeaders(fields)

    def as_dict(self) -> dict[str, str]:
        return {field.name: field.value for field in self._fields.values()}

    def render(self, origin: Origin, target: str, method: str) -> tuple[bytes, bytes]:
        """Return the request's head, and the same with its secrets redacted."""
        host_line = "" if "host" in self._fields else f"Host: {origin.authority}\r\n"
        sent = f"{method} {target} HTTP/1.1\r\n{host_line}{self._sent}\r\n".encode("latin-1")
        if self._shown is self._sent:
            return sent, sent
        return sent, f"{method} {target} HTTP/1.1\r\n{host_line}{self._shown}\r\n".encode("latin-1")

    def redact(self, head: bytes) -> bytes:
        """Redact a head that an adapter wrote. A header of its own making may well be a signature or a key."""
        request_line, *lines = re.split(rb"\r\n(?![ \t])", head.partition(b"\r\n\r\n")[0])
        shown = [request_line]
        for line in lines:
            name = line.partition(b":")[0]
            key = name.lower().decode("latin-1")
            secret = self._fields[key].secret if key in self._fields else key not in _HARMLESS
            shown.append(name + b": [redacted]" if secret else line)
        return b"\r\n".join(shown) + b"\r\n\r\n"


@lru_cache(maxsize=256)
def standing_headers(
    user_agent: str, headers: tuple[tuple[str, str], ...], auth: tuple[str, str] | None
) -> RequestHeaders:
    pairs = [("User-Agent", user_agent), ("Accept", "*/*"), ("Accept-Encoding", "gzip, deflate, br, zstd"), *headers]
    if auth:
        pairs.append(("Authorization", "Basic " + base64.b64encode(":".join(auth).encode()).decode()))  # RFC 7617 §2
    return RequestHeaders(
        {name.lower(): _field(name, value, secret=name.lower() not in _HARMLESS) for name, value in pairs}
    )


def _field(name: str, value: str, *, secret: bool) -> _Field:
    if not _NAME.fullmatch(name):
        raise FetchError("a request header has an invalid name")
    if "\r" in value or "\n" in value or "\0" in value:
        raise FetchError(f"the request header {name} holds a line break or NUL")
    if not value.isascii() and max(value) > "\xff":
        value = value.encode("utf-8", "replace").decode("latin-1")
    return _Field(name, value.strip(" \t"), secret)
