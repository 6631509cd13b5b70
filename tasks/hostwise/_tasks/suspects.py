"""Finds out which page kills a fetch worker, without blaming the pages that were in flight beside it.

After one death, a host's URLs are fetched singly. A URL that was in hand at two more is a suspect. A worker tries
one suspect at a time, and only a death during that trial is a strike.
"""

import random

from gevent.lock import Semaphore

from hostwise._state.leases import Lease
from hostwise._state.wakeups import Wakeups

_WAIT_FOR_TRIAL = (0.5, 2.0)


class Suspects:
    def __init__(self, wakeups: Wakeups) -> None:
        self._wakeups = wakeups
        self._on_trial: tuple[str, bytes] | None = None
        self._deciding = Semaphore()

    def admit(self, lease: Lease) -> bool:
        """Return whether the turn may run now, or hand its lease back. Leaves `lease.suspect` set only if guilty."""
        if lease.suspect is None:
            return True
        with self._deciding:
            if self._on_trial and self._wakeups.is_in_hand(*self._on_trial):
                lease.release(random.uniform(*_WAIT_FOR_TRIAL), lease.notes)
                return False
            self._on_trial = (lease.host, lease.suspect)
            if not self._wakeups.begin_trial(lease.host, lease.suspect):
                lease.suspect = None
        return True

    def turn_ended(self, host: str) -> None:
        if self._on_trial and self._on_trial[0] == host:
            self._on_trial = None
