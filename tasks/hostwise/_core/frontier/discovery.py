"""The links stage: reads a page or a sitemap, and offers the URLs that belong to its crawl."""

import contextlib
import re

from hostwise._core.frontier import sitemaps
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.big_bodies import BIG, reading_slot, start_of
from hostwise._core.frontier.link_checks import without_blocked
from hostwise._core.frontier.page_links import (
    MOST_REMEMBERED,
    MOST_REMEMBERED_OF_A_PAGE,
    LinkSorter,
    PageLinks,
    batches,
)
from hostwise._core.frontier.redirects import offer_anew, pass_on_headers, redirected
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.state import State
from hostwise._http.cpu import giving_way
from hostwise._http.exchange import Exchange
from hostwise._model.records import Entry, Role, Verdict
from hostwise._web.links import Links, extract_links, has_links, header_redirect, is_html, may_refresh
from hostwise._web.markup import LoopWrapper
from hostwise._web.robots import Robots
from hostwise._web.sitemaps import is_xml_sitemap
from hostwise._web.urls import origin_of, without_route

_MOST_REQUISITE_NESTING = 5
_MOST_SITEMAP_GUESSES = 8  # in a turn, so that a list of one host's pages is not fetched twice over
_START_WITH_A_REFRESH = 32 * 1024
_LARGEST_PACKED_REFRESH = 4 * 1024
_UNPACKED_AT_ONCE = 2**20  # bytes, which take a millisecond
_HTML_DOCUMENT = re.compile(rb"<(!doctype\s+)?html", re.IGNORECASE)


