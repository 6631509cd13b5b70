"""Reads whatever Response an adapter returns, with the adapter's edits, through requests' interface."""

import io
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import urllib3
from requests import Response

from hostwise._http.attempt import Attempt
from hostwise._http.failures import BrokenResponse
from hostwise._http.head import Head, MalformedHead
from hostwise._http.responses import visible_fields
from hostwise._http.writing import as_text

_READ_SIZE = 64 * 1024
_OF_THE_ENCODED_BODY = ("content-encoding", "content-length", "transfer-encoding")


class Incoming(Protocol):
    """A response whose body is yet to be read."""

    head: Head
    declared_length: int | None

    def next_piece(self) -> bytes:
        """More of the de-chunked body, or nothing at its end."""

    def close(self) -> None: ...


class AdaptersResponse:
    """`supervised` makes each call into the adapter's objects."""

    def __init__(self, response: Response, attempt: Attempt, supervised: Callable[[Callable[[], Any]], Any]) -> None:
        self._response, self._attempt, self._supervised = response, attempt, supervised
        raw: Any = response.raw
        # Adapters replace a body by setting this, and requests has no other way to tell whether it has been read.
        content: Any = response._content
        is_encoded = content is False and isinstance(raw, urllib3.BaseHTTPResponse)
        self._read: Callable[[], bytes]
        if is_encoded:
            self._read = lambda: raw.read1(_READ_SIZE, decode_content=False)
        else:  # requests takes any other body to be decoded already
            stream = raw if content is False and raw is not None else io.BytesIO(content or b"")
            self._read = lambda: getattr(stream, "read1", stream.read)(_READ_SIZE)
        self.head = _head_of(response, () if is_encoded else _OF_THE_ENCODED_BODY)
        self.declared_length: int | None = getattr(raw, "length_remaining", None) if is_encoded else None
        received = attempt.head
        if received is None and isinstance(raw, urllib3.HTTPResponse):
            # The adapter has a connection of its own, so nobody will see how its TLS ends.
            is_framed = raw.chunked or raw.length_remaining is not None
            attempt.lacks_close_notify = not is_framed and str(response.url).startswith("https:")
        if received and _essence(received) == _essence(self.head):
            self.head = received  # unedited, so the archive gets its very bytes
            if is_encoded:
                self.declared_length = attempt.declared_length

    def next_piece(self) -> bytes:
        self._attempt.next_wait()
        return self._supervised(self._read) or b""

    def close(self) -> None:
        if hasattr(self._response.raw, "close"):
            self._supervised(self._response.close)


def _essence(head: Head) -> tuple[int, list[tuple[str, str]]]:
    return head.status, sorted((name.lower(), value) for name, value in visible_fields(head))


def _head_of(response: Response, skipped: tuple[str, ...]) -> Head:
    lines = [f"HTTP/1.1 {int(response.status_code)} {as_text(response.reason or '')}"]
    lines += [f"{name}: {value}" for name, value in _fields(response) if name.lower() not in skipped]
    text = "".join(line.replace("\r", " ").replace("\n", " ") + "\r\n" for line in lines) + "\r\n"
    try:
        head = Head(text.encode("latin-1", "replace"))
    except MalformedHead as error:
        raise BrokenResponse(str(error)) from None
    if head.status < 200:
        raise BrokenResponse("the adapter took an interim response for the final one")
    return head


def _fields(response: Response) -> Iterator[tuple[str, str]]:
    """requests joins repeated headers with commas, which spoils Set-Cookie and Content-Type. urllib3 has them apart."""
    apart = getattr(response.raw, "headers", None)
    for name, value in response.headers.items():
        values = apart.getlist(name) if isinstance(apart, urllib3.HTTPHeaderDict) else []
        for single in values if values and ", ".join(values) == value else [value]:
            yield as_text(name), as_text(single)
