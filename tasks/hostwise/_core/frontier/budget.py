"""A crawl's page budgets count the pages that it has now. One that is gone, or has expired, makes room for another."""

from collections.abc import Iterable, Sequence

from hostwise._core.frontier.requeue import WITH_PAGE, afresh
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.frontier import Ruling
from hostwise._core.state.rows import Stored
from hostwise._core.state.scripts import script
from hostwise._core.state.state import State
from hostwise._model.records import Entry, Keyed, Ref, Role
from hostwise._web.urls import host_of

_SPEND = script("spend_budget")
_MOVE = script("move_budget")

_MOST_REMEMBERED = 10_000
_TRIED_FOR_A_PLACE = 20  # the latest may be over another host's budget
_ID_SIZE = 12


def spend(state: State, crawl: CrawlRules, entries: Sequence[Entry]) -> list[Ruling]:
    call = _SPEND(
        state.database.meta,
        crawl=crawl.id,
        most=crawl.options.max_pages or None,
        most_per_host=crawl.options.max_pages_per_host or None,
        most_remembered=_MOST_REMEMBERED,
        pages=[(entry.id, host_of(entry.url), entry.parent is not None) for entry in entries],
    )
    return list(map(Ruling, state.database.run(call).decode()))


def release(state: State, crawl_id: str, requests: Iterable[Keyed]) -> None:
    _move(state, crawl_id, [(request, None) for request in requests])


def settle(state: State, crawl: CrawlRules, results: Sequence[Stored]) -> list[Entry]:
    """Bring the budget in line with new results. Return the refused links that may fit now.

    A first visit that finds nothing frees its place too, but brings in no link, or a site of dead links would cost any
    number of requests.
    """
    moves: list[tuple[Keyed | None, Keyed | None]] = []
    for entry, verdict in results:
        if entry.role <= Role.LINK and verdict.outcome in ("dead", "redirected"):
            moves.append((entry, verdict.target))
        elif entry.role <= Role.LINK and verdict.outcome in WITH_PAGE and entry.recheck:
            moves.append((None, entry))  # it may be back
    freed = _move(state, crawl.id, moves)
    if freed <= 0 or not any(entry.recheck for entry, _ in results):
        return []
    redis, key = state.database.redis, f"{state.database.meta}over_budget:{crawl.id}"
    latest = redis.zrevrange(key, 0, freed * _TRIED_FOR_A_PLACE)
    found = state.results.find_each(crawl.id, [Ref(f"http://{m[_ID_SIZE:].decode()}/", m[:_ID_SIZE]) for m in latest])
    refused = {id: entry for id, (entry, verdict) in found.items() if verdict.barrier == "budget"}
    if stale := [member for member in latest if member[:_ID_SIZE] not in refused]:
        redis.zrem(key, *stale)
    return list(map(afresh, refused.values()))


def _move(state: State, crawl_id: str, moves: Sequence[tuple[Keyed | None, Keyed | None]]) -> int:
    rows = [(*_words(source), *_words(target)) for source, target in moves]
    return int(state.database.run(_MOVE(state.database.meta, crawl=crawl_id, moves=rows))) if rows else 0


def _words(request: Keyed | None) -> tuple[bytes, str]:
    return (request.id, host_of(request.url)) if request else (b"", "")
