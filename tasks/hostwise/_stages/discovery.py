"""The links stage: the URLs that a page, a redirect or a sitemap leads to."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import msgspec

from hostwise._net.exchange import Exchange
from hostwise._settings.per_host import HostSettings
from hostwise._stages.node import Node
from hostwise._stages.rules import CrawlRules
from hostwise._state.frontier import BATCH
from hostwise._state.records import Entry, Role, Verdict, url_id
from hostwise._web.limits import MAX_SITEMAP_NESTING
from hostwise._web.links import extract_links, has_links
from hostwise._web.robots import Robots
from hostwise._web.sitemaps import BadSitemap, SitemapEntry, read_sitemap
from hostwise._web.urls import BadUrl, host_of, origin_of, resolve, resolve_location, target_of

_MOST_REMEMBERED = 20_000
_MOST_REQUISITE_NESTING = 5
_MOST_VISITS_IN_A_CHAIN = 2


@dataclass(frozen=True, slots=True)
class Found:
    entries: list[Entry]
    links: tuple[str, ...] = ()
    remark: str | None = None


@dataclass(frozen=True, slots=True)
class Redirect:
    target: str | None
    problem: str | None = None
    again: Entry | None = None  # the URL redirects to itself, and now there is a cookie to send


NOTHING = Found([])


class Discovery:
    def __init__(self, node: Node, host: HostSettings) -> None:
        self._node, self._host, self._admission = node, host, node.admission
        # A site's pages share most of their links. Offering each once a turn spares Redis the rest.
        self._offered: dict[tuple[str, int, int], set[str]] = {}
        self._outages = node.outages
        self._searched: set[tuple[str, str]] = set()

    def reads_body(self, entry: Entry, crawl: CrawlRules) -> bool:
        options = crawl.options
        if entry.role <= Role.LINK:
            return entry.depth < options.depth or options.requisites or crawl.keeps_links
        return entry.role == Role.SITEMAP or (entry.role == Role.REQUISITE and entry.nesting < _MOST_REQUISITE_NESTING)

    def from_page(self, entry: Entry, exchange: Exchange, crawl: CrawlRules) -> Found:
        if not self.reads_body(entry, crawl):
            return NOTHING
        if entry.role == Role.SITEMAP:
            return self._from_sitemap(entry, exchange, crawl)
        content_type, wants_requisites = exchange.headers.get("content-type"), crawl.options.requisites
        if not has_links(content_type, exchange.body, requisites=wants_requisites):
            return NOTHING
        links = extract_links(
            entry.url,
            exchange.body,
            content_type,
            robots_header=exchange.headers.get("x-robots-tag"),
            token=self._host.token,
            requisites=wants_requisites,
        )
        pages = [crawl.clean(url) for url in links.pages] if entry.role <= Role.LINK else []
        requisites = [crawl.clean(url) for url in links.requisites]
        entries = self._follow(entry, self._not_yet_offered(crawl, Role.LINK, entry.depth, pages), crawl)
        for url in self._not_yet_offered(crawl, Role.REQUISITE, 0, requisites):
            if not (crawl.is_excluded and crawl.is_excluded(url)):
                entries.append(
                    Entry(url, Role.REQUISITE, entry.depth, entry.url, entry.priority, nesting=entry.nesting + 1)
                )
        remark = "links past the limit for one page were not read" if links.overflowed else None
        return Found(entries, (*pages, *requisites) if crawl.keeps_links else (), remark)

    def from_redirect(self, entry: Entry, exchange: Exchange, crawl: CrawlRules, *, set_cookie: bool) -> Redirect:
        """Queue the target at the front: a signed URL may expire, and other pages may need a consent page's cookie."""
        if not (location := exchange.headers.get("location")):
            return Redirect(None, "a redirect without a Location")
        try:
            target = resolve_location(entry.url, location)
        except BadUrl as error:
            return Redirect(None, f"bad Location: {error}")

        chain, got_cookie = (*entry.redirects, url_id(entry.url)), entry.got_cookie or set_cookie
        visits = chain.count(url_id(target))
        if visits and not (got_cookie and visits <= _MOST_VISITS_IN_A_CHAIN):
            return Redirect(target, "redirect loop")
        if len(chain) > self._host.http.max_redirects:
            return Redirect(target, f"more than {self._host.http.max_redirects} redirects (http.max_redirects)")
        if target == entry.url:
            return Redirect(target, again=msgspec.structs.replace(entry, redirects=chain, got_cookie=False))

        onward = Entry(target, entry.role, entry.depth, entry.url, entry.priority, entry.meta, nesting=entry.nesting)
        onward.redirects, onward.got_cookie, onward.recheck = chain, got_cookie and not visits, entry.recheck
        if visits:
            first_visit = self._node.state.results.find(crawl.id, target)
            onward.parent = first_visit[0].parent if first_visit else onward.parent
            self._admission.offer(crawl, [onward], "again", to_front=True)
        else:
            self._offer_target(onward, crawl)
        return Redirect(target)

    def sitemaps_of(self, seed: Entry, robots: Robots | None, crawl: CrawlRules) -> None:
        """`robots` is None if robots.txt is not obeyed, and so has not been read."""
        origin = origin_of(seed.url)
        if (crawl.id, origin) not in self._searched:
            urls = _sitemaps_in(origin, robots) if robots else [f"{origin}/robots.txt"]
            found = [Entry(url, Role.SITEMAP, 0, seed.url, seed.priority, nesting=1) for url in urls]
            self._admission.offer(crawl, found, "page")
            self._searched.add((crawl.id, origin))

    def _not_yet_offered(self, crawl: CrawlRules, role: int, depth: int, urls: list[str]) -> list[str]:
        if self._outages != self._node.outages:
            self._outages, self._offered = self._node.outages, {}
        offered = self._offered.setdefault((crawl.id, role, depth < crawl.options.depth), set())
        if len(offered) > _MOST_REMEMBERED:
            offered.clear()
        new = [url for url in urls if url not in offered]
        offered.update(new)
        return new

    def _follow(self, page: Entry, urls: list[str], crawl: CrawlRules) -> list[Entry]:
        is_within_depth, checks = page.depth < crawl.options.depth, crawl.options.check_links
        if not urls or not (is_within_depth or checks):
            return []
        in_scope = self._admission.within_scope(crawl, urls, home=host_of(page.url))
        entries = []
        for url, is_inside in zip(urls, in_scope, strict=True):
            if is_inside and is_within_depth and (not crawl.has_patterns or crawl.matches_patterns(url)):
                entries.append(Entry(url, Role.LINK, page.depth + 1, page.url, page.priority))
            elif checks and not (crawl.is_excluded and crawl.is_excluded(url)):
                entries.append(Entry(url, Role.CHECKED, page.depth + 1, page.url, page.priority))
        return entries

    def _offer_target(self, target: Entry, crawl: CrawlRules) -> None:
        is_excluded = target.role != Role.SEED and bool(crawl.is_excluded and crawl.is_excluded(target.url))
        is_named_sitemap = target.role == Role.SITEMAP and not target.nesting
        if is_named_sitemap or (target.role == Role.SEED and crawl.needs_scope):
            self._admission.widen_scope(crawl, [target.url])
        elif target.role == Role.LINK and not self._is_inside(target.url, crawl):
            is_excluded, target.role = is_excluded or not crawl.options.check_links, Role.CHECKED
        if is_excluded:
            refusal = Verdict("refused", "a redirect leads here, out of the crawl's scope")
            self._node.state.frontier.set_aside(crawl.id, [(target, refusal)])
        else:
            self._admission.offer(crawl, [target], "page", to_front=True)

    def _is_inside(self, url: str, crawl: CrawlRules) -> bool:
        return crawl.matches_patterns(url) and self._admission.within_scope(crawl, [url])[0]

    def _from_sitemap(self, entry: Entry, exchange: Exchange, crawl: CrawlRules) -> Found:
        """Offer as we read: a sitemap can list a million URLs."""
        if target_of(entry.url) == "/robots.txt":
            robots = Robots.parse(exchange.body, self._host.token)
            listed = iter([SitemapEntry(url, True) for url in _sitemaps_in(origin_of(entry.url), robots)])
        else:
            listed = read_sitemap(entry.url, exchange.body)
        remark = None
        while True:
            batch: list[SitemapEntry] = []
            try:
                batch.extend(islice(listed, BATCH))
            except BadSitemap as error:
                remark = f"sitemap: {error}"
            if entry.nesting > MAX_SITEMAP_NESTING and any(item.is_sitemap for item in batch):
                remark = f"sitemap: indexes are nested more than {MAX_SITEMAP_NESTING} deep"
                batch = [item for item in batch if not item.is_sitemap]
            elif not batch:
                return Found([], remark=remark)
            self._admission.offer(crawl, self._sitemap_entries(entry, batch, crawl), "page")
            time.sleep(0)  # lets other hosts' turns run

    def _sitemap_entries(self, sitemap: Entry, listed: list[SitemapEntry], crawl: CrawlRules) -> list[Entry]:
        parent, priority = sitemap.url, sitemap.priority
        pages = [url for item in listed if not item.is_sitemap and crawl.matches_patterns(url := crawl.clean(item.url))]
        in_scope = self._admission.within_scope(crawl, pages)
        return [
            *(Entry(url, Role.LINK, 0, parent, priority) for url, is_in in zip(pages, in_scope, strict=True) if is_in),
            *(
                Entry(i.url, Role.SITEMAP, 0, parent, priority, nesting=sitemap.nesting + 1)
                for i in listed
                if i.is_sitemap
            ),
        ]


def _sitemaps_in(origin: str, robots: Robots) -> list[str]:
    return list(_resolved(f"{origin}/robots.txt", robots.sitemaps)) or [f"{origin}/sitemap.xml"]


def _resolved(base: str, references: Iterable[str]) -> Iterable[str]:
    for reference in references:
        try:
            yield resolve(base, reference)
        except BadUrl:
            continue
