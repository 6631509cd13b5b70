"""A crawl's options, made ready to apply to URLs. Pure."""

import math
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from hostwise._archive.names import LONGEST_GROWTH
from hostwise._core.state.crawls import Spec
from hostwise._model.records import Entry, Role
from hostwise._settings.values import linear_search
from hostwise._web.charset import media_type
from hostwise._web.urls import (
    TRACKING_PARAMS,
    host_of,
    registered_domain,
    strip_params,
    strip_session_folder,
    target_of,
    without_route,
    www_twin,
)

_STEPS_IN_A_KEEP = 32
_FILE = re.compile(r"\.[a-z]{2,5}$", re.IGNORECASE)
_FRONT_PAGE = re.compile(r"(?:index|default|home)(?:\.\w+)?", re.IGNORECASE)


def any_of(patterns: Iterable[str]) -> Callable[[str], bool] | None:
    """None stands for no patterns, so that hot paths can skip the call."""
    searches = [re.compile(pattern).search for pattern in patterns]
    return (lambda text: any(search(text) for search in searches)) if searches else None


def _any_in_path(patterns: Iterable[str]) -> Callable[[str], bool] | None:
    searches = list(map(linear_search, patterns))
    return (lambda url: any(search(target_of(url).partition("?")[0]) for search in searches)) if searches else None


def _either(one: Callable[[str], bool] | None, other: Callable[[str], bool] | None) -> Callable[[str], bool] | None:
    return (lambda url: one(url) or other(url)) if one and other else one or other


class CrawlRules:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.id = spec, spec.id
        self.options = options = spec.crawl_options()
        self.probes_dead = options.recheck or options.check_links
        self.has_budget = bool(options.max_pages or options.max_pages_per_host)
        self.keeps_links = options.keep_links or options.check_links
        self.needs_scope = options.scope != "any" and bool(options.depth or options.sitemaps or options.check_links)
        # A file goes whole, so it may span only a small part of the time for which its records are kept.
        self.expiry_step = min((options.keep or math.inf) / _STEPS_IN_A_KEEP, LONGEST_GROWTH)
        self._stripped = (*options.strip_params, *(TRACKING_PARAMS if options.strip_tracking else ()))
        self._included = _either(any_of(options.include), _any_in_path(options.include_paths))
        self._excluded = _either(any_of(options.exclude), _any_in_path(options.exclude_paths))
        self.is_scoped_by_path = options.scope in ("prefix", "subtree")

    def clean(self, url: str, render: bool | None = None) -> str:
        """`render` is the request's own. A route means nothing without a browser."""
        if "#" in url and not render and self.options.render == "never":
            url = without_route(url)
        if not self._stripped:
            return url
        return strip_params(strip_session_folder(url) if self.options.strip_tracking else url, self._stripped)

    def clean_all(self, urls: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(map(self.clean, urls)) if self._stripped else urls)

    def excludes(self, url: str) -> bool:
        return self._excluded is not None and self._excluded(url)

    def matches_patterns(self, url: str) -> bool:
        return not self.excludes(url) and (not self._included or self._included(url))

    def may_render(self, entry: Entry) -> bool:
        wanted = self.options.render != "never" if entry.render is None else entry.render
        return wanted and entry.role <= Role.LINK

    def handlers_among(self, configured: Iterable[str]) -> list[str]:
        """A chosen handler that the settings lack still gets its pages, so that none is lost in silence."""
        return list(configured if self.options.handlers is None else self.options.handlers)

    def accepts_type(self, content_type: str | None) -> bool:
        wanted = self.options.content_types
        return not wanted or any(fnmatchcase(media_type(content_type), pattern.lower()) for pattern in wanted)

    def scope_root(self, seed: Entry) -> str:
        """The URL that stands for a seed in the scope.

        A seed stands for its folder. But one that a redirect leads to, such as `platform.test/our-club`, may be one
        tenant among strangers, and so stands only for what is under it.
        """
        if self.options.scope != "prefix" or not seed.redirects:
            return seed.url
        url = self.clean(without_route(seed.url)).partition("?")[0]
        folder, _, name = target_of(url).rpartition("/")
        is_moved_page = len(seed.redirects) == 1 and (seed.parent or "").partition("?")[0].endswith(f"/{name}")
        is_page_in_folder = bool(folder) and ("." in name or is_moved_page)
        return url if not name or is_page_in_folder or _FRONT_PAGE.fullmatch(name) else f"{url}/"

    def scope_key(self, root: str) -> str:
        """What a seed adds to the scope. These keys are stored."""
        host = host_of(root)
        match self.options.scope:
            case "prefix":
                return host + target_of(root).partition("?")[0].rpartition("/")[0] + "/"
            case "subtree":
                folder, _, name = target_of(root).partition("?")[0].rpartition("/")
                is_file = not name or _FILE.search(name) or _FRONT_PAGE.fullmatch(name)
                return f"{host}{folder}/" if is_file else f"{host}{folder}/{name}/"
            case "domain":
                return registered_domain(host)
            case _:
                return host

    def scope_keys(self, url: str) -> list[str]:
        """The URL is in scope if any of these is."""
        host = host_of(url)
        if self.options.scope == "domain":
            return [registered_domain(host)]
        hosts = [host, twin] if (twin := www_twin(host)) else [host]
        if not self.is_scoped_by_path:
            return hosts
        path = target_of(url).partition("?")[0].removesuffix("/") + "/"  # `/docs` belongs to `/docs/`
        return [name + path[: slash.end()] for name in hosts for slash in re.finditer("/", path)]
