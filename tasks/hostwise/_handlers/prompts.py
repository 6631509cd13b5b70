"""Tells a stage's workers that there may be work. A claim decides who does it, so a message may be lost or doubled."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

from hostwise._core.messages import HANDLE_TASK
from hostwise._core.slices import FetchWorker
from hostwise._handlers.jobs import Jobs
from hostwise._settings.model import Settings

SWEEP_EVERY = 0.25
# More pages than this between sweeps are left for the sweep: a message for each would cost more than they do.
MOST_PROMPTED = 16


def send_prompt(app: Any, settings: Settings, stage: str, partition: int) -> None:
    """The process that gets it serves all the partitions of that queue."""
    queue = settings.queue_of(stage, partition)
    app.send_task(HANDLE_TASK, (stage, partition), queue=queue, argsrepr=stage, ignore_result=True)


class Prompter:
    """Spares an idle stage the wait for its own sweep, when a fetch worker has just committed a page for it."""

    def __init__(self, worker: FetchWorker, settings: Settings, jobs: Jobs) -> None:
        self._worker, self._settings, self._jobs = worker, settings, jobs
        self._recent_pages, self._counted_at = 0.0, time.monotonic()
        self._pages, self._has_pages = Counter[tuple[str, int]](), threading.Event()

    def note(self, stages: Iterable[str], partition: int) -> None:
        now = time.monotonic()
        self._recent_pages = 1 + self._recent_pages * math.exp((self._counted_at - now) / SWEEP_EVERY)
        self._counted_at = now
        if self._recent_pages <= MOST_PROMPTED:
            self._pages.update((stage, partition) for stage in stages)
            self._has_pages.set()

    def work(self) -> None:
        self._has_pages.wait()
        self._has_pages.clear()
        while self._pages:
            (stage, partition), pages = self._pages.popitem()
            has_workers = self._worker.membership.consumers_of(self._settings.queue_of(stage, partition))
            # If no job is due, the stage is halted or has taken them already. If more are due than ours, it is busy and
            # needs no prompt.
            if has_workers and 0 < self._jobs.sweep(stage, [partition])[partition].due <= pages:
                send_prompt(self._worker.app, self._settings, stage, partition)
