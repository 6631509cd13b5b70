"""Finds the requests that a URL does not name: POSTs, and those with headers or a key of their own."""

from dataclasses import dataclass, field

from hostwise._api.service import Service
from hostwise._core.state.rows import entry_in, is_waiting
from hostwise._model.records import Entry, Ref, decode_result
from hostwise._model.reports import public_id
from hostwise._web.urls import host_of

# No index leads from a URL to them, so they are searched for, within bounds.
_MOST_CRAWLS = 100
_MOST_ROWS = 200_000
_MOST_WAITING = 2000
_MOST_FOUND = 100


@dataclass(frozen=True, slots=True)
class FoundRequest:
    crawl: str
    id: str
    url: str
    method: str
    label: str
    state: str  # its outcome, or "waiting"


@dataclass(slots=True)
class Found:
    requests: list[FoundRequest] = field(default_factory=list)
    is_whole: bool = True


def requests_to(service: Service, url: str) -> Found:
    """`url` is in normal form. The crawls that were started last are searched first."""
    state, host, wanted = service.state, host_of(url), url.encode()
    names, partition = {spec.id: spec.name for spec in service.latest_first()}, state.database.partition_of(host)
    found: dict[tuple[str, bytes], FoundRequest] = {}

    def note(crawl_id: str, entry: Entry, outcome: str) -> None:
        if entry.url == url and entry.special_id and crawl_id in names:
            label = entry.label or entry.key or ""
            request = FoundRequest(names[crawl_id], public_id(entry), url, entry.method, label, outcome)
            found.setdefault((crawl_id, entry.id), request)

    queues, read = state.hosts.waiting_ids(host, _MOST_WAITING), 0
    for crawl_id, ids in queues:
        for stored in state.frontier.known(crawl_id, [Ref(url, id) for id in ids]):
            if is_waiting(stored):
                note(crawl_id, entry_in(stored), "waiting")
    for crawl_id in list(names)[:_MOST_CRAWLS]:
        end = state.crawls.counts(crawl_id).rows_by_partition[partition]
        for _, rows in state.results.rows(crawl_id, partition, 0, end):
            for entry, verdict in (decode_result(row) for row in rows if wanted in row):
                note(crawl_id, entry, verdict.outcome)
            if (read := read + len(rows)) > _MOST_ROWS or len(found) > _MOST_FOUND:
                return Found(list(found.values())[:_MOST_FOUND], is_whole=False)
    is_whole = len(names) <= _MOST_CRAWLS and sum(len(ids) for _, ids in queues) < _MOST_WAITING
    return Found(list(found.values())[:_MOST_FOUND], is_whole and len(found) <= _MOST_FOUND)
