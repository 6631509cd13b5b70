"""When a request reached the kernel. On a busy machine a server's own stamp is late, which shortens the next gap."""

import socket
import struct
import sys
import time

_SO_TIMESTAMP = 29  # Linux; Python has no name for it
_TIMEVAL = struct.Struct("ll")


def stamp_arrivals(listener: socket.socket) -> None:
    if sys.platform == "linux":
        listener.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)


def next_arrival(connection: socket.socket) -> float:
    """Wait for bytes on a plain socket, leave them unread, and return when they came."""
    _, ancillary, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(_TIMEVAL.size), socket.MSG_PEEK)
    seconds, microseconds = _TIMEVAL.unpack(ancillary[0][2]) if ancillary else (time.time(), 0)
    return float(seconds + microseconds / 1e6)
