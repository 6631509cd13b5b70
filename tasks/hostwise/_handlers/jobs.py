"""The work of the stages that follow the commit: one job for each page and stage. A job names a result, not a body."""

import secrets
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec

from hostwise._core.state.scripts import script
from hostwise._model.records import Keyed, RetryState, encode
from hostwise._web.urls import host_of
from hostwise_backoff._inner import Database, milliseconds

_SWEEP = script("sweep_jobs")
_PLAN_WAKEUPS = script("plan_job_wakeups")
_CLAIM = script("claim_jobs")
_SETTLE = script("settle_jobs")
_EDIT = script("edit_jobs")
_HAS_JOB = script("has_job")
_NOTE_FAILURE = script("note_job_failure")
_NOTE_DEATH = script("note_job_death")
_RELEASE_LOCK = script("release_lock")

_WAKEUP_PATIENCE = 15.0
_DEATHS_REMEMBERED_FOR = 86400.0


class Attempts(RetryState, frozen=True, omit_defaults=True):
    """A job's failures, and the times since the last of them that it was postponed. With none, `stage` is empty."""

    postponements: int = 0


class Job(NamedTuple):
    position: int
    due_ms: int
    attempts: Attempts | None = None
    crashes: int = 0


class Batch(msgspec.Struct, frozen=True):
    """Jobs of one queue that a process has claimed."""

    stage: str
    partition: int
    crawl_id: str
    revision: int
    token: str
    jobs: list[Job]
    is_more_due: bool = False


class Ending(NamedTuple):
    """What becomes of a claimed job. settle_jobs.lua explains the fields."""

    position: int
    action: Literal["done", "dropped", "later", "unbegun", "crashed", "suspect"]
    time: int = 0
    attempts: bytes | None = None
    id: bytes | None = None
    version: int | None = None
    output: str = ""


def later(job: Job, wait: float, attempts: Attempts | None = None) -> Ending:
    return Ending(job.position, "later", milliseconds(wait), encode(attempts) if attempts else None)


def unbegun(job: Job) -> Ending:
    return Ending(job.position, "unbegun", job.due_ms)


