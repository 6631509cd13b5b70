"""When a reader finds a page's stored copy missing or damaged, the page is fetched again."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from hostwise._core.frontier import requeue
from hostwise._core.state.rows import Stored
from hostwise._core.state.state import State
from hostwise._errors import DataLost, Expired
from hostwise._model.records import Entry, Verdict, body_location, locations_of

# If storage keeps losing a page, that is reported as a failure. Its host must not be asked for it for ever.
_MOST_LOSSES = 3

_Read = TypeVar("_Read")


def read_or_heal(state: State, crawl_id: str, stored: Stored, read: Callable[[Entry, Verdict], _Read]) -> _Read:
    """Read what a result has stored. Its row may have been moved, replaced or expired since it was read."""
    while True:
        try:
            return read(*stored)
        except DataLost as loss:
            if (now := replacement_of(state, crawl_id, stored)) is not None:
                stored = now
            elif is_curable(state, stored) and visit_again(state, crawl_id, [stored]):
                raise DataLost(f"{loss}; it is queued to be fetched again") from loss
            else:
                raise


def replacement_of(state: State, crawl_id: str, stored: Stored) -> Stored | None:
    """The request's result now, if that names other records. Raises if it has none any more."""
    if (now := state.results.find(crawl_id, stored[0])) is None or body_location(*now) is None:
        state.crawls.check_exists(crawl_id)
        raise Expired(f"the page of {stored[0].url} has expired")
    return None if locations_of(*now) == locations_of(*stored) else now


def is_curable(state: State, stored: Stored) -> bool:
    return requeue.may_repeat(stored[0]) and all(state.warcs.would_be_here(at[0]) for at in locations_of(*stored))


def visit_again(state: State, crawl_id: str, results: Iterable[Stored]) -> int:
    """Queue the pages again. The turn checks each copy, and sends validators if it is there after all."""
    return requeue.requeue(state, crawl_id, (requeue.revalidating(stored[0], stored) for stored in results))


def fetch_anew(state: State, crawl_id: str, stored: Stored) -> bool:
    """For a stage that cannot read what it needs of a page. Return whether it will be given the page again."""
    if not is_curable(state, stored) or (losses := stored[0].losses + 1) > _MOST_LOSSES:
        return False
    if not state.frontier.edit(crawl_id, [stored[0]], lambda _, waiting: replace(waiting, losses=losses)):
        return True
    entry = replace(requeue.revalidating(stored[0], stored), losses=losses)
    return bool(requeue.requeue(state, crawl_id, [entry]) or state.frontier.waiting_entry(crawl_id, entry))
