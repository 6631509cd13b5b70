"""The workers that are alive, and the deployment's gauges and counters."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from hostwise._state.scripts import pairs, script
from hostwise_backoff._inner import Database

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

    @property
    def handlers(self) -> list[str]:
        """All that its settings name, whether it runs them or not."""
        return [key.removeprefix("handlers.") for key in self.settings if key.startswith("handlers.")]


@dataclass(frozen=True, slots=True)
class Measures:
    demand: dict[str, int]  # by stage: hosts or pages that could use a slot now
    blocked_hosts: int
    dead_urls: int
    quarantined_urls: int
    totals: Counter[str]  # counters that only grow; docs/storage.md lists them


class Fleet:
    def __init__(self, database: Database) -> None:
        self._database, self._redis, self._key = database, database.redis, f"{database.meta}workers"

    def announce(self, record: WorkerRecord) -> None:
        self._redis.hset(self._key, record.name, msgspec.json.encode(record))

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
        flat = [word for pair in increments.items() for word in pair]
        self._database.run(_COUNT(self._database.prefixes[0], *flat))

    def measure(self) -> Measures:
        replies = self._database.run_many([_MEASURE(prefix) for prefix in self._database.prefixes])
        fetch_demand, blocked, dead, quarantined = (sum(reply[i] for reply in replies) for i in range(4))
        totals: Counter[str] = Counter()
        demand = Counter(fetch=fetch_demand)
        for reply in replies:
            totals.update({name.decode(): int(value) for name, value in pairs(reply[4]).items()})
            demand.update({name.decode(): value for name, value in pairs(reply[5]).items()})
        return Measures(dict(demand), blocked, dead, quarantined, totals)
