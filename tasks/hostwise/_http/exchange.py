"""One request and its final response."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING

from hostwise._http.codings import BodyOverLimit, CorruptBody, content_coding, decoded
from hostwise._http.failures import BrokenResponse, too_large
from hostwise._http.spool import Spool

if TYPE_CHECKING:
    from requests import PreparedRequest, Response

_LARGEST_CONTENT_KEPT = 1 << 20
_SLICE = 4096


@dataclass(slots=True)
class Outgoing:
    """A request to a normalised URL. The archive shows the values of `headers`, and hides those of `own_headers`."""

    url: str
    method: str = "GET"
    body: bytes | None = field(default=None, repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    own_headers: Mapping[str, str] | None = field(default=None, repr=False)
    is_anonymous: bool = False  # it goes without the secrets that the settings give its host
    patience: float | None = None  # a server that takes longer over its answer is taken to hold the request open


@dataclass(slots=True, repr=False)
class Exchange:
    url: str
    status: int
    headers: dict[str, str]  # lower-case names and latin-1 values, with repeats folded into one
    set_cookies: list[str]
    request_head: bytes  # as sent, with secret values redacted
    request_body: bytes | None  # likewise
    response_head: bytes  # as received
    raw_body: Spool  # de-chunked, still content-encoded
    address: str | None  # None behind a proxy, or if the user's adapter does not tell
    started_at: float  # Unix time of the request's write
    latency: float  # from then to the end of the response's head
    truncated: bool
    max_body: int
    request: "PreparedRequest"  # with its secrets
    _content: bytes | None = None
    may_be_cut: bool = False  # only the end of TLS ended the body, and no close_notify was seen (RFC 9112 §9.8)

    def coding(self) -> str:
        """The Content-Encoding that a reader must undo."""
        if "content-encoding" not in self.headers:
            return ""
        return content_coding(self.url, self.headers, next(self.raw_body.chunks(), b""))

    def chunks(self) -> Iterator[bytes]:
        """The decoded body in pieces. Raises TooLarge or BrokenResponse for what the fetch's cheap check let by."""
        try:
            yield from decoded(self.raw_body.chunks(), self.coding(), self.max_body)
        except BodyOverLimit:
            if not self.truncated:
                raise too_large(self.max_body, " once decompressed") from None
        except CorruptBody as error:
            if not self.truncated:
                raise BrokenResponse(str(error)) from None

    def start(self, size: int) -> bytes:
        """The first bytes of the decoded body, for which little more is unpacked. A fault is left to `chunks`."""
        slices = (chunk[at : at + _SLICE] for chunk in self.raw_body.chunks() for at in range(0, len(chunk), _SLICE))
        start = b""
        with suppress(BodyOverLimit, CorruptBody):
            for piece in decoded(slices, self.coding(), self.max_body):
                if len(start := start + piece) >= size:
                    break
        return start[:size]

    def content(self) -> bytes:
        """The whole decoded body. A large one is decoded anew for each call, so that it goes with its reader."""
        content = b"".join(self.chunks()) if self._content is None else self._content
        if len(content) <= _LARGEST_CONTENT_KEPT:
            self._content = content
        return content

    def response(self) -> "Response":
        """The response as users' code expects it. Its body is decoded when it is read."""
        from requests import Response  # it would take a tenth of every command's start-up

        from hostwise._http.head import Head
        from hostwise._http.responses import BodyFile, fill, raw_response

        pieces = filter(None, self.chunks() if self._content is None else [self._content])
        file, response = BodyFile(Head(self.response_head), lambda: next(pieces, b"")), Response()
        fill(response, self.request, file, raw_response(file, is_decoded=True))
        response.elapsed = timedelta(seconds=self.latency)
        return response

    def close(self) -> None:
        self._content = None
        self.raw_body.close()
