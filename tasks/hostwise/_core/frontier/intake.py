"""Streams callers' entries to admission, and writes the receipt."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain

from _hostwise_redis.connecting import REDIS_ERRORS
from _hostwise_redis.scripts import new_call_id
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.frontier import BATCH, OfferedBy
from hostwise._errors import HostwiseError
from hostwise._model.receipt import Receipt, Rejection, reject
from hostwise._model.records import Entry, Role
from hostwise._web.urls import host_of

# URLs from a slow source should not wait for a batch to fill.
_LONGEST_HOLD = 0.25
_MOST_HELD = 12 * BATCH
_MOST_BODY_BYTES = 4 * 2**20  # in one batch, which Redis takes in without a pause


def take_in(
    admission: Admission, rules: CrawlRules, items: Iterable[Entry | Rejection], offered_by: OfferedBy
) -> Receipt:
    intake = _Intake(admission, rules, offered_by)
    with intake.flushing():
        for item in items:
            intake.add(item)
    return intake.receipt


class _Intake:
    def __init__(self, admission: Admission, rules: CrawlRules, offered_by: OfferedBy) -> None:
        self.receipt = Receipt()
        self._admission, self._rules, self._sender = admission, rules, offered_by
        self._batch: list[Entry] = []
        self._unconfirmed: tuple[list[Entry], str] | None = None
        self._body_bytes = 0
        self._lock = threading.Lock()
        self._flushed_at = time.monotonic()

    def add(self, item: Entry | Rejection) -> None:
        if isinstance(item, Rejection):
            self.receipt.rejected.append(item)
            return
        item.url = self._rules.clean(item.url, item.render)
        self._batch.append(item)
        self._body_bytes += len(item.body or b"")
        if len(self._batch) >= _MOST_HELD or self._body_bytes >= _MOST_BODY_BYTES:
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
            # An offer that failed may have got through, so it is made again as it was, before what has come since.
            if self._unconfirmed:
                self._offer(*self._unconfirmed)
            self._offer(self._batch[:], new_call_id())

    def _offer(self, entries: list[Entry], call_id: str) -> None:
        rules, self._unconfirmed = self._rules, (entries, call_id)
        roots = (e.url for e in entries if (rules.needs_scope and rules.sets_scope(e)) or e.role == Role.SITEMAP)
        self._admission.widen_scope(rules, roots)
        if self._sender == "caller":
            self._admission.name_origins(rules, entries)
        # Each host in a batch costs Redis as much as several URLs. But a budget goes to the URLs that come first.
        in_order = entries if rules.has_budget or len(entries) <= BATCH else _by_host(entries)
        admitted = self._admission.offer(rules, in_order, self._sender, call_id=call_id)
        del self._batch[: len(entries)]
        self._flushed_at, self._body_bytes, self._unconfirmed = time.monotonic(), 0, None
        self.receipt.accepted += admitted.accepted
        self.receipt.duplicates += admitted.duplicates
        for entry, verdict in admitted.refused:
            reject(self.receipt, entry.url, verdict.outcome, verdict.reason)


def _by_host(entries: list[Entry]) -> list[Entry]:
    own = defaultdict[str, list[Entry]](list)
    for entry in entries:
        own[host_of(entry.url)].append(entry)
    return list(chain.from_iterable(own.values()))
