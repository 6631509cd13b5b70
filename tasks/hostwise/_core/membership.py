"""A worker's place in the fleet: it says that it is alive, notices those that are not, and knows its share."""

import logging
import os
import socket
import time
from collections import Counter
from collections.abc import Mapping

from hostwise._core.state.fleet import WorkerRecord
from hostwise._core.state.state import State
from hostwise._settings.model import SOFTWARE, Settings
from hostwise._settings.secrets import comparable

log = logging.getLogger("hostwise")

ANNOUNCE_EVERY = 2.0


class Membership:
    def __init__(self, state: State, settings: Settings, stages: list[str], queues: list[str]) -> None:
        self._state, self._stages, self._queues = state, stages, queues
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._settings = comparable(settings)
        self._consumers: Counter[str] = Counter()
        self._swept_at = time.monotonic()

    def note_sweep(self) -> None:
        """A sweep has gone all the way round, and its wake-ups have reached the broker."""
        self._swept_at = time.monotonic()

    def announce(self, slots: int) -> None:
        fleet = self._state.fleet
        own = (self._name, self._stages, self._queues, slots, SOFTWARE, self._settings)
        fleet.announce(WorkerRecord(*own, seen_at=self._state.now(), unswept_for=time.monotonic() - self._swept_at))
        alive, silent = fleet.roll_call()
        self._consumers = Counter(queue for worker in alive for queue in worker.queues)
        for worker in silent:
            if fleet.leave(worker.name):
                log.warning("worker %s has fallen silent; sending its wake-ups again", worker.name)
                self._state.wakeups.hasten_resends()

    def share_of(self, demand_by_queue: Mapping[str, int]) -> float:
        return sum(demand_by_queue.get(queue, 0) / max(1, self._consumers[queue]) for queue in self._queues)

    def consumers_of(self, queue: str) -> int:
        """How many live workers serve the queue."""
        return self._consumers[queue]

    def leave(self) -> None:
        self._state.fleet.leave(self._name)
