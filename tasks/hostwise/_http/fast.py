"""The default transport: a requests adapter on llhttp, which builds only what somebody reads."""

import http.client
import ssl
from _thread import RLock
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import requests
import urllib3
from requests import PreparedRequest, Response
from requests.adapters import BaseAdapter
from requests.structures import CaseInsensitiveDict
from requests.utils import select_proxy

from hostwise._http import failures
from hostwise._http.attempt import Attempt, CallbackFailed, PreparedTooEarly, current_attempt
from hostwise._http.connection import Connection
from hostwise._http.options import HttpOptions
from hostwise._http.origin import split_url
from hostwise._http.reader import ResponseReader
from hostwise._http.request import LazyRequest
from hostwise._http.resolver import Resolver
from hostwise._http.responses import BodyFile, cap_reads, fill, raw_response
from hostwise._http.routes import Proxy, Route, open_connection
from hostwise._http.signing import headers_that_matter, with_headers
from hostwise._http.writing import body_blocks, framing_headers, request_head
from hostwise._trouble import LocalTrouble

_FOREVER = 1e9
_UNRESTRICTED = HttpOptions("", timeout=_FOREVER, deadline=_FOREVER, allow_private=True)
# A longer `before_write` has slept, and the server may have closed the connection meanwhile.
_NO_WAIT = 0.0001


@dataclass(slots=True)
class _Pooled:
    route: Route
    connection: Connection
    address: str | None
    has_served: bool = False


class FastAdapter(BaseAdapter):
    """A requests adapter for HTTP/1.1 that uses less CPU than `HTTPAdapter`. Mount it on any Session.

    It keeps up to `pool_maxsize` idle connections in all, may be shared by threads, and never retries.
    """

    _resolver: Resolver | None = None

    def __init__(self, pool_maxsize: int = 100) -> None:
        self._pool_maxsize = pool_maxsize
        self._idle: list[_Pooled] = []
        self._lock = RLock()  # nothing waits while it holds this, so gevent need not know of it

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_idle", "_lock", "_resolver")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        FastAdapter.__init__(self)
        vars(self).update(state)

    def send(
        self,
        request: PreparedRequest,
        stream: bool = False,
        timeout: Any = None,
        verify: bool | str = True,
        cert: Any = None,
        proxies: Mapping[str, str] | None = None,
    ) -> Response:
        """Send the request, and return once the response's head is read. The arguments are `HTTPAdapter.send`'s."""
        # In a crawl the attempt brings the address guard, the pace and the deadline.
        attempt = current_attempt.get(None) or self._unrestricted_attempt()
        attempt.timeout, read_timeout = _timeouts(timeout, attempt.options.timeout)
        pooled = None
        try:
            cert = tuple(cert) if isinstance(cert, list) else cert
            if type(request) is LazyRequest and not proxies and request.is_untouched():
                route, head, chunked = Route(request.draft.origin, None, verify, cert), request.draft.head(), False
            else:
                origin, target = split_url(request.url or "")
                route = Route(origin, _proxy_for(request, proxies, verify, attempt) if proxies else None, verify, cert)
                head, chunked = _head(request, route, target)
            pooled = self._take(route) or _Pooled(route, *open_connection(route, attempt))
            attempt.timeout = read_timeout
            reader = self._converse(pooled, request, head, chunked, attempt)
        except (failures.FetchError, LocalTrouble) as failure:
            raise _requests_error(failure, request, was_connected=pooled is not None) from failure
        except CallbackFailed as carrier:
            if attempt.options is _UNRESTRICTED:  # no crawl stands above to unpack it
                raise carrier.error from None
            raise
        return FastResponse(self, request, reader, attempt.max_body)

    def close(self) -> None:
        """Close the idle connections. The adapter can still be used."""
        with self._lock:
            idle, self._idle = self._idle, []
        for pooled in idle:
            pooled.connection.close()

    def _converse(
        self, pooled: _Pooled, request: PreparedRequest, head: bytes, chunked: bool, attempt: Attempt
    ) -> ResponseReader:
        connection, route = pooled.connection, pooled.route
        try:
            waited = attempt.before_write()
            if attempt.signer:
                head = with_headers(head, attempt.sign(route.origin, headers_that_matter(head)))
            attempt.reused, pooled.has_served = pooled.has_served, True
            attempt.address, attempt.sent_head, attempt.sent_body = pooled.address, head, request.body
            attempt.is_forwarded = route.proxy is not None and route.origin.scheme == "http"
            if attempt.reused and waited > _NO_WAIT and not connection.is_quiet():
                raise attempt.failure_before_response(None)
            if _write(connection, head, attempt) and (chunked or request.body is not None):
                all(_write(connection, block, attempt) for block in body_blocks(request.body, chunked=chunked))
            return ResponseReader(attempt, connection.receive, request.method or "", partial(self._put_back, pooled))
        except BaseException as error:
            self._put_back(pooled, isinstance(error, PreparedTooEarly))
            raise

    def _take(self, route: Route) -> _Pooled | None:
        while True:
            with self._lock:
                index = len(self._idle) - 1
                while index >= 0 and self._idle[index].route != route:
                    index -= 1
                if index < 0:
                    return None
                pooled = self._idle.pop(index)
            # A new TLS connection has session tickets to read.
            if not pooled.has_served or pooled.connection.is_quiet():
                return pooled
            pooled.connection.close()

    def _put_back(self, pooled: _Pooled, is_reusable: bool) -> None:
        if is_reusable:
            with self._lock:
                self._idle.append(pooled)
                if len(self._idle) <= self._pool_maxsize:
                    return
                pooled = self._idle.pop(0)
        pooled.connection.close()

    def _unrestricted_attempt(self) -> Attempt:
        self._resolver = self._resolver or Resolver()
        return Attempt(_UNRESTRICTED, self._resolver)


