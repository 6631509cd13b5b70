"""A crawl's page budgets count the pages that it has now. One that is gone, or has expired, makes room for another."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hostwise._core.frontier.requeue import WITH_PAGE, afresh
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.frontier import Ruling
from hostwise._core.state.leases import Disposition
from hostwise._core.state.rows import Stored, last_outcome_in
from hostwise._core.state.scripts import script
from hostwise._core.state.state import State
from hostwise._model.records import ID_SIZE, Entry, Keyed, Outcome, Ref, Role
from hostwise._web.urls import host_of

_SPEND = script("spend_budget")
_MOVE = script("move_budget")

_MOST_REFUSED = 10_000  # how many refused links are remembered, in case a place comes free
_TRIED_FOR_A_PLACE = 20  # refused links offered for each free place, since some are over their host's budget
_WITHOUT_A_PLACE = ("dead", "redirected")


def spend(state: State, crawl: CrawlRules, entries: Sequence[Entry]) -> list[Ruling]:
    call = _SPEND(
        state.database.meta,
        crawl=crawl.id,
        most=crawl.options.max_pages or None,
        most_per_host=crawl.options.max_pages_per_host or None,
        most_refused=_MOST_REFUSED,
        offers=[(entry.id, host_of(entry.url), entry.parent is not None) for entry in entries],
    )
    return list(map(Ruling, state.database.run(call).decode()))


class _Holder(NamedTuple):
    request: Keyed
    has_place: bool  # as far as its results tell


def release(state: State, crawl_id: str, results: Iterable[Stored]) -> None:
    _move(state, crawl_id, [(_Holder(e, _is_counted(e, v.outcome) and not v.barrier), None) for e, v in results])


def settle(state: State, crawl: CrawlRules, changes: Sequence[Disposition]) -> list[Entry]:
    """Bring the budget in line with new results. Return the refused links that may fit now.

    A URL that is dead at its first fetch frees its place too, but no refused link is offered for that place. Otherwise
    a site full of dead links would cost any number of requests.
    """
    moves: list[tuple[_Holder | None, _Holder | None]] = []
    for queued, verdict in ((c.queued, c.verdict) for c in changes if c.verdict and c.queued.entry.role <= Role.LINK):
        holder = _Holder(queued.entry, _is_counted(queued.entry, last_outcome_in(queued.stored)))
        if verdict.outcome in _WITHOUT_A_PLACE:
            moves.append((holder, verdict.target and _as_target(state, crawl.id, verdict.target, queued.id)))
        elif verdict.outcome in WITH_PAGE and queued.entry.recheck:
            moves.append((None, holder))  # a page that was gone may have come back
    freed = _move(state, crawl.id, moves)
    if freed <= 0 or not any(change.queued.entry.recheck for change in changes):
        return []
    redis, key = state.database.redis, f"{state.database.meta}over_budget:{crawl.id}"
    latest = redis.zrevrange(key, 0, freed * _TRIED_FOR_A_PLACE)
    found = state.results.find_each(crawl.id, [Ref(f"http://{m[ID_SIZE:].decode()}/", m[:ID_SIZE]) for m in latest])
    refused = {id: entry for id, (entry, verdict) in found.items() if verdict.barrier == "budget"}
    if stale := [member for member in latest if member[:ID_SIZE] not in refused]:
        redis.zrem(key, *stale)
    return list(map(afresh, refused.values()))


def _is_counted(entry: Entry, outcome: Outcome | None) -> bool:
    return entry.role <= Role.LINK and outcome not in _WITHOUT_A_PLACE


def _as_target(state: State, crawl_id: str, target: Keyed, source: bytes) -> _Holder:
    """A redirect's target has a place in the budget already, unless this redirect is what brought it into the crawl."""
    known = state.frontier.waiting_entry(crawl_id, target) or (state.results.find(crawl_id, target) or [None])[0]
    return _Holder(target, known is not None and known.redirects[-1:] != (source,))


def _move(state: State, crawl_id: str, moves: Sequence[tuple[_Holder | None, _Holder | None]]) -> int:
    rows = [(*_words(source), *_words(target)) for source, target in moves]
    return int(state.database.run(_MOVE(state.database.meta, crawl=crawl_id, moves=rows))) if rows else 0


def _words(holder: _Holder | None) -> tuple[bytes, str, bool]:
    return (holder.request.id, host_of(holder.request.url), holder.has_place) if holder else (b"", "", False)
