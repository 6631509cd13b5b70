"""Takes requests, and follows each to the end of its redirects."""

import uuid
from collections.abc import Sequence

from msgspec.structs import replace

from hostwise._core.frontier import requeue
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.frontier import DELETED, CrawlDeleted
from hostwise._core.state.rows import Stored
from hostwise._core.state.state import State
from hostwise._model.receipt import Rejection
from hostwise._model.records import Entry, Role, Verdict
from hostwise._model.reports import to_result
from hostwise._settings.model import Settings
from hostwise._tickets import reuse
from hostwise._tickets.outbox import Callback, Ended, Waiter
from hostwise._tickets.store import Delivery, RequestState, TicketStore

# Counted from the request's `not_before`. A ticket that has lapsed still gets its result, and its callbacks run.
LONGEST_UNANSWERED = 30 * 86400
# A turn notices a loop within one chain of redirects. But stored results from different chains can form a loop too.
_MOST_REDIRECTS = 50
_LONGEST_WAIT_FOR_A_LOOK = 30.0
_LOOP = Verdict("gave_up", "redirect loop")


class _Vanished(Exception):
    """The crawl knew the request a moment ago."""


class TicketTracker:
    def __init__(self, state: State, settings: Settings) -> None:
        self._state, self._admission, self._lifetime = state, Admission(state, settings), settings.tickets.ttl
        self._tickets = TicketStore(state.database)
        self._reuse, self._render_stage = reuse.Reuse(state, settings.render_stage), settings.render_stage

    def submit(
        self,
        rules: CrawlRules,
        entry: Entry,
        *,
        asked_at: float,
        fresh_since: float | None,
        link: Sequence[Callback] = (),
        link_error: Sequence[Callback] = (),
    ) -> str:
        """Return the id of a ticket for the entry.

        Any result from `asked_at` on answers it, and so does a page from `fresh_since` on.
        """
        entry.url = rules.clean(entry.url, entry.render)
        if entry.role == Role.SEED and rules.needs_scope:
            self._admission.widen_scope(rules, [entry.url])
        self._admission.name_origins(rules, [entry])
        waiter = replace(
            _waiter(rules.id, entry, link, link_error),
            asked_at=asked_at,
            fresh_since=fresh_since,
            render=entry.render,
            keep=rules.options.keep,
            may_be_rendered=rules.options.render != "never" or bool(entry.render),
        )
        held_back = max(0, (entry.not_before or 0) - self._state.now())
        self._tickets.open(waiter.ticket, rules.id, LONGEST_UNANSWERED + held_back)
        if stored := self._result_or_wait(waiter, rules, entry):
            self.settle([Ended(waiter, *stored)])
        return waiter.ticket

    def refuse(self, crawl_id: str, rejection: Rejection, meta: str | None, link_error: Sequence[Callback]) -> str:
        """A request that cannot be sent at all gets a ticket too, so that its submitter hears as all others do."""
        url, reason = (text.encode(errors="backslashreplace").decode() for text in rejection)
        entry = Entry(url, meta=meta)
        waiter = _waiter(crawl_id, entry, (), link_error)
        self.settle([Ended(waiter, entry, Verdict("refused", reason))])
        return waiter.ticket

    def settle(self, endings: Sequence[Ended]) -> None:
        """Answer each ticket, or let it wait for its redirect's target. It is safe to do that twice."""
        answers = [_answer(ended.waiter, *stored) for ended in endings if (stored := self._follow(ended))]
        self._tickets.answer(answers, self._lifetime)

    def _follow(self, ended: Ended) -> Stored | None:
        """The result at the end of the redirects, or None if the ticket now waits for it."""
        waiter, stored = ended.waiter, (ended.entry, ended.verdict)
        while entry := self._next_request(waiter, *stored):
            if waiter.redirects >= _MOST_REDIRECTS:
                return stored[0], _LOOP
            if (spec := self._state.crawls.by_id(waiter.crawl_id)) is None:
                return stored[0], DELETED
            waiter = replace(waiter, redirects=waiter.redirects + 1)
            entry.priority, entry.render = max(entry.priority, waiter.priority), waiter.render or entry.render
            if (onward := self._result_or_wait(waiter, CrawlRules(spec), entry)) is None:
                return None
            if onward == stored and not stored[1].target:
                break
            stored = onward
        is_rendered = waiter.may_be_rendered and stored[1].outcome in requeue.WITH_PAGE
        return self._after_render(waiter, *stored) if is_rendered else stored

    def _next_request(self, waiter: Waiter, entry: Entry, verdict: Verdict) -> Entry | None:
        """A redirect's target, or the page once more if it was fetched for someone who wanted no browser."""
        state, crawl_id = self._state, waiter.crawl_id
        if verdict.outcome != "redirected" or not (target := verdict.target):
            lacks_render = waiter.render and not entry.render and verdict.outcome in requeue.WITH_PAGE
            return replace(entry) if lacks_render and requeue.may_repeat(entry) else None
        if waiting := state.frontier.waiting_entry(crawl_id, target):
            return waiting
        if stored := state.results.find(crawl_id, target):
            return stored[0]
        plain = Entry(target.url, parent=entry.url)
        return plain if plain.id == target.id or state.crawls.by_id(crawl_id) is None else None

    def _after_render(self, waiter: Waiter, entry: Entry, verdict: Verdict) -> Stored | None:
        """None while the browser has yet to finish the page. The ticket then comes back through the outbox."""
        state = self._state
        if self._reuse.is_being_rendered(waiter.crawl_id, entry):
            wait = min((state.now() - waiter.asked_at) / 20, _LONGEST_WAIT_FOR_A_LOOK)
            self._tickets.look_again(Ended(replace(waiter, looks=waiter.looks + 1), entry, verdict), wait)
            return None
        for failure in state.failures.of_request(waiter.crawl_id, entry):
            if failure.stage == self._render_stage and failure.at >= (verdict.at or 0):
                return entry, replace(verdict, reason=f"it was not rendered: {failure.error}")
        return entry, verdict

    def _result_or_wait(self, waiter: Waiter, rules: CrawlRules, entry: Entry) -> Stored | None:
        """One request's result, if there is one that will do. Otherwise the ticket now waits for it."""
        try:
            return self._offer(waiter, rules, entry)
        except _Vanished:  # it has just expired, and is new to the crawl again
            try:
                return self._offer(waiter, rules, entry)
            except _Vanished:
                return entry, Verdict("gave_up", "Redis has lost the request")

    def _offer(self, waiter: Waiter, rules: CrawlRules, entry: Entry) -> Stored | None:
        try:
            admitted = self._admission.offer(rules, [entry], "caller", is_awaited=True)
            # A page that is waiting for its next visit still has its stored copy.
            last = None if admitted.accepted or entry.answer_to else self._state.results.find(rules.id, entry)
            if last and self._reuse.takes_page(waiter, rules, entry, last):
                return last
            stored = self._known_or_wait(waiter, entry, admitted.refused)
            if stored is None or admitted.accepted or self._reuse.takes(waiter, rules, entry, stored):
                return stored
            if admitted.refused and not self._reuse.probes_mark(waiter, *(refusal := admitted.refused[0])):
                return stored if stored[1].outcome == refusal[1].outcome else refusal
            refused = self._admission.offer(rules, [reuse.anew(entry, stored)], "again", is_awaited=True).refused
            return refused[0] if refused else self._known_or_wait(waiter, entry, [])
        except CrawlDeleted:
            return entry, DELETED

    def _known_or_wait(self, waiter: Waiter, entry: Entry, refused: Sequence[Stored]) -> Stored | None:
        match self._tickets.add_waiter(waiter, entry):
            case RequestState.WAITING:
                return None
            case RequestState.KEPT_OUT if refused:
                return refused[0]
            case RequestState.DELETED:
                raise CrawlDeleted
            case RequestState.FINISHED if stored := self._state.results.find(waiter.crawl_id, entry):
                return stored
        raise _Vanished


def _waiter(crawl_id: str, entry: Entry, link: Sequence[Callback], link_error: Sequence[Callback]) -> Waiter:
    return Waiter(
        str(uuid.uuid4()),
        crawl_id,
        entry.meta,
        entry.label,
        entry.priority,
        fresh_since=None,
        link=tuple(link),
        link_error=tuple(link_error),
    )


def _answer(waiter: Waiter, entry: Entry, verdict: Verdict) -> Delivery:
    # A ticket may outlive its crawl, and must not keep the request's secrets.
    entry = replace(entry, meta=waiter.meta, label=waiter.label, headers=None, body=None, given_id=entry.special_id)
    wanted = waiter.link if verdict.outcome in requeue.WITH_PAGE else waiter.link_error
    result = to_result(entry, verdict) if wanted else None
    return Delivery(
        waiter, (entry, verdict), [one.called(f"{waiter.ticket}/{i}", result) for i, one in enumerate(wanted)]
    )
