"""Reads a crawl's results a stretch at a time, so that a page is quick however many there are."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from hostwise._api.crawl import Crawl
from hostwise._core.state.rows import Stored
from hostwise._model.records import Outcome
from hostwise._model.reports import Result, to_result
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
    for block, results in crawl.state.results.blocks(crawl.id, None, start[:2]):
        if partition not in (None, block[0]):
            return
        for place in range(start[2] if block == start[:2] else 0, len(results)):
            yield (*block, place), results[place]
