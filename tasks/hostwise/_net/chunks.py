"""The chunked transfer coding (RFC 9112 §7.1), parsed by llhttp."""

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from hostwise._net.failures import BrokenResponse
from hostwise._net.limits import MAX_HEAD_BYTES

# The real head may be one that llhttp rejects, so it gets this one.
_PREAMBLE = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


class _Events:
    """llhttp's callbacks. They live apart from the parser's owner, so that no cycle waits for the collector."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.awaits_data = False
        self.complete = False

    def on_chunk_header(self) -> None:
        self.awaits_data = True

    def on_body(self, data: bytes) -> None:
        self.awaits_data = False
        self.pieces.append(data)

    def on_message_complete(self) -> None:
        self.complete = True

    def on_message_begin(self) -> None:
        if self.complete:
            raise BrokenResponse("a second response follows the first")


class Dechunker:
    def __init__(self) -> None:
        self.done = False
        self.ended_cleanly = False
        self._bytes_without_data = 0
        self._events = _Events()
        self._parser = HttpResponseParser(self._events)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True)
        self._parser.feed_data(_PREAMBLE)

    def feed(self, data: bytes) -> bytes:
        events = self._events
        try:
            self._parser.feed_data(data)
            self.done = self.ended_cleanly = events.complete
        except (HttpParserError, HttpParserUpgrade):
            # Any byte is good as data, so an error where data could begin is in the trailers: the body is whole.
            if not (events.complete or events.awaits_data):
                raise BrokenResponse("the chunked body is malformed") from None
            self.done = True
        self._bytes_without_data = 0 if events.pieces else self._bytes_without_data + len(data)
        if self._bytes_without_data > MAX_HEAD_BYTES:
            raise BrokenResponse(f"chunk extensions or trailers are above {MAX_HEAD_BYTES // 1024} KiB")
        piece = b"".join(events.pieces)
        events.pieces.clear()
        return piece

    def end(self) -> None:
        """The connection closed. The body is whole if the last chunk came, even without its blank line."""
        # llhttp does not tell a chunk's size, but only after the last chunk is one more byte not data.
        if not self._events.awaits_data or self.feed(b"x"):
            raise BrokenResponse("the chunked body ended early")
        self.done = True
        self.ended_cleanly = False
