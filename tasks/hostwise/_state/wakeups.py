"""Which hosts need a Celery message now. The messages carry no truth: losing or doubling one does no harm."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from hostwise._state.leases import MOST_UNCOMMITTED
from hostwise._state.scripts import script
from hostwise_backoff._inner import Database, milliseconds

_SWEEP = script("sweep")
_HASTEN_RESENDS = script("hasten_resends")
_LEAVE_UNCAPPED = script("leave_uncapped")

# Celery holds an ETA in a worker's memory, so a longer wait stays in Redis.
ETA_HORIZON_MS = 120_000
_MOST_OVERDUE_PER_PARTITION = 128
_MOST_ETAS_PER_PARTITION = 256
_FIRST_RESEND_MS, _LONGEST_RESEND_MS = 4_000, 300_000


@dataclass(frozen=True, slots=True)
class Wakeup:
    partition: int
    host: str
    generation: int
    due: float
    is_ahead: bool  # it needs an ETA


class Wakeups:
    def __init__(self, database: Database) -> None:
        self._database = database

    def sweep(
        self, partitions: Sequence[int], *, patience: float, spread: float = 0.0
    ) -> tuple[list[Wakeup], dict[int, int]]:
        """Return the wake-ups to send, and each partition's demand.

        A queued wake-up looks like a lost one, so resends wait `patience` seconds longer while queues are slow.
        Hosts whose worker has died under them again come back at random within `spread` seconds.
        """
        limits = (ETA_HORIZON_MS, _MOST_OVERDUE_PER_PARTITION, _MOST_ETAS_PER_PARTITION)
        resends = (_FIRST_RESEND_MS, _LONGEST_RESEND_MS, milliseconds(patience))
        asked_at, prefixes = time.monotonic(), self._database.prefixes
        replies = self._database.run_many(
            [_SWEEP(prefixes[p], *limits, *resends, MOST_UNCOMMITTED, milliseconds(spread)) for p in partitions]
        )
        wakeups, demands = [], {}
        for partition, (now, demand, flat) in zip(partitions, replies, strict=True):
            self._database.clock.observe(now, asked_at)
            demands[partition] = demand
            for host, generation, eta in zip(flat[::3], flat[1::3], flat[2::3], strict=True):
                wakeups.append(Wakeup(partition, host.decode(), generation, eta / 1000, eta > now))
        return wakeups, demands

    def leave_uncapped(self, wakeup: Wakeup) -> None:
        """A host with a queue of its own must not use up its partition's allowance while that queue is slow."""
        self._database.run(_LEAVE_UNCAPPED(self._database.prefixes[wakeup.partition], wakeup.host))

    def begin_trial(self, host: str, suspect: bytes) -> bool:
        """Note that a worker tries this URL as its only suspect. Return whether the last such trial was fatal."""
        key = f"{self._database.prefix_of(host)}host:{host}"
        self._database.redis.hset(key, mapping={"on_trial": 1, "suspect": suspect})
        return bool(self._database.redis.hdel(key, "guilty"))

    def is_in_hand(self, host: str, suspect: bytes) -> bool:
        return bool(self._database.redis.hget(f"{self._database.prefix_of(host)}host:{host}", "suspect") == suspect)

    def hasten_resends(self, *, is_all_lost: bool = False) -> None:
        self._database.run_many([_HASTEN_RESENDS(prefix, int(is_all_lost)) for prefix in self._database.prefixes])
