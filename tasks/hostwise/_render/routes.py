"""A page's links to routes, such as `#/fares`. A turn reads links without their fragments, and so misses these."""

import re
from contextlib import suppress
from itertools import islice

from selectolax.lexbor import LexborHTMLParser

from hostwise._web.limits import MAX_LINKS_PER_PAGE
from hostwise._web.shadow_roots import flatten
from hostwise._web.urls import BadUrl, resolve, route_in, without_route

_TO_ROUTES = ':is(a, area):is([href*="#/"], [href*="#!"])'
_ANCHOR_IN_QUERY = re.compile(r"\?id=([^&]*[^&\d][^&]*)\Z")  # as docsify links to a heading


def may_link_to_routes(html: str) -> bool:
    return "#/" in html or "#!" in html


def route_links(url: str, html: str) -> list[str]:
    """Each in normal form, and once."""
    root = LexborHTMLParser(html).root
    assert root
    flatten(root)
    base, found = without_route(url), dict[str, None]()
    if stated := root.css_first("base[href]"):
        with suppress(BadUrl):
            base = resolve(base, stated.attributes["href"] or "")
    links = [link.attributes["href"] or "" for link in islice(root.css(_TO_ROUTES), MAX_LINKS_PER_PAGE)]
    has_anchors = _has_anchors_in_queries(links, {element.id for element in root.css("[id]")})
    for link in links:
        with suppress(BadUrl):
            if route := route_in(_ANCHOR_IN_QUERY.sub("", link) if has_anchors else link):
                found[resolve(base, link) + route] = None
    return list(found)


def _has_anchors_in_queries(links: list[str], ids: set[str | None]) -> bool:
    """Whether `?id=` names a place in a page on this site, and not a page."""
    return any((anchor := _ANCHOR_IN_QUERY.search(link)) and anchor[1] in ids for link in links)
