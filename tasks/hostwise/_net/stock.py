"""Mends requests' own HTTPAdapter, or a user's subclass of it.

urllib3 keeps the pools, TLS, proxies and the writing of requests. Its connections gain the guard, the gate and the
deadline, and read responses with our reader, because http.client mistakes 1xx responses and stops at a bad header.
"""

import http.client
import io
import os
import socket
import ssl
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util.ssl_ import resolve_cert_reqs

from hostwise._net import guard
from hostwise._net.attempt import Attempt
from hostwise._net.body import too_large
from hostwise._net.failures import ConnectionFailed
from hostwise._net.foreign import is_unread
from hostwise._net.reader import ResponseReader
from hostwise._net.request import split_url
from hostwise._net.tls import client_context

# urllib3 has no way to hand a value down to a connection. Each greenlet and each thread has its own context.
current_attempt: ContextVar[Attempt] = ContextVar("current_attempt")

_READ_SIZE = 64 * 1024
# A connection with any of these needs a TLS context of its own.
_OWN_TLS_SETTINGS = (
    *("ssl_context", "cert_file", "ca_cert_data", "assert_hostname", "assert_fingerprint"),
    *("ssl_version", "ssl_minimum_version", "ssl_maximum_version"),
)


class StockAdapter(HTTPAdapter):
    def build_response(self, req: PreparedRequest, resp: Any) -> Response:
        # The base class also parses cookies and the charset, which nobody would read.
        response = Response()
        response.request, response.status_code, response.raw = req, resp.status, resp
        return response


def mend(adapter: HTTPAdapter) -> None:
    """Give every pool that the adapter uses, however it came by it, connections of the mended kind."""

    def choose_mended_pool(request: PreparedRequest, *args: Any, **kwargs: Any) -> Any:
        attempt = current_attempt.get()
        pool: Any = type(adapter).get_connection_with_tls_context(adapter, request, *args, **kwargs)
        pool.ConnectionCls = _mended(pool.ConnectionCls)
        attempt.origin, attempt.target = split_url(str(request.url))  # a subclass may have changed the URL
        return pool

    def verify_every_tls_peer(pool: Any, url: str, verify: Any, cert: Any) -> None:
        # requests goes by the URL's scheme, and so does not verify an HTTPS proxy that forwards plain HTTP.
        if pool.scheme == "https":
            url = "https:" + url.partition(":")[2]
        type(adapter).cert_verify(adapter, pool, url, verify, cert)  # type: ignore[no-untyped-call]

    adapter.get_connection_with_tls_context = choose_mended_pool  # type: ignore[method-assign]
    adapter.cert_verify = verify_every_tls_peer  # type: ignore[method-assign]


def close_pools(adapter: HTTPAdapter) -> None:
    """`HTTPAdapter.close` only forgets its pools, and leaves their sockets to the garbage collector."""
    for manager in (adapter.poolmanager, *adapter.proxy_manager.values()):
        for key in manager.pools.keys():  # noqa: SIM118 (this container cannot be iterated)
            manager.pools[key].close()


def mended_reader(response: Response) -> ResponseReader | None:
    """The reader under a response, unless the adapter has replaced the response or begun to read it."""
    original = getattr(response.raw, "_original_response", None)
    if not isinstance(original, _Response) or response.raw.tell() or not is_unread(response):
        return None
    original.reader.owners = (original, response.raw)
    return original.reader


@cache
def _mended(base: type[HTTPConnection]) -> type[HTTPConnection]:
    if issubclass(base, _Mending):
        return base
    dials_itself = base._new_conn is not HTTPConnection._new_conn
    # Our overrides come first, and then those of `base`.
    return type(base.__name__, (_Mending, base), {"dials_itself": dials_itself})


