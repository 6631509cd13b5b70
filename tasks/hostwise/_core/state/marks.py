"""The memory of failed requests: dead ones, exhausted ones, and quarantine.

The fleet shares the marks of requests that anyone could have sent. Where a method takes a `crawl_id`, that names the
crawl whose own marks are meant.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from typing import Literal

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import Argument, Call, Script, milliseconds, new_call_id
from hostwise._core.state.scripts import script
from hostwise._model.records import Entry, Keyed, Mark, decode_mark, encode
from hostwise._settings.model import Quarantine
from hostwise._web.urls import host_of

_STRIKE = script("strike")
_FORGET = script("forget_marks")
_READ = script("read_marks")

_MOST_RANKED_PER_PARTITION = 1000


@dataclass(frozen=True, slots=True)
class UrlMarks:
    dead: Mark | None
    exhausted_until: float | None
    quarantine: Mark | None
    quarantined_until: float | None
    recent_failures: int


class Marks:
    def __init__(self, database: Database) -> None:
        self._database, self._redis = database, database.redis

    def read(self, requests: Sequence[Keyed], crawl_id: str | None = None) -> list[UrlMarks]:
        return [
            UrlMarks(
                decode_mark(dead) if dead else None,
                float(exhausted) / 1000 if exhausted else None,
                decode_mark(quarantine) if quarantine else None,
                float(until) / 1000 if until else None,
                failures,
            )
            for dead, exhausted, quarantine, until, failures in self._database.run_many(
                [self._call(_READ, request, crawl=crawl_id) for request in requests]
            )
        ]

    def listed_in_quarantine(self, requests: Sequence[Keyed], crawl_id: str) -> set[bytes]:
        """The ids that are listed in the fleet's quarantine or in the crawl's.

        This is cheaper than `read`, but includes quarantines that have ended.
        """
        by_key: dict[str, list[bytes]] = {}
        for request in requests:
            key = f"{self._database.prefix_of(host_of(request.url))}quarantine"
            for owner in ("", f":{crawl_id}"):
                by_key.setdefault(key + owner, []).append(request.id)
        pipeline = self._redis.pipeline(transaction=False)
        for key, ids in by_key.items():
            pipeline.zmscore(key, ids)
        return {id for ids, ends in zip(by_key.values(), pipeline.execute(), strict=True) for id in compress(ids, ends)}

    def strike(self, entry: Entry, reason: str, rules: Quarantine, crawl_id: str | None) -> bool:
        """Count a fatal failure. Return whether it put the URL in quarantine."""
        strike = self._call(
            _STRIKE,
            entry,
            crawl=crawl_id,
            record=self._record(entry, reason, binds_all=bool(crawl_id)),
            enough=rules.failures,
            window=milliseconds(rules.window),
            duration=milliseconds(rules.ttl),
            most_ranked=_MOST_RANKED_PER_PARTITION,
            call_id=new_call_id(),
        )
        return bool(self._database.run(strike) >= rules.failures)

    def quarantine(self, entry: Entry, reason: str, seconds: float, crawl_id: str | None, *, binds_all: bool) -> None:
        record = self._record(entry, reason, binds_all=binds_all)
        at_once = {"enough": 0, "window": 0, "most_ranked": 0, "duration": milliseconds(seconds)}
        self._database.run(self._call(_STRIKE, entry, crawl=crawl_id, record=record, call_id="", **at_once))

    def mark_dead(self, entries: Sequence[Entry], reason: str, seconds: float) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for entry in entries:
            key = f"{self._database.prefix_of(host_of(entry.url))}dead"
            pipeline.hsetnx(key, entry.id, self._record(entry, reason, holds_for=seconds))
        pipeline.execute()

    def forget(
        self, requests: Sequence[Keyed], kind: Literal["dead", "quarantine"], crawl_id: str | None = None
    ) -> int:
        calls = [self._call(_FORGET, one, crawl=crawl_id, kind=kind, call_id=new_call_id()) for one in requests]
        return sum(self._database.run_many(calls))

    def dead(self, host: str | None = None) -> Iterator[Mark]:
        for prefix in self._prefixes(host):
            for _, record in self._redis.hscan_iter(f"{prefix}dead", count=500):
                mark = decode_mark(record)
                if host in (None, host_of(mark.url)):
                    yield mark

    def quarantined(self, host: str | None = None) -> Iterator[tuple[Mark, float]]:
        now = self._database.clock.now()
        for prefix in self._prefixes(host):
            scan = self._redis.zscan_iter(f"{prefix}quarantine", count=500)
            while page := dict(islice(scan, 500)):
                for record, until in zip(
                    self._redis.hmget(f"{prefix}quarantine_info", page), page.values(), strict=True
                ):
                    if record and until / 1000 > now and host in (None, host_of((mark := decode_mark(record)).url)):
                        yield mark, until / 1000

    def most_failing(self, limit: int, window: float) -> list[tuple[Mark, int]]:
        since, found = self._database.clock.now() - window, []
        for prefix in self._database.prefixes:
            if top := dict(self._redis.zrevrange(f"{prefix}failing", 0, 4 * limit, withscores=True)):
                for record, failures in zip(self._redis.hmget(f"{prefix}failing_info", top), top.values(), strict=True):
                    if record and (mark := decode_mark(record)).at > since:
                        found.append((mark, int(failures)))
        return sorted(found, key=lambda pair: -pair[1])[:limit]

    def _prefixes(self, host: str | None) -> list[str]:
        return [self._database.prefix_of(host)] if host else self._database.prefixes

    def _record(self, entry: Entry, reason: str, **rest: object) -> bytes:
        return encode(Mark.on(entry, reason, self._database.clock.now(), status=None, **rest))

    def _call(self, operation: Script, request: Keyed, **arguments: Argument | None) -> Call:
        return operation(self._database.prefix_of(host_of(request.url)), id=request.id, **arguments)
