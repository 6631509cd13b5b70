"""Sorts a page's links into those that belong to its crawl, and the others by why they do not."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Literal, TypeVar

from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.big_bodies import OFFERED_AT_ONCE
from hostwise._core.frontier.rules import CrawlRules
from hostwise._model.records import Entry, LinkCounts, Role
from hostwise._web.links import Links
from hostwise._web.markup import LoopWrapper
from hostwise._web.urls import host_of

MOST_REMEMBERED = 20_000
MOST_REMEMBERED_OF_A_PAGE = 5000

_Standing = Literal["inside", "out_of_scope", "excluded", "not_included"]
_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True)
class PageLinks:
    """All the links of one page, new to the crawl or not, as the crawl spells them."""

    pages: list[str]
    inside: list[str]  # those of `pages` that the scope and the patterns take in, whatever the depth or nofollow say
    requisites: list[str]
    counts: LinkCounts


class LinkSorter:
    """A site's pages share most of their links, so each is judged once a turn."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._known: dict[CrawlRules, dict[str, _Standing]] = {}
        self._hosts_outside: dict[CrawlRules, set[str]] = {}

    def forget(self) -> None:
        """For when the scope may have grown."""
        self._known.clear()
        self._hosts_outside.clear()

    def sort(self, page: Entry, crawl: CrawlRules, links: Links, wrap: LoopWrapper) -> PageLinks:
        pages = crawl.clean_all(wrap(links.pages)) if page.role <= Role.LINK else []
        known = self._known.setdefault(crawl, {})
        standings = list(map(known.get, pages))
        if None in standings:
            judged: dict[str, _Standing] = {}
            for urls in wrap(batches([url for url, standing in zip(pages, standings, strict=True) if not standing])):
                judged.update(self._judge(page, crawl, urls))
            standings = [standing or judged[url] for url, standing in zip(pages, standings, strict=True)]
            if len(known) > MOST_REMEMBERED:
                known.clear()
            known.update(judged if len(judged) <= MOST_REMEMBERED_OF_A_PAGE else {})
        inside = [url for url, standing in zip(pages, standings, strict=True) if standing == "inside"]
        counts = LinkCounts(
            inside=len(inside) - (page.url in inside),
            out_of_scope=standings.count("out_of_scope"),
            excluded=standings.count("excluded"),
            not_included=standings.count("not_included"),
        )
        return PageLinks(pages, inside, crawl.clean_all(wrap(links.requisites)), counts)

    def _judge(self, page: Entry, crawl: CrawlRules, urls: list[str]) -> Iterator[tuple[str, _Standing]]:
        outside = self._outside_scope(page, crawl, urls)
        for url in urls:
            if crawl.excludes(url):
                yield url, "excluded"
            elif url in outside:
                yield url, "out_of_scope"
            else:
                yield url, "inside" if crawl.matches_patterns(url) else "not_included"

    def _outside_scope(self, page: Entry, crawl: CrawlRules, urls: list[str]) -> set[str]:
        """A site links to a few other hosts again and again, and each question costs a trip to Redis."""
        hosts = self._hosts_outside.setdefault(crawl, set())
        asked = [url for url in urls if host_of(url) not in hosts]
        inside = set(compress(asked, self._admission.within_scope(crawl, asked, host_of(page.url))))
        if not crawl.is_scoped_by_path and len(hosts) < MOST_REMEMBERED:
            hosts.update(host_of(url) for url in asked if url not in inside)
        return set(urls) - inside


def batches(items: list[_Item]) -> Iterator[list[_Item]]:
    return (items[start : start + OFFERED_AT_ONCE] for start in range(0, len(items), OFFERED_AT_ONCE))
