"""Runs a stage's jobs: claims them in batches, applies the stage's policy, and isolates pages that hang or kill.

What is done with a page is up to the `Stage`.
"""

import faulthandler
import logging
import random
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

import msgspec
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.frontier.rules_cache import cached_rules
from hostwise._core.policy import CarryOn, Halt, Retry, StagePolicy, bounded_wait
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.state import State
from hostwise._core.upkeep import healing
from hostwise._errors import DataLost, Expired, HostwiseError, StorageError
from hostwise._handlers.jobs import Attempts, Batch, Ending, Job, Jobs, later, unbegun
from hostwise._handlers.progress import MOST_PER_BATCH, Progress, Step
from hostwise._handlers.tracebacks import traceback_of
from hostwise._model.records import Entry, StageFailure, Verdict, stored_copy
from hostwise._settings.model import Settings
from hostwise._settings.secrets import Scrubber

log = logging.getLogger("hostwise")

CRASHES_THAT_QUARANTINE = 3
# When this many pages hang or kill and none gets through, something that they all need is down.
_DEATHS_OF_AN_OUTAGE = 4
_SLICE = 2.0  # then the process goes back to its pool, which may want to shrink
# A batch is sized to take this long, and is cut short at twice that. So slow pages go singly, and wait for no other.
_BATCH_TIME = 0.25
_CLAIM_MARGIN = 10.0
_WAIT_FOR_ISOLATION = 0.5
_WAIT_FOR_STORAGE = 5.0
_STANDARD_ERROR = 2
_WORDS = {"done": "handled", "dropped": "dropped", "later": "postponed", "unbegun": "put back"}

Product = TypeVar("Product")


class Work(NamedTuple):
    job: Job
    entry: Entry
    verdict: Verdict

    @property
    def postponements(self) -> int:
        return self.job.attempts.postponements if self.job.attempts else 0


class Postponed(Exception):
    """Raised by a stage to run the page again later. It is no failure."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class StageTrouble(HostwiseError):
    """Raised by a stage for a failure that is no fault of the page. The policy applies, but there is no strike."""


class Stage(Protocol[Product]):
    name: str

    def prepare(self, works: Sequence[Work]) -> None:
        """Do what is cheaper for a batch at once. Not all of its pages may be run."""

    def run(self, crawl: CrawlRules, work: Work) -> Product | None:
        """Work on one page, within the stage's timeout. Return what is to be stored, if anything."""

    def store(self, crawl: CrawlRules, batch: Batch, products: Sequence[Product]) -> list[str]:
        """Make a batch's products last, and return where each is. They count only once their jobs are settled."""

    def close(self) -> None:
        """The process is ending."""


@dataclass(slots=True)
class _Ran(Generic[Product]):
    """What came of running a batch. Redis knows nothing of it yet."""

    endings: list[Ending] = field(default_factory=list)
    made: list[tuple[Work, Product]] = field(default_factory=list)
    failed: list[tuple[Work, Exception]] = field(default_factory=list)


