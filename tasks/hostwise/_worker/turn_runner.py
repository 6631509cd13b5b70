"""Runs a fetch worker's turns: decides which may start, and keeps their leases alive."""

import logging
import time

from hostwise._archive.writer import open_warc_writer
from hostwise._core.state.leases import Lease
from hostwise._core.state.state import State
from hostwise._core.state.wakeups import Wakeup
from hostwise._core.turn.factory import TurnFactory
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._core.turn.store import WarcStore
from hostwise._settings.model import SOFTWARE, Settings
from hostwise._settings.per_host import PerHost
from hostwise._worker.slots import Slots
from hostwise._worker.suspects import Suspects
from hostwise._worker.sweeper import SWEEP_EVERY, Sweeper
from hostwise._worker.waiting_room import WaitingRoom
from hostwise_backoff._inner import RuleSet

log = logging.getLogger("hostwise")

_CROWD = 32  # turns
_RESEND_HELD_AFTER = 60.0
_MOST_LET_OUT = 32  # at a time, since they go through the broker, where others would wait behind them
# Flower shows a task's result up to 1,024 characters, and each host's part must be in it.
_LONGEST_REPORT = 600


class TurnRunner:
    def __init__(
        self,
        state: State,
        settings: Settings,
        per_host: PerHost,
        retry: RedisRetry,
        sweeper: Sweeper,
        slots: Slots,
    ) -> None:
        self.is_stopping = False
        self.rules = state.rules.read()
        self._state, self._settings, self._sweeper = state, settings, sweeper
        self._lease_time, self._slots = settings.turn.lease, slots
        self._store = WarcStore(
            open_warc_writer(state.roots.own, rotate_bytes=settings.storage.rotate, software=SOFTWARE),
            state.roots.store,
        )
        self._room, self._suspects = WaitingRoom(slots.limit, self._has_answered_fleet), Suspects(state, settings)
        self._factory = TurnFactory(
            state,
            settings,
            per_host,
            self._store,
            retry,
            self,
            on_due=sweeper.sweep_soon,
            on_answer=self._room.answered,
        )

    @property
    def is_crowded(self) -> bool:
        return self._slots.running >= _CROWD

    def run(self, wakeup: Wakeup) -> str:
        """Take the host's turn, and return what was done, in words."""
        if self.is_stopping:
            return "worker stopping"
        if self._room.holds(wakeup):
            return "waiting: the free slots are kept for hosts that answer"
        self._slots.running += 1
        try:
            ends_at = time.monotonic() + self._settings.turn.slice
            report = self._answer(wakeup)
            # While hosts wait in line, going on to the next spares it a message, which costs as much as its pages.
            while len(report) < _LONGEST_REPORT and time.monotonic() < ends_at and not self.is_stopping:
                if (following := self._next_turn()) is None:
                    break
                report += f" | {following}"
            return report
        finally:
            self._slots.running -= 1

    def tend_waiting_room(self) -> None:
        self._sweeper.send_soon(self._room.let_out(_MOST_LET_OUT))
        # Tell Redis that these wake-ups are held here. Otherwise they would use up their partitions' allowance, and be
        # sent again and again.
        self._state.wakeups.hold(self._room.held_for(SWEEP_EVERY), _RESEND_HELD_AFTER)

    def renew_leases(self) -> None:
        renewals = [(turn, turn.renewals()) for turn in self._slots.turns]
        replies = iter(self._state.database.run_many([call for _, calls in renewals for call in calls]))
        for turn, calls in renewals:
            own = [next(replies) for _ in calls]
            if turn in self._slots.turns:
                turn.renewed(own)

    def read_rules(self) -> None:
        self.rules = self._state.rules.read()

    def flush_records(self) -> None:
        self._store.flush()

    def publish(self) -> None:
        self._factory.publish()

    def begin_stopping(self) -> None:
        self.is_stopping = True

    def close(self) -> None:
        self._store.close()
        self.publish()

    def _next_turn(self) -> str | None:
        if (room := self._slots.room(besides=1)) == "none":
            return None
        for wakeup in self._room.let_out(most=1):
            return f"{wakeup.host}: {self._answer(wakeup)}"
        if not self._room.has_room or (partition := self._slots.next_partition()) is None:
            return None
        rules, lease = self.rules, Lease.take_next_due(self._state, partition, self._lease_time, room)
        if lease is None:
            self._slots.note_empty(partition)
            self._sweeper.sweep_soon({partition})
            return None
        with self._room.turn(lease.host):
            return f"{lease.host}: {self._take_turn(lease, rules)}"

    def _answer(self, wakeup: Wakeup) -> str:
        with self._room.turn(wakeup.host):
            rules, room = self.rules, self._slots.room(besides=1)
            lease = Lease.acquire(self._state, wakeup.host, wakeup.generation, self._lease_time, room)
            if lease == "no room":
                self._sweeper.sweep_soon({wakeup.partition})
            return lease if isinstance(lease, str) else self._take_turn(lease, rules)

    def _take_turn(self, lease: Lease, rules: RuleSet) -> str:
        if not self._suspects.admit(lease):
            return "waiting while another URL is tried that may have killed a worker"
        self._slots.turns.add(turn := self._factory.new(lease, rules))
        try:
            return turn.run()
        finally:
            self._slots.turns.discard(turn)
            self._suspects.turn_ended(lease.host)
            if turn.needs_wakeup:
                self._sweeper.sweep_soon({self._state.database.partition_of(lease.host)})
            if turn.group:
                self._sweeper.sweep_soon({turn.group.partition})  # which calls the next host in line
            if turn.mishaps.has_lost_lease:
                log.warning("the lease on %s was lost, so its last pages are fetched again", lease.host)
                self._state.fleet.count({"leases_lost": 1})

    def _has_answered_fleet(self, host: str) -> bool:
        pace = self._state.gates.read(host).pace
        return pace is not None and pace.observed_latency() is not None
