"""A head and a source of body bytes, as the objects that requests and urllib3 expect."""

import http.client
import io
import re
from collections.abc import Callable, Iterator
from typing import Any

import urllib3
from requests import PreparedRequest, Response
from requests.cookies import extract_cookies_to_jar
from requests.utils import get_encoding_from_headers

from hostwise._http.failures import too_large
from hostwise._http.head import Head

_CHARSET_WITHOUT_VALUE = re.compile(r";\s*charset\s*(?=;|$)", re.IGNORECASE)


def visible_fields(head: Head) -> Iterator[tuple[str, str]]:
    """The headers as requests gets them. Its release 2.32 raises AttributeError on `text/html; charset`."""
    for name, value in head.fields():
        yield name, _CHARSET_WITHOUT_VALUE.sub("", value) if name.lower() == "content-type" else value


class BodyFile(io.BufferedIOBase):
    """Stands in for http.client's response, which urllib3 reads the body from, and requests the cookies."""

    will_close = False  # `on_close` sees to the connection

    def __init__(self, head: Head, next_piece: Callable[[], bytes], on_close: Callable[[], None] | None = None) -> None:
        self._next_piece, self._on_close = next_piece, on_close
        self._rest = memoryview(b"")
        self.status, self.reason, self.version = head.status, head.reason(), 11 if head.is_http11 else 10
        self.headers = self.msg = http.client.HTTPMessage()
        for name, value in visible_fields(head):
            self.msg[name] = value

    def begin(self) -> None:
        """The head has been read already."""

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1, /) -> bytes:
        if not self._rest and not self.closed:
            self._rest = memoryview(self._next_piece())
        if not self._rest:
            self.close()
        data = bytes(self._rest if size < 0 else self._rest[:size])
        self._rest = self._rest[len(data) :]
        return data

    def read(self, size: int | None = -1, /) -> bytes:
        data = bytearray()
        size = -1 if size is None else size
        while len(data) != size and (piece := self.read1(size - len(data))):
            data += piece
        return bytes(data)

    def isclosed(self) -> bool:
        return self.closed

    def close(self) -> None:
        if not self.closed:
            super().close()
            if self._on_close is not None:
                self._on_close()


class PromptResponse(urllib3.HTTPResponse):
    """Streams a chunked body as it comes, as urllib3 does when it undoes the chunks itself."""

    def stream(self, amt: int | None = 2**16, decode_content: bool | None = None) -> Any:
        if not self.chunked:
            return super().stream(amt, decode_content)
        pieces: Iterator[bytes] = iter(lambda: self.read1(amt, decode_content), b"")
        return pieces


def raw_response(file: BodyFile, *, is_decoded: bool = False, kind: type[urllib3.HTTPResponse] = PromptResponse) -> Any:
    """What `Response.raw` holds. The file has seen to the body's length."""
    skipped = ("content-encoding", "content-length", "transfer-encoding") if is_decoded else ()
    return kind(
        file,
        urllib3.HTTPHeaderDict([field for field in file.msg.items() if field[0].lower() not in skipped]),
        file.status,
        file.version,
        reason=file.reason,
        preload_content=False,
        decode_content=False,
        enforce_content_length=False,
        original_response=file,  # type: ignore[arg-type]
    )


def cap_reads(raw: urllib3.HTTPResponse, max_body: int) -> None:
    """Stop an adapter that reads the body itself, as `response.content` does, at the limit."""
    read, room = raw.read, max_body

    def capped(amt: int | None = None, decode_content: bool | None = None, cache_content: bool = False) -> bytes:
        nonlocal room
        data = read(room + 1 if amt is None or amt < 0 else amt, decode_content)
        room -= len(data)
        if room < 0:
            raise too_large(max_body)
        return data

    raw.read = capped  # type: ignore[method-assign]


def fill(response: Response, request: PreparedRequest, file: BodyFile, raw: Any) -> None:
    """Give a new Response what `HTTPAdapter.build_response` gives one."""
    response.request, response.url, response.raw = request, str(request.url), raw
    response.status_code, response.reason = file.status, file.reason
    response.headers.update(urllib3.HTTPHeaderDict(file.msg.items()))
    response.encoding = get_encoding_from_headers(response.headers)
    extract_cookies_to_jar(response.cookies, request, raw)  # type: ignore[no-untyped-call]