class FastResponse(Response):
    """Becomes a whole Response when any attribute is first used. Its cookie jar alone costs as much as parsing."""

    def __init__(
        self, adapter: FastAdapter, request: PreparedRequest, reader: ResponseReader, max_body: int | None
    ) -> None:
        self._parts = (adapter, request, reader, max_body)

    def untouched_reader(self) -> ResponseReader | None:
        """The reader under the response, if nobody has read or set an attribute."""
        state = vars(self)
        return self._parts[2] if len(state) == 1 and "_parts" in state else None

    def __getattr__(self, name: str) -> Any:
        if "_parts" not in vars(self):
            raise AttributeError(f"'Response' object has no attribute {name!r}")
        adapter, request, reader, max_body = vars(self).pop("_parts")
        set_earlier = vars(self).copy()
        super().__init__()
        file = BodyFile(reader.head, partial(_next_piece, reader), reader.close)
        if max_body is None:
            raw = raw_response(file)
        else:
            cap_reads(raw := raw_response(file, kind=urllib3.HTTPResponse), max_body)
        fill(self, request, file, raw)
        vars(self).update({"connection": adapter} | set_earlier)
        return getattr(self, name)


def _timeouts(timeout: Any, default: float) -> tuple[float, float]:
    """The seconds to connect, and to wait for each read."""
    if type(timeout) in (float, int) and timeout > 0:
        return timeout, timeout
    if not isinstance(timeout, urllib3.Timeout):  # which checks the values
        connect, read = timeout if isinstance(timeout, tuple) else (timeout, timeout)
        timeout = urllib3.Timeout(connect=connect, read=read)
    timeout = timeout.clone()
    timeout.start_connect()
    return urllib3.Timeout.resolve_default_timeout(timeout.connect_timeout) or default, timeout.read_timeout or default


def _proxy_for(request: PreparedRequest, proxies: Any, verify: bool | str, attempt: Attempt) -> Proxy | None:
    if not (url := select_proxy(request.url or "", proxies)):
        return None
    # In a crawl, waiving one host's certificate does not waive the proxy's.
    return Proxy.parse(url, verify if attempt.options is _UNRESTRICTED else verify or attempt.options.ca_bundle or True)


def _head(request: PreparedRequest, route: Route, target: str) -> tuple[bytes, bool]:
    """Return the request's head, and whether its body goes in chunks."""
    headers: Any = request.headers
    added = {} if request.body is None else framing_headers(request.body, headers)
    if route.proxy and route.origin.scheme == "http":
        target = route.origin.url(target)
        added |= route.proxy.headers()
    if added:
        headers = CaseInsensitiveDict({**headers, **added})
    head = request_head(request.method or "", target, route.origin.authority, headers)
    return head, b"\ntransfer-encoding:" in head.lower()


def _write(connection: Connection, data: bytes, attempt: Attempt) -> bool:
    """Return False if the server has stopped reading. It may have answered first, with a 413 for one."""
    try:
        connection.send(data, attempt)
    except (BrokenPipeError, ConnectionResetError):
        return False
    except OSError as error:
        raise attempt.failure_before_response(error) from error
    return True


def _next_piece(reader: ResponseReader) -> bytes:
    """Raise what urllib3 expects of a socket, so that requests raises what its users expect."""
    try:
        return reader.next_piece()
    except (failures.TimedOut, failures.DeadlineExceeded) as failure:
        raise TimeoutError from failure
    except failures.TlsFailed as failure:
        raise ssl.SSLError(str(failure)) from failure
    except (failures.FetchError, LocalTrouble) as failure:
        raise http.client.HTTPException(str(failure)) from failure


def _requests_error(failure: Exception, request: PreparedRequest, *, was_connected: bool) -> requests.RequestException:
    """Where our reason names a setting of the crawler, the text is taken from elsewhere."""
    match failure:
        case failures.ProxyTrouble() | failures.TunnelRefused():
            return requests.exceptions.ProxyError(failure, request=request)
        case failures.TlsFailed():
            return requests.exceptions.SSLError(failure.__cause__ or failure, request=request)
        case failures.TimedOut() | failures.DeadlineExceeded() if was_connected:
            return requests.ReadTimeout("the server sent nothing in time", request=request)
        case failures.TimedOut() | failures.DeadlineExceeded():
            return requests.ConnectTimeout("no connection was made in time", request=request)
        case failures.InvalidUrl():
            return requests.exceptions.InvalidURL(failure, request=request)
        case failures.InvalidRequest():
            return requests.exceptions.InvalidHeader(failure, request=request)
    return requests.ConnectionError(failure, request=request)
