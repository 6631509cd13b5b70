"""A `Result` stands for the version of a page that its fetch found, even when a newer one has replaced it."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial

import msgspec

from hostwise._api.arguments import Named
from hostwise._archive.names import parse_name
from hostwise._archive.reader import open_response
from hostwise._core.state.rows import Stored
from hostwise._core.state.state import State
from hostwise._errors import DataLost, Expired, HostwiseError, UsageError
from hostwise._model.records import Location, Outcome, Verdict, stored_copy
from hostwise._model.reports import Result, WarcRecord, clock_time, moment
from hostwise._web.urls import without_route


class Version(msgspec.Struct, frozen=True):
    """The fields of a result that tell one fetch from another."""

    outcome: Outcome
    fetched_at: datetime
    warc: WarcRecord | None = None
    digest: str | None = None
    redirect_to: str | None = None

    def is_that_of(self, verdict: Verdict) -> bool:
        is_same_redirect = self.outcome == verdict.outcome == "redirected" and self.redirect_to == verdict.redirect_to
        return is_same_redirect or (self.outcome, self.fetched_at) == (verdict.outcome, moment(verdict.at or 0))

    def expired(self, what: str) -> Expired:
        return Expired(f"{what} as of {clock_time(self.fetched_at)} has expired")


def version_of(named: Named) -> Version | None:
    """None for what names only a request."""
    if not (named.fetched_at if isinstance(named, Result) else isinstance(named, Mapping) and named.get("fetched_at")):
        return None
    try:
        return msgspec.convert(named, Version, from_attributes=True)
    except msgspec.ValidationError as error:
        raise UsageError(f"not a result: {error}") from None


def earlier_result(state: State, crawl_id: str, version: Version, current: Stored) -> Stored:
    """A result that names the version's body. A result in JSON may come from anywhere, so nothing in it is trusted."""
    entry, copy, at = current[0], stored_copy(*current), version.fetched_at.timestamp()
    if entry.is_watched and version.outcome != "redirected":
        url = version.redirect_to or (entry.watched_as or entry).url
        entry = msgspec.structs.replace(entry, url=url, given_id=entry.id)
    if version.warc is None or version.outcome == "redirected":
        raise HostwiseError(f"no body is stored: that fetch of {entry.url} ended as {version.outcome}")
    places: list[Location] = [(version.warc.file, version.warc.offset, version.warc.length)]
    if copy and copy.digest == version.digest:  # it may have been copied forward
        places.append(copy.body)
    while places:
        place = places.pop(0)
        if min(place[1:]) < 0 or not state.warcs.holds_records_of(place[0], crawl_id):
            continue
        try:
            record = state.roots.read(partial(open_response, location=place))
        except DataLost:
            continue
        # A watched URL may have led to the same bytes under another URL.
        has_its_url = record.fields["WARC-Target-URI"] == without_route(entry.url)
        is_its = has_its_url or (entry.is_watched and parse_name(place[0]))
        if not is_its or record.fields["WARC-Payload-Digest"] != version.digest:
            continue
        if record.fields["WARC-Type"] == "response":
            return entry, Verdict("fetched", at=at, warc=place, digest=version.digest)
        if record.original and record.original != place:
            places.append(record.original)
    raise version.expired(entry.url)
