"""Says why links were not followed: of one page, of a whole crawl, or to one URL."""

from collections.abc import Iterator
from itertools import islice

from hostwise._api.wording import counted
from hostwise._core.frontier.requeue import WITH_PAGE
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.crawls import Spec
from hostwise._core.state.state import State
from hostwise._model.records import Entry, LinkCounts, Role, Verdict
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._web.charset import HTML_TYPES, media_type

_RESULTS_READ = 1000
_NOFOLLOW = "it says nofollow, in a <meta> tag or X-Robots-Tag (robots.obey = false overrides that)"
_OTHER_ROLES = {
    Role.CHECKED: "it was only checked, being beyond the crawl's scope or depth",
    Role.REQUISITE: "it was fetched only because another page loads it (--requisites)",
}


def about_page(entry: Entry, verdict: Verdict, options: CrawlOptions) -> list[str]:
    if verdict.outcome not in WITH_PAGE or entry.is_sitemap or entry.role == Role.SUBREQUEST:
        return []
    if entry.role > Role.LINK:
        return [f"Its links were not followed: {_OTHER_ROLES[entry.role]}."] if _is_html(verdict) else []
    if cause := _stop(entry, verdict, options) or _dead_end(entry, verdict, options):
        return [f"Its links were not followed: {cause}."]
    return [
        f"Not followed: {counted(count, 'link')} {which}." for which, count in _left_out(verdict.link_counts, options)
    ]


def about_crawl(state: State, crawl: Spec, *, only_stops: bool = False) -> list[str]:
    """A line for each cause, with one page as an example. Of a big crawl, only some results are read."""
    options, results = crawl.crawl_options(), list(islice(state.results.stream(crawl.id), _RESULTS_READ + 1))
    pages = [(e, v) for e, v in results if v.outcome in WITH_PAGE and e.role <= Role.LINK and not e.is_sitemap]
    if not options.depth and (len(pages) != 1 or options.check_links):
        return []  # it was given its URLs, and not meant to follow links
    went_on = any(entry.depth for entry, _ in pages)
    examples: dict[str, list[str]] = {}
    for entry, verdict in pages:
        stop = _stop(entry, verdict, options) or (None if went_on else _dead_end(entry, verdict, options))
        left_out = () if only_stops else _left_out(verdict.link_counts, options)
        for cause in [stop] if stop else [f"it has links {which}" for which, _ in left_out]:
            examples.setdefault(cause, []).append(entry.url)
    lines = []
    for cause, urls in examples.items():
        others = counted(len(urls) - 1, "other page") + (" or more" if len(results) > _RESULTS_READ else "")
        lines.append(f"Links not followed on {urls[0]}{f' and {others}' if urls[1:] else ''}: {cause}.")
    return lines


def about_url(state: State, crawl: Spec, url: str) -> list[str]:
    """For a URL that the crawl does not have."""
    rules = CrawlRules(crawl)
    options = rules.options
    if not (options.depth or options.sitemaps):
        return ["The crawl follows no links (--depth 0)."]
    if rules.excludes(url):
        return ["A link to it is not followed: it matches --exclude."]
    if options.scope != "any" and not state.crawls.within_scope(crawl.id, rules.scope_keys(url)):
        return [f"A link to it is not followed: it is out of the scope (--scope {options.scope})."]
    if not rules.matches_patterns(url):
        return ["A link to it is not followed: it matches no --include."]
    return about_crawl(state, crawl, only_stops=True)


def _stop(entry: Entry, verdict: Verdict, options: CrawlOptions) -> str | None:
    """What kept all of a page's links from being followed."""
    if verdict.link_counts and verdict.link_counts.nofollow:
        return _NOFOLLOW
    if entry.depth >= options.depth and _is_html(verdict):
        return f"it is at the crawl's last depth (--depth {options.depth})"
    return None


def _dead_end(entry: Entry, verdict: Verdict, options: CrawlOptions) -> str | None:
    if verdict.link_counts != LinkCounts():
        return None
    if not _is_html(verdict):
        return f"it is {media_type(verdict.content_type)}, and links are read only from HTML"
    is_rendered = options.render != "never" or entry.render
    return None if is_rendered else "its HTML has no link to another page (--render finds those that scripts add)"


def _left_out(counts: LinkCounts | None, options: CrawlOptions) -> Iterator[tuple[str, int]]:
    if counts:
        kinds = {
            f"out of the scope (--scope {options.scope})": counts.out_of_scope,
            "ruled out by --exclude": counts.excluded,
            "matching no --include": counts.not_included,
        }
        yield from ((which, count) for which, count in kinds.items() if count)


def _is_html(verdict: Verdict) -> bool:
    return media_type(verdict.content_type) in (*HTML_TYPES, "")
