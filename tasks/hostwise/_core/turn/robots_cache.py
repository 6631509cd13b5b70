"""Parsed robots.txt files and their like, so that a worker parses each only once."""

from collections import OrderedDict
from typing import Any, cast

from hostwise._core.state.sites import Site, Sites
from hostwise._web.site_file import Parsed, SiteFile
from hostwise._web.urls import host_of

_MOST_BYTES = 4 * 2**20  # of source text; parsed, it takes several times as much
_OVERHEAD = 200


class RobotsCache:
    """A `field` is a file's name in the state."""

    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._parsed: OrderedDict[tuple[str, float, str], tuple[Any, int]] = OrderedDict()
        self._size = 0

    def get(self, file: SiteFile[Parsed], field: str, site: Site, token: str) -> Parsed | None:
        """None if Redis no longer has the file."""
        if not site.has_rules:
            return file.missing
        if cached := self._parsed.get(key := (field, site.at, token)):
            self._parsed.move_to_end(key)
            return cast(Parsed, cached[0])
        body = self._sites.robots_txt(host_of(field + "/"), field)
        return None if body is None else self.parse(file, field, site.at, token, body)

    def parse(self, file: SiteFile[Parsed], field: str, at: float, token: str, body: bytes) -> Parsed:
        parsed, size = file.parse(body, token), len(body) + _OVERHEAD
        if parsed is not file.missing:
            self._size += size - self._parsed.get((field, at, token), (parsed, 0))[1]
            self._parsed[field, at, token] = (parsed, size)
            while self._size > _MOST_BYTES:
                self._size -= self._parsed.popitem(last=False)[1][1]
        return parsed
