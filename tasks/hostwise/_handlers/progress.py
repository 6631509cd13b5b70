"""How far each process of a pool is with its batch, in memory that it shares with its parent.

When a page kills a process, the parent so knows which page it was and which had finished, at no cost in round trips.
"""

import mmap
from enum import IntEnum

import msgspec

from hostwise._handlers.jobs import Batch, Ending, Job, unbegun

MOST_PER_BATCH = 64

# A slot holds a flag for being in use, a step for each job, and the length and text of (task id, batch).
_STEPS, _LENGTH, _TEXT = 1, 1 + MOST_PER_BATCH, 3 + MOST_PER_BATCH
_SLOT = 4096
# A dead process's slot stays in use until the parent has read it, and its successor may have started by then.
_SLOTS_PER_PROCESS = 4
_MOST_PROCESSES = 256

_decode = msgspec.msgpack.Decoder(tuple[str, Batch]).decode


class Step(IntEnum):
    UNBEGUN = 0
    RUNNING = 1
    FINISHED = 2
    TO_BE_STORED = 3  # what it made is still in the process's memory


class ProgressTable:
    """Made in the parent, before it forks."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _MOST_PROCESSES * _SLOTS_PER_PROCESS * _SLOT)

    def progress_of(self, process_index: int, task_id: str) -> "Progress":
        first = process_index * _SLOTS_PER_PROCESS * _SLOT
        for start in range(first, min(first + _SLOTS_PER_PROCESS * _SLOT, len(self._memory)), _SLOT):
            if not self._memory[start]:
                return Progress(self._slot(start), task_id)
        return Progress(memoryview(bytearray(_SLOT)), task_id)  # nobody sees it, so a death lets the claims lapse

    def take_unfinished(self, task_id: str) -> tuple[Batch, list[Ending]] | None:
        """The batch that a dead task had in hand, and what becomes of its jobs."""
        for slot in map(self._slot, range(0, len(self._memory), _SLOT)):
            text = bytes(slot[_TEXT : _TEXT + int.from_bytes(slot[_LENGTH:_TEXT])]) if slot[0] else b""
            if task_id.encode() in text:
                batch, steps = _decode(text)[1], list(slot[_STEPS:_LENGTH])
                slot[0] = False
                return batch, [_ending(job, step, steps) for job, step in zip(batch.jobs, steps, strict=False)]
        return None

    def _slot(self, start: int) -> memoryview:
        return memoryview(self._memory)[start : start + _SLOT]


class Progress:
    def __init__(self, slot: memoryview, task_id: str) -> None:
        self._slot, self._task_id = slot, task_id

    def begin(self, batch: Batch) -> None:
        jobs = [job._replace(attempts=None) if job.attempts else job for job in batch.jobs]
        text = msgspec.msgpack.encode((self._task_id, msgspec.structs.replace(batch, jobs=jobs)))
        self._slot[_STEPS : _TEXT + len(text)] = bytes(MOST_PER_BATCH) + len(text).to_bytes(2) + text
        self._slot[0] = True

    def note(self, index: int, step: Step) -> None:
        self._slot[_STEPS + index] = step

    def end(self) -> None:
        self._slot[0] = False


def _ending(job: Job, step: int, all_steps: list[int]) -> Ending:
    if step == Step.FINISHED:
        return Ending(job.id, "done")
    if step == Step.RUNNING:
        return Ending(job.id, "crashed")
    if step == Step.TO_BE_STORED and Step.RUNNING not in all_steps:  # storing may be what killed it
        return Ending(job.id, "crashed" if all_steps.count(Step.TO_BE_STORED) == 1 else "suspect")
    return unbegun(job)
