"""Records that a stage failed on: those that halted it, and those that it carried on past."""

from collections.abc import Iterator, Sequence

import msgspec

from hostwise._model.records import Keyed, StageFailure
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
            f"{self._meta}failures:{crawl_id}", _field(failure.stage, failure), msgspec.json.encode(failure)
        )

    def remove(self, crawl_id: str, stage: str, requests: Sequence[Keyed]) -> None:
        if requests:
            self._redis.hdel(f"{self._meta}failures:{crawl_id}", *(_field(stage, request) for request in requests))

    def count(self, crawl_id: str) -> int:
        return int(self._redis.hlen(f"{self._meta}failures:{crawl_id}"))

    def all(self, crawl_id: str, stage: str | None = None) -> Iterator[StageFailure]:
        for _, record in self._redis.hscan_iter(f"{self._meta}failures:{crawl_id}", count=500):
            if stage in (None, (failure := msgspec.json.decode(record, type=StageFailure)).stage):
                yield failure

    def of_request(self, crawl_id: str, request: Keyed) -> list[StageFailure]:
        stages = [*TURN_STAGES, *(name.decode() for name in self._redis.smembers(f"{self._meta}handlers"))]
        fields = [_field(stage, request) for stage in stages]
        stored = self._redis.hmget(f"{self._meta}failures:{crawl_id}", fields)
        return [msgspec.json.decode(record, type=StageFailure) for record in stored if record]


def _flag(stage: str) -> str:
    """Links and storing are part of a turn, so their halt stops fetching."""
    return "halted" if stage in TURN_STAGES else f"halted:{stage}"


def _field(stage: str, request: Keyed) -> bytes:
    return request.id + stage.encode()
