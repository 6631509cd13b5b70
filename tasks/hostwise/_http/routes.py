"""Opens the fast adapter's connections: straight to the host, or by way of a proxy."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from requests.exceptions import InvalidProxyURL
from requests.utils import get_auth_from_url, prepend_scheme_if_needed

from hostwise._http import guard
from hostwise._http.attempt import Attempt
from hostwise._http.connection import Connection, TcpConnection, TlsConnection
from hostwise._http.dialing import Dial, dial_host, dial_proxy, reaching_proxy
from hostwise._http.failures import InvalidUrl, proxy_refusal
from hostwise._http.origin import Origin, split_url
from hostwise._http.reader import ResponseReader
from hostwise._http.request import basic_credentials
from hostwise._http.tls import ClientCertificate, Verify, client_context
from hostwise._http.writing import request_head


class Proxy(NamedTuple):
    origin: Origin
    authorization: str | None
    verify: Verify

    @classmethod
    def parse(cls, url: str, verify: Verify) -> "Proxy":
        try:
            url = prepend_scheme_if_needed(url, "http")  # type: ignore[no-untyped-call]
            origin = split_url(url)[0]
        except (InvalidUrl, ValueError):
            raise InvalidProxyURL("the proxy is no http:// or https:// URL; SOCKS needs HTTPAdapter") from None
        user, password = get_auth_from_url(url if ":" in url.rpartition("@")[0][6:] else url.replace("@", ":@", 1))
        return cls(origin, basic_credentials(user, password) if user else None, verify)

    def headers(self) -> dict[str, str]:
        return {"Proxy-Authorization": self.authorization} if self.authorization else {}


class Route(NamedTuple):
    """A connection serves only requests whose routes are equal."""

    origin: Origin
    proxy: Proxy | None
    verify: Verify
    certificate: ClientCertificate


def open_connection(route: Route, attempt: Attempt) -> tuple[Connection, str | None]:
    """Return the connection, and the host's address unless a proxy hides it."""
    origin, proxy = route.origin, route.proxy
    context = client_context(route.verify, route.certificate) if origin.scheme == "https" else None
    connection: Connection
    if proxy is None:
        connection, address = dial_host(origin.host, _dialer(origin, attempt), attempt)
    else:
        guard.check_name(origin.host, attempt.options.allow_private)
        connection, address = dial_proxy(proxy.origin.host, _dialer(proxy.origin, attempt), attempt), None
    try:
        if proxy and proxy.origin.scheme == "https":
            with reaching_proxy(attempt):
                connection = TlsConnection(connection, client_context(proxy.verify, None), proxy.origin.host, attempt)
        if context is not None:
            if proxy:
                open_tunnel(origin, proxy.headers(), connection.send, connection.receive, attempt)
            connection = TlsConnection(connection, context, origin.host, attempt)
    except BaseException as error:
        connection.close()
        if isinstance(error, OSError):
            raise attempt.failure(error) from error
        raise
    return connection, address


def open_tunnel(
    origin: Origin,
    headers: Mapping[str, str],
    send: Callable[[bytes, Attempt], None],
    receive: Callable[[Attempt], bytes],
    attempt: Attempt,
) -> None:
    """RFC 9110 §9.3.6"""
    authority = f"{origin.host}:{origin.port}"
    send(request_head("CONNECT", authority, authority, headers), attempt)
    attempt.reused = False
    if (status := ResponseReader(attempt, receive, "CONNECT").head.status) >= 300:
        raise proxy_refusal(status)


def _dialer(origin: Origin, attempt: Attempt) -> Dial[TcpConnection]:
    return lambda address, seconds: TcpConnection(address, origin.port, seconds, attempt.clock)
