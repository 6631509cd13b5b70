"""Dead requests and quarantine, as an operator sees them."""

import contextlib
from collections.abc import Iterator
from itertools import compress, islice

from hostwise._api.arguments import DurationLike, ManyNamed, Named, request_of, requests_of, seconds_of
from hostwise._core.state.marks import UrlMarks
from hostwise._errors import UsageError
from hostwise._model.records import Entry, Ref
from hostwise._model.reports import MarkedUrl, public_id, to_marked_url
from hostwise._settings.per_host import normalize_host
from hostwise._worker.deployment import Deployment

QUARANTINE_REASON = "added by an operator"


class MarkService:
    def __init__(self, deployment: Deployment) -> None:
        self._state, self._marks, self._rules = deployment.state, deployment.state.marks, deployment.settings.quarantine

    def dead(self, host: str | None = None) -> Iterator[MarkedUrl]:
        return (
            to_marked_url(mark, mark.at + mark.holds_for) for mark in self._marks.dead(host and normalize_host(host))
        )

    def forget_dead(self, named: ManyNamed = (), host: str | None = None) -> int:
        of_host = self._marks.dead(normalize_host(host)) if host else []
        return self._marks.forget([*requests_of(named), *of_host], "dead")

    def quarantined(self, host: str | None = None) -> Iterator[MarkedUrl]:
        return (to_marked_url(*held) for held in self._marks.quarantined(host and normalize_host(host)))

    def quarantine(self, named: ManyNamed, duration: DurationLike | None, reason: str) -> int:
        seconds = self._rules.ttl if duration is None else seconds_of(duration, "duration")
        entries = [request if isinstance(request, Entry) else self._entry(request) for request in requests_of(named)]
        for entry in entries:
            self._marks.quarantine(entry, reason[:200], seconds, crawl_id=None, binds_all=True)
        return len(entries)

    def release(self, named: ManyNamed) -> int:
        """From the fleet's quarantine, and from that of each crawl which has the request."""
        ids, released = [spec.id for spec in self._state.crawls.all()], 0
        for request in requests_of(named):
            owners = [None, *compress(ids, self._state.frontier.crawls_with(ids, request))]
            released += bool(sum(self._marks.forget([request], "quarantine", owner) for owner in owners))
        return released

    def release_results(self, crawl_id: str) -> None:
        """All that have ended as `quarantined` in one crawl."""
        held = (entry for entry, verdict in self._state.results.stream(crawl_id) if verdict.outcome == "quarantined")
        while some := list(islice(held, 500)):
            for owner in (None, crawl_id):
                self._marks.forget(some, "quarantine", owner)

    def of(self, named: Named, crawl_id: str | None = None) -> UrlMarks:
        """The fleet's marks, and with a crawl also its own."""
        return self._marks.read([request_of(named)], crawl_id)[0]

    def url_of(self, text: str) -> str:
        """The URL that a request's id stands for, or else the text as it is."""
        marks, request = self.of(text), request_of(text)
        if mark := marks.dead or marks.quarantine:
            return mark.url
        with contextlib.suppress(UsageError):
            return self._entry(request).url if isinstance(request, Ref) else text
        return text

    def _entry(self, request: Ref) -> Entry:
        """A mark shows its URL and method, which an id does not give."""
        state, ids = self._state, [spec.id for spec in self._state.crawls.all()]
        for crawl_id in compress(ids, state.frontier.crawls_with(ids, request)):
            if waiting := state.frontier.waiting_entry(crawl_id, request):
                return waiting
            if stored := state.results.find(crawl_id, request):
                return stored[0]
        raise UsageError(f"no crawl has a request with the id {public_id(request)}")
