"""Turns what callers hand over into entries, streams them to admission, and writes the receipt."""

import json
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from hostwise._errors import HostwiseError, UsageError
from hostwise._frontier.admission import Admission
from hostwise._frontier.rules import CrawlRules
from hostwise._model.receipt import Receipt, Rejection
from hostwise._model.records import MAX_META_BYTES, MAX_PRIORITY, Entry, Role
from hostwise._state.frontier import BATCH, Sender
from hostwise._web.urls import BadUrl, normalize, redact
from hostwise_backoff._inner import REDIS_ERRORS

# URLs from a slow source should not wait for a batch to fill.
_LONGEST_HOLD = 0.25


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
    intake = _Intake(admission, rules, sender)
    with intake.flushing():
        for item in items:
            intake.add(item)
    return intake.receipt


class _Intake:
    def __init__(self, admission: Admission, rules: CrawlRules, sender: Sender) -> None:
        self.receipt = Receipt()
        self._admission, self._rules, self._sender = admission, rules, sender
        self._batch: list[Entry] = []
        self._lock = threading.Lock()
        self._flushed_at = time.monotonic()

    def add(self, item: Entry | Rejection) -> None:
        if isinstance(item, Rejection):
            self.receipt.rejected.append(item)
            return
        item.url = self._rules.clean(item.url)
        self._batch.append(item)
        if len(self._batch) >= BATCH:
            self._flush()

    @contextmanager
    def flushing(self) -> Iterator[None]:
        """Flush while the source is silent, and at the end, also if the source raises: what it gave is kept."""
        is_done = threading.Event()

        def flush_when_idle() -> None:
            while not is_done.wait(_LONGEST_HOLD):
                if time.monotonic() > self._flushed_at + _LONGEST_HOLD:
                    # The batch stays, so the caller's own flush meets the same error and raises it.
                    with suppress(HostwiseError, *REDIS_ERRORS):
                        self._flush()

        threading.Thread(target=flush_when_idle, name="hostwise intake", daemon=True).start()
        try:
            yield
        finally:
            is_done.set()
            self._flush()

    def _flush(self) -> None:
        with self._lock:
            entries, rules = self._batch[:], self._rules
            self._admission.widen_scope(rules, (e.url for e in entries if rules.needs_scope or e.role == Role.SITEMAP))
            admitted = self._admission.offer(rules, entries, self._sender)
            del self._batch[: len(entries)]
            self._flushed_at = time.monotonic()
            self.receipt.accepted += admitted.accepted
            self.receipt.duplicates += admitted.duplicates
            for entry, verdict in admitted.refused:
                self.receipt._reject(entry.url, verdict.outcome, verdict.reason)
