"""Finds a request, and its stored page, in a crawl."""

from hostwise._model.records import Entry, Keyed, Location, Verdict, stored_copy
from hostwise._state.state import State
from hostwise._web.urls import host_of


def entry_in(state: State, crawl_id: str, request: Keyed) -> Entry | None:
    """Whether it waits or has ended."""
    if waiting := state.frontier.waiting_entry(crawl_id, host_of(request.url), request.id):
        return waiting
    stored = state.results.find(crawl_id, request)
    return stored[0] if stored else None


def body_location(entry: Entry, verdict: Verdict) -> Location | None:
    """A revisit record has no body, and nor has a refresh that failed: the earlier record does."""
    if verdict.warc and verdict.outcome != "not_modified":
        return verdict.warc
    copy = stored_copy(entry, verdict)
    return copy.body if copy else None
