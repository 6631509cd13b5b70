"""Takes requests, and follows each to the end of its redirects."""

import uuid
from collections.abc import Sequence

import msgspec

from hostwise._frontier import requeue
from hostwise._frontier.admission import Admission
from hostwise._frontier.rules import CrawlRules
from hostwise._model.receipt import Rejection
from hostwise._model.records import Entry, Ref, Role, Verdict
from hostwise._model.reports import to_result
from hostwise._settings.model import Settings
from hostwise._state.frontier import DELETED, CrawlDeleted
from hostwise._state.outbox import Callback, Ended, Waiter
from hostwise._state.results import Stored
from hostwise._state.state import State
from hostwise._state.tickets import Delivery, RequestState
from hostwise._web.urls import host_of

# Counted from the request's `not_before`. A ticket that has lapsed still gets its result, and its callbacks run.
LONGEST_UNANSWERED = 30 * 86400
# A turn ends one chain's loop, but results that were stored by different chains can form a longer one.
_MOST_REDIRECTS = 50
_LOOP = Verdict("gave_up", "redirect loop")


class Desk:
    def __init__(self, state: State, settings: Settings) -> None:
        self._state, self._admission, self._lifetime = state, Admission(state, settings), settings.tickets.ttl

    def submit(
        self,
        rules: CrawlRules,
        entry: Entry,
        *,
        max_age: float | None = None,
        link: Sequence[Callback] = (),
        link_error: Sequence[Callback] = (),
    ) -> str:
        """Return the id of a ticket for the entry."""
        entry.url, now = rules.clean(entry.url), self._state.now()
        if entry.role == Role.SEED and rules.needs_scope:
            self._admission.widen_scope(rules, [entry.url])
        waiter = _waiter(rules.id, entry, None if max_age is None else now - max_age, link, link_error)
        self._state.tickets.open(waiter.ticket, rules.id, LONGEST_UNANSWERED + max(0, (entry.not_before or 0) - now))
        if stored := self._result_or_wait(waiter, rules, entry):
            self.settle([Ended(waiter, *stored)])
        return waiter.ticket

    def refuse(self, crawl_id: str, rejection: Rejection, meta: str | None, link_error: Sequence[Callback]) -> str:
        """A request that cannot be sent at all gets a ticket too, so that its submitter hears as all others do."""
        url, reason = (text.encode(errors="backslashreplace").decode() for text in rejection)
        entry = Entry(url, meta=meta)
        waiter = _waiter(crawl_id, entry, None, (), link_error)
        self.settle([Ended(waiter, entry, Verdict("refused", reason))])
        return waiter.ticket

    def settle(self, endings: Sequence[Ended]) -> None:
        """Answer each ticket, or let it wait for its redirect's target. It is safe to do that twice."""
        answers = [_answer(ended.waiter, *stored) for ended in endings if (stored := self._follow(ended))]
        self._state.tickets.answer(answers, self._lifetime)

    def _follow(self, ended: Ended) -> Stored | None:
        """The result at the end of the redirects, or None if the ticket now waits for it."""
        waiter, stored = ended.waiter, (ended.entry, ended.verdict)
        while stored[1].outcome == "redirected" and (target := stored[1].target):
            if waiter.redirects >= _MOST_REDIRECTS:
                return stored[0], _LOOP
            if (spec := self._state.crawls.by_id(waiter.crawl_id)) is None:
                return stored[0], DELETED
            if (entry := self._entry_of(waiter.crawl_id, target)) is None:
                break
            waiter = msgspec.structs.replace(waiter, redirects=waiter.redirects + 1)
            entry.priority = max(entry.priority, waiter.priority)
            if (onward := self._result_or_wait(waiter, CrawlRules(spec), entry)) is None:
                return None
            stored = onward
        return stored

    def _entry_of(self, crawl_id: str, target: Ref) -> Entry | None:
        if waiting := self._state.frontier.waiting_entry(crawl_id, host_of(target.url), target.id):
            return waiting
        stored = self._state.results.find(crawl_id, target)
        return stored[0] if stored else plain if (plain := Entry(target.url)).id == target.id else None

    def _result_or_wait(self, waiter: Waiter, rules: CrawlRules, entry: Entry) -> Stored | None:
        """One request's result, if there is one that is fresh enough. Otherwise the ticket now waits for it."""
        try:
            admitted = self._admission.offer(rules, [entry], "caller")
            # A page that is waiting for its next visit still has its stored copy.
            last = self._state.results.find(rules.id, entry) if admitted.duplicates else None
            if last and last[1].outcome in requeue.WITH_PAGE and not self._is_too_old(last, waiter.fresh_since):
                return last
            stored = self._known_or_wait(waiter, entry, admitted.refused)
            if stored is None or admitted.accepted or not self._is_too_old(stored, waiter.fresh_since):
                return stored
            entry.is_watched = stored[0].is_watched
            refused = self._admission.offer(rules, [requeue.revalidating(entry, stored)], "again").refused
            return refused[0] if refused else self._known_or_wait(waiter, entry, [])
        except CrawlDeleted:
            return entry, DELETED

    def _known_or_wait(self, waiter: Waiter, entry: Entry, refused: Sequence[Stored]) -> Stored | None:
        match self._state.tickets.add_waiter(waiter, entry):
            case RequestState.WAITING:
                return None
            case RequestState.KEPT_OUT:
                return refused[0] if refused else (entry, Verdict("gave_up", "Redis has lost the request"))
            case RequestState.FINISHED if stored := self._state.results.find(waiter.crawl_id, entry):
                return stored
        raise CrawlDeleted

    def _is_too_old(self, stored: Stored, fresh_since: float | None) -> bool:
        entry, verdict = stored
        if fresh_since is None or requeue.is_barred(verdict):
            return False
        if verdict.outcome == "dead" and not verdict.at and (mark := self._state.marks.read([entry])[0].dead):
            return mark.at < fresh_since
        return (verdict.at or 0) < fresh_since


def _waiter(
    crawl_id: str, entry: Entry, fresh_since: float | None, link: Sequence[Callback], link_error: Sequence[Callback]
) -> Waiter:
    own = (entry.meta, entry.label, entry.priority)
    return Waiter(str(uuid.uuid4()), crawl_id, *own, fresh_since, tuple(link), tuple(link_error))


def _answer(waiter: Waiter, entry: Entry, verdict: Verdict) -> Delivery:
    # A refusal carries the entry as it was offered, with the values of its headers.
    entry = msgspec.structs.replace(entry, meta=waiter.meta, label=waiter.label, headers=None)
    wanted = waiter.link if verdict.outcome in requeue.WITH_PAGE else waiter.link_error
    result = to_result(entry, verdict) if wanted else None
    return Delivery(
        waiter, (entry, verdict), [one.called(f"{waiter.ticket}/{i}", result) for i, one in enumerate(wanted)]
    )
