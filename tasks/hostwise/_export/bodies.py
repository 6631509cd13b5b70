"""From a result to its stored body."""

from hostwise._archive.reader import StoredResponse, open_response
from hostwise._core.state.roots import Roots
from hostwise._model.records import Entry, Location, Verdict, stored_copy


def body_location(entry: Entry, verdict: Verdict) -> Location | None:
    """A revisit record has no body, and nor has a refresh that failed: the earlier record does."""
    if verdict.warc and verdict.outcome != "not_modified":
        return verdict.warc
    copy = stored_copy(entry, verdict)
    return copy.body if copy else None


def open_body(roots: Roots, entry: Entry, verdict: Verdict) -> StoredResponse | None:
    """The response that holds the result's body, if one is stored."""
    if (location := body_location(entry, verdict)) is None:
        return None
    return roots.read(lambda blobs: open_response(blobs, location))
