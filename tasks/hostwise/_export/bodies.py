"""From a result to its stored body."""

from hostwise._archive.reader import StoredResponse, open_response
from hostwise._core.state.roots import Roots
from hostwise._model.records import Entry, Verdict, body_location


def open_body(roots: Roots, entry: Entry, verdict: Verdict) -> StoredResponse | None:
    """The response that holds the result's body, if one is stored."""
    if (location := body_location(entry, verdict)) is None:
        return None
    return roots.read(lambda blobs: open_response(blobs, location))
