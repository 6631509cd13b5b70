"""Celery's prefork pool, which shrinks only by processes that are really idle."""

from typing import Any

from celery.concurrency.asynpool import AsynPool
from celery.concurrency.prefork import TaskPool


class _Processes(AsynPool):
    def _worker_active(self, worker: Any) -> bool:
        """Whether a shrink must spare the process. billiard's own answer knows only of work that has begun."""
        pool: Any = self
        # Ending it again would cut its handlers' closing short, and leave the pool a process more than it counts.
        is_leaving = worker._controlled_termination
        # It may be on a page already, which would then be blamed for its death.
        was_sent_work = any(job._scheduled_for is worker for job in pool._cache.values())
        return bool(is_leaving or was_sent_work or super()._worker_active(worker))  # type: ignore[misc]


class ProcessPool(TaskPool):
    Pool = _Processes
