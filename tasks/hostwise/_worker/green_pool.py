"""Celery's gevent pool, with a size that the autoscaler can rely on."""

from typing import Any

from celery.concurrency.gevent import TaskPool
from gevent.event import Event


class ResizablePool(TaskPool):
    """Celery 5.5 gives the number of busy slots as the size, and growing does not wake a task that waits for one."""

    limit: Any
    spare = 0  # tasks that may run beyond the limit

    def on_start(self) -> None:
        self._busy, self._has_changed = 0, Event()
        # gevent's own pool is made without a limit, which is kept here instead.
        limit, self.limit = self.limit, None
        super().on_start()
        self.limit = limit

    def on_apply(self, *args: Any, **kwargs: Any) -> Any:
        while self._busy >= self.limit + self.spare:
            self._has_changed.clear()
            self._has_changed.wait()
        greenlet: Any = super().on_apply(*args, **kwargs)
        self._busy += 1
        greenlet.rawlink(self._free_slot)
        return greenlet

    def grow(self, n: int = 1) -> None:
        self.limit += n
        self._has_changed.set()

    def shrink(self, n: int = 1) -> None:
        self.limit -= n

    @property
    def num_processes(self) -> int:
        return int(self.limit)

    def _free_slot(self, _: object) -> None:
        self._busy -= 1
        self._has_changed.set()
