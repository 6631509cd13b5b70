"""The work of the stages that follow the commit: one job for each page and stage."""

import secrets
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, product
from typing import Literal, NamedTuple

import msgspec

from _hostwise_redis.scripts import milliseconds
from hostwise._core.slices import PendingJob
from hostwise._core.state.scripts import script
from hostwise._core.state.state import State
from hostwise._model.records import Keyed, RetryState, encode
from hostwise._web.urls import host_of

_SWEEP = script("sweep_jobs")
_CLAIM = script("claim_jobs")
_SETTLE = script("settle_jobs")
_EDIT = script("edit_jobs")
_FIND = script("find_jobs")
_FIND_OUTPUTS = script("find_outputs")
_NOTE_FAILURE = script("note_job_failure")
_NOTE_DEATH = script("note_job_death")
_RELEASE_LOCK = script("release_lock")

ROWS_IN_A_FIELD, GONE = 128, "gone"  # as in shared/outputs.lua
_DEATHS_REMEMBERED_FOR = 86400.0
_decode_outputs = msgspec.msgpack.Decoder(dict[str, str]).decode


class Attempts(RetryState, frozen=True):
    """A job's failures, and how often it was postponed since the last one. `stage` is empty if it has never failed."""

    postponements: int = 0


class Job(NamedTuple):
    id: bytes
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

    id: bytes
    action: Literal["done", "dropped", "later", "unbegun", "crashed", "suspect"]
    time: int = 0
    attempts: bytes | None = None
    output: str = ""


def later(job: Job, wait: float, attempts: Attempts | None = None) -> Ending:
    return Ending(job.id, "later", milliseconds(wait), encode(attempts) if attempts else None)


def unbegun(job: Job) -> Ending:
    return Ending(job.id, "unbegun", job.due_ms)


class Demand(NamedTuple):
    due: int
    running: int


