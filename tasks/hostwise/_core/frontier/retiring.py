"""Takes finished requests out of a crawl, when nothing leads to them any more."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from hostwise._core.frontier import budget
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.rows import Stored, first_half
from hostwise._core.state.scripts import script
from hostwise._core.state.state import State
from hostwise._model.records import (
    OUTCOME_CODES,
    Entry,
    Keyed,
    Outcome,
    Verdict,
    decode_result,
    encode,
    stored_copy,
    verdict_of,
)
from hostwise._web.urls import host_of

_RETIRE = script("retire")


def retire(state: State, crawl: CrawlRules, requests: Iterable[Keyed], reason: str, *, is_change: bool) -> None:
    """Their pages are gone. Each keeps a result that says why, and is taken as new if it is offered again."""
    ending = encode(Verdict("refused", reason, attempts=0, barrier="scope", noted_at=state.now()))

    def rows(entry: Entry, verdict: Verdict) -> tuple[bytes, bytes]:
        half, copy = first_half(replace(entry, previous=None, previous_links=())), stored_copy(entry, verdict)
        return half + ending, half + encode(verdict_of(copy)) if copy else b""

    retired = _end(state, crawl.id, requests, rows, "gone" if is_change else "left")
    if crawl.has_budget:
        budget.release(state, crawl.id, retired)


def redirect(state: State, crawl_id: str, page: Entry, target: Entry) -> None:
    """For a watched page whose script has sent the browser on. It counts as a redirect, as a <meta> refresh does."""

    def rows(entry: Entry, verdict: Verdict) -> tuple[bytes, bytes]:
        ending = replace(verdict, outcome="redirected", redirect_to=target.url, redirect_id=target.special_id)
        return first_half(replace(entry, previous=None, previous_links=())) + encode(ending), b""

    _end(state, crawl_id, [page], rows, "left", "redirected")


def forget(state: State, crawl_id: str, requests: Iterable[Keyed]) -> None:
    """Remove requests without leaving a result. For those that are not pages, such as a browser's sub-requests."""
    _end(state, crawl_id, requests, lambda *_: (b"", b""), "")


def _end(
    state: State,
    crawl_id: str,
    requests: Iterable[Keyed],
    rows_for: Callable[[Entry, Verdict], tuple[bytes, bytes]],
    news: str,
    outcome: Outcome = "refused",
) -> list[Stored]:
    ended, ending = [], {"code": OUTCOME_CODES[outcome], "stays": outcome != "refused", "news": news}
    for request in requests:
        partition = state.database.partition_of(host_of(request.url))
        for id, seen in state.results.rows_by_id(crawl_id, partition, [request.id]):
            stored, prefix = decode_result(seen), state.database.prefixes[partition]
            row, before = rows_for(*stored)
            call = _RETIRE(prefix, crawl=crawl_id, id=id, seen=seen, row=row, before=before, **ending)
            ended += [stored] if state.database.run(call) else []
    return ended
