"""Chooses the results that a retry queues again, and sees to it that they are really fetched."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Self

from hostwise._api.arguments import ManyNamed, Outcomes, outcomes_of, requests_of
from hostwise._api.robots import expire_copies
from hostwise._api.wording import counted
from hostwise._api.workers_settings import WorkersSettings
from hostwise._core.frontier import marking, requeue
from hostwise._core.frontier.rules import any_of
from hostwise._core.state.frontier import BATCH
from hostwise._core.state.rows import Stored
from hostwise._errors import UsageError
from hostwise._model.records import Entry
from hostwise._settings.per_host import normalize_host
from hostwise._web.urls import host_of, origin_of

if TYPE_CHECKING:
    from hostwise._api.crawl import Crawl


class RetrySelection:
    """The entries for `Runs.requeue`. Those in quarantine would only lose their results, so they are left out."""

    def __init__(self, crawl: "Crawl", results: Iterable[Stored]) -> None:
        self.quarantined = 0  # how many were left out so far
        self._crawl, self._state, self._results = crawl, crawl.state, iter(results)
        in_force = WorkersSettings(crawl.state.fleet, own=None).read()
        self._matches_pattern = any_of(in_force.settings.quarantine.patterns)

    @classmethod
    def of(cls, crawl: "Crawl", *, outcome: Outcomes = None, host: str | None = None, urls: ManyNamed = ()) -> Self:
        """The results that match all the given filters."""
        wanted, outcomes, name = requests_of(urls), outcomes_of(outcome), host and normalize_host(host)
        if not (wanted or outcomes or host):
            raise UsageError("say what to retry: an outcome, a host, or URLs")
        results, found = crawl.state.results, list[Stored]()
        for request in (crawl.lookup.as_stored(one) for one in wanted if not name or name == host_of(one.url)):
            if stored := results.find(crawl.id, request):
                if isinstance(request, Entry) and request.headers:  # under a `key`, they may be new
                    stored[0].headers = request.headers
                found.append(stored)
        chosen = found if wanted else (s for s in results.stream(crawl.id, name) if requeue.is_for_bulk_retry(*s))
        return cls(crawl, (stored for stored in chosen if not outcomes or stored[1].outcome in outcomes))

    def __iter__(self) -> Iterator[Entry]:
        asked_again: set[str] = set()
        while batch := list(islice(self._results, BATCH)):
            held = self._in_quarantine([entry for entry, _ in batch])
            self.quarantined += len(held)
            free = [stored for stored in batch if stored[0].id not in held]
            origins = {origin_of(entry.url) for entry, verdict in free if verdict.outcome == "disallowed"}
            expire_copies(self._state, origins - asked_again)
            asked_again |= origins
            yield from requeue.for_retry(free)

    def fields(self, queued: int) -> dict[str, int]:
        """The answer in JSON."""
        return {"queued": queued} | ({"quarantined": self.quarantined} if self.quarantined else {})

    def about_quarantine(self) -> str:
        return f"{counted(self.quarantined, 'URL')} in quarantine {'was' if self.quarantined == 1 else 'were'} left out"

    def _in_quarantine(self, entries: list[Entry]) -> set[bytes]:
        state, crawl = self._state, self._crawl
        held = {entry.id for entry in entries if self._matches_pattern and self._matches_pattern(entry.url)}
        if listed := state.marks.listed_in_quarantine(entries, crawl.id):
            marked = [entry for entry in entries if entry.id in listed]
            are_public = state.sessions.are_public(crawl.runs.spec(), marked)
            for entry, marks, is_public in zip(marked, state.marks.read(marked, crawl.id), are_public, strict=True):
                if marking.refusal(marks, state.now(), is_public=is_public, probes_dead=True, is_for_peer=False):
                    held.add(entry.id)
        return held
