"""Handlers' work: one job for each fetched page and handler. A job names a result; the body stays in its WARC file."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

import msgspec

from hostwise._model.records import RetryState, encode
from hostwise._state.scripts import script
from hostwise_backoff._inner import Database, milliseconds

_SWEEP = script("sweep_jobs")
_CLAIM = script("claim_job")
_SETTLE = script("settle_job")
_ABANDON = script("abandon_claim")
_EDIT = script("edit_job")
_RELEASE_LOCK = script("release_lock")

_MOST_NUDGES_PER_PARTITION = 4
_NUDGE_PATIENCE_MS = 15_000


@dataclass(frozen=True, slots=True)
class Job:
    handler: str
    partition: int
    crawl_id: str
    position: int
    token: str
    retry: RetryState | None
    crashes: int


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database, self._prefixes = database, database.prefixes

    def register_handlers(self, names: Collection[str]) -> None:
        if names:
            self._database.redis.sadd(f"{self._database.meta}handlers", *names)
        self._database.redis.set(f"{self._database.meta}latest_handlers", ",".join(names))

    def latest_handlers(self) -> list[str]:
        """Those in the settings of the worker that started last."""
        return str((self._database.redis.get(f"{self._database.meta}latest_handlers") or b"").decode()).split(",")

    def sweep(self, handler: str, partitions: list[int]) -> tuple[list[tuple[int, int]], int]:
        """Return the wake-ups to send, as (partition, generation), and the handler's demand."""
        limits = (_MOST_NUDGES_PER_PARTITION, _NUDGE_PATIENCE_MS)
        replies = self._database.run_many([_SWEEP(self._prefixes[p], handler, *limits) for p in partitions])
        wakeups = [(p, generation) for p, reply in zip(partitions, replies, strict=True) for generation in reply[1]]
        return wakeups, sum(reply[0] for reply in replies)

    def claim(self, handler: str, partition: int, token: str, seconds: float, generation: int | None) -> Job | None:
        call = _CLAIM(self._prefixes[partition], handler, token, milliseconds(seconds), generation or "")
        if (reply := self._database.run(call)) is None:
            return None
        crawl_id, position, retry, crashes = reply
        retry = msgspec.msgpack.decode(retry, type=RetryState) if retry else None
        return Job(handler, partition, crawl_id.decode(), int(position), token, retry, int(crashes or 0))

    def finish(self, job: Job) -> None:
        self._settle(job, -1, b"")

    def put_back(self, job: Job, wait: float = 0, retry: RetryState | None = None) -> None:
        self._settle(job, milliseconds(wait), encode(retry) if retry else b"")

    def abandon(self, handler: str, partition: int, token: str) -> None:
        self._database.run(_ABANDON(self._prefixes[partition], token))
        self.end_solitude(handler, token)

    def edit(self, crawl_id: str, handler: str, host: str, position: int, action: Literal["add", "remove"]) -> None:
        self._database.run(_EDIT(self._database.prefix_of(host), crawl_id, handler, position, action))

    def begin_solitude(self, job: Job, seconds: float) -> bool:
        """Only one suspect runs at a time, so a page that takes its whole worker down cannot frame another."""
        key = f"{self._database.meta}alone:{job.handler}"
        return bool(self._database.redis.set(key, job.token, nx=True, px=milliseconds(seconds)))

    def end_solitude(self, handler: str, token: str) -> None:
        self._database.run(_RELEASE_LOCK(self._database.meta, f"alone:{handler}", token))

    def earliest(self, crawl_id: str) -> float | None:
        """Seconds until one of the crawl's waiting jobs is due."""
        redis = self._database.redis
        pipeline = redis.pipeline(transaction=False)
        for name in self._known_handlers():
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
        redis, prefix, found = self._database.redis, self._database.prefix_of(host), []
        for name in self._known_handlers():
            if (due := redis.zscore(f"{prefix}jobs:{crawl_id}:{name}", position)) is not None:
                retry = redis.hget(f"{prefix}job_retries:{crawl_id}:{name}", position)
                found.append((name, due / 1000, msgspec.msgpack.decode(retry, type=RetryState) if retry else None))
        return found

    def handlers_with_work(self, crawl_id: str, other_than: Collection[str]) -> list[str]:
        found = []
        for name in sorted(set(self._known_handlers()).difference(other_than)):
            self._database.run_many([_SWEEP(prefix, name, 0, 0) for prefix in self._prefixes])  # frees stale claims
            if any(self._database.redis.exists(f"{prefix}jobs:{crawl_id}:{name}") for prefix in self._prefixes):
                found.append(name)
        return found

    def positions(self, crawl_id: str, handler: str) -> Iterator[tuple[int, int]]:
        """Each waiting job's partition and position."""
        for partition, prefix in enumerate(self._prefixes):
            for position, _ in self._database.redis.zscan_iter(f"{prefix}jobs:{crawl_id}:{handler}", count=500):
                yield partition, int(position)

    def erase(self, crawl_id: str) -> None:
        kinds = ("jobs", "job_retries", "job_crashes")
        if keys := [f"{kind}:{crawl_id}:{stage}" for kind in kinds for stage in self._known_handlers()]:
            for prefix in self._prefixes:
                self._database.redis.unlink(*(prefix + key for key in keys))

    def _known_handlers(self) -> list[str]:
        return sorted(name.decode() for name in self._database.redis.smembers(f"{self._database.meta}handlers"))

    def _settle(self, job: Job, wait_ms: int, retry: bytes) -> None:
        claim = f"{job.crawl_id}:{job.handler}:{job.position}"
        self._database.run(_SETTLE(self._prefixes[job.partition], claim, job.token, wait_ms, retry))
