"""Parsed robots.txt files, so that a worker parses each only once."""

from collections import OrderedDict

from hostwise._core.state.sites import Site, Sites
from hostwise._web.robots import ALLOW_ALL, Robots
from hostwise._web.urls import host_of

_MOST_BYTES = 4 * 2**20  # of source text; parsed, it takes several times as much
_OVERHEAD = 200


class RobotsCache:
    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._parsed: OrderedDict[tuple[str, float, str], tuple[Robots, int]] = OrderedDict()
        self._size = 0

    def get(self, origin: str, site: Site, token: str) -> Robots | None:
        """None if Redis no longer has the file."""
        if not site.has_rules:
            return ALLOW_ALL
        if cached := self._parsed.get(key := (origin, site.at, token)):
            self._parsed.move_to_end(key)
            return cached[0]
        body = self._sites.robots_txt(host_of(origin + "/"), origin)
        return None if body is None else self.parse(origin, site.at, token, body)

    def parse(self, origin: str, at: float, token: str, body: bytes) -> Robots:
        robots, size = Robots.parse(body, token), len(body) + _OVERHEAD
        self._size += size - self._parsed.get((origin, at, token), (robots, 0))[1]
        self._parsed[origin, at, token] = (robots, size)
        while self._size > _MOST_BYTES:
            self._size -= self._parsed.popitem(last=False)[1][1]
        return robots
