"""Finds a request in a crawl."""

from hostwise._model.records import Entry, Keyed
from hostwise._state.state import State
from hostwise._web.urls import host_of


def entry_in(state: State, crawl_id: str, request: Keyed) -> Entry | None:
    """Whether it waits or has ended."""
    if waiting := state.frontier.waiting_entry(crawl_id, host_of(request.url), request.id):
        return waiting
    stored = state.results.find(crawl_id, request)
    return stored[0] if stored else None
