"""After a whole refresh, finds the pages that nothing links to any more. They are gone, although they still answer.

It follows the links in the stored pages from the seeds, so pages that link only to each other go too.
It sends no request.
"""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.page import Page
from hostwise._core.state.rows import Stored
from hostwise._core.state.state import State
from hostwise._core.stored_pages import StoredPages
from hostwise._errors import DataLost
from hostwise._http.codings import BodyOverLimit, CorruptBody
from hostwise._http.cpu import giving_way
from hostwise._model.records import Entry, Ref, Role, Verdict, stored_copy, url_id
from hostwise._settings.model import Settings
from hostwise._watch.store import Watches
from hostwise._web.links import extract_links, has_links
from hostwise._web.sitemaps import BadSitemap, is_xml_sitemap, read_sitemap
from hostwise._web.urls import host_of, without_route

log = logging.getLogger("hostwise")


_AT_ONCE = 256
_FEED = re.compile(rb"<(?:\w+:)?(?:rss|feed|rdf)\b", re.IGNORECASE)


class Survey:
    def __init__(self, state: State, settings: Settings, crawl: CrawlRules, on_progress: Callable[[], None]) -> None:
        self._state, self._crawl, self._on_progress = state, crawl, on_progress
        self._pages, self._reached = StoredPages(state, settings), set[bytes]()
        self._with_hidden_links: set[str] = set()  # pages whose stored copy may not show all that they have led to
        # Hosts on which a seed or a page cannot be read, so that none of their pages counts as gone.
        self._unsure_hosts: set[str] = set()

    def run(self) -> list[Ref]:
        stream, began = partial(self._state.results.stream, self._crawl.id), self._state.now()
        self._walk(stored for stored in giving_way(stream()) if not _came_by_a_link(stored[0]))
        left = [
            (Ref(entry.url, entry.id), entry.parent)
            for entry, verdict in giving_way(stream())
            if entry.id not in self._reached and stored_copy(entry, verdict) and (verdict.at or 0) < began
        ]
        watches = Watches(self._state.database).read(self._crawl.id, [ref for ref, _ in left])
        kept = [ref for (ref, _), watch in zip(left, watches, strict=True) if watch]
        while True:
            kept += [ref for ref, parent in left if parent in self._with_hidden_links and ref.id not in self._reached]
            if not kept:
                return [r for r, _ in left if r.id not in self._reached and host_of(r.url) not in self._unsure_hosts]
            self._reached.update(ref.id for ref in kept)
            self._walk(self._results_of(kept))
            kept = []

    def _walk(self, results: Iterable[Stored]) -> None:
        while linked := list(self._new_links(iter(results))):
            results = self._results_of(linked)

    def _new_links(self, results: Iterator[Stored]) -> Iterator[Ref]:
        while some := list(islice(results, _AT_ONCE)):
            self._on_progress()
            self._reached.update(entry.id for entry, _ in some)
            self._pages.read_ahead(stored for stored in some if _may_lead_on(stored[0]))
            for stored in giving_way(some):
                for ref in self._led_to(*stored):
                    if ref.id not in self._reached:
                        self._reached.add(ref.id)
                        yield ref

    def _results_of(self, requests: list[Ref]) -> Iterator[Stored]:
        for start in range(0, len(requests), _AT_ONCE):
            yield from self._state.results.find_each(self._crawl.id, requests[start : start + _AT_ONCE]).values()

    def _led_to(self, entry: Entry, verdict: Verdict) -> list[Ref]:
        if verdict.target:
            return [verdict.target]
        if not _may_lead_on(entry):
            return []
        if not stored_copy(entry, verdict):
            is_way_in = entry.role == Role.SEED and not entry.depth
            if (is_way_in and entry.recheck) or (entry.redirects and not (verdict.is_gone or verdict.barrier)):
                self._unsure_hosts.add(host_of(entry.url))
            elif not (verdict.is_gone or verdict.barrier):  # a redirect that fails has not lost its target
                self._with_hidden_links.add(entry.url)
            return []
        options = self._crawl.options
        if options.click or (options.fingerprint and entry.is_watched):
            self._with_hidden_links.add(entry.url)
        try:
            urls = self._links_in(entry, self._pages.open(self._crawl, entry, verdict))
        except (DataLost, BadSitemap, BodyOverLimit, CorruptBody) as error:
            log.warning("the links of %s cannot be read, so no page of its host counts as gone: %s", entry.url, error)
            self._unsure_hosts.add(host_of(entry.url))
            self._with_hidden_links.add(entry.url)
            return []
        return [Ref(url, url_id(url)) for url in self._crawl.clean_all(urls)]

    def _links_in(self, entry: Entry, page: Page) -> list[str]:
        headers = {name.lower(): value for name, value in page.headers.items()}
        content_type, body = headers.get("content-type"), page.body
        is_html = has_links(entry.url, content_type, body, requisites=False)
        if not is_html and (entry.is_sitemap or is_xml_sitemap(body[:4096])):
            if _FEED.search(body, 0, 4096):  # which drops its older entries as a matter of course
                self._with_hidden_links.add(entry.url)
            return [listed.url for listed in giving_way(read_sitemap(entry.url, [body], content_type))]
        read = partial(extract_links, without_route(entry.url), token="", requisites=False, wrap=giving_way)
        found = [read(body, headers)]
        if page.rendered:
            found.append(read(page.text.encode(), {"content-type": "text/html; charset=utf-8"}))
        if any(links.overflowed for links in found):
            self._with_hidden_links.add(entry.url)
        return [url for links in found for url in links.pages]


def _came_by_a_link(entry: Entry) -> bool:
    """Whether a missing link would show that it is gone. Handlers' requests and routes need no plain link."""
    return entry.role == Role.LINK and "#" not in entry.url and not entry.is_watched


def _may_lead_on(entry: Entry) -> bool:
    return entry.role not in (Role.CHECKED, Role.SUBREQUEST)
