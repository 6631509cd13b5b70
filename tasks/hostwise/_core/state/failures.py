"""Records that a stage failed on: those that halted it, and those that it carried on past."""

from collections.abc import Iterator, Sequence

import msgspec

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import milliseconds
from hostwise._core.state.crawls import Crawls
from hostwise._core.state.scripts import script
from hostwise._model.records import Keyed, StageFailure
from hostwise._settings.model import TURN_STAGES

_EDIT_HALT = script("edit_halt")
_SET_HALT_FLAG = script("set_halt_flag")


class Failures:
    def __init__(self, database: Database, crawls: Crawls) -> None:
        self._crawls = crawls
        self._database, self._redis, self._meta = database, database.redis, database.meta

    def halt(self, crawl_id: str, failure: StageFailure, began_at: float | None = None) -> bool:
        """Return False, and do nothing, if the stage was resumed after the failed attempt began.

        The first failure is the one shown. Its record, like the others, stays queued.
        """
        began = milliseconds(failure.at if began_at is None else began_at)
        is_halted = bool(self._edit_halt(crawl_id, failure.stage, "halt", msgspec.json.encode(failure), began))
        if is_halted:
            self._set_flag(crawl_id, failure.stage, began, is_halt=True)
        return is_halted

    def halts(self, crawl_id: str) -> list[StageFailure]:
        stored = self._redis.hvals(f"{self._meta}halts:{crawl_id}")
        return sorted((msgspec.json.decode(record, type=StageFailure) for record in stored), key=lambda halt: halt.at)

    def lift_halt(self, crawl_id: str, stage: str) -> None:
        self._set_flag(crawl_id, stage, self._edit_halt(crawl_id, stage, "lift"), is_halt=False)
        self._edit_halt(crawl_id, stage, "lifted")

    def add(self, crawl_id: str, failure: StageFailure) -> None:
        self._redis.hset(
            f"{self._meta}failures:{crawl_id}", _field(failure.stage, failure.id), msgspec.json.encode(failure)
        )

    def remove(self, crawl_id: str, stage: str, requests: Sequence[Keyed]) -> None:
        self.clear(crawl_id, [stage], [request.id for request in requests])

    def clear(self, crawl_id: str, stages: Sequence[str], ids: Sequence[bytes]) -> None:
        """For requests that have got through these stages, or are given to them again."""
        if ids:
            self._redis.hdel(f"{self._meta}failures:{crawl_id}", *(_field(stage, id) for stage in stages for id in ids))

    def remove_before(self, crawl_id: str, time: float) -> None:
        for failure in list(self.all(crawl_id)):
            if failure.at < time:
                self.remove(crawl_id, failure.stage, [failure])

    def count(self, crawl_id: str) -> int:
        return int(self._redis.hlen(f"{self._meta}failures:{crawl_id}"))

    def all(self, crawl_id: str, stage: str | None = None) -> Iterator[StageFailure]:
        for _, record in self._redis.hscan_iter(f"{self._meta}failures:{crawl_id}", count=500):
            if stage in (None, (failure := msgspec.json.decode(record, type=StageFailure)).stage):
                yield failure
        self._crawls.check_exists(crawl_id)

    def of_request(self, crawl_id: str, request: Keyed) -> list[StageFailure]:
        stages = [*TURN_STAGES, *(name.decode() for name in self._redis.smembers(f"{self._meta}handlers"))]
        fields = [_field(stage, request.id) for stage in stages]
        stored = self._redis.hmget(f"{self._meta}failures:{crawl_id}", fields)
        return [msgspec.json.decode(record, type=StageFailure) for record in stored if record]

    def _edit_halt(
        self, crawl_id: str, stage: str, step: str, failure: bytes | None = None, began_at: int | None = None
    ) -> int:
        call = _EDIT_HALT(self._meta, crawl=crawl_id, stage=stage, step=step, failure=failure, began_at=began_at)
        return int(self._database.run(call))

    def _set_flag(self, crawl_id: str, stage: str, at: int, *, is_halt: bool) -> None:
        # Reading links and storing happen within a turn, so halting either one stops fetching.
        flag = "halted" if stage in TURN_STAGES else f"halted:{stage}"
        self._database.run_many(
            [_SET_HALT_FLAG(p, crawl=crawl_id, flag=flag, is_halt=is_halt, at=at) for p in self._database.prefixes]
        )


def _field(stage: str, id: bytes) -> bytes:
    return id + stage.encode()
