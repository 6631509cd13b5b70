"""Keeps a round of the event loop short, however many turns have work for the CPU at once.

gevent runs every greenlet that is ready before it polls again. A thousand pages of 20 ms each could then keep leases
from being renewed for 20 s.
"""

from time import monotonic

import gevent
from gevent.lock import Semaphore

# A request starts within 90 ms of a check in Redis, whose answer takes a round or two to be read.
_LONGEST_ROUND = 0.02


class CpuBudget:
    def __init__(self) -> None:
        self._line = Semaphore()
        self._spent_at = monotonic() + _LONGEST_ROUND
        self._after_each_poll = gevent.get_hub().loop.check(ref=False)
        self._after_each_poll.start(self._renew)

    def wait(self) -> None:
        """Call before work that may take milliseconds. If this round's time is spent, wait in line for a later one."""
        if monotonic() > self._spent_at:
            with self._line:
                while monotonic() > self._spent_at:
                    gevent.sleep(1e-6)  # after sleep(0), gevent may come back without polling

    def _renew(self) -> None:
        self._spent_at = monotonic() + _LONGEST_ROUND
