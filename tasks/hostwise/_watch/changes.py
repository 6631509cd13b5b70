"""Reads a crawl's log of changes, from a cursor on."""

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import repeat

from hostwise._core.state.state import State
from hostwise._errors import UsageError
from hostwise._model.records import Keyed
from hostwise._model.reports import Result, moment, to_result
from hostwise._watch.change_log import ChangeKind, changes_after
from hostwise._web.urls import host_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """What a visit found had happened to a page. To test your code, build one: `Change(result=Result(url))`.

    Attributes:
        cursor: Give it to `Crawl.changes` as `after`, to go on after this change.
        kind: `new`, `changed` or `gone`. A page that comes back is `new`.
        at: When it was logged.
        result: The result of that visit. If a watched URL redirects, `result.url` is still that URL, `redirect_to` is
            where it led, and the other fields are those of the page there.
        previous: The result with the page as it was before. None for a page that is `new`.
    """

    cursor: str = ""
    kind: ChangeKind = "changed"
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    result: Result
    previous: Result | None = None


def read_changes(state: State, crawl_id: str, after: str | None, request: Keyed | None = None) -> Iterator[Change]:
    """Oldest first, up to the newest that is there now. A bad cursor raises here, not at the first change."""
    last = state.crawls.counts(crawl_id).changes_by_partition
    numbers = _numbers_in(after, crawl_id, len(last)) if after else [0] * len(last)
    if request:
        own = state.database.partition_of(host_of(request.url))
        last = [number if partition == own else 0 for partition, number in enumerate(last)]
    return _merged(state, crawl_id, numbers, last, request.id if request else None)


def newest_cursor(state: State, crawl_id: str) -> str:
    return _cursor(crawl_id, state.crawls.counts(crawl_id).changes_by_partition)


def _cursor(crawl_id: str, numbers: list[int]) -> str:
    return "-".join([crawl_id, *map(str, numbers)])


def _merged(state: State, crawl_id: str, numbers: list[int], last: list[int], id: bytes | None) -> Iterator[Change]:
    """A cursor is the crawl's id, and the number of the last change that was read in each partition."""
    logs = [zip(repeat(p), changes_after(state.database, crawl_id, p, numbers[p], last[p])) for p in range(len(last))]
    for partition, logged in heapq.merge(*logs, key=lambda pair: pair[1].at_ms):
        numbers[partition] = logged.number
        if id in (None, logged.entry.id):
            yield Change(
                cursor=_cursor(crawl_id, numbers),
                kind=logged.kind,
                at=moment(logged.at_ms / 1000),
                result=to_result(logged.entry, logged.verdict),
                previous=logged.before and to_result(*logged.before),
            )
    state.crawls.check_exists(crawl_id)


def _numbers_in(cursor: object, crawl_id: str, partitions: int) -> list[int]:
    if not isinstance(cursor, str) or not re.fullmatch(rf"{crawl_id}(-[0-9]{{1,18}}){{{partitions}}}", cursor):
        raise UsageError(f"{cursor!r:.80} is not a cursor of this crawl: give that of one of its changes, or none")
    return [int(number) for number in cursor.split("-")[1:]]
