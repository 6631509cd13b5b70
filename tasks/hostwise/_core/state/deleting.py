"""Deletes a crawl, with all the keys and folders that the core and the slices declare."""

from hostwise._core.state.crawls import Spec
from hostwise._core.state.keys import crawl_folders, erase_keys
from hostwise._core.state.state import State


def delete_crawl(state: State, spec: Spec) -> None:
    """One that is cut short can be done again."""
    state.crawls.disown(spec)
    state.frontier.expire(spec.id)
    erase_keys(state.database, spec.id)
    state.files.erase(spec.id, crawl_folders())
    state.crawls.forget(spec)
    for feature in state.slices:
        feature.catch_up(spec.id)
