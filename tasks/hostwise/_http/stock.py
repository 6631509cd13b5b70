"""Puts requests' own HTTPAdapter, or a user's subclass of it, under a crawl's rules.

urllib3 keeps the pools, TLS, proxies and the writing of requests. Its connections gain the guard, the pace and the
deadline, and read responses with our reader, because http.client mistakes 1xx responses and stops at a bad header.
It has no public way to dial or to tunnel differently, so `_new_conn` and `_tunnel` are overridden. The guard does not
depend on that: `connect` checks the peer of any socket that `_new_conn` did not open.
"""

import os
import socket
import ssl
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from requests import PreparedRequest
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util import resolve_cert_reqs

from hostwise._http import guard
from hostwise._http.attempt import Attempt, Silence, current_attempt
from hostwise._http.dialing import dial_host, dial_proxy, unreachable_proxy
from hostwise._http.origin import Origin, split_url
from hostwise._http.reader import ResponseReader
from hostwise._http.responses import BodyFile, cap_reads
from hostwise._http.routes import open_tunnel
from hostwise._http.tls import IGNORE_UNEXPECTED_EOF, client_context

# Of the request in hand, as the adapter has it: a subclass may have changed the URL.
_destination: ContextVar[tuple[Origin, str]] = ContextVar("destination")

_READ_SIZE = 64 * 1024
# A connection with any of these needs a TLS context of its own.
_OWN_TLS_SETTINGS = (
    *("ssl_context", "cert_file", "ca_cert_data", "assert_hostname", "assert_fingerprint"),
    *("ssl_version", "ssl_minimum_version", "ssl_maximum_version"),
)


def govern(adapter: HTTPAdapter) -> None:
    """Give every pool that the adapter uses, however it came by it, connections of the governed kind."""

    def choose_governed_pool(request: PreparedRequest, *args: Any, **kwargs: Any) -> Any:
        pool: Any = type(adapter).get_connection_with_tls_context(adapter, request, *args, **kwargs)
        pool.ConnectionCls = _governed(pool.ConnectionCls)
        _destination.set(split_url(str(request.url)))
        return pool

    def verify_every_tls_peer(pool: Any, url: str, verify: Any, cert: Any) -> None:
        # requests goes by the URL's scheme, and so does not verify an HTTPS proxy that forwards plain HTTP.
        if pool.scheme == "https":
            url = "https:" + url.partition(":")[2]
        type(adapter).cert_verify(adapter, pool, url, verify, cert)  # type: ignore[no-untyped-call]

    adapter.get_connection_with_tls_context = choose_governed_pool  # type: ignore[method-assign]
    adapter.cert_verify = verify_every_tls_peer  # type: ignore[method-assign]


def close_pools(adapter: HTTPAdapter) -> None:
    """`HTTPAdapter.close` only forgets its pools, and leaves their sockets to the garbage collector."""
    for manager in (adapter.poolmanager, *adapter.proxy_manager.values()):
        for key in manager.pools.keys():  # noqa: SIM118 (this container cannot be iterated)
            manager.pools[key].close()


@cache
def _governed(base: type[HTTPConnection]) -> type[HTTPConnection]:
    if issubclass(base, _Governed):
        return base
    dials_itself = base._new_conn is not HTTPConnection._new_conn
    # Our overrides come first, and then those of `base`.
    return type(base.__name__, (_Governed, base), {"dials_itself": dials_itself})


