"""A standing crawl's log of changes: one for each partition, in which changes are numbered from 1."""

import math
from collections.abc import Iterator
from typing import Literal

import msgspec

from hostwise._core.state.crawls import Crawls
from hostwise._model.records import Entry, Verdict
from hostwise_backoff._inner import Database

ChangeKind = Literal["new", "changed", "gone"]

_READ_AT_ONCE = 200


class Logged(msgspec.Struct, array_like=True):
    number: int
    at_ms: int
    kind: ChangeKind
    entry: Entry
    verdict: Verdict


_decode = msgspec.msgpack.Decoder(Logged).decode


class Changes:
    def __init__(self, database: Database, crawls: Crawls) -> None:
        self._database, self._crawls = database, crawls

    def keep(self, crawl_id: str, history: int) -> None:
        """Log the crawl's changes from now on. The partitions that hold its URLs share the history among them."""
        pipeline = self._database.redis.pipeline(transaction=False)
        for prefix in self._database.prefixes:
            pipeline.exists(f"{prefix}urls:{crawl_id}")
        self._crawls.set_flags(crawl_id, {"history": math.ceil(history / max(1, sum(pipeline.execute())))})

    def after(self, crawl_id: str, partition: int, number: int, last: int) -> Iterator[Logged]:
        """Those after `number`, up to `last`."""
        key = f"{self._database.prefixes[partition]}changes:{crawl_id}"
        while number < last and (page := self._database.redis.zrangebyscore(key, number + 1, last, 0, _READ_AT_ONCE)):
            changes = list(map(_decode, page))
            yield from changes
            number = changes[-1].number
