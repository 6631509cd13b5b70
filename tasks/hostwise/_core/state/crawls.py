"""Named crawls: their options, scope, controls and counters."""

import math
import secrets
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import Argument, milliseconds
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.scripts import pairs, script, write
from hostwise._model.records import OUTCOME_CODES, Outcome, Verdict, encode
from hostwise._settings.crawl_options import CrawlOptions

_SWAP_SPEC = script("swap_spec")
_SET_FLAGS = script("set_flags")
_READ_HASH = script("read_hash")
_SET_FOLLOW_UPS = script("set_follow_ups")
_PLAN_EXPIRY = script("plan_expiry")

_CANCELLED = 1  # a time limit that has always passed


class Spec(msgspec.Struct, frozen=True):
    """A crawl's description. Keys use the id, so a deleted crawl cannot touch a new one of the same name."""

    id: str
    name: str
    renewed_at: float  # what a worker concluded about a failing host before this time is checked again
    revision: int = 1
    options: dict[str, Any] = {}
    caught_up_with: dict[str, Any] = {}  # the options that have been applied to the results so far
    authorized_at: float = 0.0  # when its credentials last changed
    has_given_ids: bool = False  # some requests were migrated, and their ids leave their headers out

    def crawl_options(self) -> CrawlOptions:
        return CrawlOptions.model_validate(self.options)


@dataclass(frozen=True, slots=True)
class Counts:
    waiting: int
    jobs: int
    follow_ups: int  # tasks on the whole crawl, such as a survey, which run once nothing else is left
    results: int  # so far, those that have been replaced included
    watched: int
    logs_changes: bool
    refresh_began: float | None  # None unless a refresh is under way
    outcomes: dict[Outcome, int]
    is_paused: bool
    is_cancelled: bool
    closes_at: float | None
    idled: int  # grows whenever a partition runs out of work, if the crawl has an `on_finished`
    rows_by_partition: list[int]
    changes_by_partition: list[int]
    requests: int
    bytes_fetched: int
    stored: dict[str, int]  # bytes as their writers counted them, by store or under `OTHER_FILES`
    corrections: dict[str, int]  # what to add to each, as a listing of the files has shown

    @property
    def has_work(self) -> bool:
        return bool(self.waiting or self.jobs or self.follow_ups)


