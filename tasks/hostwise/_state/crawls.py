"""Named crawls: their options, scope, controls and counters."""

import secrets
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from hostwise._model.records import OUTCOME_CODES, Entry, Outcome, Verdict, encode
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._state.scripts import pairs, script
from hostwise._web.urls import host_of
from hostwise_backoff._inner import Argument, Database, milliseconds

_SWAP_SPEC = script("swap_spec")
_SET_FLAGS = script("set_flags")
_READ_HASH = script("read_hash")
_SPEND_BUDGET = script("spend_budget")

_META_KEYS = ("scope", "budget", "host_budget", "halts", "failures")
_PARTITION_KEYS = ("urls", "log", "segments", "hosts", "variants", "encores", "headers")


class Spec(msgspec.Struct, frozen=True):
    """A crawl's description. Keys use the id, so a deleted crawl cannot touch a new one of the same name."""

    id: str
    name: str
    renewed_at: float  # what a worker concluded about a failing host before this time is checked again
    revision: int = 1
    options: dict[str, Any] = {}
    caught_up_with: dict[str, Any] = {}  # the options under which the results so far are complete

    def crawl_options(self) -> CrawlOptions:
        return CrawlOptions.model_validate(self.options)


@dataclass(frozen=True, slots=True)
class Counts:
    waiting: int
    jobs: int
    logged: int
    superseded: int
    outcomes: dict[Outcome, int]
    is_paused: bool
    closes_at: float | None
    logged_by_partition: list[int]
    archived_by_partition: list[int]


