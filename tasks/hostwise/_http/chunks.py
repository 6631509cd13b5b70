"""The chunked transfer coding (RFC 9112 §7.1).

llhttp is not used here: it refuses a bare LF after a chunk's size, and a whole body for one bad trailer.
"""

import re

from hostwise._http.failures import BrokenOff, BrokenResponse
from hostwise._http.limits import MAX_HEAD_BYTES

_SIZE_LINE = re.compile(rb"0*([0-9A-Fa-f]{1,16})[ \t]*(?:;.*|\r)?")


class Dechunker:
    def __init__(self) -> None:
        self.done = False
        self.ended_cleanly = False  # with the final blank line, and nothing after it
        self._data_left = 0
        self._after_data = False
        self._in_trailers = False
        self._partial_line = bytearray()
        self._bytes_since_data = 0

    def feed(self, data: bytes) -> bytes:
        """Take the connection's next bytes, and return those that belong to the body."""
        pieces = []
        position, size = 0, len(data)
        while position < size and not self.done:
            if self._data_left:
                piece = data[position : position + self._data_left]
                pieces.append(piece)
                position += len(piece)
                self._data_left -= len(piece)
                self._bytes_since_data = 0
                continue
            end = data.find(b"\n", position)
            line = data[position:end] if end >= 0 else data[position:]
            position += len(line) + 1
            self._bytes_since_data += len(line) + (end >= 0)
            if self._bytes_since_data > MAX_HEAD_BYTES:
                raise BrokenResponse(f"chunk extensions or trailers are above {MAX_HEAD_BYTES // 1024} KiB")
            if end < 0:
                self._partial_line += line
            elif self._partial_line:
                self._take_line(bytes(self._partial_line) + line)
                self._partial_line.clear()
            else:
                self._take_line(line)
        self.ended_cleanly = self.done and position == size
        return b"".join(pieces)

    def end(self) -> None:
        """The connection closed. The body is whole if the last chunk came, even without its blank line."""
        if not self._in_trailers:
            raise BrokenOff("the chunked body ended early")
        self.done = True

    def _take_line(self, line: bytes) -> None:
        if self._in_trailers:  # RFC 9112 §7.1.2: trailers may be discarded
            self.done = line in (b"\r", b"")
        elif self._after_data:
            if line not in (b"\r", b""):
                raise BrokenResponse("a chunk is longer than its stated size")
            self._after_data = False
        elif size := _SIZE_LINE.fullmatch(line):
            self._data_left = int(size[1], 16)
            self._after_data = self._data_left > 0
            self._in_trailers = self._data_left == 0
        else:
            raise BrokenResponse("a chunk has no valid size")
