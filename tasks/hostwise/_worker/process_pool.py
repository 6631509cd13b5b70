"""Celery's prefork pool, which shrinks only by processes that are really idle, and sends them no more work.

Neither Celery nor billiard has a public way to choose those processes. tests/test_private_names.py lists what we use.
"""

from typing import Any

from celery.concurrency.asynpool import AsynPool
from celery.concurrency.prefork import TaskPool


class _Processes(AsynPool):
    _all_inqueues: set[int]  # the pipes of the processes that may be sent work

    def _worker_active(self, worker: Any) -> bool:
        """Whether a shrink must spare the process. billiard's own answer knows only of work that has begun."""
        pool: Any = self
        # A second signal would interrupt a process that is closing its handlers, and the pool would count it out twice.
        # One that is still starting could join the pool after the signal, and be sent work.
        is_leaving_or_starting = worker.inqW_fd not in self._all_inqueues
        # It may be on a page already, which would then be blamed for its death.
        was_sent_work = any(job._scheduled_for is worker for job in pool._cache.values())
        return bool(is_leaving_or_starting or was_sent_work or super()._worker_active(worker))  # type: ignore[misc]

    def on_shrink(self, n: int) -> None:
        """A process can take long to leave. Work sent to it would wait that long, and hold another's slot."""
        pool: Any = self
        self._all_inqueues.difference_update(worker.inqW_fd for worker in pool._pool if worker._controlled_termination)


class ProcessPool(TaskPool):
    Pool = _Processes
