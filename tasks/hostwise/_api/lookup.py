"""From what a user calls a request to what its crawl has stored for it."""

import msgspec

from hostwise._api.arguments import Named, request_of
from hostwise._api.hosts import HostService
from hostwise._api.why import explain
from hostwise._archive.reader import StoredResponse
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.frontier.runs import Runs
from hostwise._core.slices import Rendered, rendered
from hostwise._core.state.rows import Stored
from hostwise._errors import HostwiseError
from hostwise._export.bodies import open_body
from hostwise._model.records import Entry, Ref
from hostwise._model.reports import Explanation
from hostwise._worker.deployment import Deployment


class Lookup:
    def __init__(self, deployment: Deployment, hosts: HostService, crawl_id: str) -> None:
        self._state, self._settings, self._hosts, self._id = deployment.state, deployment.settings, hosts, crawl_id
        self._spec = Runs(deployment.state, deployment.settings, crawl_id).spec

    def as_stored(self, request: Entry | Ref) -> Entry | Ref:
        """Without the parameters that the crawl strips. A redirect's target keeps them."""
        if isinstance(request, Ref):
            return request
        cleaned = CrawlRules(spec := self._spec()).clean(request.url)
        if cleaned != request.url and not self._state.frontier.has_queued(self._id, [request])[0]:
            request = msgspec.structs.replace(request, url=cleaned)
        if spec.has_given_ids:
            self._state.frontier.restore_ids(self._id, [request])
        return request

    def response(self, named: Named) -> StoredResponse:
        request, stored = self._end_of_redirects(named)
        if stored is None or (response := open_body(self._state.roots, *stored)) is None:
            raise HostwiseError(f"no body is stored: {self.explain(request).lines[0]}")
        return response

    def rendered(self, named: Named) -> Rendered | None:
        """What was rendered stays readable, whatever the crawl's option is now."""
        if (stored := self._end_of_redirects(named)[1]) is None:
            return None
        entry = msgspec.structs.replace(stored[0], render=True)
        return rendered(self._state, CrawlRules(self._spec()), entry, stored[1])

    def explain(self, request: Entry | Ref) -> Explanation:
        return explain(self._state, self._hosts, self._spec(), request, self._settings.render_stage)

    def _end_of_redirects(self, named: Named) -> tuple[Entry | Ref, Stored | None]:
        request, seen = self.as_stored(request_of(named)), set()
        while (stored := self._state.results.find(self._id, request)) and (target := stored[1].target):
            if request.id in seen:
                raise HostwiseError(f"no body is stored: {request.url} redirects in a loop")
            seen.add(request.id)
            request = target
        return request, stored
