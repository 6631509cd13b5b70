"""From what a user calls a request to what its crawl has stored for it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import msgspec

from hostwise._api.arguments import Named, request_of
from hostwise._api.hosts import HostService
from hostwise._api.versions import Version, earlier_result, version_of
from hostwise._api.why import explain
from hostwise._archive.names import parse_name
from hostwise._archive.reader import StoredResponse
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.frontier.runs import Runs
from hostwise._core.slices import Rendered, rendered
from hostwise._core.state.rows import Stored
from hostwise._core.upkeep.healing import read_or_heal
from hostwise._errors import HostwiseError
from hostwise._export.bodies import open_body
from hostwise._model.records import Entry, Ref, Verdict, body_location, stored_copy
from hostwise._model.reports import Explanation, Result
from hostwise._worker.deployment import Deployment

if TYPE_CHECKING:
    from hostwise._core.page import Page

_Read = TypeVar("_Read")


class Lookup:
    def __init__(self, deployment: Deployment, hosts: HostService, crawl_id: str) -> None:
        self._state, self._settings, self._hosts, self._id = deployment.state, deployment.settings, hosts, crawl_id
        self._spec = Runs(deployment.state, deployment.settings, crawl_id).spec

    def as_stored(self, request: Entry | Ref) -> Entry | Ref:
        """Without the parameters that the crawl strips. A redirect's target keeps them."""
        if isinstance(request, Ref):
            return request
        cleaned = CrawlRules(spec := self._spec()).clean(request.url, request.render)
        if cleaned != request.url and not self._state.frontier.has_queued(self._id, [request])[0]:
            request = msgspec.structs.replace(request, url=cleaned)
        if spec.has_given_ids:
            self._state.frontier.restore_ids(self._id, [request])
        return request

    def response(self, named: Named) -> StoredResponse:
        return self._read(named, self._response_of)

    def body(self, named: Named) -> bytes:
        return self._read(named, lambda *stored: self._response_of(*stored).content())

    def headers(self, named: Named) -> dict[str, str]:
        request = self.as_stored(request_of(named))
        if (stored := self._state.results.find(self._id, request)) is None or body_location(*stored) is None:
            raise HostwiseError(f"no answer is stored: {self.explain(request).lines[0]}")
        return dict(self._response_of(*stored).headers)

    def page(self, named: Named) -> "Page":
        from hostwise._core.stored_pages import StoredPages

        def read(entry: Entry, verdict: Verdict) -> "Page":
            copy = stored_copy(entry, verdict)
            at = copy.at if copy and copy.body == body_location(entry, verdict) else verdict.at or 0
            pages, rendering = StoredPages(self._state, self._settings), self.rendered(named)
            return pages.page_of(CrawlRules(self._spec()), entry, self._response_of(entry, verdict), at, rendering)

        return self._read(named, read)

    def rendered(self, named: Named) -> Rendered | None:
        """What was rendered stays readable, whatever the crawl's option is now."""
        if asked := version_of(named):
            kept = (one.rendered_then(self._id, request_of(named).id, asked.fetched_at) for one in self._state.slices)
            if found := next(filter(None, kept), None):
                return found
        _, stored, version = self._find(named)
        if stored is None:
            return None
        crawl, entry = CrawlRules(self._spec()), msgspec.structs.replace(stored[0], render=True)
        latest = rendered(self._state, crawl, entry, stored[1])
        if not (version and latest):
            return latest
        earlier = earlier_result(self._state, self._id, version, stored)[1]
        if found := rendered(self._state, crawl, entry, earlier):
            return found
        raise version.expired(f"what the browser made of {entry.url}")

    def explain(self, request: Entry | Ref) -> Explanation:
        return explain(self._state, self._hosts, self._spec(), request, self._settings.render_stage)

    def _read(self, named: Named, read: Callable[[Entry, Verdict], _Read]) -> _Read:
        request, stored, version = self._find(named)
        if stored and version:
            return read(*earlier_result(self._state, self._id, version, stored))
        if stored is None or body_location(*stored) is None:
            raise HostwiseError(f"no body is stored: {self.explain(request).lines[0]}")
        return read_or_heal(self._state, self._id, stored, read)

    def _find(self, named: Named) -> tuple[Entry | Ref, Stored | None, Version | None]:
        """Return the request at the end of the redirects, and its result.

        If `named` is a result that a newer one has replaced, return its own request, the current result and the version
        that it means.
        """
        request = self.as_stored(request_of(named))
        stored = self._state.results.find(self._id, request)
        if version := version_of(named):
            if version.redirect_to and version.outcome != "redirected" and stored:  # where a watched URL had led
                stored = self.follow(request, stored)[1] or stored
            keep, age = self._spec().crawl_options().keep, self._state.now() - version.fetched_at.timestamp()
            is_current = stored and version.is_that_of(stored[1])
            if keep and age > keep and not is_current:
                raise version.expired(named.url if isinstance(named, Result) else request.url)
            if not is_current and self._is_ours(version):
                return request, stored, version
        return *self.follow(request, stored), None

    def follow(self, request: Entry | Ref, stored: Stored | None) -> tuple[Entry | Ref, Stored | None]:
        """To the end of its redirects."""
        seen = set()
        while stored and (target := stored[1].target):
            if request.id in seen:
                raise HostwiseError(f"no body is stored: {request.url} redirects in a loop")
            seen.add(request.id)
            request, stored = target, self._state.results.find(self._id, target)
        return request, stored

    def _is_ours(self, version: Version) -> bool:
        """False for a result from another crawl. That only says which request is meant, and not which version."""
        parsed = version.warc and parse_name(version.warc.file)
        return not parsed or parsed.crawl_id == self._id

    def _response_of(self, entry: Entry, verdict: Verdict) -> StoredResponse:
        response = open_body(self._state.roots, entry, verdict)
        assert response
        return response
