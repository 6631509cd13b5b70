"""Takes a peer's URLs, and tells it which are dead."""

import logging
from collections.abc import Sequence

from hostwise._api.crawl import Crawl
from hostwise._model.receipt import Receipt, Rejection
from hostwise._model.records import Entry
from hostwise._peers.tally import count, some_of
from hostwise._peers.wire import from_wire

log = logging.getLogger("hostwise")


def receive(crawl: Crawl, items: Sequence[object], *, origin: str) -> Receipt:
    """Admit what a peer sent. The receipt spells each URL as the peer did, so that the peer knows it again."""
    offered = [from_wire(item) for item in items]
    receipt = crawl._take_in(offered, "peer")
    # Admission has rewritten the entries' URLs in place, dropping the parameters that this crawl strips.
    spellings: dict[str, list[str]] = {}
    for item, entry in zip(items, offered, strict=True):
        if isinstance(entry, Entry):
            spellings.setdefault(entry.url, []).append(item["url"] if isinstance(item, dict) else str(item))
    receipt.error_urls = [sent for url in dict.fromkeys(receipt.error_urls) for sent in dict.fromkeys(spellings[url])]
    receipt.rejected = [
        Rejection(spellings[url].pop() if spellings.get(url) else url, why) for url, why in receipt.rejected
    ]

    dead = receipt.error_urls
    count(crawl._deployment, received=len(items), rejected=len(receipt.rejected), rejected_dead=len(dead))
    if receipt.rejected:
        rejected = [rejection.url for rejection in receipt.rejected]
        log.info(
            "rejected %d URLs from the peer at %s, %d as dead: %s", len(rejected), origin, len(dead), some_of(rejected)
        )
    return receipt