class Jobs:
    def __init__(self, state: State) -> None:
        self._state, self._database = state, state.database
        self._prefixes, self._meta = state.database.prefixes, state.database.meta

    def register_handlers(self, names: Collection[str]) -> None:
        self._state.fleet.make_known(names)
        self._database.redis.set(f"{self._meta}latest_handlers", ",".join(names))

    def latest_handlers(self) -> list[str]:
        """Those in the settings of the worker that started last."""
        names = (self._database.redis.get(f"{self._meta}latest_handlers") or b"").decode()
        return [name for name in names.split(",") if name]

    def sweep(self, stage: str, partitions: Sequence[int]) -> dict[int, Demand]:
        calls = [_SWEEP(self._prefixes[p], only_stage=stage, is_all_lost=False) for p in partitions]
        return {p: Demand(*reply[0][1:]) for p, reply in zip(partitions, self._database.run_many(calls), strict=True)}

    def sweep_all(self, *, is_all_lost: bool = False) -> Counter[str]:
        """Return, for each stage, the jobs that run or could run now."""
        demand: Counter[str] = Counter()
        calls = [_SWEEP(prefix, only_stage=None, is_all_lost=is_all_lost) for prefix in self._prefixes]
        for stage, due, running in chain.from_iterable(self._database.run_many(calls)):
            demand[stage.decode()] += due + running
        return +demand

    def claim(self, stage: str, partition: int, *, most: int, seconds: float) -> Batch | None:
        token = secrets.token_hex(8)
        call = _CLAIM(self._prefixes[partition], stage=stage, token=token, allowed=milliseconds(seconds), most=most)
        if (reply := self._database.run(call)) == b"none":
            return None
        crawl_id, revision, is_more_due, claimed = reply
        jobs = [Job(job, int(due), _attempts(attempts), int(crashes)) for job, due, attempts, crashes in claimed]
        return Batch(stage, partition, crawl_id.decode(), int(revision), token, jobs, bool(is_more_due))

    def settle(self, batch: Batch, endings: Sequence[Ending]) -> None:
        prefix = self._prefixes[batch.partition]
        self._database.run(_SETTLE(prefix, crawl=batch.crawl_id, stage=batch.stage, token=batch.token, endings=endings))

    def add(self, crawl_id: str, stage: str, requests: Iterable[Keyed]) -> None:
        self._state.before_work(crawl_id)
        self._edit(crawl_id, stage, requests, is_adding=True)

    def remove(self, crawl_id: str, stage: str, requests: Iterable[Keyed]) -> None:
        self._edit(crawl_id, stage, requests, is_adding=False)

    def remove_ids(self, crawl_id: str, stage: str, partition: int, ids: Sequence[bytes]) -> None:
        self._database.run(_EDIT(self._prefixes[partition], crawl=crawl_id, stage=stage, is_adding=False, jobs=ids))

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

    def outputs(self, crawl_id: str, stage: str, partition: int, rows: Iterable[int] | None = None) -> dict[int, str]:
        """By row, where the stage stored what it made of each page's newest version. With `rows`, of those only."""
        return {row: stem for row, stem in self._outputs(crawl_id, stage, partition, rows) if stem != GONE}

    def gone_rows(self, crawl_id: str, stage: str, partition: int, rows: Iterable[int] | None = None) -> set[int]:
        """Those whose page has gone since the stage stored something for it."""
        return {row for row, stem in self._outputs(crawl_id, stage, partition, rows) if stem == GONE}

    def _outputs(
        self, crawl_id: str, stage: str, partition: int, rows: Iterable[int] | None
    ) -> Iterator[tuple[int, str]]:
        key, redis = f"{self._prefixes[partition]}outputs:{crawl_id}:{stage}", self._database.redis
        wanted = None if rows is None else set(rows)
        fields = list({row // ROWS_IN_A_FIELD for row in wanted or ()})
        stored = (
            redis.hscan_iter(key, count=100)
            if wanted is None
            else zip(fields, redis.hmget(key, fields) if fields else (), strict=True)
        )
        for field, packed in stored:
            for stem, slots in _decode_outputs(packed).items() if packed else ():
                found = (int(field) * ROWS_IN_A_FIELD + ord(slot) for slot in slots)
                yield from ((row, stem) for row in found if wanted is None or row in wanted)

    def outputs_of(self, crawl_id: str, stage: str, partition: int, ids: Sequence[bytes]) -> dict[bytes, str]:
        call = _FIND_OUTPUTS(self._prefixes[partition], crawl=crawl_id, stage=stage, requests=zip(ids))
        return {id: stem.decode() for id, stem in zip(ids, self._database.run(call), strict=True) if stem}

    def tokens_in_use(self) -> set[str]:
        redis = self._database.redis
        return {token.decode() for prefix in self._prefixes for token in redis.hvals(f"{prefix}claim_tokens")}

    def earliest(self, crawl_id: str) -> float | None:
        """Seconds until one of the crawl's waiting jobs is due."""
        pipeline = self._database.redis.pipeline(transaction=False)
        for prefix in self._prefixes:
            pipeline.zrange(f"{prefix}claims", 0, -1)
        if any(claim.startswith(f"{crawl_id}:".encode()) for claims in pipeline.execute() for claim in claims):
            return 0.0
        for name, prefix in product(self._state.fleet.known_stages(), self._prefixes):
            pipeline.zrange(f"{prefix}jobs:{crawl_id}:{name}", 0, 0, withscores=True)
        times = [due / 1000 for first in pipeline.execute() for _, due in first]
        return max(0.0, min(times) - self._state.now()) if times else None

    def pending(self, crawl_id: str, partition: int, ids: Sequence[bytes]) -> Iterator[PendingJob]:
        call = _FIND(self._prefixes[partition], crawl=crawl_id, ids=ids)
        for id, stage, due, stored, is_held in self._database.run(call):
            failures = attempts.failures if (attempts := _attempts(stored)) else 0
            yield PendingJob(id, stage.decode(), due and float(due) / 1000, failures, bool(is_held))

    def handlers_with_work(self, crawl_id: str, other_than: Collection[str]) -> list[str]:
        self.sweep_all()  # frees stale claims
        names = sorted(set(self._state.fleet.known_stages()).difference(other_than))
        exists = self._database.redis.exists
        return [name for name in names if any(exists(f"{prefix}jobs:{crawl_id}:{name}") for prefix in self._prefixes)]

    def waiting(self, crawl_id: str, stage: str, partition: int) -> list[bytes]:
        return list(self._database.redis.zrange(f"{self._prefixes[partition]}jobs:{crawl_id}:{stage}", 0, -1))

    def _edit(self, crawl_id: str, stage: str, requests: Iterable[Keyed], *, is_adding: bool) -> None:
        ids: dict[str, list[bytes]] = {}
        for request in requests:
            ids.setdefault(self._database.prefix_of(host_of(request.url)), []).append(request.id)
        self._database.run_many(
            [_EDIT(p, crawl=crawl_id, stage=stage, is_adding=is_adding, jobs=own) for p, own in ids.items()]
        )

    def _successes(self, stage: str) -> int:
        pipeline = self._database.redis.pipeline(transaction=False)
        for prefix in self._prefixes:
            pipeline.hget(f"{prefix}totals", f"jobs_done:{stage}")
        return sum(int(count or 0) for count in pipeline.execute())


def _attempts(stored: bytes | None) -> Attempts | None:
    return msgspec.msgpack.decode(stored, type=Attempts) if stored else None
