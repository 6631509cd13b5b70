"""The JSON API. An operation's keyword-only parameters are the fields of its query or its body."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

from hostwise._api.arguments import normal_urls
from hostwise._api.crawl import Crawl
from hostwise._api.crawler import DEFAULT_CRAWL, Crawler, checked_options
from hostwise._errors import UsageError
from hostwise._frontier.entries import check_priority, encode_meta
from hostwise._model.reports import moment, receipt_fields
from hostwise._monitor.arguments import Limit, Offset
from hostwise._peers.receiving import receive
from hostwise._peers.wire import from_wire

Operation = Callable[..., object]

ROUTES: dict[str, dict[str, Operation]] = {}  # by path pattern, then by method


class NoSuchCrawl(UsageError):
    pass


def _route(method: str, path: str) -> Callable[[Operation], Operation]:
    def register(operation: Operation) -> Operation:
        ROUTES.setdefault("/api/hostwise" + path.replace("NAME", "([^/]+)"), {})[method] = operation
        return operation

    return register


@_route("GET", "/crawls")
def crawls(crawler: Crawler, *, offset: Offset = 0, limit: Limit = 100) -> object:
    return [crawl.status() for crawl in _slice(crawler.crawls(), offset, limit)]


@_route("GET", "/crawls/NAME")
def status(crawler: Crawler, name: str) -> object:
    return _crawl(crawler, name).status()


@_route("DELETE", "/crawls/NAME")
def delete(crawler: Crawler, name: str) -> object:
    _crawl(crawler, name).delete()
    return {"deleted": name}


@_route("POST", "/crawls/NAME/enqueue")
def enqueue(
    crawler: Crawler,
    name: str,
    *,
    urls: list[Any],
    priority: int = 0,
    meta: dict[str, Any] | None = None,
    options: dict[str, Any] | None = None,
) -> object:
    check_priority(priority)
    encode_meta(meta)
    common = {"priority": priority, "meta": meta}
    entries = (from_wire(common | (item if isinstance(item, dict) else {"url": item})) for item in urls)
    return receipt_fields(crawler.crawl(name, **checked_options(name, options or {}))._take_in(entries))


@_route("POST", "/crawls/NAME/pause")
def pause(crawler: Crawler, name: str) -> object:
    (crawl := _crawl(crawler, name)).pause()
    return crawl.status()


@_route("POST", "/crawls/NAME/resume")
def resume(crawler: Crawler, name: str, *, skip: bool = False) -> object:
    (crawl := _crawl(crawler, name)).resume(skip=skip)
    return crawl.status()


@_route("POST", "/crawls/NAME/cancel")
def cancel(crawler: Crawler, name: str) -> object:
    (crawl := _crawl(crawler, name)).cancel()
    return crawl.status()


@_route("POST", "/crawls/NAME/retry")
def retry(
    crawler: Crawler,
    name: str,
    *,
    outcome: str | list[str] | None = None,
    host: str | None = None,
    urls: Sequence[str] = (),
) -> object:
    return {"queued": _crawl(crawler, name).retry(outcome=outcome, host=host, urls=urls)}


@_route("POST", "/crawls/NAME/replay")
def replay(crawler: Crawler, name: str, *, stage: str | None = None) -> object:
    return {"replayed": _crawl(crawler, name).replay(stage=stage)}


@_route("POST", "/crawls/NAME/compact")
def compact(crawler: Crawler, name: str) -> object:
    return {"moved": _crawl(crawler, name).compact()}


@_route("GET", "/crawls/NAME/why")
def why(crawler: Crawler, name: str, *, url: str) -> object:
    return _crawl(crawler, name).why(url)


@_route("GET", "/crawls/NAME/results")
def results(
    crawler: Crawler,
    name: str,
    *,
    outcome: str | None = None,
    host: str | None = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> object:
    return _slice(_crawl(crawler, name).results(outcome=outcome, host=host), offset, limit)


@_route("GET", "/crawls/NAME/failures")
def failures(
    crawler: Crawler, name: str, *, stage: str | None = None, offset: Offset = 0, limit: Limit = 100
) -> object:
    return _slice(_crawl(crawler, name).failures(stage=stage), offset, limit)


@_route("GET", "/hosts")
def hosts(
    crawler: Crawler, *, search: str = "", paused: bool = False, offset: Offset = 0, limit: Limit = 100
) -> object:
    found, matches = crawler._host_page(search, paused, offset, limit)
    return {"hosts": found, "matches": matches}


@_route("POST", "/hosts/block")
def block(crawler: Crawler, *, host: str, duration: str | float, reason: str = "") -> object:
    return crawler.block(host, duration, reason=reason or "blocked by an operator")


@_route("POST", "/hosts/unblock")
def unblock(crawler: Crawler, *, host: str) -> object:
    return crawler.unblock(host)


@_route("GET", "/incidents")
def incidents(crawler: Crawler, *, host: str | None = None, limit: Limit = 100) -> object:
    return crawler.incidents(host, limit=limit)


@_route("GET", "/dead")
def dead(crawler: Crawler, *, host: str | None = None, offset: Offset = 0, limit: Limit = 100) -> object:
    return _slice(crawler.dead(host), offset, limit)


@_route("POST", "/dead/forget")
def forget_dead(crawler: Crawler, *, urls: Sequence[str] = (), host: str | None = None) -> object:
    if not (urls or host):
        raise UsageError("say what to forget: urls, or a host")
    return {"forgotten": crawler.forget_dead(urls, host=host)}


@_route("POST", "/dead/retry")
def retry_dead(crawler: Crawler, *, urls: list[str]) -> object:
    """A mark belongs to no crawl, so the URL is probed in each one where it ended as dead."""
    wanted, queued = normal_urls(urls), 0
    for crawl in crawler.crawls():
        if ended := [url for url in wanted if (result := crawl.result(url)) and result.outcome == "dead"]:
            queued += crawl.retry(urls=ended)
    return {"queued": queued}


@_route("GET", "/quarantine")
def quarantined(crawler: Crawler, *, host: str | None = None, offset: Offset = 0, limit: Limit = 100) -> object:
    return _slice(crawler.quarantined(host), offset, limit)


@_route("POST", "/quarantine/add")
def quarantine(crawler: Crawler, *, urls: list[str], duration: str | float | None = None, reason: str = "") -> object:
    return {"added": crawler.quarantine(urls, duration, reason=reason or "added by an operator")}


@_route("POST", "/quarantine/release")
def release(crawler: Crawler, *, urls: list[str]) -> object:
    return {"released": crawler.release(urls)}


@_route("GET", "/failing")
def failing(crawler: Crawler, *, limit: Limit = 100) -> object:
    ranked = crawler._state.marks.most_failing(limit, crawler._deployment.settings.quarantine.window)
    return [
        {"url": mark.url, "failures": count, "reason": mark.reason, "at": moment(mark.at)} for mark, count in ranked
    ]


def take_from_peer(crawler: Crawler, origin: str, *, urls: list[Any], crawl: str = DEFAULT_CRAWL) -> object:
    return receipt_fields(receive(crawler.crawl(crawl), urls, origin=origin))


def _crawl(crawler: Crawler, name: str) -> Crawl:
    if spec := crawler._state.crawls.find(name):
        return Crawl(crawler._deployment, spec)
    raise NoSuchCrawl(f"no crawl is called {name!r:.140}")


def _slice(items: Iterable[Any], offset: int, limit: int) -> list[Any]:
    return list(islice(items, offset, offset + limit))