@dataclass(frozen=True, slots=True)
class Census:
    crawls: dict[str, int]  # by state, as `Status.state` names them
    waiting: int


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
        create: bool = True,
    ) -> Spec:
        """Create the crawl, or change the given options of the existing one."""

        def changed(old: Spec | None, now: float) -> Spec:
            if old is None and not create:
                raise CrawlDeleted
            old = old or Spec(secrets.token_hex(5), name, renewed_at=now, caught_up_with=dict(options))
            return replace(old, options={**old.options, **options}, renewed_at=now if renew else old.renewed_at)

        return self._swap(name, changed)

    def amend(self, crawl: Spec, **fields: Any) -> Spec:
        """Change fields of a crawl's description. Unlike `open`, this never brings a deleted crawl back."""

        def changed(old: Spec | None, now: float) -> Spec:
            if old is None or old.id != crawl.id:
                raise CrawlDeleted
            return replace(old, **fields)

        return self._swap(crawl.name, changed)

    def _swap(self, name: str, changed: Callable[[Spec | None, float], Spec]) -> Spec:
        while True:
            stored = self._redis.hget(f"{self._meta}crawls", name)
            old = msgspec.json.decode(stored, type=Spec) if stored else None
            if (spec := changed(old, self._database.clock.now())) == old:
                break
            spec = replace(spec, revision=spec.revision + 1)
            swap = _SWAP_SPEC(self._meta, name=name, id=spec.id, expected=stored, spec=msgspec.json.encode(spec))
            if self._database.run(swap):
                break
        self.set_flags(spec.id, {"revision": spec.revision}, may_create=True)
        if (keep := spec.options.get("keep")) != (old and old.options.get("keep")):
            self._database.run(_PLAN_EXPIRY(self._meta, crawl=spec.id, has_keep=bool(keep)))
        return spec

    def set_flags(
        self, crawl_id: str, flags: Mapping[str, Argument], *, may_create: bool = False, in_first: bool = False
    ) -> None:
        """In every partition, or only in the first. An empty value clears a flag. keys.py lists them."""
        prefixes = self._database.prefixes[:1] if in_first else self._database.prefixes
        self._database.run_many(
            [_SET_FLAGS(p, crawl=crawl_id, may_create=may_create, flags=flags.items()) for p in prefixes]
        )

    def set_follow_ups(self, crawl_id: str, number: int) -> None:
        self._database.run(_SET_FOLLOW_UPS(self._database.prefixes[0], crawl=crawl_id, number=number))

    def close_after(self, crawl_id: str, seconds: float, reason: str) -> None:
        closes_at = milliseconds(self._database.clock.now() + seconds) if seconds else _CANCELLED
        write(self._database, "ZADD", f"{self._meta}closing", closes_at, crawl_id)
        self.set_flags(crawl_id, {"closes_at": closes_at, "closing": encode(Verdict("expired", reason))})

    def reopen(self, crawl_id: str) -> None:
        self.set_flags(crawl_id, {"closes_at": "", "closing": ""})
        self._redis.zrem(f"{self._meta}closing", crawl_id)

    def closed(self) -> list[str]:
        now = milliseconds(self._database.clock.now())
        return [crawl_id.decode() for crawl_id in self._redis.zrangebyscore(f"{self._meta}closing", 0, now)]

    def mark_drained(self, crawl_id: str) -> None:
        """Spare the sweep a closed crawl that has nothing left to expire."""
        self._redis.zrem(f"{self._meta}closing", crawl_id)

    def keep_changes(self, crawl_id: str, history: int) -> None:
        """Have the crawl's changes logged from now on. The partitions that hold its URLs share the history."""
        pipeline = self._redis.pipeline(transaction=False)
        for prefix in self._database.prefixes:
            pipeline.hexists(f"{prefix}crawl:{crawl_id}", "waiting")
        self.set_flags(crawl_id, {"history": math.ceil(history / max(1, sum(pipeline.execute())))})

    def check_exists(self, crawl_id: str) -> None:
        """Raise if the crawl is deleted.

        A deletion removes this key first, so a reader that calls this last knows that it has missed nothing.
        """
        if not self._redis.exists(f"{self._database.prefixes[0]}crawl:{crawl_id}"):
            raise CrawlDeleted

    def counts(self, crawl_id: str) -> Counts:
        replies = self._database.run_many([_READ_HASH(p, key=f"crawl:{crawl_id}") for p in self._database.prefixes])
        partitions = [pairs(reply) for reply in replies]
        total: Counter[str] = Counter()
        for fields in partitions:
            total.update({name.decode(): int(value) for name, value in fields.items() if name != b"closing"})
        closes_at = partitions[0].get(b"closes_at")
        return Counts(
            waiting=total["waiting"],
            jobs=total["jobs"],
            follow_ups=total["follow_ups"],
            results=total["results"],
            watched=total["watched"],
            logs_changes=bool(total["history"]),
            refresh_began=max(int(fields.get(b"refresh", 0)) for fields in partitions) / 1000 or None,
            outcomes={outcome: total[f"n:{code}"] for outcome, code in OUTCOME_CODES.items() if total[f"n:{code}"]},
            is_paused=bool(total["paused"]),
            is_cancelled=int(closes_at or 0) == _CANCELLED,
            idled=total["idled"],
            closes_at=int(closes_at) / 1000 if closes_at else None,
            rows_by_partition=[int(fields.get(b"rows", 0)) for fields in partitions],
            changes_by_partition=[int(fields.get(b"changes", 0)) for fields in partitions],
            requests=total["requests"],
            bytes_fetched=total["fetched"],
            stored=_family(total, "stored:"),
            corrections=_family(total, "correction:"),
        )

    def census(self) -> Census:
        """All crawls at a glance. The round trips do not grow with their number."""
        prefixes = self._database.prefixes
        calls = [_READ_HASH(prefixes[0], key="held"), *(_READ_HASH(prefix, key="unfinished") for prefix in prefixes)]
        held, *partitions = map(pairs, self._database.run_many(calls))
        unfinished = set[bytes]().union(*partitions)
        states = Counter(held[crawl_id].decode() for crawl_id in unfinished.intersection(held))
        crawls = {
            "running": len(unfinished) - states.total(),
            "paused": states["paused"],
            "halted": states["halted"],
            "finished": max(0, self._redis.hlen(f"{self._meta}crawls") - len(unfinished)),
        }
        return Census(crawls, sum(int(waiting) for partition in partitions for waiting in partition.values()))

    def widen_scope(self, crawl_id: str, keys: Collection[str]) -> None:
        if keys:
            self._redis.sadd(f"{self._meta}scope:{crawl_id}", *keys)

    def has_scope(self, crawl_id: str) -> bool:
        return bool(self._redis.exists(f"{self._meta}scope:{crawl_id}"))

    def within_scope(self, crawl_id: str, keys: Sequence[str]) -> list[str]:
        found = self._redis.smismember(f"{self._meta}scope:{crawl_id}", keys) if keys else []
        return [key for key, is_member in zip(keys, found, strict=True) if is_member]


def _family(counters: Mapping[str, int], prefix: str) -> dict[str, int]:
    return {name.removeprefix(prefix): value for name, value in counters.items() if name.startswith(prefix)}
