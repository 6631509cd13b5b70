"""The time by which hosts are judged. It leaves out the spells in which our own event loop stood still."""

import sys
from collections.abc import Callable
from functools import lru_cache
from time import monotonic
from typing import Any

# Timers may fire this much early.
TIMER_ERROR = 0.005
_TICK = 0.1
_LONGEST_NORMAL_GAP = 2 * _TICK


def is_cooperative() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_module_patched("socket"))


class Clock:
    """Without an event loop, nothing of ours holds up a wait."""

    stalled = 0.0  # seconds left out so far
    hub: Any = None

    def now(self) -> float:
        return monotonic()

    def wait(self, seconds: float, wait: Callable[..., bool], *args: object) -> bool:
        """Call `wait(seconds, *args)`. If it times out after a stall, call it again for the time that was lost."""
        stalled = self.stalled
        while not wait(seconds, *args):
            self.now()
            seconds, stalled = min(seconds, self.stalled - stalled), self.stalled
            if seconds <= TIMER_ERROR:
                return False
        return True


class _LoopClock(Clock):
    def __init__(self, hub: Any) -> None:
        self.hub = hub
        self._stall_begins = monotonic() + _LONGEST_NORMAL_GAP
        self._timer = hub.loop.timer(_TICK, _TICK, ref=False)
        self._timer.start(self._tick, update=True)

    def now(self) -> float:
        now = monotonic()
        if now > self._stall_begins:
            self.stalled += now - self._stall_begins
            self._stall_begins = now
        return now - self.stalled

    def _tick(self) -> None:
        self.now()
        self._stall_begins = monotonic() + _LONGEST_NORMAL_GAP


_PLAIN = Clock()
_clock_of = lru_cache(maxsize=64)(_LoopClock)


def current_clock() -> Clock:
    return _clock_of(sys.modules["gevent"].get_hub()) if is_cooperative() else _PLAIN
