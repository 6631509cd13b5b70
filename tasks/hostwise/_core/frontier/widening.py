"""When a crawl's options are widened, what it has already done is looked at again. Otherwise nothing would happen."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import filterfalse, islice

from hostwise._core.frontier import requeue
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.frontier.sitemaps import offer_sitemaps_of
from hostwise._core.state.frontier import BATCH
from hostwise._core.state.rows import Stored
from hostwise._core.state.state import State
from hostwise._model.records import Entry, Role
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._web.charset import HTML_TYPES, media_type
from hostwise._web.urls import origin_of


def is_wider(new: CrawlOptions, old: CrawlOptions) -> bool:
    is_farther = new.depth > old.depth or new.scope != old.scope or (new.sitemaps and not old.sitemaps)
    return is_farther or _reads_more(new, old) or _allows_more(new, old) or new.purpose != old.purpose


def catch_up(state: State, admission: Admission, crawl: CrawlRules, old: CrawlOptions) -> None:
    new, results = crawl.options, partial(state.results.stream, crawl.id)
    if crawl.needs_scope:
        admission.widen_scope(crawl, (crawl.scope_root(entry) for entry, _ in results() if entry.role == Role.SEED))
    if _reads_more(new, old) or new.depth > old.depth:
        # Links are read only as a page is fetched, so these pages are fetched again.
        pages = _pages(results(), from_depth=0 if _reads_more(new, old) else old.depth)
        requeue.requeue(state, crawl.id, (e for e in pages if e.role <= Role.LINK or admission.is_inside(crawl, e.url)))
    if new.sitemaps and not old.sitemaps:
        # A seed's visit finds its origin's sitemaps. Where none may be fetched again, robots.txt is read for them.
        seeds: dict[str, Entry] = {}
        for entry, _ in results():
            if entry.role == Role.SEED and (requeue.may_repeat(entry) or origin_of(entry.url) not in seeds):
                seeds[origin_of(entry.url)] = entry
        requeue.requeue(state, crawl.id, map(requeue.afresh, filter(requeue.may_repeat, seeds.values())))
        for seed in filterfalse(requeue.may_repeat, seeds.values()):
            offer_sitemaps_of(admission, crawl, seed, None)
    if _allows_more(new, old):
        refused = (entry for entry, verdict in results() if verdict.barrier == "budget")
        while batch := list(islice(refused, BATCH)):
            admission.offer(crawl, batch, "caller")
    for feature in state.slices:
        feature.on_new_options(crawl, old)


def _pages(results: Iterable[Stored], from_depth: int) -> Iterator[Entry]:
    for entry, verdict in results:
        is_html = verdict.outcome in requeue.WITH_PAGE and media_type(verdict.content_type) in (*HTML_TYPES, "")
        is_page = is_html and entry.role in (Role.SEED, Role.LINK, Role.CHECKED)
        if is_page and entry.depth >= from_depth and requeue.may_repeat(entry):
            yield requeue.afresh(entry, previous=None)


def _reads_more(new: CrawlOptions, old: CrawlOptions) -> bool:
    return new.requisites > old.requisites or new.check_links > old.check_links or new.keep_links > old.keep_links


def _allows_more(new: CrawlOptions, old: CrawlOptions) -> bool:
    budgets = ((new.max_pages, old.max_pages), (new.max_pages_per_host, old.max_pages_per_host))
    return any(before is not None and (now is None or now > before) for now, before in budgets)
