"""Which hosts need a Celery message now. The messages carry no truth: losing or doubling one does no harm."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import milliseconds
from hostwise._core.state.leases import MOST_UNCOMMITTED
from hostwise._core.state.scripts import pairs, script

_SWEEP = script("sweep")
_HASTEN_RESENDS = script("hasten_resends")
_LEAVE_UNCAPPED = script("leave_uncapped")
_CALL_HOST = script("call_host")
_LEAVE_LINE = script("leave_line")

# Celery holds an ETA in a worker's memory, so a longer wait stays in Redis.
ETA_HORIZON_MS = 120_000
_MOST_ETAS_PER_PARTITION = 256
_FIRST_RESEND_MS, _LONGEST_RESEND_MS = 4_000, 300_000
_MOST_PASSED_OVER = 100  # hosts of one line, in one sweep


@dataclass(frozen=True, slots=True)
class Wakeup:
    partition: int
    host: str
    generation: int
    due: float
    is_ahead: bool  # it needs an ETA


class Allowance(NamedTuple):
    """How many due wake-ups a partition may have on their way at once. Urgent hosts have a limit of their own."""

    overdue: int = 128
    urgent: int = 128


class InLine(NamedTuple):
    """A host that still waits for a wake-up."""

    crawl_id: str
    is_urgent: bool


class Swept(NamedTuple):
    wakeups: list[Wakeup]
    demands: dict[int, int]  # by partition
    first_in_line: dict[int, list[InLine]]


class Wakeups:
    def __init__(self, database: Database) -> None:
        self._database = database

    def sweep(
        self,
        partitions: Sequence[int],
        *,
        patience: float,
        spread: float = 0.0,
        allowance_of: Callable[[int], Allowance] = lambda _: Allowance(),
    ) -> Swept:
        """Find the wake-ups to send.

        A queued wake-up looks like a lost one, so resends wait `patience` seconds longer while queues are slow.
        Hosts whose worker has died under them again come back at random within `spread` seconds.
        """
        sweep = partial(
            _SWEEP,
            horizon=ETA_HORIZON_MS,
            most_etas=_MOST_ETAS_PER_PARTITION,
            first_resend=_FIRST_RESEND_MS,
            longest_resend=_LONGEST_RESEND_MS,
            patience=milliseconds(patience),
            solo_urls=MOST_UNCOMMITTED,
            most_spread=milliseconds(spread),
        )
        asked_at, prefixes = time.monotonic(), self._database.prefixes
        allowances = zip(partitions, map(allowance_of, partitions), strict=True)
        replies = self._database.run_many(
            [sweep(prefixes[p], most_overdue=a.overdue, most_urgent=a.urgent) for p, a in allowances]
        )
        wakeups, demands, calls, first_in_line = [], {}, {}, {}
        for partition, (now, demand, flat, called, line) in zip(partitions, replies, strict=True):
            waiting = zip(line[::2], line[1::2], strict=True)
            first_in_line[partition] = [InLine(flow.decode().partition(" ")[0], float(at) < 0) for flow, at in waiting]
            self._database.clock.observe(now, asked_at)
            demands[partition] = demand
            calls.update({group.decode(): host.decode() for group, host in pairs(called).items()})
            for host, generation, eta in zip(flat[::3], flat[1::3], flat[2::3], strict=True):
                wakeups.append(Wakeup(partition, host.decode(), generation, eta / 1000, eta > now))
        if calls:
            wakeups += self.sweep(
                self._call_hosts(calls), patience=patience, spread=spread, allowance_of=allowance_of
            ).wakeups
        return Swept(wakeups, demands, first_in_line)

    def _call_hosts(self, calls: dict[str, str]) -> list[int]:
        """Make each group's next host due, passing over those that cannot come. Return their partitions."""
        database, partitions = self._database, set[int]()
        for _ in range(_MOST_PASSED_OVER):
            coming = database.run_many([_CALL_HOST(database.prefix_of(host), host=host) for host in calls.values()])
            partitions.update(map(database.partition_of, compress(calls.values(), coming)))
            absent = {group: host for (group, host), comes in zip(calls.items(), coming, strict=True) if not comes}
            others = database.run_many([_LEAVE_LINE(database.prefix_of(g), group=g, host=h) for g, h in absent.items()])
            if not (calls := {group: host.decode() for group, host in zip(absent, others, strict=True) if host}):
                break
        return sorted(partitions)

    def leave_uncapped(self, *wakeups: Wakeup) -> None:
        """A wake-up that waits in a slow queue must not use up its partition's allowance."""
        self.hold(wakeups, seconds=None)

    def hold(self, wakeups: Sequence[Wakeup], seconds: float | None) -> None:
        """A live worker keeps these wake-ups, so they are not sent again for `seconds`, nor count against the cap."""
        prefixes, held_for = self._database.prefixes, seconds and milliseconds(seconds)
        self._database.run_many(
            [_LEAVE_UNCAPPED(prefixes[w.partition], host=w.host, held_for=held_for) for w in wakeups]
        )

    def begin_trial(self, host: str, suspect: bytes) -> bool:
        """Note that a worker tries this URL as its only suspect. Return whether the last such trial was fatal."""
        key = f"{self._database.prefix_of(host)}host:{host}"
        self._database.redis.hset(key, mapping={"on_trial": 1, "suspect": suspect})
        return bool(self._database.redis.hdel(key, "guilty"))

    def is_in_hand(self, host: str, suspect: bytes) -> bool:
        return bool(self._database.redis.hget(f"{self._database.prefix_of(host)}host:{host}", "suspect") == suspect)

    def hasten_resends(self, *, is_all_lost: bool = False) -> None:
        self._database.run_many([_HASTEN_RESENDS(p, is_all_lost=is_all_lost) for p in self._database.prefixes])
