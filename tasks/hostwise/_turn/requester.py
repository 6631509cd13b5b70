"""A turn's requests: paced, with cookies, and reported to the host's shared backoff."""

import logging
from collections.abc import Callable, Mapping

from hostwise._model.records import Verdict
from hostwise._net.client import HostClient
from hostwise._net.cookies import CookieJar
from hostwise._net.exchange import Exchange
from hostwise._net.failures import AddressRefused, FetchError
from hostwise._settings.per_host import HostSettings
from hostwise._settings.units import describe_duration
from hostwise._state.leases import Lease
from hostwise._turn.node import Node
from hostwise._turn.pacing import Pacing
from hostwise._web.urls import registered_domain
from hostwise_backoff._inner import Block, parse_retry_after

log = logging.getLogger("hostwise")

FAILURES_THAT_BLOCK = 5
_ID_SIZE = 12


class Requester:
    def __init__(self, node: Node, lease: Lease, host: HostSettings, pacing: Pacing) -> None:
        self.given_up: Verdict | None = None
        self._node, self._name, self._host, self._pacing = node, lease.host, host, pacing
        self._client = HostClient(host.options, node.resolver)
        self._jar: CookieJar | None = None
        self._is_failing = lease.gate.block is not None and lease.gate.block.failing_since is not None
        self._failed_in_a_row = {lease.notes[i : i + _ID_SIZE] for i in range(0, len(lease.notes), _ID_SIZE)}

    def get(
        self,
        url: str,
        crawl_id: str,
        *,
        max_body: int,
        headers: dict[str, str] | None = None,
        wants_body: Callable[[int, dict[str, str]], bool] | None = None,
        is_robots_txt: bool = False,
    ) -> Exchange:
        """Send one request when the host may have it. A throttle status has blocked the host when this returns."""
        started = 0.0

        def before_send() -> None:
            nonlocal started
            started = self._pacing.start(crawl_id)

        self._pacing.approach()
        try:
            exchange = self._client.get(
                url,
                max_body=max_body,
                headers=headers,
                before_send=before_send,
                wants_body=wants_body,
                truncate=is_robots_txt,
            )
        except FetchError as error:
            if not started and not isinstance(error, AddressRefused):
                self._pacing.count_failed_connection()
            if error.status is not None and error.status in self._host.backoff.status_codes:
                self._throttled(started, error.status, error.headers, is_robots_txt)
            raise

        self._node.traffic.note(len(exchange.raw_body), exchange.latency)
        if exchange.status in self._host.backoff.status_codes:
            self._throttled(started, exchange.status, exchange.headers, is_robots_txt)
        else:
            self._pacing.answered(started, exchange.status, exchange.latency, exchange.headers)
        return exchange

    def cookie_for(self, url: str, *, reload: bool = False) -> str | None:
        if not self._host.http.cookies:
            return None
        if self._jar is None or reload:
            self._jar = CookieJar(self._node.state.sites.cookies(registered_domain(self._name)))
        return self._jar.header(url, self._node.state.now())

    def keep_cookies(self, exchange: Exchange, *, sent: str | None) -> bool:
        """Return whether there is now a cookie that the request did not have."""
        if self._jar is None:
            return False
        if changes := self._jar.update(exchange.url, exchange.set_cookies, self._node.state.now()):
            self._node.patiently(lambda: self._node.state.sites.save_cookies(registered_domain(self._name), changes))
        # Another connection may have been given the same cookie a moment earlier.
        return bool(changes) or self.cookie_for(exchange.url) != sent

    def succeeded(self) -> None:
        self._failed_in_a_row.clear()
        if self._is_failing:
            self._is_failing = False
            self._node.patiently(lambda: self._node.state.gates.succeeded(self._name, self._host.curve))

    def failed(self, id: bytes, reason: str) -> None:
        """An outage must not burn through the queue, and one bad URL must not block its host."""
        self._failed_in_a_row.add(id)
        if len(self._failed_in_a_row) >= FAILURES_THAT_BLOCK:
            self._failed_in_a_row.clear()
            self.block(f"{FAILURES_THAT_BLOCK} URLs failed in a row, the last with: {reason}")

    def block(self, cause: str, retry_after: float | None = None) -> tuple[Block, bool]:
        # First, so that the turn's other connections stop before Redis has answered.
        self._pacing.end_by_block(cause)
        self._is_failing = True
        gates, curve = self._node.state.gates, self._host.curve
        block, is_new = self._node.patiently(
            lambda: gates.signal(self._name, cause=cause, retry_after=retry_after, curve=curve)
        )
        if is_new:
            log.info("%s is blocked for %s: %s", self._name, describe_duration(block.until - block.started), cause)
        limit = self._host.backoff.give_up_after
        if block.failing_since is not None and self._node.state.now() - block.failing_since >= limit:
            reason = f"the host has had no success for {describe_duration(limit)} (backoff.give_up_after): {cause}"
            self.given_up = Verdict("gave_up", reason)
        return block, is_new

    def notes(self) -> bytes:
        """What the host's next turn needs to know."""
        return b"".join(self._failed_in_a_row)

    def close(self) -> None:
        self._client.close()

    def _throttled(self, started: float, status: int, headers: Mapping[str, str], is_robots_txt: bool) -> None:
        asked = retry_after(headers, self._node.state.now())
        if is_robots_txt:
            # robots.txt keeps its own schedule of retries, which a growing block would override.
            self.block(
                f"HTTP {status} for robots.txt",
                asked or min(self._host.curve.base, self._node.settings.robots.defer_delay),
            )
        else:
            block, is_new = self.block(f"HTTP {status}" + (" with Retry-After" if asked else ""), asked)
            self._pacing.throttled(started, headers, block, is_new=is_new)


def retry_after(headers: Mapping[str, str], now: float) -> float | None:
    return parse_retry_after(headers.get("retry-after"), date=headers.get("date"), now=now)
