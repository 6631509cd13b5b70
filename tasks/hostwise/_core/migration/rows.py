"""Formats 1 and 2 logged a request's new result beside its old one, and named jobs by a position in that log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from hostwise._core.state.rows import WAITING, first_half, half_in, last_outcome_in
from hostwise._core.state.state import State
from hostwise._errors import StorageError
from hostwise._model.records import GONE, ID_SIZE, decode_entry, decode_result
from hostwise._settings.model import Settings

_Item = TypeVar("_Item")
_decode_parts = msgspec.msgpack.Decoder(list[Raw]).decode


def migrate_rows(state: State, settings: Settings) -> None:
    redis, crawls = state.database.redis, state.crawls.all()
    for prefix in state.database.prefixes:
        _return_claims(state, prefix)
        _reframe(redis, f"{prefix}outbox")
        if uncapped := dict(redis.zrange(f"{prefix}woken_aside", 0, -1, withscores=True)):
            redis.zadd(f"{prefix}woken_uncapped", uncapped)
        redis.unlink(f"{prefix}woken_aside", f"{prefix}job_successes")
    for crawl in crawls:
        began = redis.hget(f"{state.database.meta}refreshing", crawl.id)
        for partition in range(state.database.partitions):
            _Partition(state, crawl.id, partition).migrate(settings.render_stage, began and float(began))
        state.crawls.set_flags(crawl.id, {})  # which indexes its controls and its jobs
    redis.unlink(f"{state.database.meta}refreshing")


class _Partition:
    """One crawl's part of one partition."""

    def __init__(self, state: State, crawl_id: str, partition: int) -> None:
        self._state, self._redis, self._id, self._partition = state, state.database.redis, crawl_id, partition
        self._prefix = state.database.prefixes[partition]

    def migrate(self, render_stage: str, refresh_began: float | None) -> None:
        redis, key = self._redis, self._key("crawl")
        if not (fields := redis.hgetall(key)) or not redis.exists(self._key("urls")):
            return
        counts = {name.decode(): int(value) for name, value in fields.items() if name != b"closing"}
        if "logged" in counts:
            redis.hset(
                key, mapping={"rows": counts["logged"], "results": counts["logged"] + counts.get("rewritten", 0)}
            )
            self._count_segments_rows(counts.get("archived", 0))
        ids = self._convert_seen_set()
        jobs = self._name_jobs(ids, render_stage)
        if counts.get("superseded"):
            self._drop_superseded(ids, counts["logged"], counts.get("archived", 0))
        _reframe(redis, self._key("changes"))

        waiting = counts.get("waiting", 0)
        redis.hset(key, mapping={"jobs": jobs, "watched": redis.hlen(self._key("watches"))})
        if refresh_began and (waiting or counts.get("n:E")):
            redis.hset(key, "refresh", round(refresh_began * 1000))
        if waiting or jobs:
            redis.hset(f"{self._prefix}unfinished", self._id, waiting)
        if held := redis.llen(self._key("log")) + redis.hlen(self._key("revised")):
            redis.zadd(f"{self._prefix}log_lengths", {self._id: held})
        redis.hdel(key, "logged", "rewritten", "superseded", "frozen", "archived")

    def _key(self, family: str) -> str:
        return f"{self._prefix}{family}:{self._id}"

    def _count_segments_rows(self, filed: int) -> None:
        stored = self._redis.zrange(self._key("segments"), 0, -1)
        segments = [msgspec.json.decode(record) for record in stored]
        ends = dict(pairwise([*sorted({segment["first"] for segment in segments}), filed]))
        for record, segment in zip(stored, segments, strict=True):
            if "rows" not in segment:
                self._swap_segment(record, segment | {"rows": ends[segment["first"]] - segment["first"]})

    def _swap_segment(self, old: bytes, new: dict[str, Any]) -> None:
        self._redis.zadd(self._key("segments"), {msgspec.json.encode(new): new["first"]})
        self._redis.zrem(self._key("segments"), old)

    def _convert_seen_set(self) -> dict[int, bytes]:
        """Put its priority and its last result into each waiting value. Return the id whose result each row is."""
        redis, ids = self._redis, {}
        for page in _pages(redis.hscan_iter(self._key("urls"), count=1000)):
            old = [id for id, value in page if value.startswith(WAITING) and value[1] >= 0x80]
            values = dict(page)
            beside = [redis.hmget(self._key(family), old) for family in ("former", "encores") if old]
            for id, former, encore in zip(old, *beside, strict=True):
                priority = decode_entry(values[id][1:]).priority
                entry = msgspec.structs.replace(decode_entry(encore or values[id][1:]), priority=priority)
                values[id] = b"W%d%s%s" % (priority, former or b"", first_half(entry))
            if old:
                redis.hset(self._key("urls"), mapping={id: values[id] for id in old})
            for id, value in values.items():
                if pointer := _pointer_in(value):
                    ids[int(pointer[2:])] = id
        redis.unlink(*map(self._key, ("former", "encores", "relabelled")))
        return ids

    def _name_jobs(self, ids: dict[int, bytes], render_stage: str) -> int:
        """Two jobs for one request become one. Return how many are left."""
        redis, total = self._redis, 0
        if again := redis.smembers(self._key("render_again")):
            redis.sadd(f"{self._prefix}job_stages", render_stage)
            redis.zadd(f"{self._key('jobs')}:{render_stage}", dict.fromkeys(again, 0), nx=True)
            redis.unlink(self._key("render_again"))
        for stage in map(bytes.decode, redis.smembers(f"{self._prefix}job_stages")):
            jobs, *notes, outputs = (
                f"{self._key(kind)}:{stage}" for kind in ("jobs", "job_retries", "job_crashes", "job_outputs")
            )
            for page in _pages(redis.zrange(jobs, 0, -1, withscores=True)):
                old = [job for job, _ in page if len(job) != ID_SIZE]
                names = {job: id for job in old if (id := ids.get(int(job)) or self._superseded_id(int(job)))}
                if len(names) < len(old) and (candidates := self._maybe_unhandled()):
                    redis.zadd(jobs, dict.fromkeys(candidates, 0), nx=True)
                for key in notes if names else ():
                    if found := {names[job]: n for job, n in zip(names, redis.hmget(key, names), strict=True) if n}:
                        redis.hset(key, mapping=found)
                        redis.hdel(key, *names)
                if names:
                    redis.zadd(jobs, {names[job]: due for job, due in page if job in names}, lt=True)
                if old:
                    redis.zrem(jobs, *old)
            total += redis.zcard(jobs)
            self._index_outputs_by_row(outputs, f"{self._key('outputs')}:{stage}", ids)
        return int(total)

    def _index_outputs_by_row(self, old: str, new: str, ids: dict[int, bytes]) -> None:
        """As shared/outputs.lua has them."""
        stems = {id: value.partition(b":")[2].decode() for id, value in self._redis.hscan_iter(old, count=1000)}
        fields = defaultdict[int, defaultdict[str, str]](lambda: defaultdict(str))
        for page in _pages((row, id) for row, id in sorted(ids.items()) if stems.get(id)):
            values = self._redis.hmget(self._key("urls"), [id for _, id in page])
            for (row, id), value in zip(page, values, strict=True):
                for stem in [stems[id], "gone"] if last_outcome_in(value) in GONE else [stems[id]]:
                    fields[row // 128][stem] += chr(row % 128)
        for some in _pages(fields.items()):
            self._redis.hset(new, mapping={field: msgspec.msgpack.encode(slots) for field, slots in some})
        self._redis.unlink(old)

    def _superseded_id(self, position: int) -> bytes | None:
        """None if it is in a file that this machine cannot read."""
        try:
            rows = self._state.results.rows(self._id, self._partition, position, position + 1)
            return decode_result(next(rows)[1][0])[0].id
        except StorageError:
            return None

    def _maybe_unhandled(self) -> list[bytes]:
        """The requests whose last result brought no new page, so that a handler may still be owed their older one."""
        stored = self._redis.hscan_iter(self._key("urls"), count=1000)
        return [id for id, value in stored if _pointer_in(value)[:2] not in (b"", b"FF")]

    def _drop_superseded(self, ids: dict[int, bytes], rows: int, filed: int) -> None:
        """Empty the rows that hold a request's older results. Workers write the files anew later."""
        for record in self._redis.zrange(self._key("segments"), 0, -1):
            segment = msgspec.json.decode(record)
            dropped = [row for row in range(segment["first"], segment["first"] + segment["rows"]) if row not in ids]
            if len(dropped) == segment["rows"] and segment["file"]:
                self._state.files.discard(self._id, {segment["file"]: 0})  # which waits until the migration is over
                self._swap_segment(record, segment | {"file": ""})
            elif dropped and segment["file"]:
                self._redis.hset(self._key("revised"), mapping=dict.fromkeys(dropped, b""))
        for page in _pages(row for row in range(filed, rows) if row not in ids):
            pipeline = self._redis.pipeline(transaction=False)
            for row in page:
                pipeline.lset(self._key("log"), row - filed, b"")
            pipeline.execute()


def _pointer_in(value: bytes) -> bytes:
    return value[: -len(half_in(value))].lstrip(b"W-0123456789") if value.startswith(WAITING) else value


def _return_claims(state: State, prefix: str) -> None:
    """Their workers have been stopped."""
    redis = state.database.redis
    for claim in redis.zrange(f"{prefix}claims", 0, -1):
        queue, _, position = claim.decode().rpartition(":")
        crawl_id, _, stage = queue.partition(":")
        if state.crawls.by_id(crawl_id):
            redis.zadd(f"{prefix}jobs:{queue}", {position: 0})
            redis.sadd(f"{prefix}job_stages", stage)
    redis.unlink(f"{prefix}claims", f"{prefix}claim_tokens", f"{prefix}claims_to_repeat")


def _reframe(redis: Any, key: str) -> None:
    """News and changes were MessagePack arrays, and are words before a row."""
    for page in _pages([pair for pair in redis.zscan_iter(key, count=1000) if pair[0][0] >= 0x80]):
        redis.zadd(key, {_reframed(_decode_parts(item)): score for item, score in page})
        redis.zrem(key, *(item for item, _ in page))


def _reframed(parts: list[Raw]) -> bytes:
    row, first = msgspec.msgpack.encode(parts[-2:]), msgspec.msgpack.decode(parts[0])
    if first == "ended":
        return b"ended %d %s%s" % (len(parts[1]), bytes(parts[1]), row)
    words = [msgspec.msgpack.decode(part) for part in parts[:3]]
    if first == "idle":
        return "idle {1} {2}".format(*words).encode()
    return "{:.0f} {:.0f} {} {} ".format(*words, len(row)).encode() + row


def _pages(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while page := list(islice(remaining, 1000)):
        yield page
