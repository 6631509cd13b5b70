"""The workers that are alive, and the deployment's gauges and counters."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from _hostwise_redis.database import FORMAT_VERSION, Database
from _hostwise_redis.scripts import new_call_id
from hostwise._core.slices import Slice
from hostwise._core.state.crawls import Crawls
from hostwise._core.state.scripts import pairs, script

_COUNT = script("count")
_MEASURE = script("measure")

# Seconds. The counter latency:<i> counts responses in bucket i, and one more counts those above the last.
LATENCY_BUCKETS = (0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
_SILENT_WORKER_IS_DEAD_AFTER = 12.0


class WorkerRecord(msgspec.Struct, frozen=True):
    name: str
    stages: list[str]
    queues: list[str]
    slots: int
    version: str
    settings: dict[str, str]  # by dotted key; secrets are left out
    seen_at: float
    unswept_for: float = 0.0  # seconds since its sweep last went all the way round
    format: int = 1  # of the state that it works on; `announce` fills it in

    @property
    def handlers(self) -> list[str]:
        """All that its settings name, whether it runs them or not."""
        return [key.removeprefix("handlers.") for key in self.settings if key.startswith("handlers.")]


@dataclass(frozen=True, slots=True)
class Measures:
    demand: dict[str, int]  # by stage: the hosts, pages and pending chores that could use a slot now
    due_hosts: int  # or being fetched
    blocked_hosts: int
    dead_urls: int
    quarantined_urls: int
    totals: Counter[str]  # counters that only grow


class Fleet:
    def __init__(self, database: Database, slices: Sequence[Slice] = ()) -> None:
        self._slices = slices
        self._database, self._redis, self._key = database, database.redis, f"{database.meta}workers"

    def announce(self, record: WorkerRecord) -> None:
        stored = msgspec.json.encode(msgspec.structs.replace(record, format=FORMAT_VERSION))
        self._redis.hset(self._key, record.name, stored)
        if "fetch" in record.stages:
            self._redis.set(f"{self._database.meta}last_worker", stored)

    def last_known(self) -> WorkerRecord | None:
        """The fetch worker that spoke last, even if it has stopped."""
        stored = self._redis.get(f"{self._database.meta}last_worker")
        return msgspec.json.decode(stored, type=WorkerRecord) if stored else None

    def make_known(self, stages: Collection[str]) -> None:
        if stages:
            self._redis.sadd(f"{self._database.meta}handlers", *stages)

    def known_stages(self) -> list[str]:
        """The handlers and the render stage, if any worker has ever had them."""
        return sorted(name.decode() for name in self._redis.smembers(f"{self._database.meta}handlers"))

    def body_limits(self) -> str:
        """The workers' values of `http.max_body` with which all crawls have caught up."""
        return str((self._redis.get(f"{self._database.meta}body_limits") or b"").decode())

    def note_body_limits(self, limits: str) -> None:
        self._redis.set(f"{self._database.meta}body_limits", limits)

    def leave(self, name: str) -> bool:
        return bool(self._redis.hdel(self._key, name))

    def forget_all(self) -> None:
        self._redis.delete(self._key)

    def roll_call(self) -> tuple[list[WorkerRecord], list[WorkerRecord]]:
        """Return the workers that are alive, and those that fell silent."""
        since = self._database.clock.now() - _SILENT_WORKER_IS_DEAD_AFTER
        records = [msgspec.json.decode(stored, type=WorkerRecord) for stored in self._redis.hvals(self._key)]
        return [r for r in records if r.seen_at >= since], [r for r in records if r.seen_at < since]

    def count(self, increments: Mapping[str, int]) -> None:
        self._database.run(_COUNT(self._database.prefixes[0], call_id=new_call_id(), increments=increments.items()))

    def measure(self) -> Measures:
        closed = Crawls(self._database).closed()
        replies = self._database.run_many([_MEASURE(prefix, closed=closed) for prefix in self._database.prefixes])
        due_hosts, to_expire, blocked, dead, quarantined = (sum(reply[i] for reply in replies) for i in range(5))
        totals: Counter[str] = Counter()
        demand = Counter(fetch=due_hosts + to_expire)
        for feature in self._slices:
            demand.update(feature.demand())
        for reply in replies:
            totals.update({name.decode(): int(value) for name, value in pairs(reply[5]).items()})
        return Measures(dict(demand), due_hosts, blocked, dead, quarantined, totals)