class Demand(NamedTuple):
    due: int
    running: int


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database, self._prefixes, self._meta = database, database.prefixes, database.meta

    def register_handlers(self, names: Collection[str]) -> None:
        self.make_known(names)
        self._database.redis.set(f"{self._meta}latest_handlers", ",".join(names))

    def make_known(self, names: Collection[str]) -> None:
        if names:
            self._database.redis.sadd(f"{self._meta}handlers", *names)

    def known_handlers(self) -> list[str]:
        """All that any worker's settings have ever named."""
        return sorted(name.decode() for name in self._database.redis.smembers(f"{self._meta}handlers"))

    def latest_handlers(self) -> list[str]:
        """Those in the settings of the worker that started last."""
        names = (self._database.redis.get(f"{self._meta}latest_handlers") or b"").decode()
        return [name for name in names.split(",") if name]

    def sweep(self, stage: str, partitions: Sequence[int]) -> dict[int, Demand]:
        replies = self._database.run_many([_SWEEP(self._prefixes[p], stage=stage) for p in partitions])
        return {partition: Demand(*reply) for partition, reply in zip(partitions, replies, strict=True)}

    def plan_wakeups(self, stage: str, partition: int, wanted: int) -> list[int]:
        """Return the generations to send, so that `wanted` wake-ups are on their way."""
        patience = milliseconds(_WAKEUP_PATIENCE)
        call = _PLAN_WAKEUPS(self._prefixes[partition], stage=stage, wanted=wanted, patience=patience)
        return list(self._database.run(call))

    def accept_wakeup(self, stage: str, partition: int, generation: int) -> bool:
        """False for one that is doubled or late."""
        return bool(self._database.redis.zrem(f"{self._prefixes[partition]}nudges:{stage}", generation))

    def claim(self, stage: str, partition: int, *, most: int, seconds: float) -> Batch | None:
        token = secrets.token_hex(8)
        call = _CLAIM(self._prefixes[partition], stage=stage, token=token, allowed=milliseconds(seconds), most=most)
        if (reply := self._database.run(call)) == b"none":
            return None
        crawl_id, revision, is_more_due, claimed = reply
        jobs = [Job(int(job), int(due), _attempts(attempts), int(crashes)) for job, due, attempts, crashes in claimed]
        return Batch(stage, partition, crawl_id.decode(), int(revision), token, jobs, bool(is_more_due))

    def settle(self, batch: Batch, endings: Sequence[Ending]) -> None:
        prefix = self._prefixes[batch.partition]
        self._database.run(_SETTLE(prefix, crawl=batch.crawl_id, stage=batch.stage, token=batch.token, endings=endings))

    def add(self, crawl_id: str, stage: str, partition: int, positions: Sequence[int]) -> None:
        self._edit(self._prefixes[partition], crawl_id, stage, positions, is_adding=True)

    def edit(self, crawl_id: str, stage: str, host: str, position: int, action: Literal["add", "remove"]) -> None:
        self._edit(self._database.prefix_of(host), crawl_id, stage, [position], is_adding=action == "add")

    def note_failure(self, stage: str, request: Keyed, *, is_final: bool, window: float) -> bool:
        """Return whether other pages have got through the stage since this one began to fail."""
        call = _NOTE_FAILURE(
            self._database.prefix_of(host_of(request.url)),
            stage=stage,
            id=request.id,
            successes=self._successes(stage),
            is_final=is_final,
            window=milliseconds(window),
        )
        return bool(self._database.run(call))

    def note_death(self, stage: str, request: Keyed, *, many: int) -> bool:
        """Return whether the page has been one of `many` that killed or hung a process while none got through."""
        memory, successes = milliseconds(_DEATHS_REMEMBERED_FOR), self._successes(stage)
        call = _NOTE_DEATH(self._meta, stage=stage, id=request.id, successes=successes, many=many, memory=memory)
        return bool(self._database.run(call))

    def take_isolation_lock(self, batch: Batch, seconds: float) -> bool:
        """Only one suspect runs at a time, so a page that takes its whole worker down cannot frame another."""
        key, redis = f"{self._meta}alone:{batch.stage}", self._database.redis
        return bool(
            redis.set(key, batch.token, nx=True, px=milliseconds(seconds)) or redis.get(key) == batch.token.encode()
        )

    def release_isolation_lock(self, batch: Batch) -> None:
        self._database.run(_RELEASE_LOCK(self._meta, lock=f"alone:{batch.stage}", token=batch.token))

    def outputs(self, crawl_id: str, stage: str, partition: int) -> dict[bytes, str]:
        """By request id, where the stage stored what it made of each page's newest version."""
        stored = self._database.redis.hscan_iter(
            f"{self._prefixes[partition]}job_outputs:{crawl_id}:{stage}", count=1000
        )
        return {id: output for id, value in stored if (output := value.decode().partition(":")[2])}

    def tokens_in_use(self) -> set[str]:
        redis = self._database.redis
        return {token.decode() for prefix in self._prefixes for token in redis.hvals(f"{prefix}claim_tokens")}

    def earliest(self, crawl_id: str) -> float | None:
        """Seconds until one of the crawl's waiting jobs is due."""
        redis = self._database.redis
        pipeline = redis.pipeline(transaction=False)
        for name in self.known_handlers():
            for prefix in self._prefixes:
                pipeline.zrange(f"{prefix}jobs:{crawl_id}:{name}", 0, 0, withscores=True)
        for prefix in self._prefixes:
            pipeline.zrange(f"{prefix}claims", 0, -1, withscores=True)
        now, claim = self._database.clock.now(), f"{crawl_id}:".encode()
        found = [pair for reply in pipeline.execute() for pair in reply]
        times = [
            now if job.startswith(claim) else due / 1000 for job, due in found if job.startswith(claim) or job.isdigit()
        ]
        return max(0.0, min(times) - now) if times else None

    def pending(self, crawl_id: str, host: str, position: int) -> list[tuple[str, float, RetryState | None]]:
        """The handlers that wait to run on one result, each with its due time and its failures so far."""
        redis, prefix = self._database.redis, self._database.prefix_of(host)
        found: list[tuple[str, float, RetryState | None]] = []
        for name in self.known_handlers():
            if (due := redis.zscore(f"{prefix}jobs:{crawl_id}:{name}", position)) is not None:
                attempts = _attempts(redis.hget(f"{prefix}job_retries:{crawl_id}:{name}", position))
                found.append((name, due / 1000, attempts if attempts and attempts.failures else None))
        return found

    def has(self, crawl_id: str, stage: str, host: str, position: int) -> bool:
        """Whether the job waits or runs."""
        return bool(
            self._database.run(_HAS_JOB(self._database.prefix_of(host), queue=f"{crawl_id}:{stage}", job=position))
        )

    def handlers_with_work(self, crawl_id: str, other_than: Collection[str]) -> list[str]:
        found = []
        for name in sorted(set(self.known_handlers()).difference(other_than)):
            self.sweep(name, range(len(self._prefixes)))  # frees stale claims
            if any(self._database.redis.exists(f"{prefix}jobs:{crawl_id}:{name}") for prefix in self._prefixes):
                found.append(name)
        return found

    def positions(self, crawl_id: str, stage: str) -> Iterator[tuple[int, int]]:
        """Each waiting job's partition and position."""
        for partition, prefix in enumerate(self._prefixes):
            for position, _ in self._database.redis.zscan_iter(f"{prefix}jobs:{crawl_id}:{stage}", count=500):
                yield partition, int(position)

    def erase(self, crawl_id: str) -> None:
        pipeline = self._database.redis.pipeline(transaction=False)
        for stage in self.known_handlers():
            for prefix in self._prefixes:
                pipeline.zrem(f"{prefix}job_heads:{stage}", crawl_id)
                for kind in ("jobs", "job_retries", "job_crashes", "job_outputs"):
                    pipeline.unlink(f"{prefix}{kind}:{crawl_id}:{stage}")
        pipeline.execute()

    def _edit(self, prefix: str, crawl_id: str, stage: str, positions: Sequence[int], *, is_adding: bool) -> None:
        self._database.run(_EDIT(prefix, crawl=crawl_id, stage=stage, is_adding=is_adding, jobs=positions))

    def _successes(self, stage: str) -> int:
        pipeline = self._database.redis.pipeline(transaction=False)
        for prefix in self._prefixes:
            pipeline.hget(f"{prefix}job_successes", stage)
        return sum(int(count or 0) for count in pipeline.execute())


def _attempts(stored: bytes | None) -> Attempts | None:
    return msgspec.msgpack.decode(stored, type=Attempts) if stored else None
