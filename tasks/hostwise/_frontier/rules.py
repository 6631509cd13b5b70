"""A crawl's options, made ready to apply to URLs. Pure."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from hostwise._state.crawls import Spec
from hostwise._web.charset import media_type
from hostwise._web.urls import TRACKING_PARAMS, host_of, registered_domain, strip_params, target_of


def any_of(patterns: Iterable[str]) -> Callable[[str], bool] | None:
    """None stands for no patterns, so that hot paths can skip the call."""
    searches = [re.compile(pattern).search for pattern in patterns]
    return (lambda text: any(search(text) for search in searches)) if searches else None


class CrawlRules:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.id = spec, spec.id
        self.options = options = spec.crawl_options()
        self.probes_dead = options.recheck or options.check_links
        self.has_budget = bool(options.max_pages or options.max_pages_per_host)
        self.keeps_links = options.keep_links or options.check_links
        self.needs_scope = options.scope != "any" and bool(options.depth or options.sitemaps or options.check_links)
        self._stripped = (*options.strip_params, *(TRACKING_PARAMS if options.strip_tracking else ()))
        self._included, self._excluded = any_of(options.include), any_of(options.exclude)

    def clean(self, url: str) -> str:
        return strip_params(url, self._stripped) if self._stripped and "?" in url else url

    def clean_all(self, urls: list[str]) -> list[str]:
        return [self.clean(url) for url in urls] if self._stripped else urls

    def excludes(self, url: str) -> bool:
        return self._excluded is not None and self._excluded(url)

    def matches_patterns(self, url: str) -> bool:
        return not self.excludes(url) and (not self._included or self._included(url))

    def accepts_type(self, content_type: str | None) -> bool:
        wanted = self.options.content_types
        return not wanted or any(fnmatchcase(media_type(content_type), pattern.lower()) for pattern in wanted)

    def scope_key(self, seed: str) -> str:
        """What a seed adds to the scope."""
        return self.scope_keys(seed)[-1]

    def scope_keys(self, url: str) -> list[str]:
        """The URL is in scope if any of these is. The narrowest comes last."""
        host = host_of(url)
        match self.options.scope:
            case "prefix":
                path = target_of(url).partition("?")[0]
                return [host + path[: slash.end()] for slash in re.finditer("/", path)]
            case "domain":
                return [registered_domain(host)]
            case _:
                return [host]