class Discovery:
    def __init__(
        self, state: State, admission: Admission, token: str, max_redirects: int, *, obeys_nofollow: bool
    ) -> None:
        self._state, self._admission, self._sorter = state, admission, LinkSorter(admission)
        self._token, self._max_redirects, self._obeys_nofollow = token, max_redirects, obeys_nofollow
        self._found: dict[CrawlRules, list[Entry]] = {}
        # A site's pages share most of their links. Offering each once a turn spares Redis the rest.
        self._offered: dict[tuple[str, int], set[str]] = {}
        self._searched: set[tuple[str, str]] = set()
        self.sent_on: Entry | None = None  # where the watched page in hand sends a browser on to

    def reads_body(self, entry: Entry, crawl: CrawlRules) -> bool:
        options = crawl.options
        if entry.is_sitemap:
            return True
        if entry.role > Role.LINK:
            return entry.role == Role.REQUISITE and entry.nesting < _MOST_REQUISITE_NESTING
        if entry.depth < options.depth or options.requisites or crawl.keeps_links:
            return True
        # A seed's links may name its sitemap, and show what its prefix is.
        return _is_given(entry) and (options.sitemaps or (options.scope == "prefix" and crawl.needs_scope))

    def read(self, entry: Entry, crawl: CrawlRules, exchange: Exchange, verdict: Verdict) -> None:
        """Gather the page's URLs for `admit_found`, and note its links and any cut in the verdict."""
        if entry.role == Role.SUBREQUEST:
            return
        if entry.role == Role.CHECKED and exchange.truncated:
            verdict.reason = "it is a stream, so only its headers were read"
            return
        if entry.role > Role.LINK and self._is_page_after_all(entry, exchange, crawl):
            entry.role = Role.LINK  # from here on, for handlers too
        if entry.is_watched and not entry.is_sitemap and is_xml_sitemap(exchange.start(4096)):
            entry.is_also_sitemap = True
            self._widen_scope(entry, crawl, [])
        elif entry.role == Role.SITEMAP and not entry.nesting:
            self._widen_scope(entry, crawl, [])
        self.sent_on = None
        if "refresh" in exchange.headers:
            self._follow_refresh(entry, crawl, header_redirect(entry.url, exchange.headers))
        try:
            if self.reads_body(entry, crawl) or (entry.role <= Role.LINK and _may_refresh(exchange)):
                self._read_body(entry, crawl, exchange, verdict)
            elif crawl.needs_scope and crawl.sets_scope(entry):
                self._widen_scope(entry, crawl, [])
        except Exception:
            self.forget_offered()  # the page will be read again, and its links must count as new then
            raise
        if onward := self.sent_on:  # a person sees the target, so each visit must fetch that too
            verdict.outcome, verdict.redirect_to, verdict.redirect_id = "redirected", onward.url, onward.special_id

    def gather(self, page: Entry, crawl: CrawlRules, links: Links, wrap: LoopWrapper = iter) -> PageLinks:
        """Keep the new links that belong to the crawl for `admit_found`. Every page's links pass through here."""
        if crawl.needs_scope and crawl.sets_scope(page):
            self._widen_scope(page, crawl, links.pages)
        own = self._sorter.sort(page, crawl, links, wrap)
        own.counts.nofollow = links.nofollow and self._obeys_nofollow
        self._follow_refresh(page, crawl, links.redirect)
        found = self._found.setdefault(crawl, [])
        if crawl.options.sitemaps and _is_given(page):
            found += sitemaps.found_from(page, links.sitemaps[:_MOST_SITEMAP_GUESSES])

        # A URL keeps the role in which it is first offered. A frame is a page if it can be, and else a requisite.
        followed = own.inside if page.depth < crawl.options.depth and not own.counts.nofollow else []
        offers = {Role.LINK: followed, Role.REQUISITE: own.requisites}
        if crawl.options.check_links and not own.counts.nofollow:
            taken = {*followed, *own.requisites}
            offers[Role.CHECKED] = [url for url in own.pages if url not in taken]
        for role, urls in offers.items():
            depth, nesting = (page.depth, page.nesting + 1) if role == Role.REQUISITE else (page.depth + 1, 0)
            found += [
                Entry(url, role, depth, page.url, page.priority, nesting=nesting)
                for url in wrap(self._unoffered(crawl, role, urls))
                if role == Role.LINK or not crawl.excludes(url)
            ]
        return own

    def admit_found(self) -> None:
        """Safe to call again after Redis has failed."""
        for crawl in list(self._found):
            with contextlib.suppress(CrawlDeleted):
                for entries in giving_way(batches(self._found[crawl])):
                    self._admission.offer(crawl, without_blocked(self._state, crawl, entries), "page")
                    if answers := [entry for entry in entries if entry.answer_to]:
                        # A POST that is sent again needs its answer fetched again.
                        self._admission.offer(crawl, answers, "again")
            del self._found[crawl]

    def forget_offered(self) -> None:
        """After an outage, Redis may have lost links that it had taken."""
        self._offered.clear()

    def find_sitemaps(self, seed: Entry, robots: Robots | None, crawl: CrawlRules) -> None:
        if (key := (crawl.id, origin_of(seed.url))) not in self._searched:
            sitemaps.offer_sitemaps_of(self._admission, crawl, seed, robots)
            self._searched.add(key)
        guessed = self._offered.setdefault((crawl.id, Role.SITEMAP), set())
        if _is_given(seed) and len(guessed) < _MOST_SITEMAP_GUESSES:
            guesses = [url for url in sitemaps.guesses_for(seed) if url not in guessed]
            self._admission.offer(crawl, sitemaps.found_from(seed, guesses), "page")
            guessed.update(guesses)

    def _read_body(self, entry: Entry, crawl: CrawlRules, exchange: Exchange, verdict: Verdict) -> None:
        start, content_type = start_of(exchange.chunks(), _UNPACKED_AT_ONCE), exchange.headers.get("content-type")
        is_sitemap = entry.role == Role.SITEMAP or (entry.is_also_sitemap and not _HTML_DOCUMENT.search(start, 0, 1024))
        requisites = crawl.options.requisites
        if len(start) <= BIG or not (is_sitemap or has_links(entry.url, content_type, start, requisites=requisites)):
            if is_sitemap:
                verdict.reason = sitemaps.offer_listed(self._admission, crawl, entry, [start], content_type)
            else:
                self._read_links(entry, crawl, exchange, start, verdict)
            return
        # Hundreds of pages may wait here, so a page that must wait drops its unpacked body, and unpacks it again later.
        whole = start if len(start) <= _UNPACKED_AT_ONCE and not reading_slot(len(start)).locked() else b""
        del start
        with reading_slot(len(whole) or sum(map(len, giving_way(exchange.chunks())))):
            if is_sitemap:
                verdict.reason = sitemaps.offer_listed(self._admission, crawl, entry, exchange.chunks(), content_type)
            else:
                self._read_links(entry, crawl, exchange, whole or exchange.content(), verdict)
                self.admit_found()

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
        own = self.gather(entry, crawl, links, wrap)
        if entry.role <= Role.LINK and (entry.depth < crawl.options.depth or crawl.options.check_links):
            verdict.link_counts = own.counts
        if crawl.keeps_links:
            verdict.links = tuple(dict.fromkeys(own.pages + own.requisites))
        if links.overflowed:
            verdict.reason = "links past the limit for one page were not read"
        elif links.malformed and crawl.options.check_links:
            verdict.reason = f"malformed links: {', '.join(links.malformed)}"

    def _widen_scope(self, seed: Entry, crawl: CrawlRules, links: list[str]) -> None:
        for root in filter(None, [crawl.scope_root(seed), crawl.folder_root(seed, links)]):
            self._admission.keep_in_scope(crawl, root)
        if seed.redirects or crawl.options.scope == "prefix":  # any other was in the scope when the turn began
            self._sorter.forget()

    def _follow_refresh(self, page: Entry, crawl: CrawlRules, target: str | None) -> None:
        """Like a redirect, it costs no depth, and a seed's target is a seed. The page keeps its own outcome."""
        if not target or page.role > Role.REQUISITE or len(page.redirects) >= self._max_redirects:
            return
        url = crawl.clean(target)
        if page.role == Role.REQUISITE:
            is_allowed = not crawl.excludes(url)
        else:
            is_allowed = crawl.sets_scope(page) or self._admission.is_inside(crawl, url)
        if is_allowed and url != page.url:
            onward = redirected(page, 303, url)
            pass_on_headers(self._state, crawl, page, onward)
            onward.redirects = (*page.redirects, page.id)
            if onward.watched_as:
                offer_anew(self._state, self._admission, crawl, onward)
                self.sent_on = onward
            else:
                self._found.setdefault(crawl, []).append(onward)

    def _is_page_after_all(self, entry: Entry, exchange: Exchange, crawl: CrawlRules) -> bool:
        """Whether a requisite or a sitemap has turned out to be a page, as a missing one often redirects to.

        It must then be read as one, because a later link to it would only be a duplicate.
        """
        if entry.depth >= crawl.options.depth or (entry.role == Role.SITEMAP and entry.url.endswith(".xml")):
            return False
        start = exchange.start(1024)
        is_frame = entry.role == Role.REQUISITE and is_html(exchange.headers.get("content-type"), start)
        is_page = _HTML_DOCUMENT.search(start) or (is_frame and is_html(None, start))
        return bool(is_page) and self._admission.is_inside(crawl, entry.url)

    def _unoffered(self, crawl: CrawlRules, role: int, urls: list[str]) -> list[str]:
        offered = self._offered.setdefault((crawl.id, role), set())
        if len(offered) > MOST_REMEMBERED:
            offered.clear()
        new = [url for url in urls if url not in offered]
        offered.update(new[:MOST_REMEMBERED_OF_A_PAGE])
        return new


def _is_given(entry: Entry) -> bool:
    """By the user, and not by a handler."""
    return entry.role == Role.SEED and not entry.depth


def _may_refresh(exchange: Exchange) -> bool:
    """Whether a page that is not read for its links may hold a <meta> refresh.

    Large packed pages are skipped: unpacking costs a tenth of a fetch, and a page that only sends a browser on is
    small.
    """
    headers = exchange.headers
    if "content-encoding" in headers and exchange.raw_body.size > _LARGEST_PACKED_REFRESH:
        return False
    return "html" in headers.get("content-type", "html").lower() and may_refresh(exchange.start(_START_WITH_A_REFRESH))
