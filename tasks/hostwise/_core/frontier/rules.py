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
    origin_of,
    registered_domain,
    strip_params,
    strip_session_folder,
    target_of,
    without_route,
    www_twin,
)

_STEPS_IN_A_KEEP = 32
_FRONT_PAGE = re.compile(r"(?:index|default|home)(?:\.\w+)?", re.IGNORECASE)
# A dot alone shows no file: `/v1.2` and `/three.js` are often folders.
_FILE = re.compile(r".*\.(?:[sx]?html?|php\d?|aspx?|jspx?|cfm|cgi|pl|do|xml|rss|atom|gz|json|txt|md|pdf)(?:;.*)?", re.I)


def any_of(patterns: Iterable[str]) -> Callable[[str], bool] | None:
    """None stands for no patterns, so that hot paths can skip the call."""
    searches = [re.compile(pattern).search for pattern in patterns]
    return (lambda text: any(search(text) for search in searches)) if searches else None


def _any_in_path(patterns: Iterable[str]) -> Callable[[str], bool] | None:
    searches = list(map(linear_search, patterns))
    return (lambda url: any(search(path_of(url)) for search in searches)) if searches else None


def _either(one: Callable[[str], bool] | None, other: Callable[[str], bool] | None) -> Callable[[str], bool] | None:
    return (lambda url: one(url) or other(url)) if one and other else one or other


def path_of(url: str) -> str:
    return target_of(url).partition("#")[0].partition("?")[0]


def folder_of(url: str) -> str:
    """The path of the folder that a file is in. Any other name is taken for a folder's."""
    folder, _, name = path_of(url).rpartition("/")
    return f"{folder}/" if not name or _FILE.fullmatch(name) or _FRONT_PAGE.fullmatch(name) else f"{folder}/{name}/"


class CrawlRules:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.id = spec, spec.id
        self.options = options = spec.crawl_options()
        self.probes_dead = options.recheck or options.check_links
        self.has_budget = bool(options.max_pages or options.max_pages_per_host)
        self.keeps_links = options.keep_links or options.check_links
        finds_urls = options.depth or options.sitemaps or options.check_links or options.strict_scope
        self.finds_urls = bool(finds_urls)
        self.needs_scope = options.scope != "any" and self.finds_urls
        # A WARC file can only be deleted whole, so each one covers only a small part of `keep`.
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

    def only_checks(self, entry: Entry) -> bool:
        """Whether all that is wanted of a URL is to know that it works."""
        if entry.role == Role.REQUISITE and self.options.check_links:
            return host_of(entry.url) != host_of(entry.parent or entry.url)
        return entry.role == Role.CHECKED

    def sets_scope(self, entry: Entry) -> bool:
        """Whether it widens the scope, and is not bound by it. A handler's request is a seed with a depth."""
        return entry.role == Role.SEED and not (entry.depth and self.options.strict_scope)

    def scope_root(self, seed: Entry) -> str:
        """The URL that stands for a seed in the scope, before it is fetched.

        If a seed redirects to `platform.test/our-club.html`, the rest of that host may belong to strangers. The prefix
        is then kept narrow.
        """
        if self.options.scope != "prefix" or not seed.is_elsewhere:
            return seed.url
        address = origin_of(seed.url) + path_of(self.clean(seed.url))
        folder, _, name = path_of(address).rpartition("/")
        return address if folder or not name or _FRONT_PAGE.fullmatch(name) else f"{address}/"

    def folder_root(self, seed: Entry, leads_to: Iterable[str]) -> str | None:
        """The parent folder that a seed adds to a `prefix` scope, if any, once its links or its redirect are known.

        `/docs/intro` may be a page, whose prefix is `/docs/`, or a folder without its slash. It counts as a folder if
        it leads to anything below itself. So does `/intro`, because as a page its prefix would be the whole host.
        """
        if self.options.scope != "prefix" or seed.is_elsewhere:
            return None
        folder, _, name = path_of(seed.url).rpartition("/")
        is_folder = not folder or any(target_of(url).startswith(f"{folder}/{name}/") for url in leads_to)
        return None if is_folder and not seed.is_sitemap else f"{origin_of(seed.url)}{folder}/"

    def scope_key(self, root: str) -> str:
        """What a seed adds to the scope. These keys are stored."""
        host = host_of(root)
        match self.options.scope:
            case "prefix" | "subtree":
                return host + folder_of(root)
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
