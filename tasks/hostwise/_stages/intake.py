"""Turns what callers hand over into entries, streams them to admission, and writes the receipt."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hostwise._errors import UsageError
from hostwise._stages.admission import Admission
from hostwise._stages.rules import CrawlRules
from hostwise._state.frontier import BATCH, Sender
from hostwise._state.records import MAX_META_BYTES, MAX_PRIORITY, Entry, Outcome, Role
from hostwise._web.urls import BadUrl, normalize, redact

# URLs from a slow source should not wait for a batch to fill.
_LONGEST_HOLD = 0.25


class Rejection(NamedTuple):
    url: str
    reason: str


@dataclass(slots=True)
class Receipt:
    """`error_urls` are those of the rejected URLs that are known to be dead."""

    accepted: int = 0
    duplicates: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    error_urls: list[str] = field(default_factory=list)

    def _reject(self, url: str, outcome: Outcome, reason: str | None) -> None:
        self.rejected.append(Rejection(url, reason or outcome))
        if outcome == "dead":
            self.error_urls.append(url)


def encode_meta(meta: Mapping[str, Any] | None) -> str | None:
    if meta is None:
        return None
    if not isinstance(meta, Mapping):
        raise UsageError(f"meta must be a mapping, not {type(meta).__name__}")
    try:
        text = json.dumps(dict(meta), separators=(",", ":"), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"meta must be JSON: {error}") from None
    if len(text) > MAX_META_BYTES:
        raise UsageError(f"meta takes {len(text):,} bytes as JSON, and the limit is {MAX_META_BYTES:,}")
    return text if meta else None


def check_priority(priority: int) -> int:
    if type(priority) is not int or abs(priority) > MAX_PRIORITY:
        raise UsageError(f"priority must be a whole number from -{MAX_PRIORITY} to {MAX_PRIORITY}, not {priority!r}")
    return priority


def to_entries(
    urls: Iterable[str] | str,
    *,
    priority: int = 0,
    meta: Mapping[str, Any] | None = None,
    role: int = Role.SEED,
    depth: int = 0,
    parent: str | None = None,
) -> Iterator[Entry | Rejection]:
    check_priority(priority)
    stored_meta = encode_meta(meta)
    for url in [urls] if isinstance(urls, str | bytes) else urls:
        if not isinstance(url, str):
            yield Rejection(redact(repr(url)), f"expected a string, not {type(url).__name__}")
            continue
        try:
            yield Entry(normalize(url), role, depth, parent, priority, stored_meta)
        except BadUrl as error:
            yield Rejection(redact(url), str(error))


def take_in(admission: Admission, rules: CrawlRules, items: Iterable[Entry | Rejection], sender: Sender) -> Receipt:
    receipt = Receipt()
    batch: list[Entry] = []

    def flush() -> None:
        entries, batch[:] = batch[:], ()
        admission.widen_scope(rules, (e.url for e in entries if rules.needs_scope or e.role == Role.SITEMAP))
        admitted = admission.offer(rules, entries, sender)
        receipt.accepted += admitted.accepted
        receipt.duplicates += admitted.duplicates
        for entry, verdict in admitted.refused:
            receipt._reject(entry.url, verdict.outcome, verdict.reason)

    flush_at = time.monotonic() + _LONGEST_HOLD
    try:
        for item in items:
            if isinstance(item, Rejection):
                receipt.rejected.append(item)
                continue
            item.url = rules.clean(item.url)
            batch.append(item)
            if len(batch) >= BATCH or time.monotonic() > flush_at:
                flush()
                flush_at = time.monotonic() + _LONGEST_HOLD
    finally:
        # Also when the caller's iterable raises: what it gave before is kept.
        flush()
    return receipt
