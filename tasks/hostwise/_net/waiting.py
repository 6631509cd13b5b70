"""Bounded waits that work with and without gevent's patches. gevent is imported only where it is already in use."""

import select
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def is_cooperative() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_module_patched("socket"))


def call_within(seconds: float, function: Callable[[], T]) -> T:
    """Run a call that has no timeout of its own, and raise TimeoutError if it takes too long."""
    if is_cooperative():
        import gevent

        with gevent.Timeout(seconds, TimeoutError):
            return function()

    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(seconds)


class BlockingWaiter:
    """Waits for one socket, and blocks the thread."""

    def __init__(self, descriptor: int, new_poll: Callable[[], Any] | None = None) -> None:
        self._descriptor = descriptor
        self._poll = (new_poll or select.poll)()
        self._poll.register(descriptor, select.POLLIN)

    def has_input(self) -> bool:
        return bool(self._poll.poll(0))

    def readable(self, seconds: float) -> bool:
        return bool(self._poll.poll(min(seconds * 1000, 2**31 - 1)))

    def writable(self, seconds: float) -> bool:
        self._poll.modify(self._descriptor, select.POLLOUT)
        try:
            return bool(self._poll.poll(min(seconds * 1000, 2**31 - 1)))
        finally:
            self._poll.modify(self._descriptor, select.POLLIN)

    def close(self) -> None:
        pass


class GreenWaiter(BlockingWaiter):
    """Waits on the hub's own watchers. A gevent socket builds a Timeout, an exception and a Waiter for each wait."""

    def __init__(self, descriptor: int) -> None:
        import gevent.monkey

        # The patched poll would visit the hub merely to learn that nothing is there.
        super().__init__(descriptor, gevent.monkey.get_original("select", "poll"))
        self._current: Callable[[], Any] = gevent.getcurrent
        self._hub: Any = gevent.get_hub()
        self._input = self._hub.loop.io(descriptor, 1)

    def readable(self, seconds: float) -> bool:
        # After a busy spell the timer can fire first although the data came in time.
        return self._wait(self._input, seconds) or self.has_input()

    def writable(self, seconds: float) -> bool:
        if super().writable(0):
            return True
        with self._hub.loop.io(self._descriptor, 2) as output:
            return self._wait(output, seconds) or super().writable(0)

    def close(self) -> None:
        self._input.close()

    def _wait(self, watcher: Any, seconds: float) -> bool:
        resume = self._current().switch
        timer = self._hub.loop.timer(seconds)
        timer.start(resume, False, update=True)
        watcher.start(resume, True)
        try:
            return self._hub.switch() is True
        finally:
            watcher.stop()
            timer.close()
