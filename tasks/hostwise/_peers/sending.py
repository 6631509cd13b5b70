"""Hands URLs to a peer, and marks those that it knows to be dead."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import requests

from hostwise._core.state.frontier import BATCH
from hostwise._core.state.state import State
from hostwise._errors import HostwiseError
from hostwise._model.receipt import Receipt, Rejection, reject
from hostwise._model.records import Entry
from hostwise._peers.counting import count, some_of
from hostwise._peers.transport import Peer, find_peer, post
from hostwise._peers.wire import is_plain, to_wire
from hostwise._settings.model import Settings
from hostwise._web.urls import redact

log = logging.getLogger("hostwise")

_BATCH_BYTES = 2**20
_LONGEST_HOLD = 0.25
_DEAD_THERE = "known there to be dead"


class _Refusal(NamedTuple):
    entry: Entry
    reason: str
    is_dead: bool = False


def send(
    state: State, settings: Settings, peer: str, items: Iterable[Entry | Rejection], *, crawl: str, token: str | None
) -> Receipt:
    """`peer` is a name in the settings, or the URL of a deployment's Flower."""
    target, receipt = find_peer(settings, peer, token), Receipt()
    with requests.Session() as session:
        for batch in _batches(items, receipt):
            if not (entries := _without_failed(state, settings, batch, receipt)):
                continue
            plain, others = [e for e in entries if is_plain(e)], [e for e in entries if not is_plain(e)]
            message = {"crawl": crawl, "urls": [*map(to_wire, plain)]}
            if others:
                message["requests"] = [*map(to_wire, others)]
            try:
                answer = post(session, settings, target, message)
            except HostwiseError as error:
                taken = receipt.accepted + receipt.duplicates
                progress = f"; it had taken {taken:,} URLs, and sending those again does no harm" if taken else ""
                raise HostwiseError(f"peer {target.name} {error}{progress}") from None
            refusals = [*_url_refusals(target, plain, answer), *_request_refusals(target, others, answer)]
            _settle(state, settings, target, len(entries), refusals, answer, receipt)
    return receipt


def _batches(items: Iterable[Entry | Rejection], receipt: Receipt) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size, due = 0, time.monotonic() + _LONGEST_HOLD
    try:
        for item in items:
            if isinstance(item, Rejection):
                receipt.rejected.append(item)
                continue
            if item.headers:
                reject(receipt, item.url, "refused", "not sent: its own headers may be secret, and stay here")
                continue
            batch.append(item)
            size += len(item.url) + len(item.meta or "") + len(item.body or b"") + len(item.key or "")
            if len(batch) >= BATCH or size >= _BATCH_BYTES or time.monotonic() > due:
                yield batch
                batch, size, due = [], 0, time.monotonic() + _LONGEST_HOLD
    except Exception:
        yield batch  # what the caller's iterable gave before it failed is kept
        raise
    yield batch


def _without_failed(state: State, settings: Settings, batch: list[Entry], receipt: Receipt) -> list[Entry]:
    passed, withheld = [], []
    for entry, marks in zip(batch, state.marks.read(batch), strict=True):
        if marks.dead:
            reject(receipt, entry.url, "dead", f"not sent: known to be dead ({marks.dead.reason})")
        elif marks.exhausted_until:
            reject(receipt, entry.url, "refused", "not sent: ran out of retries here not long ago (dead.retry_after)")
        else:
            passed.append(entry)
            continue
        withheld.append(entry.url)
    if withheld:
        count(state, withheld=len(withheld))
        log.info("withheld %d dead or exhausted URLs from a peer: %s", len(withheld), some_of(withheld))
    return passed


def _url_refusals(peer: Peer, sent: list[Entry], answer: dict[str, Any]) -> Iterator[_Refusal]:
    """A field that is missing or senseless counts as empty, and a peer is believed only about this message's URLs."""
    rejected = (item for item in _listed(answer.get("rejected")) if isinstance(item, dict))
    reasons = {item["url"]: item.get("reason") for item in rejected if isinstance(item.get("url"), str)}
    known, reported = {entry.url for entry in sent}, _listed(answer.get("error_urls"))
    dead = [url for url in reported if isinstance(url, str) and url in known]
    if strays := len(reported) - len(dead):
        log.warning("ignored %d of peer %s's error_urls, which were not sent to it", strays, peer.name)
    known_dead = set(dead)
    for entry in sent:
        if entry.url in known_dead:
            yield _Refusal(entry, _DEAD_THERE, is_dead=True)
        elif entry.url in reasons:
            yield _Refusal(entry, _quoted(peer, reasons[entry.url]))


def _request_refusals(peer: Peer, sent: list[Entry], answer: dict[str, Any]) -> Iterator[_Refusal]:
    """A peer that does not answer for each request has not read them."""
    if len(replies := _listed(answer.get("requests"))) != len(sent):
        yield from (_Refusal(entry, "it takes only plain URLs, and needs a newer hostwise") for entry in sent)
        return
    for entry, reply in zip(sent, replies, strict=True):
        if reply is not None:
            fields = reply if isinstance(reply, dict) else {}
            is_dead = fields.get("dead") is True
            yield _Refusal(entry, _DEAD_THERE if is_dead else _quoted(peer, fields.get("reason")), is_dead)


def _settle(
    state: State,
    settings: Settings,
    peer: Peer,
    sent: int,
    refusals: list[_Refusal],
    answer: dict[str, Any],
    receipt: Receipt,
) -> None:
    dead = list({refusal.entry.id: refusal.entry for refusal in refusals if refusal.is_dead}.values())
    public = [entry for entry in dead if not entry.is_personal]
    state.marks.mark_dead(public, f"reported dead by peer {peer.name}", settings.dead.recheck_after)
    taken, duplicates = sent - len(refusals), answer.get("duplicates")
    duplicates = duplicates if type(duplicates) is int and 0 <= duplicates <= taken else 0
    receipt.accepted += taken - duplicates
    receipt.duplicates += duplicates
    receipt.rejected += [Rejection(entry.url, f"peer {peer.name}: {reason}") for entry, reason, _ in refusals]
    receipt.error_urls += [entry.url for entry in dead]
    count(state, sent=sent, refused=len(refusals), refused_dead=len(dead))
    if urls := [refusal.entry.url for refusal in refusals]:
        log.info("peer %s rejected %d URLs, %d as dead: %s", peer.name, len(urls), len(dead), some_of(urls))


def _quoted(peer: Peer, reason: object) -> str:
    return redact(reason.replace(peer.token, "***")) if isinstance(reason, str) else "no reason given"


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