class Crawls:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._redis, self._meta = database.redis, database.meta

    def find(self, name: str) -> Spec | None:
        stored = self._redis.hget(f"{self._meta}crawls", name)
        return msgspec.json.decode(stored, type=Spec) if stored else None

    def by_id(self, crawl_id: str) -> Spec | None:
        name = self._redis.hget(f"{self._meta}crawl_names", crawl_id)
        spec = self.find(name.decode()) if name else None
        return spec if spec and spec.id == crawl_id else None

    def all(self) -> list[Spec]:
        specs = (msgspec.json.decode(stored, type=Spec) for stored in self._redis.hvals(f"{self._meta}crawls"))
        return sorted(specs, key=lambda spec: spec.name)

    def open(
        self,
        name: str,
        options: Mapping[str, Any],
        *,
        renew: bool = False,
        caught_up_with: Mapping[str, Any] | None = None,
    ) -> Spec:
        """Create the crawl, or change the given options of the existing one."""
        while True:
            stored, now = self._redis.hget(f"{self._meta}crawls", name), self._database.clock.now()
            if stored:
                old = msgspec.json.decode(stored, type=Spec)
            else:
                old = Spec(secrets.token_hex(5), name, renewed_at=now, caught_up_with=dict(options))
            spec = msgspec.structs.replace(
                old,
                options={**old.options, **options},
                renewed_at=now if renew else old.renewed_at,
                caught_up_with=old.caught_up_with if caught_up_with is None else dict(caught_up_with),
            )
            if stored and spec == old:
                break
            spec = msgspec.structs.replace(spec, revision=old.revision + 1)
            if self._database.run(_SWAP_SPEC(self._meta, name, stored or b"", msgspec.json.encode(spec), spec.id)):
                break
        self._database.run_many(
            [_SET_FLAGS(prefix, spec.id, 1, "revision", spec.revision) for prefix in self._database.prefixes]
        )
        return spec

    def set_flags(self, crawl_id: str, flags: Mapping[str, Argument]) -> None:
        """An empty value clears a flag. shared/ledger.lua lists them."""
        flat = [word for pair in flags.items() for word in pair]
        self._database.run_many([_SET_FLAGS(prefix, crawl_id, 0, *flat) for prefix in self._database.prefixes])

    def close_after(self, crawl_id: str, seconds: float, reason: str) -> None:
        closes_at = milliseconds(self._database.clock.now() + seconds) if seconds else 1
        self._redis.hset(f"{self._meta}closing", crawl_id, closes_at)
        self.set_flags(crawl_id, {"closes_at": closes_at, "closing": encode(Verdict("expired", reason))})

    def reopen(self, crawl_id: str) -> None:
        self.set_flags(crawl_id, {"closes_at": "", "closing": ""})
        self._redis.hdel(f"{self._meta}closing", crawl_id)

    def closed(self) -> list[str]:
        now = milliseconds(self._database.clock.now())
        closing = self._redis.hgetall(f"{self._meta}closing")
        return [crawl_id.decode() for crawl_id, closes_at in closing.items() if int(closes_at) <= now]

    def mark_drained(self, crawl_id: str) -> None:
        """Spare the sweep a closed crawl that has nothing left to expire."""
        self._redis.hdel(f"{self._meta}closing", crawl_id)

    def begin_refresh(self, crawl_id: str) -> float:
        """Return when the refresh began: now, unless an earlier one was cut short."""
        self._redis.hsetnx(f"{self._meta}refreshing", crawl_id, self._database.clock.now())
        return float(self._redis.hget(f"{self._meta}refreshing", crawl_id))

    def is_refreshing(self, crawl_id: str) -> bool:
        return bool(self._redis.hexists(f"{self._meta}refreshing", crawl_id))

    def end_refresh(self, crawl_id: str) -> None:
        self._redis.hdel(f"{self._meta}refreshing", crawl_id)

    def counts(self, crawl_id: str) -> Counts:
        replies = self._database.run_many([_READ_HASH(p, f"crawl:{crawl_id}") for p in self._database.prefixes])
        partitions = [pairs(reply) for reply in replies]
        total: Counter[str] = Counter()
        for fields in partitions:
            total.update({name.decode(): int(value) for name, value in fields.items() if name != b"closing"})
        closes_at = partitions[0].get(b"closes_at")
        return Counts(
            waiting=total["waiting"],
            jobs=total["jobs"],
            logged=total["logged"],
            superseded=total["superseded"],
            outcomes={outcome: total[f"n:{code}"] for outcome, code in OUTCOME_CODES.items() if total[f"n:{code}"]},
            is_paused=bool(total["paused"]),
            closes_at=int(closes_at) / 1000 if closes_at else None,
            logged_by_partition=[int(fields.get(b"logged", 0)) for fields in partitions],
            archived_by_partition=[int(fields.get(b"archived", 0)) for fields in partitions],
        )

    def widen_scope(self, crawl_id: str, keys: Collection[str]) -> None:
        if keys:
            self._redis.sadd(f"{self._meta}scope:{crawl_id}", *keys)

    def within_scope(self, crawl_id: str, keys: Sequence[str]) -> list[str]:
        found = self._redis.smismember(f"{self._meta}scope:{crawl_id}", keys) if keys else []
        return [key for key, is_member in zip(keys, found, strict=True) if is_member]

    def spend_budget(self, crawl_id: str, options: CrawlOptions, entries: Sequence[Entry]) -> str:
        ids_and_hosts: list[Argument] = []
        for entry in entries:
            ids_and_hosts += (entry.id, host_of(entry.url))
        limits = (options.max_pages or 0, options.max_pages_per_host or 0)
        return str(self._database.run(_SPEND_BUDGET(self._meta, crawl_id, *limits, *ids_and_hosts)).decode())

    def disown(self, spec: Spec) -> None:
        """The first step of deleting: from here on no script writes for this crawl."""
        for prefix in self._database.prefixes:
            self._redis.unlink(f"{prefix}crawl:{spec.id}")

    def erase(self, spec: Spec) -> None:
        self._redis.unlink(*(f"{self._meta}{key}:{spec.id}" for key in _META_KEYS))
        handlers = [name.decode() for name in self._redis.smembers(f"{self._meta}handlers")]
        for prefix in self._database.prefixes:
            jobs = (f"{key}:{spec.id}:{name}" for key in ("jobs", "job_retries", "job_crashes") for name in handlers)
            self._redis.unlink(*(prefix + key for key in (*jobs, *(f"{key}:{spec.id}" for key in _PARTITION_KEYS))))
        for key in ("closing", "refreshing", "crawl_names"):
            self._redis.hdel(self._meta + key, spec.id)
        self._redis.hdel(f"{self._meta}crawls", spec.name)
