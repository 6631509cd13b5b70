"""Records that a stage failed on: those that halted it, and those that it carried on past."""

from collections.abc import Iterator

import msgspec

from hostwise._model.records import StageFailure, url_id
from hostwise._settings.model import TURN_STAGES
from hostwise._state.crawls import Crawls
from hostwise_backoff._inner import Database


class Failures:
    def __init__(self, database: Database, crawls: Crawls) -> None:
        self._redis, self._meta, self._crawls = database.redis, database.meta, crawls

    def halt(self, crawl_id: str, failure: StageFailure) -> None:
        """The first failure is the one shown. Its record, like the others, stays queued."""
        self._redis.hsetnx(f"{self._meta}halts:{crawl_id}", failure.stage, msgspec.json.encode(failure))
        self._crawls.set_flags(crawl_id, {_flag(failure.stage): 1})

    def halts(self, crawl_id: str) -> list[StageFailure]:
        stored = self._redis.hvals(f"{self._meta}halts:{crawl_id}")
        return sorted((msgspec.json.decode(record, type=StageFailure) for record in stored), key=lambda halt: halt.at)

    def lift_halt(self, crawl_id: str, stage: str) -> None:
        # In this order, a halt that recurs at once keeps its record.
        self._redis.hdel(f"{self._meta}halts:{crawl_id}", stage)
        self._crawls.set_flags(crawl_id, {_flag(stage): ""})

    def add(self, crawl_id: str, failure: StageFailure) -> None:
        self._redis.hset(
            f"{self._meta}failures:{crawl_id}", _field(failure.stage, failure.url), msgspec.json.encode(failure)
        )

    def remove(self, crawl_id: str, stage: str, urls: list[str]) -> None:
        if urls:
            self._redis.hdel(f"{self._meta}failures:{crawl_id}", *(_field(stage, url) for url in urls))

    def count(self, crawl_id: str) -> int:
        return int(self._redis.hlen(f"{self._meta}failures:{crawl_id}"))

    def all(self, crawl_id: str, stage: str | None = None) -> Iterator[StageFailure]:
        for _, record in self._redis.hscan_iter(f"{self._meta}failures:{crawl_id}", count=500):
            if stage in (None, (failure := msgspec.json.decode(record, type=StageFailure)).stage):
                yield failure

    def of_url(self, crawl_id: str, url: str) -> list[StageFailure]:
        stages = [*TURN_STAGES, *(name.decode() for name in self._redis.smembers(f"{self._meta}handlers"))]
        fields = [_field(stage, url) for stage in stages]
        stored = self._redis.hmget(f"{self._meta}failures:{crawl_id}", fields)
        return [msgspec.json.decode(record, type=StageFailure) for record in stored if record]


def _flag(stage: str) -> str:
    """Links and storing are part of a turn, so their halt stops fetching."""
    return "halted" if stage in TURN_STAGES else f"halted:{stage}"


def _field(stage: str, url: str) -> bytes:
    return url_id(url) + stage.encode()
