"""Shares the CPU among greenlets, by keeping each round of the event loop short.

gevent runs every greenlet that is ready before it polls again. A thousand pages of 20 ms each could then keep leases
from being renewed for 20 s, and so could one huge page. Without gevent's patches, nothing here waits.
"""

import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from time import monotonic
from typing import Any, TypeVar

from hostwise._http.clock import is_cooperative

# A request starts within 90 ms of a check in Redis, whose answer takes a round or two to be read.
_LONGEST_ROUND = 0.02
_SHARES_FOR_OTHER_WORK = 4

_Item = TypeVar("_Item")


def wait_for_cpu() -> None:
    """Call before work that may take milliseconds. If this round's time is spent, wait in line for a later one."""
    if is_cooperative():
        _budget_of(sys.modules["gevent"].get_hub()).wait()


def giving_way(items: Iterable[_Item]) -> Iterator[_Item]:
    """For a long loop: the items, with a pause whenever the work on them has used its share of a round.

    It does not wait in line, which would count against the deadline of a download.
    """
    return _budget_of(sys.modules["gevent"].get_hub()).share(items) if is_cooperative() else iter(items)


class _Budget:
    def __init__(self, hub: Any) -> None:
        from gevent import sleep
        from gevent.lock import Semaphore

        self._sleep, self._line, self._paused_loops = sleep, Semaphore(), 0
        self._begin_round()
        self._after_each_poll = hub.loop.check(ref=False)
        self._after_each_poll.start(self._begin_round)

    def wait(self) -> None:
        if monotonic() > self._began + _LONGEST_ROUND:
            with self._line:
                while monotonic() > self._began + _LONGEST_ROUND:
                    self._await_next_round()

    def share(self, items: Iterable[_Item]) -> Iterator[_Item]:
        since = monotonic()
        for item in items:
            yield item
            if since < self._began:  # the loop has waited for something by itself
                since = monotonic()
            elif monotonic() > since + self._share:
                self._paused_loops += 1
                self._await_next_round()
                since = monotonic()

    def _await_next_round(self) -> None:
        self._sleep(1e-6)  # after sleep(0), gevent may come back dozens of times before it polls any socket

    def _begin_round(self) -> None:
        self._began = monotonic()
        self._share = _LONGEST_ROUND / (_SHARES_FOR_OTHER_WORK + self._paused_loops)
        self._paused_loops = 0


_budget_of = lru_cache(maxsize=64)(_Budget)
