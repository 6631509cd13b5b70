"""When a crawl's options are widened, what it has already done is looked at again. Otherwise nothing would happen."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import filterfalse, islice

from hostwise._core.frontier import requeue
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.redirects import folder_of_source
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.frontier.sitemaps import offer_sitemaps_of
from hostwise._core.state.frontier import BATCH
from hostwise._core.state.rows import Stored
from hostwise._core.state.state import State
from hostwise._model.records import Entry, LinkCounts, Role
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._web.charset import HTML_TYPES, media_type
from hostwise._web.urls import origin_of

_SCOPES = ("subtree", "prefix", "host", "domain", "any")
_UNKNOWN = LinkCounts(1, 1, 1, 1)  # a page that was last answered with a 304 may have links of any kind


def is_wider(new: CrawlOptions, old: CrawlOptions) -> bool:
    is_farther = new.depth > old.depth or new.scope != old.scope or (new.sitemaps and not old.sitemaps)
    is_farther = is_farther or new.strict_scope > old.strict_scope  # the scope may not have been kept until now
    is_farther = is_farther or new.purpose != old.purpose
    return is_farther or _loosens_patterns(new, old) or _reads_more(new, old) or _allows_more(new, old)


def catch_up(state: State, admission: Admission, crawl: CrawlRules, old: CrawlOptions) -> None:
    new, results = crawl.options, partial(state.results.stream, crawl.id)
    if crawl.needs_scope:
        admission.widen_scope(crawl, _scope_roots(crawl, results()))
    if _reads_more(new, old) or new.depth > old.depth:
        # Links are read only as a page is fetched, so these pages are fetched again.
        pages = _pages(results(), from_depth=0 if _reads_more(new, old) else old.depth)
        requeue.requeue(state, crawl.id, (e for e in pages if e.role <= Role.LINK or admission.is_inside(crawl, e.url)))
    if new.scope != old.scope or _loosens_patterns(new, old):
        requeue.requeue(state, crawl.id, _pages(filter(partial(_has_more_links, crawl, old), results()), 0))
    if new.sitemaps and not old.sitemaps:
        # A seed's visit finds its origin's sitemaps. Where none may be fetched again, robots.txt is read for them.
        seeds: dict[str, Entry] = {}
        for entry, _ in results():
            if entry.role == Role.SEED and (requeue.may_repeat(entry) or origin_of(entry.url) not in seeds):
                seeds[origin_of(entry.url)] = entry
        requeue.requeue(state, crawl.id, map(requeue.afresh, filter(requeue.may_repeat, seeds.values())))
        for seed in filterfalse(requeue.may_repeat, seeds.values()):
            offer_sitemaps_of(admission, crawl, seed, robots=None)
    if _allows_more(new, old):
        refused = (entry for entry, verdict in results() if verdict.barrier == "budget")
        while batch := list(islice(refused, BATCH)):
            admission.offer(crawl, batch, "caller")
    for feature in state.slices:
        feature.on_new_options(crawl, old)


def held_back_by_nofollow(results: Iterable[Stored]) -> Iterator[Entry]:
    """The pages to fetch again, for a run that no longer obeys it."""
    return _pages(((e, v) for e, v in results if v.link_counts and v.link_counts.nofollow), 0)


def _scope_roots(crawl: CrawlRules, results: Iterable[Stored]) -> Iterator[str]:
    for entry, verdict in results:
        if crawl.sets_scope(entry):
            yield crawl.scope_root(entry)
            if verdict.redirect_to and (folder := folder_of_source(crawl, entry, verdict.redirect_to)):
                yield folder


def _has_more_links(crawl: CrawlRules, old: CrawlOptions, stored: Stored) -> bool:
    """Whether a new scope or new patterns may take in links of this page that the old ones left out."""
    (entry, verdict), new = stored, crawl.options
    if new.scope == "prefix" != old.scope and crawl.needs_scope and crawl.sets_scope(entry):
        return crawl.folder_root(entry, ()) not in (None, entry.url)  # only its links show what its prefix is
    if entry.role > Role.LINK or entry.depth >= new.depth:
        return False
    counts = verdict.link_counts or _UNKNOWN
    if counts.out_of_scope and _SCOPES.index(new.scope) > _SCOPES.index(old.scope):
        return True
    return bool(counts.excluded or counts.not_included) and _loosens_patterns(new, old)


def _loosens_patterns(new: CrawlOptions, old: CrawlOptions) -> bool:
    includes_more = bool(old.include) and not (new.include and set(new.include) <= set(old.include))
    return includes_more or not set(old.exclude) <= set(new.exclude)


def _pages(results: Iterable[Stored], from_depth: int) -> Iterator[Entry]:
    for entry, verdict in results:
        is_html = verdict.outcome in requeue.WITH_PAGE and media_type(verdict.content_type) in (*HTML_TYPES, "")
        is_page = is_html and entry.role in (Role.SEED, Role.LINK, Role.REQUISITE, Role.CHECKED)
        if is_page and entry.depth >= from_depth and requeue.may_repeat(entry):
            yield requeue.afresh(entry, previous=None)


def _reads_more(new: CrawlOptions, old: CrawlOptions) -> bool:
    return new.requisites > old.requisites or new.check_links > old.check_links or new.keep_links > old.keep_links


def _allows_more(new: CrawlOptions, old: CrawlOptions) -> bool:
    budgets = ((new.max_pages, old.max_pages), (new.max_pages_per_host, old.max_pages_per_host))
    return any(before is not None and (now is None or now > before) for now, before in budgets)
