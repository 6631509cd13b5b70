"""The fast adapter's connections: non-blocking sockets, on which every wait answers to the deadline."""

import _socket  # gevent leaves this alone; the waiting is done here
import errno
import os
import socket
import ssl

from hostwise._net.attempt import Attempt
from hostwise._net.failures import TlsFailed
from hostwise._net.tls import client_context
from hostwise._net.waiting import BlockingWaiter, GreenWaiter, is_cooperative

_READ_SIZE = 64 * 1024
_TLS_RECORD_SIZE = 16 * 1024


class TcpConnection:
    def __init__(self, address: str, port: int, seconds: float) -> None:
        self.address = address
        self._socket = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET, _socket.SOCK_STREAM)
        self._waiter = (GreenWaiter if is_cooperative() else BlockingWaiter)(self._socket.fileno())
        self._just_sent = False
        try:
            self._socket.setblocking(False)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            code = self._socket.connect_ex((address, port))
            if code == errno.EINPROGRESS:
                if not self._waiter.writable(seconds):
                    raise TimeoutError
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
        while data:
            try:
                data = data[self._socket.send(data) :]
            except BlockingIOError:
                if not self._waiter.writable(attempt.next_wait()):
                    raise TimeoutError from None

    def receive(self, attempt: Attempt) -> bytes:
        # No answer can be there right after a request, so that read is not even tried.
        must_wait, self._just_sent = self._just_sent, False
        while True:
            seconds = attempt.next_wait()
            if must_wait and not self._waiter.readable(seconds):
                raise TimeoutError
            try:
                return self._socket.recv(_READ_SIZE)
            except BlockingIOError:
                must_wait = True

    def close(self) -> None:
        self._waiter.close()
        self._socket.close()


class TlsConnection:
    """TLS through memory buffers: one read from the socket serves many records, where OpenSSL makes two for each."""

    def __init__(self, tcp: TcpConnection, context: ssl.SSLContext, attempt: Attempt) -> None:
        self.address = tcp.address
        self._tcp = tcp
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._ended = False
        name = attempt.origin.host.strip("[]").rstrip(".")  # RFC 6066 §3: no trailing dot
        try:
            self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)
        except ValueError:
            raise TlsFailed("TLS failed: the host is not a valid server name") from None
        while not self._handshake_is_done():
            tcp.send(self._outgoing.read(), attempt)
            if not (data := tcp.receive(attempt)):
                raise TlsFailed("TLS failed: connection closed")
            self._incoming.write(data)
        # The last flight cannot wait for the request: the gate may hold that for longer than a server waits.
        tcp.send(self._outgoing.read(), attempt)

    def is_quiet(self) -> bool:
        return not self._ended and not self._incoming.pending and self._tcp.is_quiet()

    def send(self, data: bytes, attempt: Attempt) -> None:
        self._tls.write(data)
        self._tcp.send(self._outgoing.read(), attempt)

    def receive(self, attempt: Attempt) -> bytes:
        records: list[bytes] = []
        while not records and not self._ended:
            if not self._incoming.pending:
                # Many servers close without close_notify. HTTP's own framing tells whether a body is whole.
                data = self._tcp.receive(attempt)
                self._ended = not data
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
        self._tcp.close()

    def _handshake_is_done(self) -> bool:
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        return True


Connection = TcpConnection | TlsConnection


def open_connection(attempt: Attempt) -> Connection:
    origin = attempt.origin
    context = client_context(attempt.options.ca_bundle, "fast") if origin.scheme == "https" else None
    tcp, _ = attempt.connect(origin.host, lambda address, seconds: TcpConnection(address, origin.port, seconds))
    if context is None:
        return tcp
    try:
        return TlsConnection(tcp, context, attempt)
    except BaseException as error:
        tcp.close()
        if isinstance(error, OSError):
            raise attempt.failure(error) from None
        raise
