"""Finds an origin's sitemaps, and offers what they list."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.big_bodies import OFFERED_AT_ONCE, start_of
from hostwise._core.frontier.rules import CrawlRules, folder_of
from hostwise._http.cpu import giving_way
from hostwise._model.records import Entry, Role
from hostwise._web.limits import MAX_ROBOTS_BYTES, MAX_SITEMAP_NESTING
from hostwise._web.robots import Robots
from hostwise._web.sitemaps import BadSitemap, SitemapEntry, read_sitemap
from hostwise._web.urls import BadUrl, origin_of, resolve, target_of


def offer_sitemaps_of(admission: Admission, crawl: CrawlRules, seed: Entry, robots: Robots | None) -> None:
    """`robots` is None if robots.txt is not obeyed, and so has not been read. It is then queued like a sitemap."""
    origin = origin_of(seed.url)
    urls = _named_in(robots, origin) if robots else [f"{origin}/robots.txt"]
    admission.offer(crawl, found_from(seed, urls), "page")


def found_from(seed: Entry, urls: Iterable[str]) -> list[Entry]:
    return [Entry(url, Role.SITEMAP, 0, seed.url, seed.priority, nesting=1) for url in urls]


def guesses_for(seed: Entry) -> list[str]:
    """A site in a folder, such as `/en/` or `/project/latest/`, has no robots.txt of its own to name its sitemap."""
    names = folder_of(seed.url).split("/")[1:-1]
    depths = sorted({1, 2, len(names)}.intersection(range(1, len(names) + 1)))
    return [f"{origin_of(seed.url)}/{'/'.join(names[:depth])}/sitemap.xml" for depth in depths]


def offer_listed(
    admission: Admission, crawl: CrawlRules, sitemap: Entry, body: Iterable[bytes], content_type: str | None
) -> str | None:
    """Offer while reading, since a sitemap can list a million URLs. Return a remark if some were left out."""
    listed, remark, outside = giving_way(_read(sitemap.url, giving_way(body), content_type)), None, 0
    while True:
        batch: list[SitemapEntry] = []
        try:
            batch.extend(islice(listed, OFFERED_AT_ONCE))
        except BadSitemap as error:
            remark = f"sitemap: {error}"
        if not batch and outside and not remark:
            return f"sitemap: {outside:,} of its pages {'is' if outside == 1 else 'are'} out of scope (--scope)"
        if not batch:
            return remark
        nested = [item for item in batch if item.is_sitemap]
        if nested and sitemap.nesting > MAX_SITEMAP_NESTING:
            nested, remark = [], f"sitemap: indexes are nested more than {MAX_SITEMAP_NESTING} deep"
        pages = {crawl.clean(item.url): item for item in batch if not item.is_sitemap}
        urls = [url for url in pages if crawl.matches_patterns(url)]
        parent, priority, nesting = (sitemap.watched_as or sitemap).url, sitemap.priority, sitemap.nesting + 1
        entries = [
            Entry(
                item.url,
                Role.SITEMAP,
                0,
                parent,
                priority,
                nesting=nesting,
                is_watched=sitemap.is_watched,
                lastmod=_lastmod(sitemap, item),
            )
            for item in nested
        ]
        for url, is_inside in zip(urls, admission.within_scope(crawl, urls), strict=True):
            if is_inside:
                entries.append(Entry(url, Role.LINK, 0, parent, priority, lastmod=_lastmod(sitemap, pages[url])))
            else:
                outside += 1
        admission.offer(crawl, entries, "page")


def _lastmod(sitemap: Entry, item: SitemapEntry) -> float | None:
    """Only a watched sitemap's dates are acted on. One in the future would hide every change until then."""
    at = item.modified_at() if sitemap.is_watched else None
    return at if at and at < time.time() + 86400 else None


def _read(url: str, body: Iterable[bytes], content_type: str | None) -> Iterator[SitemapEntry]:
    if target_of(url) != "/robots.txt":
        return read_sitemap(url, body, content_type)
    robots = Robots.parse(start_of(body, MAX_ROBOTS_BYTES), "*")
    return (SitemapEntry(named, is_sitemap=True) for named in _named_in(robots, origin_of(url)))


def _named_in(robots: Robots, origin: str) -> list[str]:
    urls = []
    for reference in robots.sitemaps:
        with suppress(BadUrl):
            urls.append(resolve(f"{origin}/robots.txt", reference))
    return urls or [f"{origin}/sitemap.xml"]
