"""The links stage: which of the URLs that a page names belong to its crawl."""

import contextlib
import re
from collections.abc import Iterator
from typing import TypeVar

from hostwise._core.frontier import sitemaps
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.big_bodies import BIG, OFFERED_AT_ONCE, reading_slot, start_of
from hostwise._core.frontier.redirects import pass_on_headers, redirected
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.state import State
from hostwise._http.cpu import giving_way
from hostwise._http.exchange import Exchange
from hostwise._model.records import Entry, Role, Verdict
from hostwise._web.links import Links, LoopWrapper, extract_links, has_links, header_redirect
from hostwise._web.robots import Robots
from hostwise._web.sitemaps import is_xml_sitemap
from hostwise._web.urls import host_of, origin_of, without_route

_MOST_REMEMBERED = 20_000
_MOST_REMEMBERED_OF_A_PAGE = 5000
_MOST_REQUISITE_NESTING = 5
_HTML_DOCUMENT = re.compile(rb"<(!doctype\s+)?html", re.IGNORECASE)

_Item = TypeVar("_Item")


class Discovery:
    def __init__(self, state: State, admission: Admission, token: str, max_redirects: int) -> None:
        self._state = state
        self._admission, self._token, self._max_redirects = admission, token, max_redirects
        self._found: dict[CrawlRules, list[Entry]] = {}
        # A site's pages share most of their links. Offering each once a turn spares Redis the rest.
        self._offered: dict[tuple[str, int, bool], set[str]] = {}
        self._searched: set[tuple[str, str]] = set()

    def reads_body(self, entry: Entry, crawl: CrawlRules) -> bool:
        if entry.is_sitemap:
            return True
        if entry.role <= Role.LINK:
            return entry.depth < crawl.options.depth or crawl.options.requisites or crawl.keeps_links
        return entry.role == Role.REQUISITE and entry.nesting < _MOST_REQUISITE_NESTING

    def read(self, entry: Entry, crawl: CrawlRules, exchange: Exchange, verdict: Verdict) -> None:
        """Gather the page's URLs for `admit_found`, and note its links and any cut in the verdict."""
        if entry.role == Role.SUBREQUEST:
            return
        if entry.role > Role.LINK and self._is_page_after_all(entry, exchange, crawl):
            entry.role = Role.LINK  # from here on, for handlers too
        elif entry.role == Role.SEED and crawl.needs_scope:
            self._admission.keep_in_scope(crawl, crawl.scope_root(entry))
        if entry.is_watched and not entry.is_sitemap and is_xml_sitemap(start_of(exchange.chunks(), 4096)[:4096]):
            entry.is_also_sitemap = True
            self._admission.keep_in_scope(crawl, crawl.scope_root(entry))
        if "refresh" in exchange.headers:
            self._follow_refresh(entry, crawl, header_redirect(entry.url, exchange.headers))
        try:
            if self.reads_body(entry, crawl):
                self._read_body(entry, crawl, exchange, verdict)
        except Exception:
            self.forget_offered()  # the page will be read again, and its links must count as new then
            raise

    def gather(self, page: Entry, crawl: CrawlRules, links: Links, wrap: LoopWrapper = iter) -> list[str]:
        """Keep the links that belong to the crawl for `admit_found`. Return all of them, as the crawl spells them."""
        pages = crawl.clean_all(wrap(links.pages)) if page.role <= Role.LINK else []
        requisites = crawl.clean_all(wrap(links.requisites))
        self._follow_refresh(page, crawl, links.redirect)
        found = self._found.setdefault(crawl, [])
        for urls in wrap(_batches(self._unoffered(crawl, Role.LINK, page.depth < crawl.options.depth, pages))):
            found += self._to_follow(page, urls, crawl)
        for urls in wrap(_batches(self._unoffered(crawl, Role.REQUISITE, True, requisites))):
            found += self._to_load(page, urls, crawl)
        return pages + requisites

    def admit_found(self) -> None:
        """Safe to call again after Redis has failed."""
        for crawl in list(self._found):
            with contextlib.suppress(CrawlDeleted):
                for entries in giving_way(_batches(self._found[crawl])):
                    self._admission.offer(crawl, entries, "page")
                    if answers := [entry for entry in entries if entry.answer_to]:
                        self._admission.offer(crawl, answers, "again")  # a POST that is sent again has a new one
            del self._found[crawl]

    def forget_offered(self) -> None:
        """After an outage, Redis may have lost links that it had taken."""
        self._offered.clear()

    def find_sitemaps(self, seed: Entry, robots: Robots | None, crawl: CrawlRules) -> None:
        if (key := (crawl.id, origin_of(seed.url))) not in self._searched:
            sitemaps.offer_sitemaps_of(self._admission, crawl, seed, robots)
            self._searched.add(key)

    def _read_body(self, entry: Entry, crawl: CrawlRules, exchange: Exchange, verdict: Verdict) -> None:
        start, content_type = start_of(exchange.chunks(), BIG), exchange.headers.get("content-type")
        is_sitemap = entry.role == Role.SITEMAP or (entry.is_also_sitemap and not _HTML_DOCUMENT.search(start, 0, 1024))
        if len(start) > BIG and (is_sitemap or has_links(content_type, start, requisites=crawl.options.requisites)):
            del start  # hundreds of pages may be waiting here
            with reading_slot(sum(map(len, giving_way(exchange.chunks())))):
                if is_sitemap:
                    verdict.reason = sitemaps.offer_listed(self._admission, crawl, entry, exchange.chunks())
                else:
                    self._read_links(entry, crawl, exchange, exchange.content(), verdict)
                    self.admit_found()
        elif is_sitemap:
            verdict.reason = sitemaps.offer_listed(self._admission, crawl, entry, [start])
        else:
            self._read_links(entry, crawl, exchange, start, verdict)

    def _read_links(self, entry: Entry, crawl: CrawlRules, exchange: Exchange, body: bytes, verdict: Verdict) -> None:
        wrap: LoopWrapper = giving_way if len(body) > BIG else iter
        links = extract_links(
            without_route(entry.url),
            body,
            exchange.headers,
            token=self._token,
            requisites=crawl.options.requisites,
            wrap=wrap,
        )
        urls = self.gather(entry, crawl, links, wrap)
        if crawl.keeps_links:
            verdict.links = tuple(urls)
        if links.overflowed:
            verdict.reason = "links past the limit for one page were not read"
        elif links.malformed and crawl.options.check_links:
            verdict.reason = f"malformed links: {', '.join(links.malformed)}"

    def _follow_refresh(self, page: Entry, crawl: CrawlRules, target: str | None) -> None:
        """Like a redirect, it costs no depth, and a seed's target is a seed. The page keeps its own outcome."""
        if not target or page.role > Role.LINK or len(page.redirects) >= self._max_redirects:
            return
        url = crawl.clean(target)
        if url != page.url and (page.role == Role.SEED or self._admission.is_inside(crawl, url)):
            onward = redirected(page, 303, url)
            pass_on_headers(self._state, crawl, page, onward)
            onward.redirects = (*page.redirects, page.id)
            self._found.setdefault(crawl, []).append(onward)

    def _is_page_after_all(self, entry: Entry, exchange: Exchange, crawl: CrawlRules) -> bool:
        """A missing image or sitemap often redirects to a page. Links to that page will be duplicates now."""
        if entry.depth >= crawl.options.depth:
            return False
        is_html = _HTML_DOCUMENT.search(start_of(exchange.chunks(), 1024), 0, 1024)
        return bool(is_html) and self._admission.is_inside(crawl, entry.url)

    def _to_follow(self, page: Entry, urls: list[str], crawl: CrawlRules) -> list[Entry]:
        is_within_depth, checks = page.depth < crawl.options.depth, crawl.options.check_links
        if not (is_within_depth or checks):
            return []
        in_scope = self._admission.within_scope(crawl, urls, home=host_of(page.url))
        entries = []
        for url, is_inside in zip(urls, in_scope, strict=True):
            if is_inside and is_within_depth and crawl.matches_patterns(url):
                entries.append(Entry(url, Role.LINK, page.depth + 1, page.url, page.priority))
            elif checks and not crawl.excludes(url):
                entries.append(Entry(url, Role.CHECKED, page.depth + 1, page.url, page.priority))
        return entries

    def _to_load(self, page: Entry, urls: list[str], crawl: CrawlRules) -> list[Entry]:
        return [
            Entry(url, Role.REQUISITE, page.depth, page.url, page.priority, nesting=page.nesting + 1)
            for url in urls
            if not crawl.excludes(url)
        ]

    def _unoffered(self, crawl: CrawlRules, role: int, is_within_depth: bool, urls: list[str]) -> list[str]:
        offered = self._offered.setdefault((crawl.id, role, is_within_depth), set())
        if len(offered) > _MOST_REMEMBERED:
            offered.clear()
        new = [url for url in urls if url not in offered]
        offered.update(new[:_MOST_REMEMBERED_OF_A_PAGE])
        return new


def _batches(items: list[_Item]) -> Iterator[list[_Item]]:
    return (items[start : start + OFFERED_AT_ONCE] for start in range(0, len(items), OFFERED_AT_ONCE))
