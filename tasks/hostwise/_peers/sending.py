"""Hands URLs to a peer, and marks those that it knows to be dead."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import Any

import requests

from hostwise._errors import HostwiseError
from hostwise._model.receipt import Receipt, Rejection
from hostwise._model.records import Entry
from hostwise._peers.tally import count, some_of
from hostwise._peers.transport import Peer, find_peer, post
from hostwise._peers.wire import to_wire
from hostwise._runtime.deployment import Deployment
from hostwise._state.frontier import BATCH
from hostwise._web.urls import redact

log = logging.getLogger("hostwise")

_BATCH_BYTES = 2**20
_LONGEST_HOLD = 0.25


def send(
    deployment: Deployment, peer: str, items: Iterable[Entry | Rejection], *, crawl: str, token: str | None
) -> Receipt:
    """`peer` is a name in the settings, or the URL of a deployment's Flower."""
    target, receipt = find_peer(deployment.settings, peer, token), Receipt()
    with requests.Session() as session:
        for batch in _batches(items, receipt):
            if not (entries := _without_failed(deployment, batch, receipt)):
                continue
            try:
                answer = post(session, deployment.settings, target, {"crawl": crawl, "urls": [*map(to_wire, entries)]})
            except HostwiseError as error:
                taken = receipt.accepted + receipt.duplicates
                progress = f"; it had taken {taken:,} URLs, and sending those again does no harm" if taken else ""
                raise HostwiseError(f"peer {target.name} {error}{progress}") from None
            _settle(deployment, target, [entry.url for entry in entries], answer, receipt)
    return receipt


def _batches(items: Iterable[Entry | Rejection], receipt: Receipt) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size, due = 0, time.monotonic() + _LONGEST_HOLD
    try:
        for item in items:
            if isinstance(item, Rejection):
                receipt.rejected.append(item)
                continue
            batch.append(item)
            size += len(item.url) + len(item.meta or "")
            if len(batch) >= BATCH or size >= _BATCH_BYTES or time.monotonic() > due:
                yield batch
                batch, size, due = [], 0, time.monotonic() + _LONGEST_HOLD
    except Exception:
        yield batch  # what the caller's iterable gave before it failed is kept
        raise
    yield batch


def _without_failed(deployment: Deployment, batch: list[Entry], receipt: Receipt) -> list[Entry]:
    passed, withheld = [], []
    for entry, marks in zip(batch, deployment.state.marks.read(batch), strict=True):
        if marks.dead:
            receipt._reject(entry.url, "dead", f"not sent: known to be dead ({marks.dead.reason})")
        elif marks.exhausted_until:
            receipt._reject(entry.url, "refused", "not sent: ran out of retries here not long ago (dead.retry_after)")
        else:
            passed.append(entry)
            continue
        withheld.append(entry.url)
    if withheld:
        count(deployment, withheld=len(withheld))
        log.info("withheld %d dead or exhausted URLs from a peer: %s", len(withheld), some_of(withheld))
    return passed


def _settle(deployment: Deployment, peer: Peer, sent: list[str], answer: dict[str, Any], receipt: Receipt) -> None:
    """A field that is missing or senseless counts as empty, and a peer is believed only about this request's URLs."""
    known, reasons = set(sent), {}
    for item in _listed(answer.get("rejected")):
        if isinstance(item, dict) and isinstance(url := item.get("url"), str) and url in known:
            reason = item.get("reason")
            reasons[url] = redact(reason.replace(peer.token, "***")) if isinstance(reason, str) else "no reason given"
    reported = _listed(answer.get("error_urls"))
    dead = list(dict.fromkeys(url for url in reported if isinstance(url, str) and url in known))
    if strays := sum(not (isinstance(url, str) and url in known) for url in reported):
        log.warning("ignored %d of peer %s's error_urls, which were not sent to it", strays, peer.name)
    reasons |= dict.fromkeys(dead, "known there to be dead")
    deployment.state.marks.mark_dead([*map(Entry, dead)], f"reported dead by peer {peer.name}")

    rejected = [Rejection(url, f"peer {peer.name}: {reasons[url]}") for url in sent if url in reasons]
    taken, duplicates = len(sent) - len(rejected), answer.get("duplicates")
    duplicates = duplicates if type(duplicates) is int and 0 <= duplicates <= taken else 0
    receipt.accepted += taken - duplicates
    receipt.duplicates += duplicates
    receipt.rejected += rejected
    receipt.error_urls += dead
    count(deployment, sent=len(sent), refused=len(rejected), refused_dead=len(dead))
    if rejected:
        log.info("peer %s rejected %d URLs, %d as dead: %s", peer.name, len(rejected), len(dead), some_of([*reasons]))


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
