"""Decides what a fetch's status, headers or error mean. Pure, but for the user's classifier."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

from hostwise._http import failures
from hostwise._http.exchange import Exchange
from hostwise._model.decision import Decision, Kind
from hostwise._model.records import REDIRECT_STATUSES
from hostwise._settings.model import Backoff
from hostwise._settings.per_host import HostSettings
from hostwise._web.urls import BadUrl, resolve_location
from hostwise_backoff._inner import throttle_signal

log = logging.getLogger("hostwise")

_PAGE, _NOT_MODIFIED, _REDIRECT = Decision(Kind.PAGE), Decision(Kind.NOT_MODIFIED), Decision(Kind.REDIRECT)
_SEND_AGAIN_STATUSES = (408, 425)
_GATEWAY_STATUSES = (502, 504)
_WALL_STATUS = 999
# Only headers that are sent with the wall itself. Others, such as cf-ray, come with every page.
_WALL_HEADERS = {
    "cf-mitigated": ("challenge",),
    "x-amzn-waf-action": ("challenge", "captcha"),
    "x-vercel-mitigated": ("challenge", "deny"),
    "sg-captcha": ("challenge",),
}
_WALL_NAMES = frozenset(_WALL_HEADERS)


class Classifier:
    def __init__(self, host: HostSettings, dead_statuses: Collection[int]) -> None:
        self.has_users_code = host.classify is not None
        self._users, self._backoff, self._dead_statuses = host.classify, host.backoff, dead_statuses

    def of_head(self, status: int, headers: Mapping[str, str], now: float) -> Decision:
        return of_head(status, headers, self._backoff, self._dead_statuses, now)

    def of_page(self, exchange: Exchange, now: float) -> Decision:
        """The user's classifier has the first word on any response that has its body."""
        built_in = self.of_head(exchange.status, exchange.headers, now)
        if self._users is None or built_in.kind is Kind.NOT_MODIFIED or exchange.truncated:
            return built_in
        try:
            decision = self._users(exchange.response())
            if not isinstance(decision, Decision | None):
                raise TypeError(f"http.classify must return a Decision or None, not {type(decision).__name__}")
        except Exception:
            if built_in.kind is Kind.PAGE:
                raise  # only the user's classifier could have told it from a wall or a login form
            log.exception("http.classify raised on %s, so its status decides", exchange.url)
            return built_in
        return built_in if decision is None else _completed(decision, exchange, now)

    def of_failure(self, error: failures.FetchError, now: float) -> Decision:
        return of_failure(error, self._backoff, now)


def of_head(
    status: int, headers: Mapping[str, str], backoff: Backoff, dead_statuses: Collection[int], now: float
) -> Decision:
    wall = None if _WALL_NAMES.isdisjoint(headers) else _wall(headers)
    if 200 <= status < 300:
        return wall or _PAGE
    throttle = _throttle(status, headers, backoff, now)
    # A wall that says when to come back is a throttle.
    if throttle and (throttle.retry_after or not wall):
        return throttle
    if wall:
        return wall
    if status == 304:
        return _NOT_MODIFIED
    if status in REDIRECT_STATUSES:
        return _REDIRECT
    if status == 402 and (price := headers.get("crawler-price")):
        return Decision.denied(f"pay per crawl: the price is {price} (crawler-price)")
    if status in dead_statuses:
        kind = Kind.DEAD
    elif status == _WALL_STATUS:
        kind = Kind.DENIED
    elif status in _SEND_AGAIN_STATUSES:
        kind = Kind.RETRY_LATER
    else:
        kind = Kind.SERVER_ERROR if 500 <= status < 600 else Kind.ERROR
    return Decision(kind, f"HTTP {status}")


def of_failure(error: failures.FetchError, backoff: Backoff, now: float) -> Decision:
    if error.status is not None and (throttle := _throttle(error.status, error.headers, backoff, now)):
        return throttle
    match error:
        case failures.UsersCodeFailed() | failures.InvalidRequest():
            kind = Kind.OWN_FAULT
        case failures.AddressRefused():
            kind = Kind.ADDRESS_REFUSED
        case failures.TooLarge():
            kind = Kind.TOO_LARGE
        case failures.UnknownHost() | failures.LookupFailed():
            kind = Kind.LOOKUP_FAILED
        case failures.DeadlineExceeded():
            kind = Kind.OVERDUE
        case failures.ConnectionFailed() | failures.TimedOut() if backoff.on_exceptions:
            kind = Kind.UNAVAILABLE
        case _ if error.status is not None and 500 <= error.status < 600:
            kind = Kind.SERVER_ERROR
        case _:
            kind = Kind.RETRY
    return Decision(kind, str(error))


def says_unprocessed(decision: Decision, status: int | None) -> bool:
    """Whether an answer is the server's word that it did not act on the request. A gateway's error is not."""
    if decision.kind is Kind.UNAVAILABLE:
        return status is not None and (status < 500 or status == 503)
    is_throttle = decision.kind is Kind.THROTTLED and (status not in _GATEWAY_STATUSES)
    return is_throttle or decision.kind in (Kind.RETRY_LATER, Kind.LOGGED_OUT) or status in (429, 503)


def shows_logout(exchange: Exchange, forms: Collection[str]) -> bool:
    """`forms` are the URLs of the login's form, without a query."""
    if exchange.status not in REDIRECT_STATUSES or not (location := exchange.headers.get("location")):
        return exchange.status == 401
    try:
        return resolve_location(exchange.url, location).partition("?")[0] in forms
    except BadUrl:
        return False


def is_no_answer(error: failures.FetchError) -> bool:
    """Nothing at that origin speaks its protocol, as far as we can tell."""
    return error.status is None and isinstance(
        error, failures.ConnectionFailed | failures.TlsFailed | failures.TimedOut
    )


def _throttle(status: int, headers: Mapping[str, str], backoff: Backoff, now: float) -> Decision | None:
    signal = throttle_signal(status, headers, status_codes=backoff.status_codes, now=now)
    if signal is None:
        return None
    return Decision(Kind.THROTTLED if signal.is_rate_limit else Kind.UNAVAILABLE, signal.cause, signal.retry_after)


def _wall(headers: Mapping[str, str]) -> Decision | None:
    for name, actions in _WALL_HEADERS.items():
        if (action := headers.get(name, "").lower()) in actions:
            return Decision(Kind.DENIED, f"a wall against robots ({name}: {action})")
    return None


def asked_wait(headers: Mapping[str, str], now: float) -> float | None:
    """How long the headers ask us to stay away, whatever the status."""
    signal = throttle_signal(429, headers, status_codes=(429,), now=now)
    return signal.retry_after if signal else None


def _completed(decision: Decision, exchange: Exchange, now: float) -> Decision:
    """Fill in what a user's decision left to us."""
    if decision.kind is Kind.THROTTLED:
        reason = f"HTTP {exchange.status}, a throttle by http.classify"
        return Decision(Kind.THROTTLED, reason, decision.retry_after or asked_wait(exchange.headers, now))
    return decision if decision.reason else replace(decision, reason=f"HTTP {exchange.status}, judged by http.classify")
