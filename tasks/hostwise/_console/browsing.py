"""Reads a crawl's results and changes a stretch at a time, so that a page is quick however many there are."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from hostwise._api.crawl import Crawl
from hostwise._core.state.rows import Stored
from hostwise._model.records import Outcome
from hostwise._model.reports import Result, to_result
from hostwise._watch.change_log import Logged, changes_after, number_before
from hostwise._web.urls import host_of

RESULTS_A_PAGE = 50
RESULTS_READ = 20_000

# A block's partition and position, and a result's place in it.
Cursor = tuple[int, int, int]


@dataclass(slots=True)
class Stretch:
    results: list[Result] = field(default_factory=list)  # the first that match
    by_host: defaultdict[str, Counter[Outcome]] = field(default_factory=lambda: defaultdict(Counter))  # all that do
    read: int = 0
    is_last: bool = True
    next: Cursor | None = None


def read_stretch(crawl: Crawl, outcomes: set[str], host: str | None, start: Cursor) -> Stretch:
    stretch = Stretch()
    for cursor, stored in _placed(crawl, host, start):
        if stretch.read >= RESULTS_READ:
            stretch.is_last, stretch.next = False, stretch.next or cursor
            break
        stretch.read += 1
        url, outcome = stored[0].url, stored[1].outcome
        if (not outcomes or outcome in outcomes) and host in (None, name := host_of(url)):
            stretch.by_host[name][outcome] += 1
            if len(stretch.results) < RESULTS_A_PAGE:
                stretch.results.append(to_result(*stored))
            else:
                stretch.next = stretch.next or cursor
    return stretch


def _placed(crawl: Crawl, host: str | None, start: Cursor) -> Iterator[tuple[Cursor, Stored]]:
    """A host's whole partition is read, so that the others in it count towards the stretch too."""
    partition = crawl.state.database.partition_of(host) if host else None
    start = start if partition is None else max(start, (partition, 0, 0))
    for block, results in crawl.state.results.blocks(crawl.id, start=start[:2]):
        if partition not in (None, block[0]):
            return
        for place in range(start[2] if block == start[:2] else 0, len(results)):
            yield (*block, place), results[place]


def latest_changes(crawl: Crawl, up_to: Sequence[int], count: int) -> tuple[list[Logged], list[int] | None]:
    """Newest first, and the `up_to` for the older ones, if there are any. That has a number for each partition."""
    database, ends = crawl.state.database, crawl.state.crawls.counts(crawl.id).changes_by_partition
    ends, logs = list(up_to) if len(up_to) == len(ends) else ends, []
    for partition, last in enumerate(ends):
        first = number_before(database, crawl.id, partition, last, count + 1) if last else 0
        logs.append([(partition, one) for one in changes_after(database, crawl.id, partition, first, last)][::-1])
    latest = list(islice(heapq.merge(*logs, key=lambda pair: -pair[1].at_ms), count + 1))
    for partition, one in latest[:count]:
        ends[partition] = one.number - 1
    return [one for _, one in latest[:count]], ends if len(latest) > count else None
