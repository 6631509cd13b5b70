"""Sends an export while it is being written, so that none is held in memory or on disk."""

import asyncio
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO, Any, cast
from urllib.parse import quote

from tornado.iostream import StreamClosedError
from tornado.web import RequestHandler

_PIECE = 256 * 1024
_PATIENCE = 120.0  # with a client that has stopped reading
# Their own, because a slow client holds one for long.
_THREADS = ThreadPoolExecutor(4, "hostwise download")


@dataclass(frozen=True, slots=True)
class Download:
    file_name: str
    write: Callable[[IO[bytes]], object]


async def send(handler: RequestHandler, download: Download) -> None:
    """An error after the first piece drops the connection, so that no client takes a part for the whole."""
    loop = asyncio.get_running_loop()
    handler.set_header("Content-Type", "application/octet-stream")
    handler.set_header("Content-Disposition", f"attachment; filename*=UTF-8''{quote(download.file_name, safe='')}")

    async def send_piece(piece: bytes) -> None:
        handler.write(piece)
        await asyncio.wait_for(handler.flush(), _PATIENCE)

    pieces = _Pieces(lambda piece: asyncio.run_coroutine_threadsafe(send_piece(piece), loop).result())
    try:
        await loop.run_in_executor(_THREADS, download.write, cast(IO[bytes], pieces))
    except Exception as error:
        if pieces.has_begun:
            cast(Any, handler.request.connection).close()
        if not isinstance(error, StreamClosedError):
            raise
    else:
        handler.finish(bytes(pieces.rest))


class _Pieces(io.BufferedIOBase):
    """Unlike a buffered file, it sends nothing when a writer that has failed flushes or closes it."""

    def __init__(self, send_piece: Callable[[bytes], None]) -> None:
        self.rest, self.has_begun, self._send_piece = bytearray(), False, send_piece

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.rest += data
        if len(self.rest) >= _PIECE:
            piece, self.rest, self.has_begun = bytes(self.rest), bytearray(), True
            self._send_piece(piece)
        return len(data)
