"""A named crawl: put URLs in, steer it, and read what came of them."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from hostwise._api import last_runs
from hostwise._api.arguments import (
    DurationLike,
    ManyNamed,
    Named,
    Outcomes,
    outcomes_of,
    request_of,
    requests_of,
    seconds_of,
)
from hostwise._api.hosts import HostService
from hostwise._api.why import explain
from hostwise._archive.reader import StoredResponse
from hostwise._core.frontier import requeue
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.intake import take_in
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.frontier.runs import Runs
from hostwise._core.page import Page
from hostwise._core.state.crawls import Spec
from hostwise._core.state.frontier import Sender
from hostwise._core.state.leases import end_without_lease
from hostwise._core.state.results import Stored
from hostwise._errors import HostwiseError, StageHalted, UsageError
from hostwise._export.bodies import open_body
from hostwise._export.rows import export_rows
from hostwise._export.service import Exporter, Format
from hostwise._export.targets import Target
from hostwise._handlers.items import ItemStore
from hostwise._handlers.names import check_handlers, check_stage, removed_handlers, skip_pages_of
from hostwise._handlers.stored import StoredPages
from hostwise._model.credentials import Credentials
from hostwise._model.receipt import Receipt, Rejection
from hostwise._model.records import Entry, Keyed, Ref, Verdict
from hostwise._model.reports import Explanation, Failure, Result, Status, to_failure, to_result
from hostwise._render.renderings import Rendering
from hostwise._settings.model import TURN_STAGES
from hostwise._settings.per_host import normalize_host
from hostwise._watch import watchlist
from hostwise._watch.changes import Change, read_changes
from hostwise._watch.visits import queue_due
from hostwise._web.urls import host_of
from hostwise._worker.deployment import Deployment


class CrawlService:
    """`hostwise.Crawl` documents the methods that it shares with this."""

    def __init__(self, deployment: Deployment, hosts: HostService, spec: Spec) -> None:
        self.name, self.id = spec.name, spec.id
        self.deployment, self.state, self._hosts = deployment, deployment.state, hosts
        self.runs = Runs(deployment.state, deployment.settings, spec.id)

    def take_in(self, items: Iterable[Entry | Rejection], sender: Sender = "caller") -> Receipt:
        self.runs.before_adding_work()
        receipt = take_in(Admission(self.state, self.deployment.settings), CrawlRules(self.runs.spec()), items, sender)
        self.state.database.await_replicas()
        return receipt

    def authorize(self, origin: str, credentials: Credentials | None) -> None:
        state, spec = self.state, self.runs.spec()
        had_any = state.sessions.authorize(self.id, origin, credentials)
        if credentials:
            state.sessions.name_origins(self.id, [origin])
        if credentials or had_any:
            state.crawls.amend(spec, authorized_at=state.now())
        if had_any:
            self.deployment.forget_history()

    def wait(self, timeout: DurationLike | None) -> Status:
        ends_at = time.monotonic() + (float("inf") if timeout is None else seconds_of(timeout, "timeout"))
        while (status := self.poll()).state != "finished":
            if status.halts:
                halt = status.halts[0]
                raise StageHalted(f"stage {halt.stage} halted on {halt.url}: {halt.error}")
            if time.monotonic() >= ends_at:
                raise TimeoutError(
                    f"crawl {self.name} has {status.waiting} URLs and {status.handling} handler runs to go"
                )
            time.sleep(0.1)
        return status

    def poll(self) -> Status:
        """The status, after the chores that must not depend on a worker being there."""
        self.deployment.check()
        if self.id in self.state.crawls.closed():
            self.state.frontier.expire(self.id)
        status = self.status()
        return self.status() if status.state == "finished" and queue_due(self.state, self.id) else status

    def status(self) -> Status:
        crawls, failures = self.state.crawls, self.state.failures
        counts = crawls.counts(self.id)
        is_finished = not counts.waiting and not counts.jobs
        if is_finished:
            # Partitions are read one after another, and a link may have moved to one that was already read.
            logged, counts = counts.logged, crawls.counts(self.id)
            is_finished = not counts.waiting and not counts.jobs and counts.logged == logged
            self.runs.spec()
        halts = [to_failure(halt) for halt in failures.halts(self.id)]
        is_fetching = counts.waiting and not counts.is_paused and not any(h.stage in TURN_STAGES for h in halts)
        rate = self.state.meters.rate(self.id) if is_fetching else None
        return Status(
            name=self.name,
            state="finished" if is_finished else "halted" if halts else "paused" if counts.is_paused else "running",
            waiting=counts.waiting,
            done=sum(counts.outcomes.values()),
            handling=counts.jobs,
            outcomes=counts.outcomes,
            halts=halts,
            failures=failures.count(self.id),
            rate=rate,
            time_left=counts.waiting / rate if rate else None,
            watched=self.state.watches.count(self.id) if self.state.watches.is_in_use() else 0,
            is_paused=counts.is_paused,
            is_cancelled=counts.is_cancelled,
            trouble=self.state.trouble.current() if is_fetching else [],
        )

    def warning_if_empty(self) -> str | None:
        """Opening a crawl creates it, so a mistyped name gives one that is finished at once."""
        counts = self.state.crawls.counts(self.id)
        return (
            None if counts.waiting or counts.logged else f"crawl {self.name!r} has never had a URL: is that its name?"
        )

    def stored(self, outcome: Outcomes = None, host: str | None = None) -> Iterator[Stored]:
        outcomes = outcomes_of(outcome)
        results = self.state.results.stream(self.id, host and normalize_host(host))
        return (stored for stored in results if stored[1].outcome in outcomes) if outcomes else results

    def results(self, outcome: Outcomes = None, host: str | None = None) -> Iterator[Result]:
        return (to_result(*stored) for stored in self.stored(outcome, host))

    def result(self, named: Named) -> Result | None:
        stored = self.state.results.find(self.id, self._as_stored(request_of(named)))
        return to_result(*stored) if stored else None

    def response(self, named: Named) -> StoredResponse:
        """The stored answer at the end of a request's redirects."""
        request, stored = self._end_of_redirects(named)
        if stored is None or (response := open_body(self.state.roots, *stored)) is None:
            raise HostwiseError(f"no body is stored: {self._explain(request).lines[0]}")
        return response

    def rendered(self, named: Named) -> bytes | None:
        rendering = self._rendering(named)
        return self.state.renderings.document(rendering) if rendering and rendering.document else None

    def screenshot(self, named: Named) -> bytes | None:
        rendering = self._rendering(named)
        return self.state.renderings.screenshot(rendering) if rendering else None

    def why(self, named: Named) -> Explanation:
        return self._explain(self._as_stored(request_of(named)))

    def export(
        self,
        to: Target,
        format: Format = "jsonl",
        *,
        outcome: Outcomes = None,
        host: str | None = None,
        linked_from: bool = False,
        items: bool = False,
    ) -> int:
        if items and (outcome or linked_from):
            raise UsageError("items have no outcome and no linking pages: filter them by host only")
        if items:
            return export_rows(self.items(host=host), to, format)
        name = host and normalize_host(host)
        exporter = Exporter(self.state, self.runs.spec(), outcomes=outcomes_of(outcome), host=name)
        return exporter.write(to, format, linked_from=linked_from)

    def items(self, handler: str | None = None, host: str | None = None) -> Iterator[dict[str, Any]]:
        check_handlers(self.deployment, filter(None, [handler]))
        return ItemStore(self.state).read(self.id, handler=handler, host=host and normalize_host(host))

    def pages(self, host: str | None = None) -> Iterator[Page]:
        pages = StoredPages(self.state, self.deployment.settings)
        return pages.stream(CrawlRules(self.runs.spec()), host and normalize_host(host))

    def reprocess(self, stage: str | None = None) -> int:
        self.runs.before_adding_work()
        return StoredPages(self.state, self.deployment.settings).reprocess(CrawlRules(self.runs.spec()), stage)

    def pause(self) -> None:
        self.state.crawls.set_flags(self.id, {"paused": 1})

    def resume(self, *, skip: bool = False) -> None:
        """Clearing a halt does not undo a cancellation too: that takes another call."""
        was_held_up = self.clear_halts(skip=skip)
        self.unpause()
        if not (was_held_up and self.state.crawls.counts(self.id).is_cancelled):
            self.reopen()

    def unpause(self) -> None:
        self.state.crawls.set_flags(self.id, {"paused": ""})
        self.state.frontier.reschedule_crawl(self.id)

    def reopen(self) -> None:
        """Queue again what a cancellation or a time limit ended."""
        if self.runs.is_closed():
            self.runs.begin()

    def clear_halts(self, *, skip: bool) -> bool:
        """Return whether a stage was held up."""
        state, halts = self.state, self.state.failures.halts(self.id)
        for handler in (removed := removed_handlers(self.deployment, self.id) if skip else []):
            skip_pages_of(state, self.id, handler)
        for halt in halts:
            if skip:
                state.failures.add(self.id, halt)
                if halt.position is not None:
                    state.jobs.edit(self.id, halt.stage, host_of(halt.url), halt.position, "remove")
                elif entry := state.frontier.waiting_entry(self.id, host_of(halt.url), halt.id):
                    verdict = Verdict("gave_up", f"skipped after it halted stage {halt.stage}")
                    end_without_lease(state.database, self.id, entry, verdict)
            state.failures.lift_halt(self.id, halt.stage)
        if halts:
            state.frontier.reschedule_crawl(self.id)
        return bool(halts or removed)

    def cancel(self) -> None:
        self.state.crawls.close_after(self.id, 0, "the crawl was cancelled")
        self.state.frontier.expire(self.id)
        self.deployment.tickets.deliver()

    def delete(self) -> None:
        if server := self.deployment.server:
            last_runs.forget(server.folder, self.name)
        state, spec = self.state, self.runs.spec()
        state.crawls.disown(spec)
        state.frontier.expire(self.id)
        state.sessions.erase(self.id)
        state.crawls.erase(spec)
        ItemStore(state).delete(self.id)
        state.renderings.delete(self.id)
        self.deployment.tickets.deliver()
        state.roots.delete_files(self.id, "results")
        self.deployment.forget_history()

    def retry(self, named: ManyNamed = (), outcome: Outcomes = None, host: str | None = None) -> int:
        wanted, outcomes = requests_of(named), outcomes_of(outcome)
        if not (wanted or outcomes or host):
            raise UsageError("say what to retry: an outcome, a host, or URLs")
        if not wanted:
            chosen = (stored for stored in self.stored(outcomes, host) if requeue.is_for_bulk_retry(*stored))
            return self.runs.requeue(requeue.for_retry(chosen))
        name = host and normalize_host(host)
        return self._retry([self._as_stored(one) for one in wanted if name in (None, host_of(one.url))], outcomes)

    def refresh(
        self, named: ManyNamed | None = None, host: str | None = None, older_than: DurationLike | None = None
    ) -> int:
        requests = None if named is None else [self._as_stored(one) for one in requests_of(named)]
        age = None if older_than is None else seconds_of(older_than, "older_than")
        return self.runs.refresh(requests, host and normalize_host(host), age)

    def watch(self, items: Iterable[Entry | Rejection], every: watchlist.Every) -> Receipt:
        return watchlist.watch(self.state, self.deployment.settings, self.id, items, every)

    def unwatch(self, named: ManyNamed) -> int:
        return watchlist.unwatch(self.state, self.id, map(self._as_stored, requests_of(named)))

    def changes(self, after: str | None = None) -> Iterator[Change]:
        return read_changes(self.state, self.runs.spec().id, after)

    def latest_cursor(self) -> str | None:
        last = deque(self.changes(), maxlen=1)
        return last[0].cursor if last else None

    def failures(self, stage: str | None = None) -> Iterator[Failure]:
        check_stage(self.deployment, stage)
        return map(to_failure, self.state.failures.all(self.id, stage))

    def replay(self, stage: str | None = None) -> int:
        check_stage(self.deployment, stage)
        self.runs.before_adding_work()
        state, replayed, to_fetch = self.state, 0, []
        for failure in list(state.failures.all(self.id, stage)):
            if failure.position is None:
                to_fetch.append(failure)
            else:
                state.failures.remove(self.id, failure.stage, [failure])
                state.jobs.edit(self.id, failure.stage, host_of(failure.url), failure.position, "add")
                replayed += 1
        stored = state.results.find_each(self.id, to_fetch).values()
        safe = [one for one in stored if not requeue.may_have_had_effect(*one)]
        return replayed + (self.runs.requeue(requeue.for_retry(safe)) if safe else 0)

    def compact(self) -> int:
        moved = 0
        while count := self.state.results.archive(self.id, self.state.roots.own):
            moved += count
        ItemStore(self.state).prune(self.id)
        return moved

    def _retry(self, requests: Iterable[Keyed], outcomes: set[str]) -> int:
        found = []
        for request in requests:
            if (stored := self.state.results.find(self.id, request)) and (
                not outcomes or stored[1].outcome in outcomes
            ):
                if isinstance(request, Entry) and request.headers:  # under a `key`, they may be new
                    stored[0].headers = request.headers
                found.append(stored)
        return self.runs.requeue(requeue.for_retry(found))

    def _as_stored(self, request: Entry | Ref) -> Entry | Ref:
        """Without the parameters that the crawl strips. A redirect's target keeps them."""
        if isinstance(request, Ref):
            return request
        cleaned = CrawlRules(spec := self.runs.spec()).clean(request.url)
        if cleaned != request.url and not self.state.frontier.has_queued(self.id, [request])[0]:
            request = msgspec.structs.replace(request, url=cleaned)
        if spec.has_given_ids:
            self.state.frontier.restore_ids(self.id, [request])
        return request

    def _end_of_redirects(self, named: Named) -> tuple[Entry | Ref, Stored | None]:
        request, seen = self._as_stored(request_of(named)), set()
        while (stored := self.state.results.find(self.id, request)) and (target := stored[1].target):
            if request.id in seen:
                raise HostwiseError(f"no body is stored: {request.url} redirects in a loop")
            seen.add(request.id)
            request = target
        return request, stored

    def _rendering(self, named: Named) -> Rendering | None:
        stored = self._end_of_redirects(named)[1]
        return self.state.renderings.find(self.id, *stored) if stored else None

    def _explain(self, request: Entry | Ref) -> Explanation:
        return explain(self.state, self._hosts, self.runs.spec(), request, self.deployment.settings.render_stage)
