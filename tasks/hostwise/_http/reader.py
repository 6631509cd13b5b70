"""Reads one response from a connection, and knows whether another may follow it (RFC 9112 §6.3)."""

import re
import ssl
from collections.abc import Callable

from hostwise._http.attempt import Attempt
from hostwise._http.chunks import Dechunker
from hostwise._http.failures import BrokenOff, BrokenResponse, ConnectionFailed
from hostwise._http.head import Head, MalformedHead
from hostwise._http.limits import MAX_HEAD_BYTES, MAX_INTERIM_RESPONSES

_BLANK_LINE = re.compile(rb"\n\r?\n")  # RFC 9112 §2.2: a bare LF may end a line


class ResponseReader:
    """`receive` returns the connection's next bytes, or none at its end, within the attempt's limits of time.

    It raises SSLEOFError if TLS ends without close_notify.
    `on_end` is called once, when the connection is needed no more, and told whether it can take another request.
    """

    reusable = False
    declared_length: int | None = None
    _received = 0
    _dechunker: Dechunker | None = None
    _done = False
    _lacks_close_notify = False

    def __init__(
        self,
        attempt: Attempt,
        receive: Callable[[Attempt], bytes],
        method: str,
        on_end: Callable[[bool], None] | None = None,
    ) -> None:
        self._attempt = attempt
        self._receive = receive
        self._on_end = on_end
        try:
            self._unread = self._next_bytes()
        except OSError as error:
            raise attempt.failure_before_response(error) from error
        if not self._unread:
            raise attempt.failure_before_response(None)
        self.head = self._final_head()
        if method == "CONNECT":  # the proxy's answer is not the host's, and has no body if it is a yes
            return
        attempt.head = self.head
        attempt.note_answered()
        self._choose_framing(method)
        attempt.declared_length = self.declared_length

    def next_piece(self) -> bytes:
        """Return more of the de-chunked body, or nothing once all of it has come."""
        while not self._done:
            data = self._unread or self._more()
            self._unread = b""
            if self.declared_length is not None:
                return self._count(data, self.declared_length)
            if self._dechunker is None:
                if not data:
                    self._attempt.lacks_close_notify = self._lacks_close_notify
                    self._end(reusable=False)
                return data
            if piece := self._dechunk(data, self._dechunker):
                return piece
        return b""

    def close(self) -> None:
        """The caller has read all that it wants."""
        if not self._done:
            self._end(reusable=False)

    def _end(self, *, reusable: bool) -> None:
        self._done, self.reusable = True, reusable
        if self._on_end is not None:
            self._on_end(reusable)

    def _next_bytes(self) -> bytes:
        try:
            return self._receive(self._attempt)
        except ssl.SSLEOFError:  # many servers close so, and a length or chunks still tell whether a body is whole
            self._lacks_close_notify = True
            return b""

    def _more(self) -> bytes:
        try:
            return self._next_bytes()
        except OSError as error:
            failure = self._attempt.failure(error)
            if isinstance(failure, ConnectionFailed):
                raise BrokenOff("the connection broke during the response") from error
            raise failure from error

    def _final_head(self) -> Head:
        for _ in range(MAX_INTERIM_RESPONSES + 1):
            data = self._unread
            end = _BLANK_LINE.search(data, 0, MAX_HEAD_BYTES) if data.startswith(b"HTTP/") else None
            data, size = (data, end.end()) if end else self._gather_head()
            try:
                head = Head(data[:size])
            except MalformedHead as error:
                raise BrokenResponse(str(error)) from None
            self._unread = data[size:]
            if head.status >= 200:  # RFC 9110 §15.2: any number of interim responses may come first
                return head
            if head.status == 101:
                raise BrokenResponse("the server switched protocols unasked")
        raise BrokenResponse(f"more than {MAX_INTERIM_RESPONSES} interim responses")

    def _gather_head(self) -> tuple[bytes, int]:
        buffer = bytearray()
        data, seen = self._unread, 0
        while True:
            seen += len(data)
            searched = max(len(buffer) - 2, 0)
            # Some servers end a body with a line break that they did not count.
            buffer += data if buffer else data.lstrip(b"\r\n")
            if not b"HTTP/".startswith(buffer[:5].upper()):
                raise BrokenResponse("the response is not HTTP")
            if end := _BLANK_LINE.search(buffer, searched, MAX_HEAD_BYTES):
                return bytes(buffer), end.end()
            if seen > MAX_HEAD_BYTES:
                raise BrokenResponse(f"the response's headers are above {MAX_HEAD_BYTES // 1024} KiB")
            if not (data := self._more()):
                raise BrokenResponse("the response ended in its headers")

    def _choose_framing(self, method: str) -> None:
        head = self.head
        length = head.headers.get("content-length")
        coding = head.headers.get("transfer-encoding", "identity").lower()
        self._keeps_alive = head.keeps_alive()
        if method == "HEAD":
            self.declared_length = 0
        elif head.status in (204, 304):
            # These have no body. A server that announces one may send it all the same.
            self.declared_length = 0
            self._keeps_alive &= length in (None, "0") and coding == "identity"
        elif coding.rpartition(",")[2].strip() == "chunked":
            # The coding overrides a length, but a server that sends both is not to be trusted with another request.
            self._dechunker = Dechunker()
            self._keeps_alive &= length is None and head.is_http11
        elif length is not None and coding in ("identity", ""):
            self.declared_length = _content_length(length)
        if self.declared_length == 0:
            self._end(reusable=self._keeps_alive and not self._unread)

    def _count(self, data: bytes, length: int) -> bytes:
        if not data:
            raise BrokenOff(f"the body ended after {self._received} of {length} bytes")
        missing = length - self._received
        self._received += len(data)
        if len(data) < missing:
            return data
        self._attempt.surplus = data[missing:]
        self._end(reusable=self._keeps_alive and len(data) == missing)
        return data[:missing]

    def _dechunk(self, data: bytes, dechunker: Dechunker) -> bytes:
        if data:
            data = dechunker.feed(data)
        else:
            dechunker.end()
        if dechunker.done:
            self._end(reusable=self._keeps_alive and dechunker.ended_cleanly)
        return data


def _content_length(value: str) -> int | None:
    """A value that is no number counts as absent, as in browsers."""
    if value.isdecimal() and len(value) < 20:
        return int(value)
    # RFC 9110 §8.6: one value repeated is that value.
    values = {part.strip().lstrip("0") or "0" for part in value.split(",") if part.strip()}
    if len(values) > 1:
        raise BrokenResponse("the response has conflicting Content-Length headers")
    return int(only[:20]) if values and (only := values.pop()).isdecimal() else None