class _Governed(HTTPConnection):
    dials_itself = False
    _peer_address: str | None = None
    _is_guarded = False
    _has_served = False
    _has_passed_proxy = False
    _headers_for_tunnel: Any = None

    def connect(self) -> None:
        attempt = current_attempt.get()
        self._is_guarded = self._has_served = self._has_passed_proxy = False
        if isinstance(self, HTTPSConnection):
            _share_tls_context(self, attempt)
        try:
            super().connect()
        except OSError as error:
            failure = attempt.failure(error)
            raise unreachable_proxy(failure) if self.proxy and not self._has_passed_proxy else failure from error
        if not self._is_guarded:
            self._checked(self.sock, attempt)
        if hasattr(self.sock, "suppress_ragged_eofs"):  # the reader must know how TLS ended
            self.sock.suppress_ragged_eofs = False

    def _new_conn(self) -> socket.socket:
        attempt, (origin, _) = current_attempt.get(), _destination.get()
        self._is_guarded = True
        if self.dials_itself:
            return self._checked(super()._new_conn(), attempt)
        # `self.host` has lost a trailing dot, and the brackets of an IPv6 address.
        host = origin.host if origin.host.strip("[]").rstrip(".") == self.host else self.host
        if self.proxy:
            guard.check_name(origin.host, attempt.options.allow_private)
            return dial_proxy(host, self._dial, attempt)
        sock, self._peer_address = dial_host(host, self._dial, attempt)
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
        """Check the peer of a socket that a user's connection class opened, before a request is sent on it."""
        if not (self.proxy or attempt.options.proxy) and sock.family in (socket.AF_INET, socket.AF_INET6):
            self._peer_address = address = sock.getpeername()[0]
            if not guard.is_allowed(address, attempt.options.allow_private):
                sock.close()
                raise guard.refusal(address)
        return sock

    def set_tunnel(self, host: str, port: int | None = None, headers: Any = None, scheme: str = "http") -> None:
        super().set_tunnel(host, port, headers, scheme)
        self._headers_for_tunnel = headers

    def _tunnel(self) -> None:
        attempt, (origin, _), sock = current_attempt.get(), _destination.get(), self.sock
        self._has_passed_proxy = True
        headers = self._headers_for_tunnel or {}
        open_tunnel(origin, headers, lambda data, _: sock.sendall(data), partial(_receive, sock), attempt)
        sock.settimeout(attempt.next_wait())

    def request(self, method: str, url: str, body: Any = None, *args: Any, **kwargs: Any) -> None:
        attempt, (origin, target) = current_attempt.get(), _destination.get()
        if self.sock is None:
            self.connect()
        attempt.before_write()
        if signature := attempt.sign(origin, headers := kwargs.get("headers") or {}):
            # urllib3 would spell the host in its own way, which the signature may not cover.
            host = {} if "Host" in headers else {"Host": origin.authority}
            kwargs["headers"] = {**host, **headers, **signature}
        attempt.reused, self._has_served = self._has_served, True
        attempt.address, attempt.sent_head, attempt.sent_body = self._peer_address, b"", body
        attempt.is_forwarded = not url.startswith("/")
        if attempt.reused and not self.is_connected:
            raise attempt.failure_before_response(None)
        self.timeout = attempt.next_wait()
        kwargs["enforce_content_length"] = False  # the reader sees to that
        try:
            # urllib3 has quoted the path anew by now.
            super().request(method, origin.url(target) if attempt.is_forwarded else target, body, *args, **kwargs)
        except (BrokenPipeError, ConnectionResetError):
            return  # the server may have answered before it stopped reading
        except OSError as error:
            raise attempt.failure_before_response(error) from error

    def send(self, data: Any) -> None:
        attempt = current_attempt.get()
        attempt.sent_head = attempt.sent_head or data
        super().send(data)

    def response_class(self, sock: socket.socket, *_: Any, method: str) -> BodyFile:  # type: ignore[override]
        reader = ResponseReader(current_attempt.get(), partial(_receive, sock), method)
        return BodyFile(reader.head, reader.next_piece, lambda: None if reader.reusable else self.close())

    def getresponse(self) -> Any:
        response = super().getresponse()
        if (max_body := current_attempt.get().max_body) is not None:
            cap_reads(response, max_body)
        return response


def _share_tls_context(connection: HTTPSConnection, attempt: Attempt) -> None:
    if any(getattr(connection, name) is not None for name in _OWN_TLS_SETTINGS):
        return
    location = connection.ca_certs or connection.ca_cert_dir
    trusted = os.fspath(location) if location else attempt.options.ca_bundle or True
    if (mode := resolve_cert_reqs(connection.cert_reqs)) == ssl.CERT_OPTIONAL:
        return
    connection.ssl_context = client_context(mode == ssl.CERT_REQUIRED and trusted, owner="urllib3")
    connection.ca_certs = connection.ca_cert_dir = None
    if connection.proxy_config and connection.proxy_config.ssl_context is None:
        connection.proxy_config = connection.proxy_config._replace(ssl_context=client_context(trusted, owner="urllib3"))


def _receive(sock: socket.socket, attempt: Attempt) -> bytes:
    data = b""

    def arrives_within(seconds: float) -> bool:
        nonlocal data
        sock.settimeout(seconds)
        try:
            data = sock.recv(_READ_SIZE) or b""  # TLS inside TLS gives 0 at the end
        except TimeoutError:
            return False
        except ssl.SSLZeroReturnError:  # close_notify
            pass
        return True

    if not attempt.clock.wait(attempt.next_wait(), arrives_within):
        raise Silence
    if not data and _hides_abrupt_end(sock):
        raise ssl.SSLEOFError
    return data


def _hides_abrupt_end(sock: socket.socket) -> bool:
    """A user's own TLS context may."""
    context = getattr(getattr(sock, "sslobj", sock), "context", None)
    return bool(getattr(context, "options", 0) & IGNORE_UNEXPECTED_EOF)
