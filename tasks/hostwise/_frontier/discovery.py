"""The links stage: which of the URLs that a page names belong to its crawl."""

import contextlib
import re

from hostwise._frontier import sitemaps
from hostwise._frontier.admission import Admission
from hostwise._frontier.rules import CrawlRules
from hostwise._model.records import Entry, Role, Verdict
from hostwise._net.exchange import Exchange
from hostwise._state.frontier import CrawlDeleted
from hostwise._web.links import extract_links, has_links
from hostwise._web.robots import Robots
from hostwise._web.urls import host_of, origin_of

_MOST_REMEMBERED = 20_000
_MOST_REQUISITE_NESTING = 5
_HTML_DOCUMENT = re.compile(rb"<(!doctype\s+)?html", re.IGNORECASE)


class Discovery:
    def __init__(self, admission: Admission, token: str) -> None:
        self._admission, self._token = admission, token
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
        if entry.role > Role.LINK and self._is_page_after_all(entry, exchange.body, crawl):
            entry.role = Role.LINK  # from here on, for handlers too
        elif entry.role == Role.SEED and crawl.needs_scope:
            self._admission.keep_in_scope(crawl, entry.url)
        if not self.reads_body(entry, crawl):
            return
        content_type, wants_requisites = exchange.headers.get("content-type"), crawl.options.requisites
        if entry.role == Role.SITEMAP or (entry.is_also_sitemap and not _HTML_DOCUMENT.search(exchange.body, 0, 1024)):
            verdict.reason = sitemaps.offer_listed(self._admission, crawl, entry, exchange.body)
        elif has_links(content_type, exchange.body, requisites=wants_requisites):
            links = extract_links(
                entry.url,
                exchange.body,
                content_type,
                robots_header=exchange.headers.get("x-robots-tag"),
                token=self._token,
                requisites=wants_requisites,
            )
            pages = crawl.clean_all(links.pages) if entry.role <= Role.LINK else []
            requisites = crawl.clean_all(links.requisites)
            self._found.setdefault(crawl, []).extend(self._to_follow(entry, pages, crawl))
            self._found[crawl].extend(self._to_load(entry, requisites, crawl))
            if crawl.keeps_links:
                verdict.links = (*pages, *requisites)
            if links.overflowed:
                verdict.reason = "links past the limit for one page were not read"
            elif links.malformed and crawl.options.check_links:
                verdict.reason = f"malformed links: {', '.join(links.malformed)}"

    def admit_found(self) -> None:
        """Safe to call again after Redis has failed."""
        for crawl in list(self._found):
            with contextlib.suppress(CrawlDeleted):
                self._admission.offer(crawl, self._found[crawl], "page")
            del self._found[crawl]

    def forget_offered(self) -> None:
        """After an outage, Redis may have lost links that it had taken."""
        self._offered.clear()

    def find_sitemaps(self, seed: Entry, robots: Robots | None, crawl: CrawlRules) -> None:
        if (key := (crawl.id, origin_of(seed.url))) not in self._searched:
            sitemaps.offer_sitemaps_of(self._admission, crawl, seed, robots)
            self._searched.add(key)

    def _is_page_after_all(self, entry: Entry, body: bytes, crawl: CrawlRules) -> bool:
        """A missing image or sitemap often redirects to a page. Links to that page will be duplicates now."""
        is_html = entry.depth < crawl.options.depth and _HTML_DOCUMENT.search(body, 0, 1024)
        return bool(is_html) and self._admission.is_inside(crawl, entry.url)

    def _to_follow(self, page: Entry, urls: list[str], crawl: CrawlRules) -> list[Entry]:
        is_within_depth, checks = page.depth < crawl.options.depth, crawl.options.check_links
        if not (is_within_depth or checks) or not (urls := self._unoffered(crawl, Role.LINK, is_within_depth, urls)):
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
            for url in (self._unoffered(crawl, Role.REQUISITE, True, urls) if urls else ())
            if not crawl.excludes(url)
        ]

    def _unoffered(self, crawl: CrawlRules, role: int, is_within_depth: bool, urls: list[str]) -> list[str]:
        offered = self._offered.setdefault((crawl.id, role, is_within_depth), set())
        if len(offered) > _MOST_REMEMBERED:
            offered.clear()
        new = [url for url in urls if url not in offered]
        offered.update(new)
        return new
