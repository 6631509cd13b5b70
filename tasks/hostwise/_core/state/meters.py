"""How fast each crawl has been going lately. Workers report every few seconds."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import milliseconds
from hostwise._core.state.scripts import script

_METER = script("meter")

_WINDOW = 30.0
_FEWEST_PAGES = 8  # a slow crawl's window is as long as these take
_LIFETIME = 900.0
_REPORTED_WITHIN = 5.0
_GAPS_OF_A_STALL = 3


class Reading(NamedTuple):
    pages: float
    first: float  # when the first of them ended
    last: float

    def rate(self, now: float) -> float | None:
        """Pages a second. It falls once the next page is overdue, and one page gives none."""
        if self.pages < 2 or self.last <= self.first:
            return None
        gap = (self.last - self.first) / (self.pages - 1)
        return (self.pages - 1) / (max(self.last, now - gap - _REPORTED_WITHIN) - self.first)

    def has_stalled(self, now: float) -> bool:
        """Whether the next page is so late that the rate says nothing about the rest."""
        gap = (self.last - self.first) / max(1, self.pages - 1)
        return now > self.last + _GAPS_OF_A_STALL * gap + _REPORTED_WITHIN


class Meters:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, by_crawl: Mapping[str, Reading]) -> None:
        limits = {"window": _WINDOW, "fewest": _FEWEST_PAGES, "lifetime_ms": milliseconds(_LIFETIME)}
        prefix_of = self._database.prefix_of
        self._database.run_many(
            [_METER(prefix_of(id), crawl=id, **r._asdict(), **limits) for id, r in by_crawl.items()]
        )

    def read(self, crawl_id: str) -> Reading | None:
        stored = self._database.redis.get(f"{self._database.prefix_of(crawl_id)}meter:{crawl_id}")
        return msgspec.msgpack.decode(stored, type=Reading) if stored else None
