"""A named crawl, as its users see it."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from typing import IO, TYPE_CHECKING, Any

from hostwise._api import last_runs, stages
from hostwise._api.arguments import (
    DEFAULT_MAX_AGE,
    DurationLike,
    ManyNamed,
    Named,
    Outcomes,
    max_age_of,
    optional_seconds,
    outcomes_of,
    request_of,
    requests_of,
    seconds_of,
)
from hostwise._api.hosts import HostService
from hostwise._api.lookup import Lookup
from hostwise._api.retrying import RetrySelection
from hostwise._archive.losses import Losses
from hostwise._core.frontier.authorizing import checked_credentials, checked_origin
from hostwise._core.frontier.entries import to_entries
from hostwise._core.frontier.listed import listed_entries
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.frontier.runs import Runs
from hostwise._core.state.archiver import Archiver
from hostwise._core.state.crawls import Spec
from hostwise._core.state.deleting import Deletions
from hostwise._core.state.rows import Stored
from hostwise._core.state.status import read_status
from hostwise._core.upkeep import expiry, stocktaking
from hostwise._errors import StageHalted, UsageError
from hostwise._export.rows import export_rows
from hostwise._export.service import Exporter, Format
from hostwise._model.receipt import Receipt
from hostwise._model.records import Keyed, Role
from hostwise._model.reports import Explanation, Failure, Result, Status, to_failure, to_result
from hostwise._model.request import Request
from hostwise._settings.per_host import normalize_host
from hostwise._worker.deployment import Deployment

# A method imports its feature's slice when it is called, so a crawl needs only the slices that it uses.
if TYPE_CHECKING:
    from celery.canvas import Signature

    from hostwise._core.page import Page
    from hostwise._tickets.callbacks import Signatures
    from hostwise._tickets.ticket import Ticket
    from hostwise._watch.changes import Change
    from hostwise._watch.watchlist import Every


class Crawl:
    """A named set of requests, with its options and results. Get one from `Crawler.crawl`.

    Where a method asks about a `url`, it also takes a `Request`, a `Result` (as JSON too), or a result's `id`.

    Attributes:
        meta: The option `meta`, as it was when the crawl was opened.
    """

    def __init__(self, deployment: Deployment, hosts: HostService, spec: Spec) -> None:
        self.name, self.id = spec.name, spec.id
        self.meta: dict[str, Any] = spec.options.get("meta", {})
        # For the command and the console. They are not documented, and may change.
        self.deployment, self.state = deployment, deployment.state
        self.runs = Runs(deployment.state, deployment.settings, spec.id)
        self.lookup = Lookup(deployment, hosts, spec.id)

    def __repr__(self) -> str:
        return f"<Crawl {self.name}>"

    def enqueue(
        self, urls: Iterable[str | Request] | Request, *, priority: int = 0, meta: Mapping[str, Any] | None = None
    ) -> Receipt:
        """Add URLs and requests from any iterable. Within a host, a higher priority goes first."""
        return self.runs.take_in(to_entries(urls, priority=priority, meta=meta))

    def enqueue_file(
        self,
        path: str | os.PathLike[str],
        *,
        column: str | None = None,
        encoding: str | None = None,
        priority: int = 0,
        meta: Mapping[str, Any] | None = None,
    ) -> Receipt:
        """Add the URLs or requests in a list: text, CSV, TSV, JSON Lines, a JSON array, .xlsx or Parquet.

        It may be packed, and "-" is standard input. `encoding` overrides the guess for text that is not Unicode.
        """
        return self.runs.take_in(
            listed_entries(os.fspath(path), column=column, encoding=encoding, priority=priority, meta=meta)
        )

    def enqueue_sitemaps(self, urls: Iterable[str | Request] | Request, *, priority: int = 0) -> Receipt:
        """Add sitemaps or feeds. The pages that they list are crawled as seeds are."""
        return self.runs.take_in(to_entries(urls, priority=priority, role=Role.SITEMAP))

    def authorize(
        self,
        origin: str,
        *,
        headers: Mapping[str, str] | None = None,
        cookies: Mapping[str, str] | None = None,
        login: str | None = None,
        secrets: Mapping[str, str] | None = None,
    ) -> None:
        """Give the crawl credentials for one origin, in the place of any that it had. With none, it forgets them.

        They go with the crawl's seeds, links and redirects at that origin, and nowhere else.

        Args:
            origin: A scheme, a host and maybe a port, such as `https://wiki.example.org`.
            headers: Sent with each request.
            cookies: Sent until the site replaces them.
            login: `module:function`, which the workers call as `login(session, secrets)`: first, and again whenever
                the session has expired.
            secrets: For `login`. They stay out of logs, results and archives.
        """
        origin, credentials = checked_origin(origin), checked_credentials(headers, cookies, login, secrets)
        had_any = self.state.sessions.authorize(self.id, origin, credentials)
        if credentials and self.runs.spec().crawl_options().trusted:
            self.state.sessions.name_origins(self.id, [origin])
        if credentials or had_any:
            self.state.crawls.amend(self.runs.spec(), authorized_at=self.state.now())
        if had_any:
            self.deployment.forget_history()

    def submit(
        self,
        url: str | Request,
        *,
        link: Signatures = None,
        link_error: Signatures = None,
        max_age: DurationLike | None = DEFAULT_MAX_AGE,
        priority: int = 0,
        meta: Mapping[str, Any] | None = None,
    ) -> Ticket:
        """Queue one request, and return a ticket for the result at the end of its redirects.

        Args:
            url: A URL or a `Request`. A malformed one ends as `refused`.
            link: A Celery signature that gets the result, as JSON, if there is a page.
            link_error: The same, for any other outcome.
            max_age: A stored page answers at once, unless it is older than this. `math.inf` takes any. A failure is
                never reused, and a POST is sent again unless this is `math.inf`.
            priority: Within a host, a higher one goes first.
            meta: Comes back with this ticket's result.
        """
        tickets, seconds = self.deployment.tickets, max_age_of(max_age)
        return tickets.submit(
            self.id, url, link=link, link_error=link_error, max_age=seconds, priority=priority, meta=meta
        )

    def ticket(self, id: str) -> Ticket:
        """Pick up a ticket by its id, in any process. An unknown or expired one is a `UsageError`."""
        return self.deployment.tickets.find(self.id, id)

    def signature(
        self, url: str | Request | None = None, *, max_age: DurationLike | None = DEFAULT_MAX_AGE
    ) -> Signature[Any]:
        """A request as a step of a chain, group or chord. Without a URL, it takes the one that the step before returns.

        The step returns the result as JSON, whatever its outcome, and holds no worker while it waits.
        """
        from hostwise._tickets.canvas import request_signature

        step: Signature[Any] = request_signature(self.deployment.app, self.id, url, max_age_of(max_age))
        return step

    def wait(self, timeout: DurationLike | None = None) -> Status:
        """Return when every URL has an outcome and the handlers are through. Raise `TimeoutError` or `StageHalted`."""
        ends_at = time.monotonic() + (float("inf") if timeout is None else seconds_of(timeout, "timeout"))
        while (status := self._poll()).state != "finished":
            for halt in status.halts:
                raise StageHalted(f"stage {halt.stage} halted on {halt.url}: {halt.error}")
            if time.monotonic() >= ends_at:
                raise TimeoutError(
                    f"crawl {self.name} has {status.waiting} URLs and {status.handling} handler runs to go"
                )
            time.sleep(0.1)
        self._warn_if_empty()
        return status

    def status(self) -> Status:
        """How far the crawl has come, and what holds it up."""
        return read_status(self.state, self.id, self.name)

    def results(
        self, *, outcome: Outcomes = None, host: str | None = None, pages_only: bool = False
    ) -> Iterator[Result]:
        """Stream the result of every request that has one, in no set order.

        `pages_only` leaves out sitemaps, requisites, links that were only checked, and a browser's requests.
        """
        return (to_result(*one) for one in self._stored(outcome, host) if not pages_only or one[0].role <= Role.LINK)

    def result(self, url: Named) -> Result | None:
        """One request's result. None while it waits, or if the crawl never had it."""
        stored = self.state.results.find(self.id, self.lookup.as_stored(request_of(url)))
        return to_result(*stored) if stored else None

    def body(self, url: Named) -> bytes:
        """The stored body, decompressed. A redirect leads on to its target's.

        A `Result` gives the version that its fetch found, or an error that says that it has expired.
        """
        return self.lookup.body(url)

    def page(self, url: Named) -> Page:
        """The same as a handler's `Page`, with `markdown` and `css`."""
        return self.lookup.page(url)

    def headers(self, url: Named) -> Mapping[str, str]:
        """The headers of the request's own answer, with lower-case names. A redirect is not followed."""
        return self.lookup.headers(url)

    def rendered(self, url: Named) -> str | None:
        """The page's HTML after its scripts had run. None if it was not rendered."""
        return found.html().decode() if (found := self.lookup.rendered(url)) else None

    def screenshot(self, url: Named) -> bytes | None:
        """The rendered page's picture, as a PNG file. None if none was taken."""
        return found.screenshot() if (found := self.lookup.rendered(url)) else None

    def why(self, url: Named) -> Explanation:
        """What happened to a request, or what it waits for. Print it, or read its `state`, `until` and `lines`."""
        return self.lookup.explain(self.lookup.as_stored(request_of(url)))

    def items(
        self, *, handler: str | None = None, host: str | None = None, url: Named | None = None, gone: bool = False
    ) -> Iterator[dict[str, Any]]:
        """Stream what the handlers have yielded, as dicts that also have `_url`, `_fetched_at` and `_handler`.

        With `url`, only what they made of that one page. The items of a page that is gone are left out. `gone` adds
        them, and gives every item `_gone`.
        """
        stages.check_handlers(self.deployment, filter(None, [handler]))
        request = None if url is None else self.lookup.as_stored(request_of(url))
        if request and (stored := self.state.results.find(self.id, request)) and stored[0].is_watched:
            request = self.lookup.follow(request, stored)[0]
        return self._items(handler, host and normalize_host(host), request=request, gone=gone)

    def pages(self, *, host: str | None = None) -> Iterator[Page]:
        """Stream the stored pages into this process, as handlers get them."""
        from hostwise._core.stored_pages import StoredPages

        pages = StoredPages(self.state, self.deployment.settings)
        return pages.stream(CrawlRules(self.runs.spec()), host and normalize_host(host))

    def reprocess(self, stage: str | None = None) -> int:
        """Give the stored pages to one handler again, or to all of the crawl's. Return how many pages.

        No request is sent for them, and their items are replaced. `wait` returns when they are through.
        """
        from hostwise._handlers.reprocessing import reprocess

        return reprocess(self.state, self.deployment.settings, CrawlRules(self.runs.spec()), stage)

    def export(
        self,
        to: str | os.PathLike[str] | IO[bytes],
        *,
        format: Format = "jsonl",
        outcome: Outcomes = None,
        host: str | None = None,
        linked_from: bool = False,
        items: bool = False,
        gone: bool = False,
    ) -> int:
        """Write the results, the pages or the items. Return how many.

        Args:
            to: A path or a binary stream. For `files` and `markdown`, a folder.
            format: `jsonl`, `csv` or `parquet` for results, `files` for the bodies, `markdown` for the text of the
                pages and PDFs, `wacz` for a web archive.
            outcome: Only these outcomes.
            host: Only this host.
            linked_from: Add the pages that link to each URL.
            items: Write the handlers' items in place of the results, as `jsonl`, `csv` or `parquet`.
            gone: Also the items of pages that are gone.
        """
        if items and (outcome or linked_from):
            raise UsageError("items have no outcome and no linking pages: filter them by host only")
        if gone and not items:
            raise UsageError("gone is for an export of items; results always say what has become of a page")
        if items:
            with Losses("files of items") as losses:  # the export is written before a loss is raised
                rows = self._items(handler=None, host=host and normalize_host(host), losses=losses, gone=gone)
                return export_rows(rows, to, format)
        exporter = Exporter(
            self.state, self.runs.spec(), outcomes=outcomes_of(outcome), host=host and normalize_host(host)
        )
        return exporter.write(to, format, linked_from=linked_from)

    def pause(self) -> None:
        """Start no more requests or handler runs, until `resume`."""
        self.state.crawls.set_flags(self.id, {"paused": 1})

    def resume(self, *, skip: bool = False, stage: str | None = None) -> None:
        """Go on after a pause, a halt, a time limit or a cancellation.

        `skip` moves the records that halted stages to the failures, and so the pages that wait for a removed handler.
        With `stage`, other stages stay halted. A crawl that is both halted and cancelled stays cancelled, until another
        call.
        """
        was_held_up = stages.clear_halts(self.deployment, self.id, skip=skip, stage=stage)
        self.runs.unpause()
        if self.runs.is_closed() and not (was_held_up and self.runs.is_cancelled()):
            self.runs.begin()

    def cancel(self) -> None:
        """End every waiting URL as `expired`. Requests in flight still get their outcome."""
        self.state.crawls.close_after(self.id, 0, "the crawl was cancelled")
        self.state.frontier.expire(self.id)
        self.runs.catch_up_slices()

    def delete(self, *, erase: bool = False) -> list[str]:
        """Forget the crawl, its results, its items and its secrets. What was learned of hosts and public URLs stays.

        Its WARC files and its tickets stay too, unless you `erase`. Then return the WARC files that still stay, because
        they are from before each crawl had its own, and other crawls have records in them.
        """
        if server := self.deployment.server:
            last_runs.forget(server.folder, self.name)
        if erase:
            last_runs.erase_results(self.state, self.id, self.deployment.out)
        remaining = Deletions(self.state).delete(self.id, erase=erase)
        self.deployment.forget_history()
        return remaining

    def retry(self, *, outcome: Outcomes = None, host: str | None = None, urls: ManyNamed = ()) -> int:
        """Queue finished requests again: those that match all the given filters. Return how many.

        A URL that the crawl's scope, budgets or trap rules kept out is queued only if it is named, and so is a POST
        that may have had an effect. What is still in quarantine keeps its result, with a warning: `Crawler.release` it
        first. For a `disallowed` URL, robots.txt is read again. A cancelled crawl queues nothing, until `resume`.
        """
        queued = self.runs.requeue(selection := RetrySelection.of(self, outcome=outcome, host=host, urls=urls))
        if selection.quarantined:
            warnings.warn(selection.about_quarantine(), stacklevel=2)
        return queued

    def refresh(
        self, *, urls: ManyNamed | None = None, host: str | None = None, older_than: DurationLike | None = None
    ) -> int:
        """Queue finished URLs again, with validators: those that pass all the given filters. Return how many.

        With no filter, a refresh that was cut short goes on. Each result stays readable until a newer one replaces it.
        """
        self._warn_if_empty()
        requests = None if urls is None else [self.lookup.as_stored(one) for one in requests_of(urls)]
        return self.runs.refresh(requests, host and normalize_host(host), optional_seconds(older_than, "older_than"))

    def watch(
        self,
        urls: Iterable[str | Request] | Request,
        *,
        every: Every,
        priority: int = 0,
        meta: Mapping[str, Any] | None = None,
    ) -> Receipt:
        """Add URLs, and visit them again and again. Feeds and sitemaps among them bring in the URLs that they list.

        `every` is a duration, or a pair such as `("5m", "7d")`, within which each page's interval follows its changes.
        """
        from hostwise._watch.watchlist import watch

        return watch(
            self.state, self.deployment.settings, self.id, to_entries(urls, priority=priority, meta=meta), every
        )

    def unwatch(self, urls: ManyNamed) -> int:
        """Stop visiting URLs. Their results stay. Return how many were watched."""
        from hostwise._watch.watchlist import unwatch

        return unwatch(self.state, self.id, map(self.lookup.as_stored, requests_of(urls)))

    def changes(self, *, after: str | None = None, url: Named | None = None) -> Iterator[Change]:
        """The changes that `watch` and `refresh` have found, oldest first. `after` is a change's `cursor`."""
        from hostwise._watch.changes import read_changes

        request = None if url is None else self.lookup.as_stored(request_of(url))
        return read_changes(self.state, self.runs.spec().id, after, request)

    def diff(self, change: Change | Mapping[str, Any]) -> str:
        """A unified diff of the text that was compared: the crawl's fingerprint of the page, or else the whole page.

        It takes a change as JSON too, as `on_change` gets it. If a version has expired, it raises a `HostwiseError`.
        """
        from hostwise._watch.diffs import diff

        return diff(change, self.runs.spec().crawl_options().fingerprint, self.page)

    def failures(self, *, stage: str | None = None) -> Iterator[Failure]:
        """The records that a stage failed on and carried on past."""
        stages.check_stage(self.deployment, stage)
        return map(to_failure, self.state.failures.all(self.id, stage))

    def replay(self, *, stage: str | None = None) -> int:
        """Give failed records to their stage again. Return how many."""
        stages.check_stage(self.deployment, stage)
        return stages.replay(self, stage)

    def compact(self) -> int:
        """Drop what is older than `keep`, merge small files, and move the results from Redis to files.

        Return how many results were moved.
        """
        crawl = CrawlRules(self.runs.spec())
        if crawl.options.keep:
            expiry.expire_now(self.state, crawl)
        moved = Archiver(self.state).archive_all(self.id)
        for feature in self.state.slices:
            feature.tidy(crawl, expired_before=None)
        self.state.overflow.discard_unnamed(self.id)
        self.state.memory.make_room()
        self.state.files.delete_discarded(waits=True)
        stocktaking.recount(self.state, self.id)
        return moved

    def _items(
        self,
        handler: str | None,
        host: str | None,
        losses: Losses | None = None,
        request: Keyed | None = None,
        gone: bool = False,
    ) -> Iterator[dict[str, Any]]:
        from hostwise._handlers.items import ItemStore

        with nullcontext(losses) if losses else Losses("files of items") as noted:
            yield from ItemStore(self.state).read(
                self.id, noted, handler=handler, host=host, request=request, gone=gone
            )

    def _poll(self) -> Status:
        self.deployment.check()
        return self.runs.poll(self.name)

    def _stored(self, outcome: Outcomes, host: str | None) -> Iterator[Stored]:
        outcomes, results = outcomes_of(outcome), self.state.results.stream(self.id, host and normalize_host(host))
        return (stored for stored in results if stored[1].outcome in outcomes) if outcomes else results

    def _warn_if_empty(self) -> None:
        if warning := self.runs.warning_if_empty():
            warnings.warn(warning, stacklevel=3)
