"""Keeps some of a worker's slots for hosts that have been answering.

A host that accepts a connection and says nothing holds its slot for the whole of `http.timeout`. While too many turns
are still without a first answer, the wake-ups of unproven hosts wait here, with no slot and no lease. Losing them does
no harm: the sweep sends them again.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from hostwise._core.state.wakeups import Wakeup

_SHARE_RESERVED = 0.2
_LONG_SILENCE = 1.0
_MOST_WAITING = _MOST_REMEMBERED = 50_000


class WaitingRoom:
    def __init__(self, slots: int, has_answered_fleet: Callable[[str], bool]) -> None:
        """`has_answered_fleet` is asked only when slots are short, about hosts that this worker does not know."""
        self._most_unanswered = slots - int(slots * _SHARE_RESERVED)
        self._has_answered_fleet = has_answered_fleet
        self._unanswered: set[str] = set()
        self._answered_last_turn: OrderedDict[str, bool] = OrderedDict()
        self._newcomers: list[tuple[float, Wakeup]] = []
        self._waiting: OrderedDict[str, Wakeup] = OrderedDict()

    @property
    def has_room(self) -> bool:
        return len(self._unanswered) < self._most_unanswered

    def holds(self, wakeup: Wakeup) -> bool:
        """Keep the wake-up if its turn may not start yet."""
        if self.has_room or self._is_proven(wakeup.host):
            return False
        if len(self._waiting) < _MOST_WAITING:
            self._waiting[wakeup.host] = wakeup
            self._newcomers.append((monotonic(), wakeup))
        return True

    @contextmanager
    def turn(self, host: str) -> Iterator[None]:
        began = monotonic()
        self._waiting.pop(host, None)
        self._unanswered.add(host)
        try:
            yield
        finally:
            if host in self._unanswered:
                self._unanswered.remove(host)
                if monotonic() - began > _LONG_SILENCE:
                    self._remember(host, has_answered=False)

    def answered(self, host: str) -> None:
        if host in self._unanswered:
            self._unanswered.remove(host)
            self._remember(host, has_answered=True)

    def let_out(self, most: int) -> list[Wakeup]:
        """The wake-ups for which there is room now, oldest first."""
        room = min(self._most_unanswered - len(self._unanswered), len(self._waiting), most)
        return [self._waiting.popitem(last=False)[1] for _ in range(room)]

    def held_for(self, seconds: float) -> list[Wakeup]:
        """Those that have waited so long. Each is returned once."""
        moment = monotonic() - seconds
        held = [wakeup for came, wakeup in self._newcomers if came <= moment and wakeup.host in self._waiting]
        self._newcomers = [pair for pair in self._newcomers if pair[0] > moment]
        return held

    def _is_proven(self, host: str) -> bool:
        if host not in self._answered_last_turn:
            self._remember(host, self._has_answered_fleet(host))
        return self._answered_last_turn[host]

    def _remember(self, host: str, has_answered: bool) -> None:
        self._answered_last_turn[host] = has_answered
        self._answered_last_turn.move_to_end(host)
        if len(self._answered_last_turn) > _MOST_REMEMBERED:
            self._answered_last_turn.popitem(last=False)
