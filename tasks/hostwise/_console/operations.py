"""The JSON API. An operation's keyword-only parameters are the fields of its query or its body."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Literal

from hostwise._api.arguments import DEFAULT_MAX_AGE, max_age_of
from hostwise._api.hosts import BLOCK_REASON
from hostwise._api.marks import QUARANTINE_REASON
from hostwise._api.retrying import RetrySelection
from hostwise._api.service import DEFAULT_CRAWL, Service
from hostwise._console.arguments import Limit, Offset, WaitSeconds
from hostwise._console.download import Download
from hostwise._core.frontier.entries import check_priority, encode_meta, request_from_json
from hostwise._errors import UsageError
from hostwise._model.receipt import Rejection
from hostwise._model.records import Entry
from hostwise._model.reports import moment, public_id, receipt_fields
from hostwise._peers.receiving import receive
from hostwise._peers.wire import from_json
from hostwise._tickets.ticket import Ticket
from hostwise._watch import watchlist

Operation = Callable[..., object]
Item = str | dict[str, Any]  # a URL, a result's id, or an object with the fields of a Request

ROUTES: dict[str, dict[str, Operation]] = {}  # by path pattern, then by method


@dataclass(frozen=True, slots=True)
class Wait:
    """Asks the handler to wait for a ticket, which it does without a thread."""

    ticket: Ticket
    seconds: float


def _route(method: str, path: str) -> Callable[[Operation], Operation]:
    def register(operation: Operation) -> Operation:
        ROUTES.setdefault("/api/hostwise" + path.replace("NAME", "([^/]+)"), {})[method] = operation
        return operation

    return register


@_route("GET", "/crawls")
def crawls(service: Service, *, offset: Offset = 0, limit: Limit = 100) -> object:
    return [crawl.status() for crawl in _slice(service.crawls(), offset, limit)]


@_route("GET", "/crawls/NAME")
def status(service: Service, name: str) -> object:
    return service.existing(name).status()


@_route("GET", "/crawls/NAME/options")
def options(service: Service, name: str) -> object:
    return service.existing(name).runs.spec().crawl_options().model_dump(mode="json")


@_route("DELETE", "/crawls/NAME")
def delete(service: Service, name: str, *, erase: bool = False) -> object:
    shared = service.existing(name).delete(erase=erase)
    return {"deleted": name} | ({"shared_files": shared} if erase else {})


@_route("POST", "/crawls/NAME/enqueue")
def enqueue(
    service: Service,
    name: str,
    *,
    urls: list[Any],
    priority: int = 0,
    meta: dict[str, Any] | None = None,
    options: dict[str, Any] | None = None,
) -> object:
    if "fingerprint" in (options or {}):
        raise UsageError("fingerprint cannot be set over HTTP, because it may name code for the workers to run")
    entries, changes = _entries(urls, priority, meta), service.changes_to(name, options or {})
    receipt = receipt_fields(service.crawl(name, options or {}).runs.take_in(entries))
    changed = {option: {"old": old, "new": new} for option, (old, new) in changes.items()}
    return receipt | ({"changed_options": changed} if changed else {})


@_route("POST", "/crawls/NAME/watch")
def watch(
    service: Service,
    name: str,
    *,
    urls: list[Any],
    every: str | float | list[str | float],
    priority: int = 0,
    meta: dict[str, Any] | None = None,
) -> object:
    entries, interval = _entries(urls, priority, meta), watchlist.interval_of(every)
    return receipt_fields(
        watchlist.watch(service.state, service.deployment.settings, service.crawl(name, {}).id, entries, interval)
    )


@_route("POST", "/crawls/NAME/unwatch")
def unwatch(service: Service, name: str, *, urls: list[Item]) -> object:
    return {"unwatched": service.existing(name).unwatch(urls)}


@_route("POST", "/crawls/NAME/refresh")
def refresh(
    service: Service,
    name: str,
    *,
    urls: list[Item] | None = None,
    host: str | None = None,
    older_than: str | float | None = None,
) -> object:
    return {"queued": service.existing(name).refresh(urls=urls, host=host, older_than=older_than)}


@_route("GET", "/crawls/NAME/changes")
def changes(service: Service, name: str, *, after: str | None = None, limit: Limit = 100) -> object:
    found = _slice(service.existing(name).changes(after=after), 0, limit)
    return {"changes": found, "cursor": found[-1].cursor if found else after}


@_route("POST", "/crawls/NAME/submit")
def submit(
    service: Service,
    name: str,
    *,
    url: Item,
    priority: int = 0,
    meta: dict[str, Any] | None = None,
    max_age: str | float | None = DEFAULT_MAX_AGE,
    wait: WaitSeconds = 0,
) -> object:
    """There is no field for a signature: whoever can reach this route could then run any task."""
    request, seconds = url if isinstance(url, str) else request_from_json(url), max_age_of(max_age)
    check_priority(priority)
    encode_meta(meta)
    crawl = service.state.crawls.find(name) or service.crawl(name, {})  # opening it would write to every partition
    return Wait(
        service.deployment.tickets.submit(crawl.id, request, max_age=seconds, priority=priority, meta=meta), wait
    )


@_route("GET", "/crawls/NAME/tickets/NAME")
def ticket(service: Service, name: str, id: str, *, wait: WaitSeconds = 0) -> object:
    return Wait(service.deployment.tickets.find(service.existing(name).id, id), wait)


@_route("POST", "/crawls/NAME/pause")
def pause(service: Service, name: str) -> object:
    (crawl := service.existing(name)).pause()
    return crawl.status()


@_route("POST", "/crawls/NAME/resume")
def resume(service: Service, name: str, *, skip: bool = False, stage: str | None = None) -> object:
    (crawl := service.existing(name)).resume(skip=skip, stage=stage)
    return crawl.status()


@_route("POST", "/crawls/NAME/cancel")
def cancel(service: Service, name: str) -> object:
    (crawl := service.existing(name)).cancel()
    return crawl.status()


@_route("POST", "/crawls/NAME/retry")
def retry(
    service: Service,
    name: str,
    *,
    outcome: str | list[str] | None = None,
    host: str | None = None,
    urls: Sequence[Item] = (),
) -> object:
    selection = RetrySelection.of(crawl := service.existing(name), urls=urls, outcome=outcome, host=host)
    return selection.fields(crawl.runs.requeue(selection))


@_route("POST", "/crawls/NAME/replay")
def replay(service: Service, name: str, *, stage: str | None = None) -> object:
    return {"replayed": service.existing(name).replay(stage=stage)}


@_route("POST", "/crawls/NAME/reprocess")
def reprocess(service: Service, name: str, *, stage: str | None = None) -> object:
    return {"queued": service.existing(name).reprocess(stage)}


@_route("GET", "/crawls/NAME/items")
def items(
    service: Service,
    name: str,
    *,
    handler: str | None = None,
    host: str | None = None,
    url: str | None = None,
    gone: bool = False,
    offset: Offset = 0,
    limit: Limit = 100,
) -> object:
    return _slice(service.existing(name).items(handler=handler, host=host, url=url, gone=gone), offset, limit)


@_route("GET", "/crawls/NAME/export")
def export(
    service: Service,
    name: str,
    *,
    format: Literal["jsonl", "csv", "parquet"] = "jsonl",
    outcome: str | None = None,
    host: str | None = None,
    items: bool = False,
    gone: bool = False,
) -> object:
    """Only rows: an archive would hand out the cookies that sites have set."""
    write = partial(service.existing(name).export, format=format, outcome=outcome, host=host, items=items, gone=gone)
    return Download(f"{name}-{'items' if items else 'results'}.{format}", write)


@_route("POST", "/crawls/NAME/compact")
def compact(service: Service, name: str) -> object:
    return {"moved": service.existing(name).compact()}


@_route("GET", "/crawls/NAME/why")
@_route("POST", "/crawls/NAME/why")
def why(service: Service, name: str, *, url: Item) -> object:
    return service.existing(name).why(url)


@_route("GET", "/crawls/NAME/result")
@_route("POST", "/crawls/NAME/result")
def result(service: Service, name: str, *, url: Item) -> object:
    return service.existing(name).result(url)


@_route("GET", "/crawls/NAME/results")
def results(
    service: Service,
    name: str,
    *,
    outcome: str | None = None,
    host: str | None = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> object:
    return _slice(service.existing(name).results(outcome=outcome, host=host), offset, limit)


@_route("GET", "/crawls/NAME/failures")
def failures(
    service: Service, name: str, *, stage: str | None = None, offset: Offset = 0, limit: Limit = 100
) -> object:
    return _slice(service.existing(name).failures(stage=stage), offset, limit)


@_route("GET", "/hosts")
def hosts(
    service: Service, *, search: str = "", paused: bool = False, offset: Offset = 0, limit: Limit = 100
) -> object:
    found, matches = service.hosts.page(search, paused=paused, offset=offset, limit=limit)
    return {"hosts": found, "matches": matches}


@_route("POST", "/hosts/block")
def block(service: Service, *, host: str, duration: str | float, reason: str = "") -> object:
    return service.hosts.block(host, duration, reason=reason or BLOCK_REASON)


@_route("POST", "/hosts/unblock")
def unblock(service: Service, *, host: str) -> object:
    return service.hosts.unblock(host)


@_route("POST", "/hosts/set")
def set_host(
    service: Service,
    *,
    pattern: str,
    delay: str | float | None = None,
    connections: int | None = None,
    forget_pace: bool = False,
    clear: bool = False,
) -> object:
    return service.hosts.set(pattern, delay=delay, connections=connections, forget_pace=forget_pace, clear=clear)


@_route("GET", "/hosts/rules")
def host_rules(service: Service) -> object:
    return service.hosts.rules()


@_route("GET", "/hosts/robots")
def robots(service: Service, *, host: str) -> object:
    return service.hosts.robots(host)


@_route("POST", "/hosts/robots/forget")
def forget_robots(service: Service, *, host: str) -> object:
    return {"forgotten": service.hosts.forget_robots(host)}


@_route("GET", "/incidents")
def incidents(service: Service, *, host: str | None = None, limit: Limit = 100) -> object:
    return service.hosts.incidents(host, limit=limit)


@_route("GET", "/dead")
def dead(service: Service, *, host: str | None = None, offset: Offset = 0, limit: Limit = 100) -> object:
    return _slice(service.marks.dead(host), offset, limit)


@_route("POST", "/dead/forget")
def forget_dead(service: Service, *, urls: Sequence[Item] = (), host: str | None = None) -> object:
    if not (urls or host):
        raise UsageError("say what to forget: urls, or a host")
    return {"forgotten": service.marks.forget_dead(urls, host=host)}


@_route("POST", "/dead/retry")
def retry_dead(service: Service, *, urls: list[Item]) -> object:
    return {"queued": sum(len(service.retry_everywhere(named, "dead")) for named in urls)}


@_route("GET", "/quarantine")
def quarantined(service: Service, *, host: str | None = None, offset: Offset = 0, limit: Limit = 100) -> object:
    return _slice(service.marks.quarantined(host), offset, limit)


@_route("POST", "/quarantine/add")
def quarantine(service: Service, *, urls: list[Item], duration: str | float | None = None, reason: str = "") -> object:
    return {"added": service.marks.quarantine(urls, duration, reason=reason or QUARANTINE_REASON)}


@_route("POST", "/quarantine/release")
def release(service: Service, *, urls: list[Item]) -> object:
    return {"released": service.marks.release(urls)}


@_route("GET", "/failing")
def failing(service: Service, *, limit: Limit = 100) -> object:
    ranked = service.state.marks.most_failing(limit, service.workers_settings.read().settings.quarantine.window)
    return [
        {"url": mark.url, "failures": count, "reason": mark.reason, "at": moment(mark.at), "id": public_id(mark)}
        for mark, count in ranked
    ]


def take_from_peer(
    service: Service, origin: str, *, urls: list[Any], requests: Sequence[Any] = (), crawl: str = DEFAULT_CRAWL
) -> object:
    return receive(service.state, service.crawl(crawl, {}).runs, urls, requests, origin=origin)


def _entries(urls: list[Any], priority: int, meta: dict[str, Any] | None) -> Iterator[Entry | Rejection]:
    """Fails at once, before a crawl is created, on a bad priority or meta."""
    check_priority(priority)
    encode_meta(meta)
    common = {"priority": priority, "meta": meta}
    return (from_json(common | (item if isinstance(item, dict) else {"url": item})) for item in urls)


def _slice(items: Iterable[Any], offset: int, limit: int) -> list[Any]:
    return list(islice(items, offset, offset + limit))
