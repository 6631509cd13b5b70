"""Takes a peer's URLs and requests, and tells it which are dead."""

import logging
from collections.abc import Sequence

from hostwise._core.frontier.runs import Runs
from hostwise._core.state.state import State
from hostwise._model.receipt import Receipt, Rejection
from hostwise._model.records import SAFE_METHODS, Entry, Sent
from hostwise._model.reports import receipt_fields
from hostwise._peers.counting import count, some_of
from hostwise._peers.wire import request_from_wire, url_from_wire

log = logging.getLogger("hostwise")


def receive(state: State, runs: Runs, urls: Sequence[object], requests: Sequence[object], *, origin: str) -> object:
    """Admit what a peer sent, and return the answer. Requests may share a URL, so they are answered by position."""
    receipt = _take_urls(runs, urls)
    offered = [request_from_wire(item) for item in requests]
    for entry in offered if runs.spec().authorized_at else ():
        if isinstance(entry, Entry) and entry.method not in SAFE_METHODS:
            entry.sent = Sent.ON_ITS_OWN  # a peer must not act in the name of the crawl's user
    of_requests = runs.take_in(offered, "peer") if offered else Receipt()
    receipt.accepted += of_requests.accepted
    receipt.duplicates += of_requests.duplicates

    rejected = [rejection.url for rejection in (*receipt.rejected, *of_requests.rejected)]
    dead = len(receipt.error_urls) + len(of_requests.error_urls)
    count(state, received=len(urls) + len(requests), rejected=len(rejected), rejected_dead=dead)
    if rejected:
        log.info("rejected %d URLs from the peer at %s, %d as dead: %s", len(rejected), origin, dead, some_of(rejected))
    return receipt_fields(receipt) | ({"requests": _refusals(state, runs, offered, of_requests)} if offered else {})


def _take_urls(runs: Runs, items: Sequence[object]) -> Receipt:
    """The receipt spells each URL as the peer did, so that the peer knows it again."""
    offered = [url_from_wire(item) for item in items]
    receipt = runs.take_in(offered, "peer")
    # Admission has rewritten the entries' URLs in place, dropping the parameters that this crawl strips.
    spellings: dict[str, list[str]] = {}
    for item, entry in zip(items, offered, strict=True):
        if isinstance(entry, Entry):
            spellings.setdefault(entry.url, []).append(item["url"] if isinstance(item, dict) else str(item))
    receipt.error_urls = [sent for url in dict.fromkeys(receipt.error_urls) for sent in dict.fromkeys(spellings[url])]
    receipt.rejected = [
        Rejection(spellings[url].pop() if spellings.get(url) else url, why) for url, why in receipt.rejected
    ]
    return receipt


def _refusals(state: State, runs: Runs, offered: Sequence[Entry | Rejection], receipt: Receipt) -> list[object]:
    """For each request, None if it was taken. The receipt gives only URLs, so the crawl is asked about those."""
    reasons, dead = dict(receipt.rejected), set(receipt.error_urls)
    crawl_id = runs.spec().id

    def refusal(item: Entry | Rejection) -> object:
        if isinstance(item, Rejection):
            return {"reason": item.reason, "dead": False}
        if item.url not in reasons or state.frontier.has_queued(crawl_id, [item])[0]:
            return None
        is_dead = item.url in dead and state.marks.read([item])[0].dead is not None
        stored = state.results.find(crawl_id, item)
        return {"reason": (stored and stored[1].reason) or reasons[item.url], "dead": is_dead}

    return [refusal(item) for item in offered]
