"""Tickets as a deployment's clients use them."""

import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from hostwise._core.frontier.entries import encode_meta, to_entries
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.frontier.runs import Runs
from hostwise._core.state.state import State
from hostwise._errors import UsageError
from hostwise._model.receipt import Rejection
from hostwise._model.records import SAFE_METHODS, Entry
from hostwise._model.request import Request
from hostwise._settings.model import Settings
from hostwise._tickets.callbacks import to_callbacks
from hostwise._tickets.finishes import Finishes
from hostwise._tickets.listener import Listener, NoSuchTicket
from hostwise._tickets.store import TicketStore
from hostwise._tickets.ticket import Ticket
from hostwise._tickets.tracker import TicketTracker

if TYPE_CHECKING:
    from hostwise._tickets.callbacks import Signatures


class TicketClient:
    def __init__(self, state: State, settings: Settings, check: Callable[[], None] = lambda: None) -> None:
        """`check` raises if the workers that this process started have failed."""
        self._state, self._settings, self._check = state, settings, check
        self._tickets = TicketStore(state.database)
        self._tracker, self._listener = TicketTracker(state, settings), Listener(self._tickets)

    def submit(
        self,
        crawl_id: str,
        request: str | Request | Entry,
        *,
        link: "Signatures" = None,
        link_error: "Signatures" = None,
        max_age: float | None,
        call_id: str | None = None,
        priority: int = 0,
        meta: Mapping[str, Any] | None = None,
    ) -> Ticket:
        """An `Entry` goes in as it is, and anything else as a seed. A repeated `call_id` sends no POST again."""
        on_page, on_other = to_callbacks(link, "link"), to_callbacks(link_error, "link_error")
        runs = Runs(self._state, self._settings, crawl_id)
        rules = CrawlRules(runs.spec())
        entry = request if isinstance(request, Entry) else next(to_entries([request], priority=priority, meta=meta))
        if isinstance(entry, Rejection):
            return self._ticket(self._tracker.refuse(crawl_id, entry, _meta_of(request, meta), on_other))
        if call_id and entry.method not in SAFE_METHODS:
            asked_at = self._tickets.first_asked(call_id, self._settings.tickets.ttl)
        else:
            asked_at = self._state.now()
        fresh_since = None if max_age is None else asked_at - max_age
        callbacks = {"link": on_page, "link_error": on_other}
        ticket_id = self._tracker.submit(rules, entry, asked_at=asked_at, fresh_since=fresh_since, **callbacks)
        self._state.database.await_replicas()
        return self._ticket(ticket_id)

    def find(self, crawl_id: str, ticket_id: str) -> Ticket:
        is_id = isinstance(ticket_id, str) and ticket_id.isascii()
        if not (is_id and (record := self._tickets.read([ticket_id])[0]) and record.crawl_id == crawl_id):
            raise NoSuchTicket(ticket_id)
        return self._ticket(ticket_id)

    def set_on_finished(self, crawl_id: str, signatures: "Signatures") -> None:
        Finishes(self._state).set_callbacks(crawl_id, to_callbacks(signatures, "on_finished"))

    def _ticket(self, ticket_id: str) -> Ticket:
        return Ticket(ticket_id, self._tickets, self._listener, self._check)


def _meta_of(request: object, common: Mapping[str, Any] | None) -> str | None:
    """Of a rejected request, whose meta may be what is wrong with it."""
    if isinstance(request, Request) and request.meta:
        with contextlib.suppress(UsageError, TypeError):
            return encode_meta({**(common or {}), **request.meta})
    return encode_meta(common)
