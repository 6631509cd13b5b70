"""A named crawl: put URLs in, steer it, and read what came of them."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, Literal

from hostwise._api.arguments import DurationLike, normal_url, normal_urls, outcomes_of, seconds_of
from hostwise._api.removed_handlers import removed_handlers, skip_pages_of
from hostwise._api.why import explain
from hostwise._errors import HostwiseError, StageHalted, StorageError, UsageError
from hostwise._export.files import FolderExport
from hostwise._export.rows import Row, replacing, with_linking_pages, write_rows
from hostwise._frontier import requeue
from hostwise._frontier.admission import Admission
from hostwise._frontier.entries import to_entries
from hostwise._frontier.intake import take_in
from hostwise._frontier.listed import listed_entries
from hostwise._frontier.rules import CrawlRules
from hostwise._frontier.runs import Runs
from hostwise._handlers.page import read_stored
from hostwise._model.receipt import Receipt, Rejection
from hostwise._model.records import Entry, Location, Role, Verdict, stored_copy
from hostwise._model.reports import Explanation, Failure, Result, Status, to_failure, to_result
from hostwise._runtime.deployment import Deployment
from hostwise._settings.per_host import PerHost, normalize_host
from hostwise._state.crawls import Spec
from hostwise._state.frontier import Sender
from hostwise._state.leases import end_without_lease
from hostwise._state.results import Stored
from hostwise._web.urls import host_of

Outcomes = Iterable[str] | str | None


class Crawl:
    """Get one from `Crawler.crawl`."""

    def __init__(self, deployment: Deployment, spec: Spec) -> None:
        self.name = spec.name
        self._deployment, self._state, self._id = deployment, deployment.state, spec.id
        self._runs = Runs(deployment.state, deployment.settings, spec.id)

    def __repr__(self) -> str:
        return f"<Crawl {self.name}>"

    def enqueue(self, urls: Iterable[str], *, priority: int = 0, meta: Mapping[str, Any] | None = None) -> Receipt:
        """Add URLs from any iterable. Within a host, a higher priority goes first."""
        return self._take_in(to_entries(urls, priority=priority, meta=meta))

    def enqueue_file(
        self,
        path: str | os.PathLike[str],
        *,
        column: str | None = None,
        priority: int = 0,
        meta: Mapping[str, Any] | None = None,
    ) -> Receipt:
        """Add the URLs in a text, CSV, TSV or JSON Lines file. "-" is standard input."""
        return self._take_in(listed_entries(os.fspath(path), column=column, priority=priority, meta=meta))

    def enqueue_sitemaps(self, urls: Iterable[str], *, priority: int = 0) -> Receipt:
        """Add sitemaps or feeds. The pages that they list are crawled as seeds are."""
        return self._take_in(to_entries(urls, priority=priority, role=Role.SITEMAP))

    def wait(self, timeout: DurationLike | None = None) -> Status:
        """Return when every URL has an outcome and the handlers are through. Raise `TimeoutError` or `StageHalted`."""
        ends_at = time.monotonic() + (float("inf") if timeout is None else seconds_of(timeout, "timeout"))
        while (status := self._poll()).state != "finished":
            if status.halts:
                halt = status.halts[0]
                raise StageHalted(f"stage {halt.stage} halted on {halt.url}: {halt.error}")
            if time.monotonic() >= ends_at:
                raise TimeoutError(
                    f"crawl {self.name} has {status.waiting} URLs and {status.handling} handler runs to go"
                )
            time.sleep(0.1)
        return status

    def status(self) -> Status:
        crawls, failures = self._state.crawls, self._state.failures
        counts = crawls.counts(self._id)
        is_finished = not counts.waiting and not counts.jobs
        if is_finished:
            # Partitions are read one after another, and a link may have moved to one that was already read.
            logged, counts = counts.logged, crawls.counts(self._id)
            is_finished = not counts.waiting and not counts.jobs and counts.logged == logged
            self._runs.spec()
        halts = [to_failure(halt) for halt in failures.halts(self._id)]
        return Status(
            name=self.name,
            state="finished" if is_finished else "halted" if halts else "paused" if counts.is_paused else "running",
            waiting=counts.waiting,
            done=sum(counts.outcomes.values()),
            handling=counts.jobs,
            outcomes=counts.outcomes,
            halts=halts,
            failures=failures.count(self._id),
        )

    def results(self, *, outcome: Outcomes = None, host: str | None = None) -> Iterator[Result]:
        """Stream the result of every URL that has one, in no set order."""
        return (to_result(*stored) for stored in self._stored(outcome, host))

    def result(self, url: str) -> Result | None:
        stored = self._state.results.find(self._id, Entry(self._as_stored(url)))
        return to_result(*stored) if stored else None

    def body(self, url: str) -> bytes:
        """The stored body, decompressed. A redirect leads on to its target's."""
        url, seen = self._as_stored(url), set()
        while (stored := self._state.results.find(self._id, Entry(url))) and stored[1].redirect_to and url not in seen:
            seen.add(url)
            url = stored[1].redirect_to
        if url in seen:
            raise HostwiseError(f"no body is stored: {url} redirects in a loop")
        if stored is None or (location := _body_location(*stored)) is None:
            raise HostwiseError(f"no body is stored: {self.why(url).lines[0]}")
        return read_stored(self._state.roots, location)[1]

    def why(self, url: str) -> Explanation:
        return explain(self._state, PerHost(self._deployment.settings), self._runs.spec(), self._as_stored(url))

    def export(
        self,
        to: str | os.PathLike[str] | IO[bytes],
        *,
        format: Literal["jsonl", "csv", "files"] = "jsonl",
        outcome: Outcomes = None,
        host: str | None = None,
        linked_from: bool = False,
    ) -> int:
        """Write results to a file or a binary stream, or the pages to a folder. Return how many."""
        if format not in ("jsonl", "csv", "files"):
            raise UsageError(f"no format is called {format!r}; there are: jsonl, csv, files")
        if format == "files":
            if not isinstance(to, str | os.PathLike):
                raise UsageError("the format `files` needs a folder to write to (--to)")
            return self._export_files(Path(to), self._stored(outcome or requeue.WITH_PAGE, host))
        results = self.results(outcome=outcome, host=host)
        rows: Iterable[Row] = results
        if linked_from:
            rows = with_linking_pages(results, self._stored(), has_all_links=CrawlRules(self._runs.spec()).keeps_links)
        with replacing(Path(to)) if isinstance(to, str | os.PathLike) else contextlib.nullcontext(to) as stream:
            return write_rows(rows, stream, format, has_linking_pages=linked_from)

    def pause(self) -> None:
        self._state.crawls.set_flags(self._id, {"paused": 1})

    def resume(self, *, skip: bool = False) -> None:
        """Go on after a pause, a halt, a time limit or a cancellation.

        `skip` moves the records that halted stages to the failures, and so the pages that wait for a removed handler.
        """
        state = self._state
        for handler in removed_handlers(self._deployment, self._id) if skip else ():
            skip_pages_of(state, self._id, handler)
        for halt in state.failures.halts(self._id):
            if skip:
                state.failures.add(self._id, halt)
                if halt.position is not None:
                    state.jobs.edit(self._id, halt.stage, host_of(halt.url), halt.position, "remove")
                elif entry := state.frontier.waiting_entry(self._id, host_of(halt.url), halt.id):
                    verdict = Verdict("gave_up", f"skipped after it halted stage {halt.stage}")
                    end_without_lease(state.database, self._id, entry, verdict)
            state.failures.lift_halt(self._id, halt.stage)
        state.crawls.set_flags(self._id, {"paused": ""})
        if self._runs.is_closed():
            self._runs.begin()
        state.frontier.reschedule_crawl(self._id)

    def cancel(self) -> None:
        """End every waiting URL as `expired`. Requests in flight still get their outcome."""
        self._state.crawls.close_after(self._id, 0, "the crawl was cancelled")
        self._state.frontier.expire(self._id)

    def delete(self) -> None:
        """Forget the crawl and its results. WARC files, dead marks and what was learned of hosts stay."""
        state, spec = self._state, self._runs.spec()
        files = state.results.files(self._id)
        state.crawls.disown(spec)
        state.frontier.expire(self._id)
        state.crawls.erase(spec)
        for blobs in state.roots.all() if files else ():
            with contextlib.suppress(StorageError):
                for name in files:
                    blobs.delete(name)

    def retry(self, *, outcome: Outcomes = None, host: str | None = None, urls: Iterable[str] = ()) -> int:
        """Queue finished URLs again: those that match all the given filters. Return how many.

        A URL that the crawl's scope, budgets or trap rules kept out is queued only if it is named.
        """
        wanted, outcomes = normal_urls(urls), outcomes_of(outcome)
        if not (wanted or outcomes or host):
            raise UsageError("say what to retry: an outcome, a host, or URLs")
        if wanted:
            name = host and normalize_host(host)
            found = (self._state.results.find(self._id, Entry(url)) for url in wanted if name in (None, host_of(url)))
            results: Iterable[Stored] = (r for r in found if r and (not outcomes or r[1].outcome in outcomes))
        else:
            results = (r for r in self._stored(outcomes, host) if not requeue.is_barred(r[1]))
        return self._runs.requeue(requeue.for_retry(results))

    def refresh(self) -> int:
        """Queue the crawl's URLs again, with validators, or go on with a refresh cut short. Return how many."""
        return self._runs.refresh()

    def failures(self, *, stage: str | None = None) -> Iterator[Failure]:
        """The records that a stage failed on and carried on past."""
        return map(to_failure, self._state.failures.all(self._id, stage))

    def replay(self, *, stage: str | None = None) -> int:
        """Give failed records to their stage again. Return how many."""
        state, replayed, to_fetch = self._state, 0, []
        for failure in list(state.failures.all(self._id, stage)):
            if failure.position is None:
                to_fetch.append(failure.url)
            else:
                state.failures.remove(self._id, failure.stage, [failure])
                state.jobs.edit(self._id, failure.stage, host_of(failure.url), failure.position, "add")
                replayed += 1
        return replayed + (self.retry(urls=to_fetch) if to_fetch else 0)

    def compact(self) -> int:
        """Move the finished results from Redis to files beside the WARC files. Return how many."""
        moved = 0
        while count := self._state.results.archive(self._id, self._state.roots.own):
            moved += count
        return moved

    def _as_stored(self, url: str) -> str:
        url = normal_url(url)
        cleaned = CrawlRules(self._runs.spec()).clean(url)
        # A redirect's target keeps its parameters.
        return url if cleaned == url or self._state.frontier.has_queued(self._id, [Entry(url)])[0] else cleaned

    def _take_in(self, items: Iterable[Entry | Rejection], sender: Sender = "caller") -> Receipt:
        self._runs.note_end_of_refresh()
        return take_in(Admission(self._state, self._deployment.settings), CrawlRules(self._runs.spec()), items, sender)

    def _stored(self, outcome: Outcomes = None, host: str | None = None) -> Iterator[Stored]:
        outcomes = outcomes_of(outcome)
        results = self._state.results.stream(self._id, host and normalize_host(host))
        return (stored for stored in results if stored[1].outcome in outcomes) if outcomes else results

    def _poll(self) -> Status:
        """The status, after the chores that must not depend on a worker being there."""
        self._deployment.check()
        if self._id in self._state.crawls.closed():
            self._state.frontier.expire(self._id)
        return self.status()

    def _export_files(self, folder: Path, results: Iterable[Stored]) -> int:
        export, written = FolderExport(folder), 0
        for entry, verdict in results:
            if location := _body_location(entry, verdict):
                export.write(entry.url, verdict.content_type, read_stored(self._state.roots, location)[1])
                written += 1
        return written


def _body_location(entry: Entry, verdict: Verdict) -> Location | None:
    """A revisit record has no body, and nor has a refresh that failed: the earlier record does."""
    if verdict.warc and verdict.outcome != "not_modified":
        return verdict.warc
    copy = stored_copy(entry, verdict)
    return copy.body if copy else None
