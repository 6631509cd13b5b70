"""The fast adapter's connections: non-blocking sockets, on which every wait answers to the deadline."""

import _socket  # gevent leaves this alone; the waiting is done here
import errno
import os
import socket
import ssl
from collections.abc import Callable

from hostwise._http.attempt import Attempt, Silence
from hostwise._http.clock import Clock
from hostwise._http.failures import TlsFailed
from hostwise._http.waiting import new_waiter

_READ_SIZE = 64 * 1024
_TLS_RECORD_SIZE = 16 * 1024


class TcpConnection:
    def __init__(self, address: str, port: int, seconds: float, clock: Clock) -> None:
        self._socket = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET, _socket.SOCK_STREAM)
        self._waiter = new_waiter(self._socket.fileno(), clock)
        self._just_sent = False
        try:
            self._socket.setblocking(False)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            code = self._socket.connect_ex((address, port))
            if code == errno.EINPROGRESS:
                if not self._waiter.writable(seconds):
                    raise Silence
                code = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if code:
                raise OSError(code, os.strerror(code))
        except BaseException:
            self.close()
            raise

    def is_quiet(self) -> bool:
        """An idle connection with something to read is closed, or holds bytes that belong to no request."""
        return not self._waiter.has_input()

    def send(self, data: bytes, attempt: Attempt) -> None:
        self._just_sent = True
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._socket.send(rest) :]
            except BlockingIOError:
                if not self._waiter.writable(attempt.next_wait()):
                    raise Silence from None

    def receive(self, attempt: Attempt) -> bytes:
        # No answer can be there right after a request, so that read is not even tried.
        must_wait, self._just_sent = self._just_sent, False
        while True:
            seconds = attempt.next_wait()
            if must_wait and not self._waiter.readable(seconds):
                raise Silence
            try:
                return self._socket.recv(_READ_SIZE)
            except BlockingIOError:
                must_wait = True

    def close(self) -> None:
        self._waiter.close()
        self._socket.close()


class TlsConnection:
    """TLS through memory buffers: one read from the socket serves many records, where OpenSSL makes two for each.

    It takes over the connection under it, which is itself TLS in a tunnel through an HTTPS proxy.
    """

    def __init__(self, under: "Connection", context: ssl.SSLContext, host: str, attempt: Attempt) -> None:
        self._under = under
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._ended = False
        name = host.strip("[]").rstrip(".")  # RFC 6066 §3: no trailing dot
        try:
            self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)
        except ValueError:
            raise TlsFailed("TLS failed: the host is not a valid server name") from None
        # The last flight cannot wait for the request: the pace may hold that for longer than a server waits.
        self._complete(self._tls.do_handshake, attempt)

    def is_quiet(self) -> bool:
        return not self._ended and not self._incoming.pending and self._under.is_quiet()

    def send(self, data: bytes, attempt: Attempt) -> None:
        self._complete(lambda: self._tls.write(data), attempt)

    def receive(self, attempt: Attempt) -> bytes:
        records: list[bytes] = []
        while not records and not self._ended:
            if not self._incoming.pending:
                self._flush(attempt)  # a read makes OpenSSL write when the server renegotiates
                if not (data := self._under.receive(attempt)):
                    raise ssl.SSLEOFError
                self._incoming.write(data)
            try:
                while self._incoming.pending and not self._ended:
                    record = self._tls.read(_TLS_RECORD_SIZE)
                    self._ended = not record
                    records.append(record)
            except ssl.SSLWantReadError:
                continue  # the rest of a record is on its way
        return b"".join(records)

    def close(self) -> None:
        self._under.close()

    def _complete(self, step: Callable[[], object], attempt: Attempt) -> None:
        while True:
            try:
                step()
            except ssl.SSLWantReadError:
                self._flush(attempt)
            else:
                return self._flush(attempt)
            if not (data := self._under.receive(attempt)):
                raise TlsFailed("TLS failed: connection closed")
            self._incoming.write(data)

    def _flush(self, attempt: Attempt) -> None:
        if self._outgoing.pending:
            self._under.send(self._outgoing.read(), attempt)


Connection = TcpConnection | TlsConnection
