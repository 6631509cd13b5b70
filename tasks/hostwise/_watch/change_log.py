"""A standing crawl's log of changes: one for each partition, in which changes are numbered from 1."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Literal, NamedTuple, cast

from _hostwise_redis.database import Database
from hostwise._core.state.rows import Stored
from hostwise._model.records import Entry, Verdict, decode_result

ChangeKind = Literal["new", "changed", "gone"]

_READ_AT_ONCE = 200


class Logged(NamedTuple):
    number: int
    at_ms: int
    kind: ChangeKind
    entry: Entry
    verdict: Verdict
    before: Stored | None


def changes_after(database: Database, crawl_id: str, partition: int, number: int, last: int) -> Iterator[Logged]:
    """Those after `number`, up to `last`."""
    key = f"{database.prefixes[partition]}changes:{crawl_id}"
    while number < last and (page := database.redis.zrangebyscore(key, number + 1, last, 0, _READ_AT_ONCE)):
        for written, at_ms, kind, length, rows in (item.split(b" ", 4) for item in page):
            number, row, before = int(written), rows[: int(length)], rows[int(length) :]
            named = cast(ChangeKind, kind.decode())
            yield Logged(number, int(at_ms), named, *decode_result(row), decode_result(before) if before else None)


def number_before(database: Database, crawl_id: str, partition: int, last: int, count: int) -> int:
    """The number after which `count` changes are left up to `last`, or fewer. Those that were dropped leave gaps."""
    key = f"{database.prefixes[partition]}changes:{crawl_id}"
    return next((int(n) for _, n in database.redis.zrevrangebyscore(key, last, 0, count, 1, withscores=True)), 0)


def drop_changes(database: Database, crawl_id: str, partition: int, last: int, before: float) -> None:
    """Those that were found before that time."""
    logged = changes_after(database, crawl_id, partition, 0, last)
    old = takewhile(lambda change: (change.verdict.at or change.at_ms / 1000) < before, logged)
    if expired := max((change.number for change in old), default=0):
        database.redis.zremrangebyscore(f"{database.prefixes[partition]}changes:{crawl_id}", 0, expired)
