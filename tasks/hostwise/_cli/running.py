"""Follows a crawl to its end, and says how it went."""

import contextlib
import re
import sys
import time
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from pathlib import Path

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._api import unfollowed
from hostwise._api.crawl import Crawl
from hostwise._api.last_runs import RESULTS_FILE
from hostwise._api.service import Service
from hostwise._api.wording import counted
from hostwise._cli.output import halt_lines, outcomes_line, say, tell
from hostwise._cli.progress import ProgressDisplay
from hostwise._errors import StorageError
from hostwise._model.reports import Status, clock_time
from hostwise._settings.units import describe_duration

_OUTAGE_PATIENCE = 60.0
_RESULTS_READ_FOR_HINTS = 1000
_EXPLAINED = ("refused", "denied", "disallowed", "gave_up", "fetched")
_LOST_RETURN = re.compile(r'handler \S+ returned a \w+, which is [^"\n]+')


class Exit(IntEnum):
    DONE = 0
    FAILURE = 1
    USAGE = 2
    TOO_FAR = 3
    HALTED = 4
    INTERRUPTED = 130


def run_to_end(service: Service, crawl: Crawl, max_wait: float) -> Exit:
    deployment, started = service.deployment, time.monotonic()
    log = deployment.out / "hostwise.log"
    logged_before = log.stat().st_size if log.exists() else 0
    try:
        with ProgressDisplay(service) as progress:
            exit, message = _Follower(service, crawl, max_wait).follow(progress)
    except KeyboardInterrupt:
        exit, message = Exit.INTERRUPTED, "Interrupted. The same command resumes."
        tell("Stopping: finishing the requests in flight.")
    deployment.stop_programs()

    status, results = crawl.status(), deployment.out / RESULTS_FILE
    if exit is Exit.INTERRUPTED and status.state == "paused":
        message = "Interrupted. The crawl is paused; `hostwise resume` goes on."
    say(f"{counted(status.done, 'URL')} in {time.monotonic() - started:.1f}s: {outcomes_line(status)}.")
    if status.waiting:
        say(f"{counted(status.waiting, 'URL')} still waiting.")
    if status.failures:
        say(f"{counted(status.failures, 'failure')} can be replayed: see `hostwise failures`.")
    say(*_hints(crawl, status), *unfollowed.about_crawl(service.state, crawl.runs.spec()))
    tell(*_lost_returns(log, logged_before), *halt_lines(status), *([message] if message else ()))
    try:
        crawl.export(results)
    except StorageError as error:
        if exit is not Exit.HALTED:
            raise
        tell(f"hostwise: {error}")  # a full disk is why `store` halted, and status 4 says what to do
    else:
        say(f"Results: {results}", f"WARC files: {deployment.state.roots.own.location}/warc")
    return exit


def print_changes(service: Service, crawl: Crawl, cursor: str | None) -> Exit:
    """Until it is stopped, or a stage halts."""
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            # A fleet's Redis may be restarting. Nothing will restart an embedded one.
            with contextlib.suppress(*(() if service.deployment.server else REDIS_ERRORS)):
                crawl.deployment.check()
                status = crawl.runs.poll(crawl.name)
                for change in crawl.changes(after=cursor):
                    say(f"{clock_time(change.at)}  {change.kind:7}  {change.result.url}")
                    cursor = change.cursor
                sys.stdout.flush()
                if status.halts:
                    tell(*halt_lines(status))
                    return Exit.HALTED
            time.sleep(0.5)
    return Exit.DONE


def _lost_returns(log: Path, start: int) -> list[str]:
    """Nobody reads the log of a crawl that went well, so its warnings of lost items are repeated on the screen."""
    with contextlib.suppress(OSError), log.open(errors="replace") as lines:
        lines.seek(start)
        return sorted({f"warning: {found[0]}" for line in lines if (found := _LOST_RETURN.search(line))})
    return []


def _hints(crawl: Crawl, status: Status) -> list[str]:
    """When little or nothing was fetched, or a page was not read in full, the reason should be on the screen."""
    if status.done > _RESULTS_READ_FOR_HINTS:
        return []
    has_pages = "fetched" in status.outcomes or "not_modified" in status.outcomes
    examples: dict[object, str] = {}
    for result in crawl.results():
        if result.reason and (not has_pages or result.outcome in _EXPLAINED):
            examples.setdefault(result.outcome, f"  {result.url} {result.outcome}: {result.reason}")
    return list(examples.values())


class _Follower:
    def __init__(self, service: Service, crawl: Crawl, max_wait: float) -> None:
        self._service, self._state, self._crawl, self._max_wait = service, service.state, crawl, max_wait
        self._is_embedded = service.deployment.server is not None
        self._last_change = (time.monotonic(), -1, -1, "")
        self._look_ahead_at = 0.0

    def follow(self, progress: ProgressDisplay) -> tuple[Exit, str]:
        started = answered_at = time.monotonic()
        while True:
            try:
                self._crawl.deployment.check()
                status = self._crawl.runs.poll(self._crawl.name)
                if status.state == "finished":
                    return Exit.DONE, ""
                if status.halts:
                    return Exit.HALTED, ""
                progress.show(status)
                if message := self._too_far(status):
                    return Exit.TOO_FAR, message
                if message := self._lacks_a_handler(status):
                    return Exit.USAGE, message
                answered_at = time.monotonic()
            except REDIS_ERRORS:
                # A fleet's Redis may be restarting. Nothing will restart an embedded one.
                if self._is_embedded or time.monotonic() > answered_at + _OUTAGE_PATIENCE:
                    raise
            # A short crawl should end promptly, and a long one should not pay for being watched.
            time.sleep(min(0.05 + (time.monotonic() - started) / 20, 0.5))

    def _lacks_a_handler(self, status: Status) -> str | None:
        if not status.handling or status.waiting or time.monotonic() <= self._last_change[0] + 1:
            return None
        from hostwise._handlers.removed import removed_handlers

        if removed := removed_handlers(self._state, self._service.deployment.settings, self._crawl.id):
            return (
                f"Pages wait for handler {removed[0]}, which the settings no longer have. "
                "Put it back, or move them to the failures with `hostwise resume --skip`."
            )
        return None

    def _too_far(self, status: Status) -> str | None:
        now = time.monotonic()
        if self._last_change[1:] != (status.done, status.handling, status.state):
            self._last_change = (now, status.done, status.handling, status.state)
        still_for = now - self._last_change[0]
        if still_for < 1 or now < self._look_ahead_at:
            return None

        id, state = self._crawl.id, self._state
        closes_at = state.crawls.counts(id).closes_at
        if status.waiting and closes_at and closes_at - state.now() <= self._max_wait:
            return None
        if status.state == "paused":
            return "The crawl is paused; `hostwise resume` goes on." if still_for > self._max_wait else None
        work, job = state.frontier.earliest_work(id, self._max_wait), None
        if status.handling:
            from hostwise._handlers.jobs import Jobs

            job = Jobs(state).earliest(id)
        self._look_ahead_at = time.monotonic() + max(1.0, 20 * (time.monotonic() - now))
        wait, what = min(
            [*([work] if work else ()), *([(job, "a handler")] if job is not None else ())], default=(0, "")
        )
        if wait <= self._max_wait:
            return None
        when = clock_time(datetime.now(UTC) + timedelta(seconds=wait + 1))
        cause = self._service.hosts.one(what).pause_reason if work and what == work[1] else None
        what += f" ({cause})" if cause else ""
        return (
            f"The next work, for {what}, is {describe_duration(wait)} away, beyond --max-wait. "
            f"Resume with the same command after {when}."
        )