class _Mending(HTTPConnection):
    dials_itself = False
    _address: str | None = None
    _has_served = False

    def connect(self) -> None:
        self._has_served = False
        if isinstance(self, HTTPSConnection):
            _share_tls_context(self)
        try:
            super().connect()
        except OSError as error:
            raise current_attempt.get().failure(error) from None

    def _new_conn(self) -> socket.socket:
        attempt = current_attempt.get()
        if self.dials_itself:
            return self._checked(super()._new_conn(), attempt)
        if self.proxy:
            guard.check_name(attempt.origin.host, attempt.options.allow_private)
            sock = attempt.connect_to_proxy(self._dns_host, self._dial)
        else:
            host = f"[{self._dns_host}]" if ":" in self._dns_host and "[" not in self._dns_host else self._dns_host
            sock, self._address = attempt.connect(host, self._dial)
        return sock

    def _dial(self, address: str, seconds: float) -> socket.socket:
        sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            for option in self.socket_options or ():
                sock.setsockopt(*option)
            if self.source_address:
                sock.bind(self.source_address)
            sock.settimeout(seconds)
            sock.connect((address, self.port))
            sock.settimeout(current_attempt.get().next_wait())
        except BaseException:
            sock.close()
            raise
        return sock

    def _checked(self, sock: socket.socket, attempt: Attempt) -> socket.socket:
        """Check the peer of a socket that a user's connection class opened, before anything is sent on it."""
        if sock.family in (socket.AF_INET, socket.AF_INET6) and not (self.proxy or attempt.options.proxy):
            self._address = address = sock.getpeername()[0]
            if not guard.is_allowed(address, attempt.options.allow_private):
                sock.close()
                raise guard.refusal(address)
        return sock

    def _tunnel(self) -> None:
        attempt = current_attempt.get()
        authority = f"{attempt.origin.host}:{attempt.origin.port}"
        fields = {**self._tunnel_headers, "Host": authority}  # type: ignore[attr-defined]
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.sock.sendall(f"CONNECT {authority} HTTP/1.1\r\n{lines}\r\n".encode("latin-1"))
        attempt.reused = False
        status = ResponseReader(attempt, partial(_receive, self.sock)).head.status
        if status >= 300:  # RFC 9110 §9.3.6
            raise ConnectionFailed(f"the proxy answered CONNECT with {status}")
        self.sock.settimeout(attempt.next_wait())

    def request(self, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        attempt = current_attempt.get()
        if self.sock is None:
            self.connect()
        attempt.reused, self._has_served = self._has_served, True
        attempt.address = self._address
        attempt.request_head, attempt.head = b"", None
        attempt.pass_gate()
        if attempt.reused and not self.is_connected:
            raise attempt.failure_before_response(None)
        self.timeout = attempt.next_wait()
        # urllib3 has re-quoted the path by now.
        prefix = "" if url.startswith("/") else f"{attempt.origin.scheme}://{attempt.origin.authority}"
        try:
            super().request(method, prefix + attempt.target, *args, **kwargs)
        except OSError as error:
            raise attempt.failure_before_response(error) from None

    def send(self, data: Any) -> None:
        attempt = current_attempt.get()
        attempt.request_head = attempt.request_head or attempt.headers.redact(data)
        super().send(data)

    def response_class(self, sock: socket.socket, *args: Any, **kwargs: Any) -> "_Response":  # type: ignore[override]
        return _Response(self, sock, *args, **kwargs)


def _share_tls_context(connection: HTTPSConnection) -> None:
    if any(getattr(connection, name) is not None for name in _OWN_TLS_SETTINGS):
        return
    if resolve_cert_reqs(connection.cert_reqs) != ssl.CERT_REQUIRED:
        return
    location = connection.ca_certs or connection.ca_cert_dir
    context = connection.ssl_context = client_context(os.fspath(location) if location else None, "urllib3")
    connection.ca_certs = connection.ca_cert_dir = None
    if connection.proxy_config and connection.proxy_config.ssl_context is None:
        connection.proxy_config = connection.proxy_config._replace(ssl_context=context)


def _receive(sock: socket.socket, attempt: Attempt) -> bytes:
    sock.settimeout(attempt.next_wait())
    return sock.recv(_READ_SIZE) or b""  # TLS inside TLS gives 0 at the end


class _Reader(ResponseReader):
    owners: tuple[Any, Any] | None = None

    def release(self) -> None:
        if self.owners:
            (original, raw), self.owners = self.owners, None
            original.close()
            raw.release_conn()


class _Body(io.RawIOBase):
    """The de-chunked body as a file, for an adapter that reads the response itself."""

    def __init__(self, reader: ResponseReader, connection: HTTPConnection) -> None:
        self._reader = reader
        self._connection = connection
        self._rest = b""
        self._max_body = self._room = current_attempt.get().max_body

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._rest or self._reader.next_piece()
        size = min(len(buffer), len(data))
        buffer[:size], self._rest = data[:size], data[size:]
        self._room -= size
        if self._room < 0:
            raise too_large(self._max_body)
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            if not self._reader.reusable:
                self._connection.close()


class _Response(http.client.HTTPResponse):
    def __init__(self, connection: HTTPConnection, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self._connection = connection

    def begin(self) -> None:
        attempt = current_attempt.get()
        reader = self.reader = _Reader(attempt, partial(_receive, self._connection.sock))
        head = attempt.head = reader.head
        self.fp.close()
        self.fp = io.BufferedReader(_Body(reader, self._connection))
        self.code = self.status = head.status
        self.reason = http.client.responses.get(head.status, "")
        self.version = 11 if head.is_http11 else 10
        # The reader does the framing, and `_Body` closes the connection. The layers above must attempt neither.
        self.chunked, self.length, self.will_close = False, None, False
        self.headers = self.msg = http.client.HTTPMessage()
        for name, value in head.headers.items():
            if name not in ("transfer-encoding", "content-length", "set-cookie"):
                self.msg[name] = value.replace("\n", ", ")
        for cookie in head.set_cookies:
            self.msg["set-cookie"] = cookie
