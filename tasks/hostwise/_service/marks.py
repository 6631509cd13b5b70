"""Dead requests and quarantine, which hold for every crawl."""

from collections.abc import Iterator

from hostwise._errors import UsageError
from hostwise._model.records import Entry, Ref
from hostwise._model.reports import MarkedUrl, public_id, to_marked_url
from hostwise._runtime.deployment import Deployment
from hostwise._service.arguments import DurationLike, ManyNamed, requests_of, seconds_of
from hostwise._service.lookup import entry_in
from hostwise._settings.per_host import normalize_host

QUARANTINE_REASON = "added by an operator"


class MarkService:
    def __init__(self, deployment: Deployment) -> None:
        self._state, self._marks, self._rules = deployment.state, deployment.state.marks, deployment.settings.quarantine

    def dead(self, host: str | None = None) -> Iterator[MarkedUrl]:
        return map(to_marked_url, self._marks.dead(host and normalize_host(host)))

    def forget_dead(self, named: ManyNamed = (), host: str | None = None) -> int:
        of_host = self._marks.dead(normalize_host(host)) if host else []
        return self._marks.forget([*requests_of(named), *of_host], "dead")

    def quarantined(self, host: str | None = None) -> Iterator[MarkedUrl]:
        return (to_marked_url(*held) for held in self._marks.quarantined(host and normalize_host(host)))

    def quarantine(self, named: ManyNamed, duration: DurationLike | None, reason: str) -> int:
        seconds = self._rules.ttl if duration is None else seconds_of(duration, "duration")
        entries = [request if isinstance(request, Entry) else self._entry(request) for request in requests_of(named)]
        for entry in entries:
            self._marks.quarantine(entry, reason[:200], seconds)
        return len(entries)

    def release(self, named: ManyNamed) -> int:
        return self._marks.forget(requests_of(named), "quarantine")

    def _entry(self, request: Ref) -> Entry:
        """A mark shows its URL and method, which an id does not give."""
        for spec in self._state.crawls.all():
            if entry := entry_in(self._state, spec.id, request):
                return entry
        raise UsageError(f"no crawl has a request with the id {public_id(request)}")
