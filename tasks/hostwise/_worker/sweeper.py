"""Finds the hosts that are due, and sends their wake-ups."""

import time
import uuid
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from gevent.event import Event

from hostwise._core.chores import until_next_tick
from hostwise._core.membership import Membership
from hostwise._core.messages import FETCH_TASK
from hostwise._core.state.state import State
from hostwise._core.state.wakeups import Allowance, Wakeup
from hostwise._settings.model import Settings
from hostwise._settings.per_host import PerHost
from hostwise._worker.broker import is_redis
from hostwise._worker.sending import Publisher
from hostwise._worker.slots import Slots

SWEEP_EVERY = 0.25
_BETWEEN_BUSY_SWEEPS, _FEW = 0.02, 8
_MOST_PATIENCE = 60.0


class Sweeper:
    def __init__(
        self, worker: Any, state: State, settings: Settings, per_host: PerHost, membership: Membership, slots: Slots
    ) -> None:
        self.wanted_slots = 0.0
        self._worker, self._state, self._settings, self._per_host = worker, state, settings, per_host
        self._slots = slots
        self._membership, self._publisher = membership, Publisher(worker.app)
        self._prompted, self._prompt = set[int](), Event()
        self._to_send: list[Wakeup] = []
        self._next_full_sweep = 0.0
        self._may_have_lost = True
        self._lateness = 0.0

    def sweep_soon(self, partitions: set[int]) -> None:
        self._prompted |= partitions
        self._prompt.set()

    def send_soon(self, wakeups: list[Wakeup]) -> None:
        if wakeups:
            self._to_send += wakeups
            self._prompt.set()

    def hear_clients(self) -> None:
        if partitions := self._state.sweep_bell.wait(5.0):
            self.sweep_soon(partitions)

    def note_arrival(self, partition: int, due: float) -> None:
        if self._slots.has_line(partition):
            self.sweep_soon({partition})
        self._lateness = max(self._lateness, self._state.now() - due)

    def note_outage(self) -> None:
        """Redis or the broker has failed, so wake-ups may be lost."""
        self._may_have_lost = True

    def sweep(self) -> None:
        """Wait for a prompt or for the next round, and sweep."""
        self._prompt.wait(max(0.0, self._next_full_sweep - time.monotonic()))
        self._prompt.clear()
        partitions, self._prompted = sorted(self._prompted), set()
        if is_full := time.monotonic() >= self._next_full_sweep:
            partitions = list(range(self._settings.partitions))
            self._next_full_sweep = time.monotonic() + until_next_tick(SWEEP_EVERY)
            self._lateness *= 0.9
        if self._may_have_lost:
            self._may_have_lost = False
            self._state.wakeups.hasten_resends()

        has_no_slot = self._slots.running >= self._worker.pool.num_processes
        patience = _MOST_PATIENCE if has_no_slot else min(2 * self._lateness, _MOST_PATIENCE)
        wakeups, demands, first_in_line = self._state.wakeups.sweep(
            partitions, patience=patience, spread=self._settings.turn.lease / 3, allowance_of=self._allowance
        )
        self._slots.note_lines(first_in_line, are_all=is_full)
        wakeups, self._to_send = wakeups + self._to_send, []
        if wakeups:
            with self._publisher.batch() as producer:
                for wakeup in sorted(wakeups, key=lambda wakeup: wakeup.due):
                    self._send(wakeup, producer)
        if is_full:
            self._note_demand(demands)
        # Under load, waiting lets more hosts share the next sweep. On an idle fleet, someone may be waiting.
        pause = _BETWEEN_BUSY_SWEEPS if len(wakeups) + self._slots.running > _FEW else 0
        wakes_at = time.monotonic() + pause
        time.sleep(pause)
        self._slots.note_lag(time.monotonic() - wakes_at)

    def _allowance(self, partition: int) -> Allowance:
        consumers = self._membership.consumers_of(self._settings.queue_of("fetch", partition))
        return self._slots.allowance(partition, consumers)

    def _note_demand(self, demands: dict[int, int]) -> None:
        by_queue: Counter[str] = Counter()
        for partition, demand in demands.items():
            by_queue[self._settings.queue_of("fetch", partition)] += demand
        self.wanted_slots = self._membership.share_of(by_queue)
        self._membership.note_sweep()

    def _send(self, wakeup: Wakeup, producer: Any) -> None:
        """`send_task` would cost twice as much, on routing and a result that these messages do not have."""
        if own_queue := self._per_host(wakeup.host).queue:
            self._state.wakeups.leave_uncapped(wakeup)
        amqp = self._worker.app.amqp
        message = amqp.as_task_v2(
            str(uuid.uuid4()),
            FETCH_TASK,
            (wakeup.host, wakeup.generation, wakeup.due),
            eta=datetime.fromtimestamp(wakeup.due, UTC) if wakeup.is_ahead else None,
            argsrepr=wakeup.host,
            kwargsrepr="{}",
            origin=self._worker.hostname,
            ignore_result=True,
        )
        queue = own_queue or self._settings.queue_of("fetch", wakeup.partition)
        # A Redis list needs no declaring, and kombu takes as long to find that out as to send.
        declare: list[Any] | None = [] if is_redis(producer.connection) else None
        amqp.send_task_message(producer, FETCH_TASK, message, queue=queue, declare=declare)