class JobRunner(Generic[Product]):
    def __init__(self, stage: Stage[Product], settings: Settings, state: State) -> None:
        self._stage = stage
        self._name, self._settings, self._state, self._jobs = stage.name, settings, state, Jobs(state)
        self._policy, self._scrub = StagePolicy(stage.name, settings.policy_of(stage.name)), Scrubber(settings)
        self._title = f"{'handler' if stage.name in settings.handlers else 'stage'} {stage.name}"
        self._watchdog = _Watchdog(settings.timeout_of(stage.name))
        self._claim_time = settings.timeout_of(stage.name) + _CLAIM_MARGIN
        self._rules = cached_rules(state.crawls)
        self._batch_size = 1
        self._done: Counter[str] = Counter()

    def work(self, partitions: Sequence[int], progress: Progress, is_stopping: Callable[[], bool]) -> str:
        """Work through the partitions' due jobs for a while. Return what was done, in words."""
        ends_at, self._done = time.monotonic() + _SLICE, Counter()
        due = [partition for partition, demand in self._jobs.sweep(self._name, partitions).items() if demand.due]
        waiting = deque(random.sample(due, len(due)))
        while waiting and time.monotonic() < ends_at and not is_stopping():
            partition = waiting.popleft()
            if batch := self._jobs.claim(self._name, partition, most=self._batch_size, seconds=self._claim_time):
                progress.begin(batch)
                self._run_in_isolation_if_suspect(batch, progress)
                progress.end()
                if batch.is_more_due:
                    waiting.append(partition)
        return ", ".join(f"{count} {what}" for what, count in self._done.items() if count) or "nothing to do"

    def close(self) -> None:
        with self._watchdog:
            self._watchdog.restart()
            self._stage.close()

    def _run_in_isolation_if_suspect(self, batch: Batch, progress: Progress) -> None:
        if not batch.jobs[0].crashes:
            self._run_batch(batch, progress)
        elif self._jobs.take_isolation_lock(batch, self._claim_time):
            self._run_batch(batch, progress)
            self._jobs.release_isolation_lock(batch)
        else:
            self._settle(batch, [later(batch.jobs[0], _WAIT_FOR_ISOLATION)])
            self._done["waiting to run alone"] += 1

    def _run_batch(self, batch: Batch, progress: Progress) -> None:
        began_at = self._state.now()
        try:
            crawl = self._rules(batch.crawl_id, batch.revision)
            ran = self._run_pages(crawl, batch, progress)
            self._store(crawl, batch, ran)
            self._state.failures.clear(crawl.id, [self._name], [e.id for e in ran.endings if e.action == "done"])
            # Ask Redis whether the crawl is deleted. A handler may have raised `CrawlDeleted` about another crawl.
            if ran.failed and self._state.crawls.by_id(batch.crawl_id) is None:
                raise CrawlDeleted
        except CrawlDeleted:
            ran = _Ran([Ending(job.id, "dropped") for job in batch.jobs])
        except (StorageError, *REDIS_ERRORS) as error:  # a claim that lapsed instead would count as a crash
            log.warning("%s cannot reach its pages' state: %s (trying again)", self._title, error)
            ran = _Ran([later(job, _WAIT_FOR_STORAGE) for job in batch.jobs])
        self._settle(batch, ran.endings)
        self._done.update(_WORDS[ending.action] for ending in ran.endings)
        # Only after settling, so that earlier successes do not count as others passing since this page failed.
        if ran.failed:
            self._settle(batch, [self._after_failure(batch, *failure, began_at) for failure in ran.failed])

    def _run_pages(self, crawl: CrawlRules, batch: Batch, progress: Progress) -> _Ran[Product]:
        """A failure ends the batch, because it may halt the stage."""
        results = self._state.results.by_id(batch.crawl_id, batch.partition, [job.id for job in batch.jobs])
        # A job may find that a result without a page has taken the place of its own.
        found = (Work(job, *results[job.id]) for job in batch.jobs if job.id in results)
        works = {work.job.id: work for work in found if stored_copy(work.entry, work.verdict)}
        began = time.monotonic()
        self._stage.prepare(list(works.values()))
        ran, ends_at = _Ran[Product](), time.monotonic() + 2 * _BATCH_TIME
        with self._watchdog:
            for index, job in enumerate(batch.jobs):
                if ran.failed or time.monotonic() > ends_at:
                    ran.endings += map(unbegun, batch.jobs[index:])
                    break
                work = works.get(job.id)
                if work is None or (job.crashes and self._gives_up_after_crashes(batch, work)):
                    ran.endings.append(Ending(job.id, "dropped"))
                else:
                    progress.note(index, Step.RUNNING)
                    progress.note(index, self._run_page(crawl, work, ran))
        fitting = int(_BATCH_TIME * (index + 1) / (time.monotonic() - began))
        self._batch_size = 1 if ran.failed else max(1, min(fitting, 2 * self._batch_size, MOST_PER_BATCH))
        return ran

    def _run_page(self, crawl: CrawlRules, work: Work, ran: _Ran[Product]) -> Step:
        self._watchdog.restart()
        try:
            product = self._stage.run(crawl, work)
        except Postponed as postponed:
            attempts = work.job.attempts or Attempts("", failures=0, started=0.0, waited=0.0)
            attempts = msgspec.structs.replace(attempts, postponements=attempts.postponements + 1)
            ran.endings.append(later(work.job, bounded_wait(postponed.seconds), attempts))
        except Exception as error:
            if isinstance(error, DataLost) and (ending := self._after_loss(crawl, work)):
                ran.endings.append(ending)
            else:
                ran.failed.append((work, error))
        else:
            if product is not None:
                ran.made.append((work, product))
                return Step.TO_BE_STORED
            ran.endings.append(Ending(work.job.id, "done"))
            return Step.FINISHED
        return Step.UNBEGUN

    def _after_loss(self, crawl: CrawlRules, work: Work) -> Ending | None:
        """A lost copy is no failure of the stage, which gets the page when it has been fetched again."""
        stored = work.entry, work.verdict
        try:
            if healing.replacement_of(self._state, crawl.id, stored):
                return later(work.job, 0)
            return Ending(work.job.id, "dropped") if healing.fetch_anew(self._state, crawl.id, stored) else None
        except Expired:
            return Ending(work.job.id, "dropped")

    def _store(self, crawl: CrawlRules, batch: Batch, ran: _Ran[Product]) -> None:
        try:
            outputs = self._stage.store(crawl, batch, [product for _, product in ran.made]) if ran.made else []
        except StorageError as error:
            ran.failed += [(work, error) for work, _ in ran.made]
            return
        for (work, _), place in zip(ran.made, outputs, strict=True):
            ran.endings.append(Ending(work.job.id, "done", output=place))

    def _gives_up_after_crashes(self, batch: Batch, work: Work) -> bool:
        is_excused = self._jobs.note_death(self._name, work.entry, many=_DEATHS_OF_AN_OUTAGE)
        if work.job.crashes < CRASHES_THAT_QUARANTINE:
            return False
        reason = f"it hung or killed the process of {self._title}, {work.job.crashes} times"
        if is_excused:
            reason += ", as other pages did"
        else:
            log.error("%s is quarantined: %s", work.entry.url, reason)
            owner, ttl = self._owner_of_marks(batch, work), self._settings.quarantine.ttl
            self._state.marks.quarantine(work.entry, reason, ttl, owner, binds_all=bool(owner))
        self._state.failures.add(batch.crawl_id, self._failure(work, reason))
        return True

    def _after_failure(self, batch: Batch, work: Work, error: Exception, began_at: float) -> Ending:
        state, job, rules, reason = self._state, work.job, self._settings.quarantine, self._scrub.describe(error)
        log.warning("%s failed on %s", self._title, work.entry.url, exc_info=error)
        decision = self._policy.after_failure(error, job.attempts, state.now())
        is_final = not isinstance(decision, Retry)
        do_others_pass = self._jobs.note_failure(self._name, work.entry, is_final=is_final, window=rules.window)
        if is_final and do_others_pass and not isinstance(error, StorageError | StageTrouble):
            state.marks.strike(work.entry, f"{self._title}: {reason}", rules, self._owner_of_marks(batch, work))
        match decision:
            case Retry(wait, so_far):
                self._done["to be retried"] += 1
                return later(job, wait, Attempts(*msgspec.structs.astuple(so_far)))
            case CarryOn():
                self._done["failed"] += 1
                state.failures.add(batch.crawl_id, self._failure(work, reason, error))
                return Ending(job.id, "dropped")
            case Halt():
                self._done["halted"] += 1
                state.failures.halt(batch.crawl_id, self._failure(work, reason, error), began_at)
                return later(job, 0, job.attempts and msgspec.structs.replace(job.attempts, postponements=0))

    # Retried through a restart of Redis, because a claim that is left behind lapses only after the stage's timeout.
    @retry(
        retry=retry_if_exception_type(REDIS_ERRORS),
        stop=stop_after_delay(_CLAIM_MARGIN),
        wait=wait_fixed(0.5),
        reraise=True,
    )
    def _settle(self, batch: Batch, endings: Sequence[Ending]) -> None:
        self._jobs.settle(batch, endings)

    def _owner_of_marks(self, batch: Batch, work: Work) -> str | None:
        crawl = self._state.crawls.by_id(batch.crawl_id)
        return self._state.sessions.owner_of_marks(crawl, work.entry) if crawl else batch.crawl_id

    def _failure(self, work: Work, reason: str, error: Exception | None = None) -> StageFailure:
        traceback = traceback_of(error, self._scrub) if error else None
        return StageFailure.of(self._name, work.entry, reason, self._state.now(), traceback)


class _Watchdog:
    """Kills a process that hangs, and prints its traceback. It is a C thread, so it needs no GIL."""

    # Starting the thread can cost more than a page does, so pages that begin within this time share it.
    _SLACK = 0.05

    def __init__(self, timeout: float) -> None:
        self._timeout, self._good_until = timeout, 0.0

    def __enter__(self) -> None:
        self._good_until = 0.0

    def restart(self) -> None:
        if (now := time.monotonic()) >= self._good_until:
            self._good_until = now + self._SLACK
            faulthandler.dump_traceback_later(self._timeout + self._SLACK, exit=True, file=_STANDARD_ERROR)

    def __exit__(self, *_: object) -> None:
        faulthandler.cancel_dump_traceback_later()
