"""Queues finished URLs again, in spite of de-duplication."""

from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec

from _hostwise_redis.scripts import new_call_id
from hostwise._core.state.frontier import BATCH
from hostwise._core.state.rows import Stored
from hostwise._core.state.state import State
from hostwise._model.records import FRESH_HISTORY, Entry, Role, Verdict, stored_copy
from hostwise._settings.model import TURN_STAGES

WITH_PAGE = ("fetched", "not_modified")


def requeue(
    state: State,
    crawl_id: str,
    entries: Iterable[Entry],
    *,
    refresh_began: float | None = None,
    is_counted: bool = False,
) -> int:
    """Return how many were queued. That is exact, even if a reply is lost, only with `is_counted`."""
    queued, remaining = 0, iter(entries)
    while batch := list(islice(remaining, BATCH)):
        for feature in state.slices:
            batch = feature.to_requeue(crawl_id, batch)
        if not batch:
            continue
        declined, due = state.frontier.admit(
            crawl_id, batch, "again", call_id=new_call_id() if is_counted else None, refresh_began=refresh_began
        )
        queued += len(batch) - len(declined)
        state.sweep_bell.ring(due)
        state.failures.clear(crawl_id, TURN_STAGES, [entry.id for entry in batch])
    return queued


def for_retry(results: Iterable[Stored]) -> Iterator[Entry]:
    """Whoever asks for a page that they already have wants it fetched in full."""
    for entry, verdict in results:
        has_page = verdict.outcome in WITH_PAGE
        yield afresh(entry, recheck=True, previous=None if has_page else entry.previous)


def for_refresh(results: Iterable[Stored], before: float, *, are_named: bool) -> Iterator[Entry]:
    for entry, verdict in results:
        is_wanted = (are_named and not entry.answer_to) or may_repeat(entry)
        if (verdict.at or 0) < before and is_wanted and not (entry.watched_as or _is_left_out(entry, verdict)):
            yield revalidating(entry, (entry, verdict))


def revalidating(entry: Entry, last: Stored) -> Entry:
    """The request, with the validators of the copy that is stored. A page that was gone is new if it comes back."""
    known, verdict = last
    if verdict.is_gone:
        return afresh(entry, recheck=True, previous=None, previous_links=())
    links = verdict.links if verdict.outcome in WITH_PAGE else known.previous_links
    return afresh(entry, recheck=True, previous=stored_copy(known, verdict), previous_links=links)


def for_resumption(results: Iterable[Stored], *, recheck: bool, allows_private: bool) -> Iterator[Entry]:
    """What a new run may get further with: expired URLs, and those that its flags now let through."""
    for entry, verdict in results:
        is_probed = recheck and verdict.outcome == "dead" and may_repeat(entry)
        is_let_through = is_probed or (allows_private and verdict.barrier == "address")
        if (verdict.outcome == "expired" or is_let_through) and entry.role != Role.SUBREQUEST:
            yield afresh(entry)


def may_repeat(entry: Entry) -> bool:
    """Whether it may be fetched again unasked. What a POST redirects to makes sense only right after that POST."""
    return not (entry.is_sent_once or entry.answer_to)


def may_have_had_effect(entry: Entry, verdict: Verdict) -> bool:
    was_turned_down = verdict.is_unprocessed or 400 <= (verdict.status or 0) < 500
    return entry.is_sent_once and verdict.at is not None and not was_turned_down


def is_for_bulk_retry(entry: Entry, verdict: Verdict) -> bool:
    is_past_answer = entry.answer_to is not None and verdict.outcome in WITH_PAGE
    return not (_is_left_out(entry, verdict) or may_have_had_effect(entry, verdict) or is_past_answer)


def _is_left_out(entry: Entry, verdict: Verdict) -> bool:
    """Whether a bulk retry or a refresh skips it.

    A browser's requests, and the targets of a watched URL's redirects, are sent again by the next render or visit.
    """
    is_led_to = entry.watched_as is not None and (verdict.outcome in WITH_PAGE or verdict.is_gone)
    return is_barred(verdict) or entry.role == Role.SUBREQUEST or is_led_to


def is_barred(verdict: Verdict) -> bool:
    """Kept out by the crawl's own rules: its scope, its budgets, or a trap."""
    return verdict.barrier in ("scope", "budget", "trap")


def afresh(entry: Entry, **changes: object) -> Entry:
    """The same request, `not_before` included. The site may have changed, so old redirects say nothing of loops."""
    return msgspec.structs.replace(entry, **(FRESH_HISTORY | {"losses": 0, "is_unhandled": False} | changes))
