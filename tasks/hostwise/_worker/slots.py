"""Shares out a fetch worker's slots.

Hosts wait for a slot in Redis, where the line is fair, and not in the broker or the pool. So a worker asks only for as
many wake-ups as it can start at once. It keeps a few slots, and some CPU, for the urgent hosts at the front of the
line. When all its slots are taken, it cuts short some turns of the crawl that holds the most.
"""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain

from hostwise._core.state.leases import Room
from hostwise._core.state.wakeups import Allowance, InLine
from hostwise._core.turn.turn import Turn

_KEPT_FOR_URGENT = 0.04
_MOST_OUT = 96  # the most wake-ups on their way to one worker. It reads that many in a quarter of a second.
_FEWEST_OUT = 4  # in a partition
# If timers are this late with at least this many turns, the CPU is full. More turns would only slow down the others.
_LONGEST_LAG, _FEWEST_TURNS = 0.03, 64
_SHORTEST_TURN = 0.25
_MOST_CUT_AT_ONCE = 0.05


class Slots:
    def __init__(self, limit: Callable[[], int], served: Collection[int], *, are_routed: bool) -> None:
        """With `are_routed`, some hosts have queues of their own.

        Redis does not know which, so no wake-up is held back.
        """
        self.running = 0  # counted from before a lease is asked for, so that stopping cannot leave one behind
        self.turns: set[Turn] = set()
        self._limit, self._served, self._are_routed = limit, served, are_routed
        self._first_in_line: dict[int, Sequence[InLine]] = {}
        self._lag, self.are_shut = 0.0, False

    @property
    def limit(self) -> int:
        return self._limit()

    def shut(self, are_shut: bool) -> None:
        """While Redis is nearly full, turns commit what they have, and none starts."""
        self.are_shut = are_shut
        for turn in self.turns if are_shut else ():
            turn.ending.cut_short()

    def note_lag(self, seconds: float) -> None:
        """By how much a timer was late."""
        self._lag += (seconds - self._lag) / 3

    def room(self, *, besides: int = 0) -> Room:
        """Which hosts could have a slot. `besides` slots are counted as free, since they are the caller's own."""
        running, limit = self.running - besides, self._limit()
        if self.are_shut or (running >= limit and not self._are_routed):
            return "none"
        if self._are_routed:
            return "all"
        is_behind = self._lag > _LONGEST_LAG and running >= _FEWEST_TURNS
        return "urgent" if is_behind or running >= limit - int(limit * _KEPT_FOR_URGENT) else "all"

    def allowance(self, partition: int, consumers: int) -> Allowance:
        if (self._are_routed or not consumers) and not self.are_shut:
            return Allowance()
        if partition not in self._served or (room := self.room()) == "none":
            return Allowance(0, 0)
        most = consumers * max(_FEWEST_OUT, _MOST_OUT // len(self._served))
        return Allowance(most if room == "all" else 0, 2 * most)

    def has_line(self, partition: int) -> bool:
        return partition in self._first_in_line

    def next_partition(self) -> int | None:
        """A partition in which a host is known to wait for the caller's slot, if there is one."""
        if self._are_routed or not self._first_in_line:
            return None
        urgent = [partition for partition, line in self._first_in_line.items() if line[0].is_urgent]
        if urgent:
            return self._served_from(random.choice(urgent))
        return random.choice(list(self._first_in_line)) if self.room(besides=1) == "all" else None

    def note_empty(self, partition: int) -> None:
        self._first_in_line.pop(partition, None)

    def note_lines(self, first_in_line: Mapping[int, Sequence[InLine]], *, are_all: bool) -> None:
        for partition, line in first_in_line.items():
            if line and partition in self._served:
                self._first_in_line[partition] = line
            else:
                self.note_empty(partition)
        if (room := self.room()) != "all":
            waiting = list(chain.from_iterable(first_in_line[p] for p in first_in_line if p in self._served))
            urgent = sum(host.is_urgent for host in waiting) if room == "none" else 0
            self._make_room(urgent, {host.crawl_id for host in waiting} if are_all else ())

    def _served_from(self, partition: int) -> int:
        self._first_in_line[partition] = self._first_in_line[partition][1:] or [InLine("", is_urgent=False)]
        return partition

    def _make_room(self, urgent: int, waiting_crawls: Collection[str]) -> None:
        if not (urgent or waiting_crawls):
            return
        by_crawl, began_by = defaultdict[str | None, list[Turn]](list), time.monotonic() - _SHORTEST_TURN
        for turn in self.turns:
            if not turn.ending.is_cut_short:
                by_crawl[turn.crawl_id].append(turn)
        held = Counter({crawl_id: len(turns) for crawl_id, turns in by_crawl.items()})
        for crawl_id, most in held.most_common(1):
            excess = (most - min((held[waiting] for waiting in waiting_crawls), default=most)) // 2
            wanted = max(urgent, min(excess, 1 + int(self.running * _MOST_CUT_AT_ONCE)))
            old_enough = (turn for turn in by_crawl[crawl_id] if turn.began_at < began_by)
            # One that sleeps through a gap can end at once.
            for turn in sorted(old_enough, key=lambda turn: (not turn.ending.is_asleep, turn.began_at))[:wanted]:
                turn.ending.cut_short()
