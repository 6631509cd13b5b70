"""The client that one turn uses for one host."""

import re
from _thread import RLock
from collections.abc import Callable, Mapping
from time import monotonic, time
from types import SimpleNamespace
from typing import Any

from hostwise._bodies.spool import Spool
from hostwise._net.attempt import Alarm, Attempt, CallbackFailed, StaleConnection
from hostwise._net.body import read_body
from hostwise._net.exchange import Exchange, Outgoing
from hostwise._net.failures import BrokenResponse, FetchError
from hostwise._net.lanes import Lane, new_lane
from hostwise._net.options import HttpOptions
from hostwise._net.request import Origin, RequestHeaders, split_url, standing_headers
from hostwise._net.resolver import Resolver


class HostClient:
    """Several greenlets or threads may call `get` at once. There are never more connections than the peak of calls."""

    def __init__(self, options: HttpOptions, resolver: Resolver) -> None:
        self._options = options
        self._resolver = resolver
        self._headers: RequestHeaders | None = None
        self._idle: list[tuple[Origin, Lane]] = []
        # Nothing waits while it holds this, so the C lock that gevent does not patch is safe, and far cheaper.
        self._lock = RLock()
        self._closed = False

    def get(self, url: str, *, headers: Mapping[str, str] | None = None, **options: Any) -> Any:
        exchange = self.fetch(Outgoing(url, headers=headers), **options)
        fields = {name: getattr(exchange, name) for name in Exchange.__slots__}
        return SimpleNamespace(
            **fields | {"body": exchange.content(), "raw_body": b"".join(exchange.raw_body.chunks())}
        )

    def fetch(
        self,
        outgoing: Outgoing,
        *,
        max_body: int,
        before_send: Callable[[], None] | None = None,
        wants_body: Callable[[int, dict[str, str]], bool] | None = None,
        truncate: bool = False,
    ) -> Exchange:
        """Fetch one normalised URL, without following redirects.

        `before_send` runs just before each write of the request, off the deadline's clock. If `wants_body` says no,
        the body is not read. With `truncate`, a body above `max_body` is cut and not refused.
        An exception from a callback passes through unchanged; every other failure is a FetchError.
        """
        options, url, headers = self._options, outgoing.url, outgoing.headers
        origin, target = split_url(url)
        standing = self._headers = self._headers or standing_headers(options.user_agent, options.headers, options.auth)
        fields = standing.plus(headers) if headers else standing
        if outgoing.own_headers:
            fields = fields.plus(outgoing.own_headers, secret=True)
        if outgoing.body is not None or outgoing.method in ("POST", "PUT", "PATCH"):
            fields = fields.plus({"Content-Length": str(len(outgoing.body or b""))})
        lane = self._take_lane(origin)
        attempt = Attempt(options, self._resolver, origin, target, fields, max_body, before_send)
        attempt.method, attempt.body = outgoing.method, outgoing.body
        try:
            try:
                source = lane.send(url, attempt)
            except StaleConnection:  # RFC 9112 §9.3.1
                lane.close()
                lane = new_lane(options)
                source = lane.send(url, attempt)
            head = attempt.head = source.head
            try:
                if head.status == 206 and "range" not in fields:
                    _require_whole_range(head.headers)
                if wants_body is None or wants_body(head.status, head.headers):
                    raw_body, _, truncated = read_body(source, max_body, truncate)
                else:
                    raw_body, truncated = b"", True
            finally:
                source.release()
        except BaseException as error:
            attempt.clear_alarm()
            lane.close()
            failure = _for_caller(error, attempt)
        else:
            attempt.clear_alarm()
            if self._closed:
                lane.close()
            else:
                self._idle.append((origin, lane))
            return Exchange(
                url,
                head.status,
                head.headers,
                head.set_cookies,
                attempt.request_head,
                outgoing.body,
                head.raw,
                Spool(raw_body),
                attempt.address,
                time() - (monotonic() - attempt.sent_at),
                attempt.latency,
                truncated,
                max_body,
            )
        try:
            raise failure
        finally:
            del failure  # a cycle through the traceback would keep a body of any size alive

    def close(self) -> None:
        """Close the idle connections now, and those in use when their fetch ends."""
        self._closed = True
        while self._idle:
            self._idle.pop()[1].close()

    def _take_lane(self, origin: Origin) -> Lane:
        with self._lock:
            for index, (lane_origin, lane) in enumerate(self._idle):
                if lane_origin is origin or lane_origin == origin:
                    del self._idle[index]
                    return lane
            spare = self._idle.pop(0)[1] if self._idle else None
        if spare:
            spare.close()
        return new_lane(self._options)


def _for_caller(error: BaseException, attempt: Attempt) -> BaseException:
    if isinstance(error, CallbackFailed):
        return error.error
    if isinstance(error, Alarm):
        error = attempt.overdue()
    if isinstance(error, FetchError) and attempt.head is not None:
        error.status, error.headers = attempt.head.status, attempt.head.headers
    return error


def _require_whole_range(headers: Mapping[str, str]) -> None:
    found = re.fullmatch(r"(?i)bytes[ =]0-([0-9]{1,19})/([0-9]{1,19})", headers.get("content-range", ""))
    if not found or int(found[1]) + 1 != int(found[2]):
        raise BrokenResponse("the server sent only a part of the page, unasked (HTTP 206)")
