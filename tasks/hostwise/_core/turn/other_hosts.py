"""The few requests that a turn makes to a host whose lease it lacks: where robots.txt or a login leads."""

import time
from collections.abc import Callable
from contextlib import closing

from hostwise._core.state.state import State
from hostwise._core.state.tally import Tally
from hostwise._core.turn.classify import Classifier
from hostwise._core.turn.clients import Clients
from hostwise._core.turn.ending import LONGEST_SLEEP
from hostwise._core.turn.requester import BLOCKING, Reply, signal_of
from hostwise._http.exchange import Outgoing
from hostwise._http.failures import FetchError
from hostwise._settings.per_host import HostSettings
from hostwise._web.urls import host_of

_LONGEST_GAP_AWAITED = 60.0


class OtherHostNotDue(Exception):
    def __init__(self, host: str, wait: float) -> None:
        super().__init__(f"{host} may not be asked yet")
        self.wait = wait


class OtherHosts:
    def __init__(self, state: State, per_host: Callable[[str], HostSettings], clients: Clients, tally: Tally) -> None:
        self._gates, self._now, self._per_host, self._clients = state.gates, state.now, per_host, clients
        self._rules, self._tally = state.rules, tally

    def send(self, outgoing: Outgoing, crawl_id: str, *, max_body: int, truncate: bool = False) -> Reply:
        """Books its start with that host, and goes by that host's settings."""
        name, gates = host_of(outgoing.url), self._gates
        host, gate = self._per_host(name), gates.read(name)
        gap = max(
            self._rules.current().delay(name, host.politeness.delay),
            gate.crawl_delay,
            gate.pace.interval if gate.pace else 0,
        )

        def before_send() -> None:
            booking = gates.reserve(name, gap=gap, patience=max(LONGEST_SLEEP, min(gap, _LONGEST_GAP_AWAITED) + 1))
            if not booking.granted:
                raise OtherHostNotDue(name, booking.wait)
            time.sleep(booking.wait)
            if blocked_for := gates.read(name).blocked_for:
                raise OtherHostNotDue(name, blocked_for)
            self._tally.add_request(crawl_id)

        if gate.blocked_for:
            raise OtherHostNotDue(name, gate.blocked_for)
        classifier = Classifier(host, dead_statuses=())
        with closing(self._clients.new(host.options)) as client:
            try:
                exchange = client.fetch(outgoing, max_body=max_body, before_send=before_send, truncate=truncate)
                exchange.started_at = self._now() - exchange.latency
                self._tally.add_fetched(crawl_id, exchange.raw_body.size)
                reply: Reply = exchange, classifier.of_head(exchange.status, exchange.headers, self._now())
            except FetchError as error:
                reply = error, classifier.of_failure(error, self._now())
        if reply[1].kind in BLOCKING:
            gates.signal(name, signal_of(reply[1]), curve=host.curve)
        return reply
