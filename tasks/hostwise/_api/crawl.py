"""A named crawl, as its users see it."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any

from hostwise._api.arguments import DEFAULT_MAX_AGE, DurationLike, ManyNamed, Named, Outcomes, max_age_of
from hostwise._api.crawl_service import CrawlService
from hostwise._core.frontier.authorizing import checked_credentials, checked_origin
from hostwise._core.frontier.entries import to_entries
from hostwise._core.frontier.listed import listed_entries
from hostwise._core.page import Page
from hostwise._export.service import Format
from hostwise._model.receipt import Receipt
from hostwise._model.records import Role
from hostwise._model.reports import Explanation, Failure, Result, Status
from hostwise._model.request import Request
from hostwise._tickets.ticket import Ticket
from hostwise._watch.changes import Change
from hostwise._watch.watchlist import Every

if TYPE_CHECKING:
    from celery.canvas import Signature

    from hostwise._tickets.callbacks import Signatures


class Crawl:
    """A named set of requests, with its options and results. Get one from `Crawler.crawl`.

    Where a method asks about a `url`, it also takes a `Request`, a `Result` (as JSON too), or a result's `id`.
    """

    def __init__(self, crawl: CrawlService) -> None:
        self.name = crawl.name
        self._crawl, self._id = crawl, crawl.id

    def __repr__(self) -> str:
        return f"<Crawl {self.name}>"

    def enqueue(
        self, urls: Iterable[str | Request] | Request, *, priority: int = 0, meta: Mapping[str, Any] | None = None
    ) -> Receipt:
        """Add URLs and requests from any iterable. Within a host, a higher priority goes first."""
        return self._crawl.take_in(to_entries(urls, priority=priority, meta=meta))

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
        return self._crawl.take_in(
            listed_entries(os.fspath(path), column=column, encoding=encoding, priority=priority, meta=meta)
        )

    def enqueue_sitemaps(self, urls: Iterable[str | Request] | Request, *, priority: int = 0) -> Receipt:
        """Add sitemaps or feeds. The pages that they list are crawled as seeds are."""
        return self._crawl.take_in(to_entries(urls, priority=priority, role=Role.SITEMAP))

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
        self._crawl.authorize(checked_origin(origin), checked_credentials(headers, cookies, login, secrets))

    def submit(
        self,
        url: str | Request,
        *,
        link: "Signatures" = None,
        link_error: "Signatures" = None,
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
        tickets, seconds = self._crawl.deployment.tickets, max_age_of(max_age)
        return tickets.submit(
            self._id, url, link=link, link_error=link_error, max_age=seconds, priority=priority, meta=meta
        )

    def ticket(self, id: str) -> Ticket:
        """Pick up a ticket by its id, in any process. An unknown or expired one is a `UsageError`."""
        return self._crawl.deployment.tickets.find(self._id, id)

    def signature(
        self, url: str | Request | None = None, *, max_age: DurationLike | None = DEFAULT_MAX_AGE
    ) -> "Signature[Any]":
        """A request as a step of a chain, group or chord. Without a URL, it takes the one that the step before returns.

        The step returns the result as JSON, whatever its outcome, and holds no worker while it waits.
        """
        from hostwise._tickets.canvas import request_signature

        step: Signature[Any] = request_signature(self._crawl.deployment.app, self._id, url, max_age_of(max_age))
        return step

    def wait(self, timeout: DurationLike | None = None) -> Status:
        """Return when every URL has an outcome and the handlers are through. Raise `TimeoutError` or `StageHalted`."""
        status = self._crawl.wait(timeout)
        self._warn_if_empty()
        return status

    def status(self) -> Status:
        """How far the crawl has come, and what holds it up."""
        return self._crawl.status()

    def results(self, *, outcome: Outcomes = None, host: str | None = None) -> Iterator[Result]:
        """Stream the result of every request that has one, in no set order."""
        return self._crawl.results(outcome, host)

    def result(self, url: Named) -> Result | None:
        """One request's result. None while it waits, or if the crawl never had it."""
        return self._crawl.result(url)

    def body(self, url: Named) -> bytes:
        """The stored body, decompressed. A redirect leads on to its target's."""
        return self._crawl.response(url).content()

    def rendered(self, url: Named) -> str | None:
        """The page's HTML after its scripts had run. None if it was not rendered."""
        document = self._crawl.rendered(url)
        return None if document is None else document.decode()

    def screenshot(self, url: Named) -> bytes | None:
        """The rendered page's picture, as a PNG file. None if none was taken."""
        return self._crawl.screenshot(url)

    def why(self, url: Named) -> Explanation:
        """What happened to a request, or what it waits for. Print it, or read its `state`, `until` and `lines`."""
        return self._crawl.why(url)

    def items(self, *, handler: str | None = None, host: str | None = None) -> Iterator[dict[str, Any]]:
        """Stream what the handlers have yielded, as dicts that also have `_url`, `_fetched_at` and `_handler`."""
        return self._crawl.items(handler, host)

    def pages(self, *, host: str | None = None) -> Iterator[Page]:
        """Stream the stored pages into this process, as handlers get them."""
        return self._crawl.pages(host)

    def reprocess(self, stage: str | None = None) -> int:
        """Give the stored pages to one handler again, or to all of the crawl's. Return how many pages.

        No request is sent for them, and their items are replaced. `wait` returns when they are through.
        """
        return self._crawl.reprocess(stage)

    def export(
        self,
        to: str | os.PathLike[str] | IO[bytes],
        *,
        format: Format = "jsonl",
        outcome: Outcomes = None,
        host: str | None = None,
        linked_from: bool = False,
        items: bool = False,
    ) -> int:
        """Write the results, the pages or the items. Return how many.

        Args:
            to: A path or a binary stream. For `files` and `markdown`, a folder.
            format: `jsonl`, `csv` or `parquet` for results, `files` for the bodies, `markdown` for the text of the
                HTML pages, `wacz` for a web archive.
            outcome: Only these outcomes.
            host: Only this host.
            linked_from: Add the pages that link to each URL.
            items: Write the handlers' items in place of the results, as `jsonl`, `csv` or `parquet`.
        """
        return self._crawl.export(to, format, outcome=outcome, host=host, linked_from=linked_from, items=items)

    def pause(self) -> None:
        """Start no more requests or handler runs, until `resume`."""
        self._crawl.pause()

    def resume(self, *, skip: bool = False) -> None:
        """Go on after a pause, a halt, a time limit or a cancellation.

        `skip` moves the records that halted stages to the failures, and so the pages that wait for a removed handler.
        A crawl that is both halted and cancelled stays cancelled, until another call.
        """
        self._crawl.resume(skip=skip)

    def cancel(self) -> None:
        """End every waiting URL as `expired`. Requests in flight still get their outcome."""
        self._crawl.cancel()

    def delete(self) -> None:
        """Forget the crawl, its results and its secrets. WARC files, dead marks and what was learned of hosts stay."""
        self._crawl.delete()

    def retry(self, *, outcome: Outcomes = None, host: str | None = None, urls: ManyNamed = ()) -> int:
        """Queue finished requests again: those that match all the given filters. Return how many.

        A URL that the crawl's scope, budgets or trap rules kept out is queued only if it is named, and so is a POST
        that may have had an effect. A cancelled crawl queues nothing, until `resume`.
        """
        return self._crawl.retry(urls, outcome, host)

    def refresh(
        self, *, urls: ManyNamed | None = None, host: str | None = None, older_than: DurationLike | None = None
    ) -> int:
        """Queue finished URLs again, with validators: those that pass all the given filters. Return how many.

        With no filter, a refresh that was cut short goes on. Each result stays readable until a newer one replaces it.
        """
        self._warn_if_empty()
        return self._crawl.refresh(urls, host, older_than)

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
        return self._crawl.watch(to_entries(urls, priority=priority, meta=meta), every)

    def unwatch(self, urls: ManyNamed) -> int:
        """Stop visiting URLs. Their results stay. Return how many were watched."""
        return self._crawl.unwatch(urls)

    def changes(self, *, after: str | None = None) -> Iterator[Change]:
        """The changes that `watch` and `refresh` have found, oldest first. `after` is a change's `cursor`."""
        return self._crawl.changes(after)

    def failures(self, *, stage: str | None = None) -> Iterator[Failure]:
        """The records that a stage failed on and carried on past."""
        return self._crawl.failures(stage)

    def replay(self, *, stage: str | None = None) -> int:
        """Give failed records to their stage again. Return how many."""
        return self._crawl.replay(stage)

    def compact(self) -> int:
        """Move the finished results from Redis to files beside the WARC files. Return how many."""
        return self._crawl.compact()

    def _warn_if_empty(self) -> None:
        if warning := self._crawl.warning_if_empty():
            warnings.warn(warning, stacklevel=3)
