"""When a crawl's options are widened, what it has already done is looked at again. Otherwise nothing would happen."""

from collections.abc import Iterable, Iterator
from itertools import islice

from hostwise._api import requeue
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._stages.admission import BUDGET_REASONS, Admission
from hostwise._stages.rules import CrawlRules
from hostwise._state.frontier import BATCH
from hostwise._state.records import Entry, Role
from hostwise._state.results import Stored
from hostwise._state.state import State
from hostwise._web.charset import HTML_TYPES, media_type
from hostwise._web.urls import origin_of


def catch_up(state: State, admission: Admission, crawl: CrawlRules, old: CrawlOptions) -> None:
    new = crawl.options

    def results() -> Iterator[Stored]:
        return state.results.stream(crawl.id)

    def is_switched_on(*names: str) -> bool:
        return any(getattr(new, name) and not getattr(old, name) for name in names)

    reads_more = is_switched_on("requisites", "check_links", "keep_links")
    if crawl.needs_scope and (
        new.depth > old.depth or new.scope != old.scope or is_switched_on("check_links", "sitemaps")
    ):
        admission.widen_scope(crawl, (entry.url for entry, _ in results() if entry.role == Role.SEED))
    if reads_more or new.depth > old.depth:
        # Links are read only as a page is fetched, so these pages are fetched again.
        pages = _pages(results(), from_depth=0 if reads_more else old.depth)
        requeue.requeue(state, crawl.id, (e for e in pages if e.role <= Role.LINK or admission.is_inside(crawl, e.url)))
    if is_switched_on("sitemaps"):
        seeds = {origin_of(entry.url): entry for entry, _ in results() if entry.role == Role.SEED}
        requeue.requeue(state, crawl.id, map(requeue.afresh, seeds.values()))
    if _is_raised(old.max_pages, new.max_pages) or _is_raised(old.max_pages_per_host, new.max_pages_per_host):
        refused = (entry for entry, verdict in results() if verdict.reason in BUDGET_REASONS)
        while batch := list(islice(refused, BATCH)):
            admission.offer(crawl, batch, "caller")


def _pages(results: Iterable[Stored], from_depth: int) -> Iterator[Entry]:
    for entry, verdict in results:
        is_html = verdict.outcome in requeue.WITH_PAGE and media_type(verdict.content_type) in (*HTML_TYPES, "")
        if is_html and entry.role in (Role.SEED, Role.LINK, Role.CHECKED) and entry.depth >= from_depth:
            yield requeue.afresh(entry, previous=None)


def _is_raised(old: int | None, new: int | None) -> bool:
    return old is not None and (new is None or new > old)
