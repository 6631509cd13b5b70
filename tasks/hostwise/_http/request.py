"""The request as the crawl means it, before a hook or an adapter has edited it."""

import base64
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from requests import PreparedRequest
from requests.structures import CaseInsensitiveDict

from hostwise._http.exchange import Outgoing
from hostwise._http.options import HARMLESS_HEADERS, HttpOptions
from hostwise._http.origin import split_url
from hostwise._http.writing import checked_method, header_value

# Some servers answer 404 or 406 unless HTML is named.
ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
# Replay tools serve a body that was archived as br or zstd still compressed.
ACCEPT_ENCODING = "gzip, deflate"

_CREDENTIALS = frozenset({"authorization", "proxy-authorization", "cookie"})
# These follow from the body alone: a wrong one would let a body pass for a second request.
_FRAMING = ("content-length", "transfer-encoding")


class Field(NamedTuple):
    name: str
    value: str
    secret: bool


class Draft:
    """`fields` are the checked headers by lower-case name. Only those that are not secret may be archived."""

    __slots__ = ("body", "fields", "has_secret", "lines", "method", "origin", "target")

    def __init__(self, outgoing: Outgoing, options: HttpOptions, range_headers: Mapping[str, str] | None) -> None:
        self.origin, self.target = split_url(outgoing.url)
        self.method, self.body = outgoing.method, outgoing.body
        self.fields, self.lines, self.has_secret = _standing_fields(options.user_agent, options.headers, options.auth)
        if outgoing.headers:
            self._add(outgoing.headers, secret=False)
        if outgoing.own_headers:
            self._add(outgoing.own_headers, secret=True)
        if range_headers:
            self._add(range_headers, secret=False)
        if self.body or self.method in ("POST", "PUT", "PATCH"):
            length = Field("Content-Length", str(len(self.body or b"")), False)
            self.fields = self.fields | {"content-length": length}
            self.lines = _lines(self.fields)

    def head(self) -> bytes:
        """The same bytes that `request_head` makes of the prepared request."""
        host = "" if "host" in self.fields else f"Host: {self.origin.authority}\r\n"
        return f"{checked_method(self.method)} {self.target} HTTP/1.1\r\n{host}{self.lines}\r\n".encode("latin-1")

    def prepare(self) -> PreparedRequest:
        """`PreparedRequest.prepare` would quote the URL anew, and costs as much as the rest of a fetch."""
        request = PreparedRequest()
        request.method, request.url, request.body = self.method, self.origin.url(self.target), self.body or None
        request.headers = CaseInsensitiveDict()
        for name, value, _ in self.fields.values():
            request.headers[name] = value
        return request

    def _add(self, headers: Mapping[str, str], *, secret: bool) -> None:
        """Later headers replace earlier ones, except that the jar's cookies add to those of `http.headers`."""
        self.fields = self.fields.copy()  # the standing ones are shared
        for name, value in headers.items():
            if (key := name.lower()) in _FRAMING:
                continue
            if key == "cookie" and not secret and key in self.fields:
                value = f"{self.fields[key].value}; {value}"
            self.fields[key] = Field(name, header_value(name, value), secret or key in _CREDENTIALS)
            self.has_secret |= self.fields[key].secret
        self.lines = _lines(self.fields)


class LazyRequest(PreparedRequest):
    """Gets its URL and headers when one is first used. FastAdapter needs neither while they are the draft's."""

    def __init__(self, draft: Draft) -> None:
        self.draft, self.method, self.body = draft, draft.method, draft.body or None

    def is_untouched(self) -> bool:
        return len(vars(self)) == 3 and self.method == self.draft.method and self.body is (self.draft.body or None)

    def __getattr__(self, name: str) -> Any:
        if "draft" not in vars(self) or "hooks" in vars(self):
            raise AttributeError(f"'PreparedRequest' object has no attribute {name!r}")
        vars(self).update(vars(self.draft.prepare()) | vars(self))
        return getattr(self, name)


def _lines(fields: dict[str, Field]) -> str:
    return "".join([f"{name}: {value}\r\n" for name, value, _ in fields.values()])


def basic_credentials(user: str, password: str) -> str:
    """RFC 7617 §2"""
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@lru_cache(maxsize=256)
def _standing_fields(
    user_agent: str, headers: tuple[tuple[str, str], ...], auth: tuple[str, str] | None
) -> tuple[dict[str, Field], str, bool]:
    """Return the fields of every request, their lines, and whether any is secret."""
    pairs = [("User-Agent", user_agent), ("Accept", ACCEPT), ("Accept-Encoding", ACCEPT_ENCODING), *headers]
    if auth:
        pairs.append(("Authorization", basic_credentials(*auth)))
    fields = {
        key: Field(name, header_value(name, value), key not in HARMLESS_HEADERS)
        for name, value in pairs
        if (key := name.lower()) not in _FRAMING
    }
    return fields, _lines(fields), any(field.secret for field in fields.values())
