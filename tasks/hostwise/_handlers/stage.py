"""Runs a user's handler on fetched pages, one page at a time in a process of its own."""

import faulthandler
import inspect
import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from requests.structures import CaseInsensitiveDict

from hostwise._errors import UsageError
from hostwise._frontier.admission import Admission
from hostwise._frontier.intake import take_in
from hostwise._frontier.rules import CrawlRules
from hostwise._handlers.page import Page, read_stored
from hostwise._model.records import Entry, StageFailure, Verdict
from hostwise._policy import CarryOn, Halt, Retry, StagePolicy
from hostwise._settings.model import Settings
from hostwise._settings.secrets import Scrubber
from hostwise._settings.values import import_object
from hostwise._state.jobs import Job
from hostwise._state.state import State

log = logging.getLogger("hostwise")

CRASHES_THAT_QUARANTINE = 3
_SLICE = 2.0  # then other partitions get their turn
_CLAIM_MARGIN = 10.0
_STANDARD_ERROR = 2


def load_handler(name: str, settings: Settings) -> Callable[[Page], object]:
    """Import a function or a Celery task, and bind `options.<name>` if it has a parameter for them."""
    setting, path = f"handlers.{name}", settings.handlers[name]
    target = import_object(path, setting)
    is_task = hasattr(target, "apply_async")
    function = target.run if is_task else target
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise UsageError(f"{setting}: {path} must be a plain function, not a coroutine or a generator")
    signature = inspect.signature(function)
    names = list(signature.parameters)
    required = [
        p.name for p in signature.parameters.values() if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD
    ]
    parameter = "options" if "options" in names[1:] else next(iter(required[1:]), None)
    keywords = {parameter: settings.options.get(name, {})} if parameter else {}
    try:
        signature.bind(None, **keywords)
    except TypeError:
        raise UsageError(f"{setting}: {path} must take (page) or (page, options)") from None
    if is_task:
        # Run in place, with the task's own hooks: sending it would put the body on a broker.
        return lambda page: target.apply((page,), keywords, throw=False).maybe_throw()
    return lambda page: target(page, **keywords)


class HandlerStage:
    def __init__(self, name: str, settings: Settings, state: State) -> None:
        self._name, self._settings, self._state = name, settings, state
        self._handler = load_handler(name, settings)
        self._policy = StagePolicy(name, settings.policy_of(name))
        self._timeout = settings.timeout_of(name)
        self._admission, self._scrub = Admission(state, settings), Scrubber(settings)

    def take_turn(self, partition: int, generation: int, token: str, is_stopping: Callable[[], bool]) -> str:
        """Work through one partition's due jobs for a while. Return what was done, in words."""
        ends_at, done = time.monotonic() + _SLICE, Counter[str]()
        claim = partial(self._state.jobs.claim, self._name, partition, token, self._timeout + _CLAIM_MARGIN)
        while time.monotonic() < ends_at and not is_stopping() and (job := claim(None if done else generation)):
            done[self._run(job)] += 1
        return ", ".join(f"{count} {what}" for what, count in done.items()) or "nothing to do"

    def _run(self, job: Job) -> str:
        jobs = self._state.jobs
        if job.crashes and not jobs.begin_solitude(job, self._timeout + _CLAIM_MARGIN):
            jobs.put_back(job, wait=0.5)
            return "waiting to run alone"
        try:
            spec = self._state.crawls.by_id(job.crawl_id)
            result = self._state.results.at(job.crawl_id, job.partition, job.position)
            if spec is None or result is None:
                jobs.finish(job)
                return "dropped with their crawl"
            return self._handle(job, CrawlRules(spec), *result)
        finally:
            if job.crashes:
                jobs.end_solitude(self._name, job.token)

    def _handle(self, job: Job, crawl: CrawlRules, entry: Entry, verdict: Verdict) -> str:
        if job.crashes:
            reason = f"it hung or killed the process of handler {self._name}, {job.crashes} times"
            if job.crashes >= CRASHES_THAT_QUARANTINE:
                log.error("%s is quarantined: %s", entry.url, reason)
                self._state.marks.quarantine(entry, reason, self._settings.quarantine.ttl)
                self._give_up(job, entry, reason)
                return "quarantined"
        try:
            with _exit_after(self._timeout):
                self._handler(self._page(crawl, entry, verdict))
        except Exception as error:
            return self._failed(job, entry, error)
        self._state.jobs.finish(job)
        return "handled"

    def _failed(self, job: Job, entry: Entry, error: Exception) -> str:
        state, reason = self._state, self._scrub.describe(error)
        log.warning("handler %s failed on %s", self._name, entry.url, exc_info=error)
        state.marks.strike(entry, f"handler {self._name}: {reason}", self._settings.quarantine)
        match self._policy.after_failure(error, job.retry, state.now()):
            case Retry(wait, retry):
                state.jobs.put_back(job, wait, retry)
                return "to be retried"
            case CarryOn():
                self._give_up(job, entry, reason)
                return "failed"
            case Halt():
                state.failures.halt(job.crawl_id, StageFailure.of(self._name, entry, reason, state.now(), job.position))
                state.jobs.put_back(job)
                return "halted"

    def _give_up(self, job: Job, entry: Entry, reason: str) -> None:
        failure = StageFailure.of(self._name, entry, reason, self._state.now(), job.position)
        self._state.failures.add(job.crawl_id, failure)
        self._state.jobs.finish(job)

    def _page(self, crawl: CrawlRules, entry: Entry, verdict: Verdict) -> Page:
        assert verdict.warc and verdict.status and verdict.at
        headers, body = read_stored(self._state.roots, verdict.warc)
        return Page(
            url=entry.url,
            status=verdict.status,
            headers=CaseInsensitiveDict(headers),
            body=body,
            meta=json.loads(entry.meta) if entry.meta else {},
            depth=entry.depth,
            parent=entry.parent,
            crawl=crawl.spec.name,
            fetched_at=datetime.fromtimestamp(verdict.at, UTC),
            _take_in=lambda items: take_in(self._admission, crawl, items, "caller"),
        )


@contextmanager
def _exit_after(seconds: float) -> Iterator[None]:
    """A hang becomes a death, with a traceback. The watchdog is a C thread, so it needs no GIL."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=_STANDARD_ERROR)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
