"""Gives a crawl's stored pages to its handlers again."""

from itertools import islice

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.state import State
from hostwise._core.stored_pages import is_for_handlers
from hostwise._errors import UsageError
from hostwise._handlers.jobs import Jobs
from hostwise._settings.model import Settings

_JOBS_PER_CALL = 1000


def reprocess(state: State, settings: Settings, crawl: CrawlRules, handler: str | None = None) -> int:
    """Queue a job for each page, for one handler or for all of the crawl's. Return the number of pages."""
    crawl_id, pages = crawl.id, 0
    # A client's own settings may name no handler.
    available = list(dict.fromkeys([*settings.handlers, *Jobs(state).latest_handlers()]))
    if handler is not None and handler not in available:
        raise UsageError(f"no handler is called {handler}; there are: {', '.join(available) or 'none'}")
    chosen = crawl.handlers_among(available)
    if not (handlers := [handler] if handler else chosen):
        raise UsageError(f"crawl {crawl.spec.name} has no handler to give its pages to")
    state.fleet.make_known(handlers)
    entries = (stored[0] for stored in state.results.stream(crawl_id) if is_for_handlers(stored))
    while some := list(islice(entries, _JOBS_PER_CALL)):
        pages += len(some)
        for name in handlers:
            state.failures.remove(crawl_id, name, some)
            Jobs(state).add(crawl_id, name, some)
    return pages
