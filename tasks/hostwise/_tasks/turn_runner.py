"""Runs a fetch worker's turns: decides which may start, and keeps their leases alive."""

import logging
import time
from collections.abc import Callable

from hostwise._settings.model import SOFTWARE, Settings
from hostwise._settings.per_host import PerHost
from hostwise._state.leases import Change, Lease
from hostwise._state.state import State
from hostwise._state.wakeups import Wakeup
from hostwise._tasks.suspects import Suspects
from hostwise._tasks.waiting_room import WaitingRoom
from hostwise._turn.factory import TurnFactory
from hostwise._turn.redis_retry import RedisRetry
from hostwise._turn.store import WarcStore
from hostwise._turn.turn import Turn
from hostwise._warc.writer import open_warc_writer

log = logging.getLogger("hostwise")

_LONG_SILENCE = 1.0
# Flower shows a task's result up to 1,024 characters, and each host's part must be in it.
_LONGEST_REPORT = 600


class TurnRunner:
    def __init__(
        self,
        state: State,
        settings: Settings,
        per_host: PerHost,
        retry: RedisRetry,
        *,
        slots: int,
        on_due: Callable[[set[int]], None],
        on_commit: Callable[[str, list[Change]], None],
    ) -> None:
        self.is_stopping = False
        self.rules = state.rules.read()
        self.running = 0  # counted from before a lease is asked for, so that stopping cannot leave one behind
        self._state, self._settings, self._per_host, self._on_due = state, settings, per_host, on_due
        self._store = WarcStore(
            open_warc_writer(state.roots.own, rotate_bytes=settings.storage.rotate, software=SOFTWARE)
        )
        self._room, self._suspects = WaitingRoom(slots, self._has_answered_fleet), Suspects(state, settings)
        self._factory = TurnFactory(
            state,
            settings,
            per_host,
            self._store,
            retry,
            self,
            on_due=on_due,
            on_answer=self._room.answered,
            on_commit=on_commit,
        )
        self._turns: set[Turn] = set()

    def run(self, wakeup: Wakeup) -> str:
        """Take the host's turn. While others are overdue, go on to them, which spares each a message."""
        if self.is_stopping:
            return "worker stopping"
        self.running += 1
        try:
            report = self._run_one(wakeup)
            while len(report) < _LONGEST_REPORT and not self.is_stopping and (following := self._following(wakeup)):
                report += f" | {following.host}: {self._run_one(following)}"
            return report
        finally:
            self.running -= 1

    def wakeups_to_send(self) -> list[Wakeup]:
        """Those in the waiting room that may start now."""
        for wakeup in self._room.held_since(time.monotonic() - _LONG_SILENCE):
            self._state.wakeups.leave_uncapped(wakeup)  # or silent hosts would use up their partitions' wake-ups
        return self._room.let_out()

    def renew_leases(self) -> None:
        renewals = [(turn, turn.renewals()) for turn in self._turns]
        replies = iter(self._state.database.run_many([call for _, calls in renewals for call in calls]))
        for turn, calls in renewals:
            own = [next(replies) for _ in calls]
            if turn in self._turns:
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

    def _run_one(self, wakeup: Wakeup) -> str:
        if not self._room.admit(wakeup, began := time.monotonic()):
            return "waiting: the slots that are free are kept for hosts that answer"
        try:
            return self._take_turn(wakeup)
        finally:
            self._room.turn_ended(wakeup.host, was_kept_waiting=time.monotonic() - began > _LONG_SILENCE)

    def _take_turn(self, wakeup: Wakeup) -> str:
        rules = self.rules
        lease = Lease.acquire(self._state.database, wakeup.host, wakeup.generation, self._settings.turn.lease)
        if isinstance(lease, str):
            return lease
        if not self._suspects.admit(lease):
            return "waiting while another URL is tried that may have killed a worker"
        self._turns.add(turn := self._factory.new(lease, rules))
        try:
            return turn.run()
        finally:
            self._turns.discard(turn)
            self._suspects.turn_ended(lease.host)
            if turn.needs_wakeup:
                self._on_due({wakeup.partition})
            if turn.group:
                self._on_due({turn.group.partition})  # its sweep calls the next host in line
            if turn.has_lost_lease:
                log.warning("the lease on %s was lost, so its last pages are fetched again", lease.host)
                self._state.fleet.count({"leases_lost": 1})

    def _following(self, finished: Wakeup) -> Wakeup | None:
        return next(iter(self._room.let_out(most=1)), None)

    def _has_answered_fleet(self, host: str) -> bool:
        pace = self._state.gates.read(host).pace
        return pace is not None and pace.observed_latency() is not None
