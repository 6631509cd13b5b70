"""Bounded waits that work with and without gevent's patches. gevent is imported only where it is already in use."""

import select
import threading
from collections.abc import Callable
from typing import Any

from hostwise._http.clock import Clock, is_cooperative

_LONGEST_POLL = 2**31 - 1


def in_background(function: Callable[[], None]) -> None:
    if is_cooperative():
        import gevent

        gevent.spawn_raw(function)
    else:
        threading.Thread(target=function, daemon=True).start()


def new_waiter(descriptor: int, clock: Clock) -> "BlockingWaiter":
    return BlockingWaiter(descriptor) if clock.hub is None else GreenWaiter(descriptor, clock)


class BlockingWaiter:
    """Waits for one socket, and blocks the thread."""

    def __init__(self, descriptor: int, new_poll: Callable[[], Any] | None = None) -> None:
        self._descriptor = descriptor
        self._poll = (new_poll or select.poll)()
        self._poll.register(descriptor, select.POLLIN)

    def has_input(self) -> bool:
        return bool(self._poll.poll(0))

    def readable(self, seconds: float) -> bool:
        return bool(self._poll.poll(min(seconds * 1000, _LONGEST_POLL)))

    def writable(self, seconds: float) -> bool:
        self._poll.modify(self._descriptor, select.POLLOUT)
        try:
            return bool(self._poll.poll(min(seconds * 1000, _LONGEST_POLL)))
        finally:
            self._poll.modify(self._descriptor, select.POLLIN)

    def close(self) -> None:
        pass


class GreenWaiter(BlockingWaiter):
    """Waits on the hub's own watchers. A gevent socket builds a Timeout, an exception and a Waiter for each wait."""

    def __init__(self, descriptor: int, clock: Clock) -> None:
        import gevent.monkey

        # The patched poll would visit the hub merely to learn that nothing is there.
        super().__init__(descriptor, gevent.monkey.get_original("select", "poll"))
        self._current: Callable[[], Any] = gevent.getcurrent
        self._clock, self._hub = clock, clock.hub
        self._input = self._hub.loop.io(descriptor, 1)

    def readable(self, seconds: float) -> bool:
        # After a busy spell the timer can fire first although the data came in time.
        return self._clock.wait(seconds, self._wait, self._input) or self.has_input()

    def writable(self, seconds: float) -> bool:
        if super().writable(0):
            return True
        with self._hub.loop.io(self._descriptor, 2) as output:
            return self._clock.wait(seconds, self._wait, output) or super().writable(0)

    def close(self) -> None:
        self._input.close()

    def _wait(self, seconds: float, watcher: Any) -> bool:
        resume = self._current().switch
        timer = self._hub.loop.timer(seconds)
        timer.start(resume, False, update=True)
        watcher.start(resume, True)
        try:
            return self._hub.switch() is True
        finally:
            watcher.stop()
            timer.close()


class Interrupted(BaseException):
    """Thrown into a greenlet whose time is up. A user's `except Exception` must not swallow it."""


class Alarm:
    """Under gevent, interrupts the block that it guards once `time_left` says that there is none."""

    _timer: Any = None

    def __init__(self, clock: Clock, time_left: Callable[[], float]) -> None:
        self._hub, self._time_left = clock.hub, time_left

    def __enter__(self) -> None:
        if self._hub is not None:
            import gevent

            self._set(gevent.getcurrent())

    def __exit__(self, *_: object) -> None:
        if self._timer is not None:
            self._timer.close()

    def _set(self, greenlet: Any) -> None:
        self._timer = self._hub.loop.timer(max(self._time_left(), 0))
        self._timer.start(self._ring, greenlet, update=True)

    def _ring(self, greenlet: Any) -> None:
        self._timer.close()
        if self._time_left() > 0:
            self._set(greenlet)
        else:
            greenlet.throw(Interrupted())
