"""Queues finished URLs again, in spite of de-duplication."""

from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec

from hostwise._settings.model import TURN_STAGES
from hostwise._state.frontier import BATCH
from hostwise._state.records import Entry, Role, Verdict, stored_copy
from hostwise._state.results import Stored
from hostwise._state.state import State
from hostwise._web.charset import HTML_TYPES, media_type

_ADDRESS_REFUSAL = "--allow-private"


def requeue(state: State, crawl_id: str, entries: Iterable[Entry]) -> int:
    queued, remaining = 0, iter(entries)
    while batch := list(islice(remaining, BATCH)):
        queued += len(batch) - len(state.frontier.admit(crawl_id, batch, "again")[0])
        for stage in TURN_STAGES:
            state.failures.remove(crawl_id, stage, [entry.url for entry in batch])
    return queued


def for_retry(results: Iterable[Stored]) -> Iterator[Entry]:
    """Whoever asks for a page that they already have wants it fetched in full."""
    for entry, verdict in results:
        has_page = verdict.outcome in ("fetched", "not_modified")
        yield _afresh(entry, recheck=True, previous=None if has_page else entry.previous)


def for_refresh(results: Iterable[Stored], began: float) -> Iterator[Entry]:
    for entry, verdict in results:
        is_barred = verdict.outcome == "refused" and verdict.status is None and not _is_address_refusal(verdict)
        if (verdict.at or 0) < began and not is_barred:
            has_page = verdict.outcome in ("fetched", "not_modified")
            links = verdict.links if has_page else entry.previous_links
            yield _afresh(entry, recheck=True, previous=stored_copy(entry, verdict), previous_links=links)


def for_resumption(results: Iterable[Stored], *, recheck: bool, allows_private: bool) -> Iterator[Entry]:
    """What a new run may get further with: expired URLs, and those that its flags now let through."""
    for entry, verdict in results:
        is_let_through = (recheck and verdict.outcome == "dead") or (allows_private and _is_address_refusal(verdict))
        if verdict.outcome == "expired" or is_let_through:
            yield _afresh(entry)


def for_deepening(results: Iterable[Stored], old_depth: int) -> Iterator[Entry]:
    """The pages whose links were not followed."""
    for entry, verdict in results:
        has_page = verdict.outcome in ("fetched", "not_modified")
        is_html = media_type(verdict.content_type) in (*HTML_TYPES, "")
        if has_page and is_html and entry.role <= Role.LINK and entry.depth >= old_depth:
            yield _afresh(entry, previous=None)


def _is_address_refusal(verdict: Verdict) -> bool:
    return verdict.outcome == "refused" and _ADDRESS_REFUSAL in (verdict.reason or "")


def _afresh(entry: Entry, **changes: object) -> Entry:
    return msgspec.structs.replace(entry, attempts=0, throttles=0, retry=None, last_failure=None, **changes)
