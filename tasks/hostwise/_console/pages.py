"""What each page shows. A function's keyword-only parameters are the page's query."""

import contextlib
import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Annotated, Any

import msgspec

from hostwise._api.arguments import outcomes_of, request_of
from hostwise._api.crawl import Crawl
from hostwise._api.service import Service
from hostwise._api.wording import trouble_line
from hostwise._console import charts
from hostwise._console.browsing import RESULTS_READ, read_stretch
from hostwise._console.throughput import Rate
from hostwise._console.wording import href
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._errors import HostwiseError, UsageError
from hostwise._model.reports import Incident, Result, from_public_id, moment, to_marked_url, to_result
from hostwise._settings.per_host import normalize_host
from hostwise._watch.change_log import changes_after
from hostwise._web.charset import decode_text, media_type
from hostwise._web.urls import host_of
from hostwise_backoff._inner import HostRule

CRAWLS_A_PAGE, HOSTS_A_PAGE, URLS_A_PAGE = 20, 50, 25
BODY_SHOWN = 64 * 1024
_INCIDENTS_DRAWN = 200
_TOP = 10  # the rows of a ranking

Number = Annotated[int, msgspec.Meta(ge=1, le=100_000)]
CursorText = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,4}-[0-9]{1,15}-[0-9]{1,6}$")]
View = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Sheet:
    """One page of a list. `total` is None where counting would mean reading it all."""

    rows: list[Any]
    number: int
    first: int
    has_next: bool
    total: int | None


@dataclass(frozen=True, slots=True)
class Preview:
    """The start of a stored answer. `text` is None for a body that is not text."""

    status: int
    headers: dict[str, str]
    text: str | None
    is_cut: bool


def crawls(service: Service, rates: Sequence[Rate], *, search: str = "", page: Number = 1) -> View:
    state = service.state
    specs = [spec for spec in service.latest_first() if search.lower() in spec.name.lower()]
    sheet = _sheet(specs, page, CRAWLS_A_PAGE, len(specs))
    statuses = []
    for spec in sheet.rows:
        with contextlib.suppress(CrawlDeleted):
            statuses.append(service.crawl_of(spec).status())
    measures, workers = state.fleet.measure(), state.fleet.roll_call()[0]
    stages = dict.fromkeys([*measures.demand, *(stage for worker in workers for stage in worker.stages)])
    return {
        "stages": {stage: [worker.slots for worker in workers if stage in worker.stages] for stage in stages},
        "sheet": sheet,
        "statuses": statuses,
        "measures": measures,
        "workers": len(workers),
        "rate": rates[-1] if rates else None,
        "line": charts.line(rates),
    }


def crawl(
    service: Service,
    _: Sequence[Rate],
    *,
    name: str,
    outcome: str = "",
    host: str = "",
    start: CursorText = "0-0-0",
    failures: Number = 1,
) -> View:
    target, (partition, position, place) = service.existing(name), map(int, start.split("-"))
    status, only_host = target.status(), normalize_host(host) if host else None
    stretch = read_stretch(target, outcomes_of(outcome or None), only_host, (partition, position, place))
    return {
        "status": status,
        "outcome": outcome,
        "host": only_host,
        "stretch": stretch,
        "top_hosts": sorted(stretch.by_host.items(), key=lambda pair: -pair[1].total())[:_TOP],
        "changes": _latest_changes(target),
        "items": _some_items(target, only_host),
        "failures": _sheet(target.failures(), failures, URLS_A_PAGE, status.failures),
        "now": moment(service.state.now()),
    }


def url(service: Service, _: Sequence[Rate], *, url: str, crawl: str = "") -> View:
    request, marks = request_of(url), service.marks.of(url)
    having = service.crawls_with(url)
    target = service.existing(crawl) if crawl else having[0] if having else None
    result, why = (target.result(url), target.why(url)) if target else (None, None)
    return {
        "named": url,
        "url": why.url if why else service.marks.url_of(url) if from_public_id(url) else request.url,
        "host": host_of(request.url),
        "crawl": target and target.name,
        "crawls": [one.name for one in having],
        "why": why,
        "result": result,
        "preview": _preview(target, result) if target and result else None,
        "dead": marks.dead and to_marked_url(marks.dead),
        "held": marks.quarantine
        and marks.quarantined_until
        and to_marked_url(marks.quarantine, marks.quarantined_until),
    }


def hosts(service: Service, _: Sequence[Rate], *, search: str = "", paused: bool = False, page: Number = 1) -> View:
    name = normalize_host(search) if "://" in search or not search.isascii() else search.lower()
    offset, now = (page - 1) * HOSTS_A_PAGE, moment(service.state.now())
    found, matches = service.hosts.page(name, paused=paused, offset=offset, limit=HOSTS_A_PAGE)
    return {
        "is_filtered": bool(search or paused),
        "sheet": Sheet(found, page, offset + 1, offset + len(found) < matches, matches),
        "rules": [rule for rule in service.hosts.rules() if name in rule.pattern],
        "measures": service.state.fleet.measure(),
        "timeline": charts.timeline(_incidents(service, name), now),
        "now": now,
    }


def host(service: Service, _: Sequence[Rate], *, name: str) -> View:
    found, now = service.hosts.one(name), moment(service.state.now())
    incidents = service.hosts.incidents(name, _INCIDENTS_DRAWN)
    return {
        "host": found,
        "rule": next((rule for rule in service.hosts.rules() if rule.pattern == found.host), HostRule(found.host)),
        "incidents": incidents[:URLS_A_PAGE],
        "timeline": charts.timeline(incidents, now),
        "now": now,
    }


def failures(service: Service, _: Sequence[Rate], *, host: str = "", dead: Number = 1, quarantine: Number = 1) -> View:
    state, rules = service.state, service.workers_settings.read().settings.quarantine
    name, measures = normalize_host(host) if host else None, state.fleet.measure()
    ranked = state.marks.most_failing(250 if name else _TOP, rules.window)
    return {
        "measures": measures,
        "rules": rules,
        "failing": [(to_marked_url(mark), count) for mark, count in ranked if name in (None, host_of(mark.url))][:_TOP],
        "dead": _sheet(service.marks.dead(name), dead, URLS_A_PAGE, None if name else measures.dead_urls),
        "quarantine": _sheet(
            service.marks.quarantined(name), quarantine, URLS_A_PAGE, None if name else measures.quarantined_urls
        ),
        "now": moment(state.now()),
    }


# By path: the view, and the tab that it belongs to.
PAGES: dict[str, tuple[Callable[..., View], str]] = {
    "crawls": (crawls, "crawls"),
    "crawl": (crawl, "crawls"),
    "url": (url, "crawls"),
    "hosts": (hosts, "hosts"),
    "host": (host, "hosts"),
    "failures": (failures, "failures"),
}


def warnings(service: Service) -> list[str]:
    lines = [*map(trouble_line, service.state.trouble.current())]
    is_deserted = not service.state.fleet.roll_call()[0]
    return [*lines, "No worker is running, so nothing is fetched."] if is_deserted else lines


def search(service: Service, q: str) -> str:
    """The page for what was typed: a URL or a result's id, a crawl, a host, or a part of hosts' names."""
    if "://" in q or from_public_id(q):
        return href("url", url=q)
    if "/" in q:
        is_only_http = not service.crawls_with(q) and service.crawls_with(f"http://{q}")
        return href("url", url=f"http://{q}" if is_only_http else q)
    if service.state.crawls.find(q):
        return href("crawl", name=q)
    with contextlib.suppress(UsageError):
        name = normalize_host(q)
        matches = service.hosts.page(name, limit=HOSTS_A_PAGE)[0]
        if any(match.host == name for match in matches) or (not matches and "." in name):
            return href("host", name=name)
    return href("hosts", search=q)


def _latest_changes(crawl: Crawl) -> list[tuple[datetime, str, Result]]:
    """From the end of each partition's log, so that a long one costs no more."""
    ends = enumerate(crawl.state.crawls.counts(crawl.id).changes_by_partition)
    logged = (
        one for p, last in ends for one in changes_after(crawl.state.database, crawl.id, p, max(0, last - _TOP), last)
    )
    latest = heapq.nlargest(_TOP, logged, key=lambda one: one.at_ms)
    return [(moment(one.at_ms / 1000), one.kind, to_result(one.entry, one.verdict)) for one in latest]


def _some_items(crawl: Crawl, host: str | None) -> list[dict[str, Any]] | str:
    """Or else why they cannot be read. The search for one host's items is bounded, as that for results is."""
    try:
        read = islice(crawl.items(), RESULTS_READ)
        return list(islice((item for item in read if host in (None, host_of(item["_url"]))), _TOP))
    except HostwiseError as error:
        return crawl.deployment.scrub(str(error))


def _preview(crawl: Crawl, result: Result) -> Preview | str:
    """Or else why there is none."""
    body = b""
    try:
        response = crawl.lookup.response(result)
        for chunk in response.chunks():
            if len(body := body + chunk) > BODY_SHOWN:
                break
    except HostwiseError as error:
        return crawl.deployment.scrub(str(error))
    content_type = response.headers.get("content-type")
    is_text = media_type(content_type).startswith("text/") or b"\0" not in body[:1024]
    # A cookie may be a session that the fleet is logged in with.
    headers = {name: "***" if name == "set-cookie" else value for name, value in response.headers.items()}
    text = decode_text(body[:BODY_SHOWN], content_type, response.fields["WARC-Target-URI"]) if is_text else None
    return Preview(response.status, headers, text, len(body) > BODY_SHOWN)


def _incidents(service: Service, search: str) -> list[Incident]:
    """All of a host's incidents for its exact name, or else those among the latest that match."""
    if search and service.state.hosts.incidents(search, 1):
        return service.hosts.incidents(search, _INCIDENTS_DRAWN)
    return [incident for incident in service.hosts.incidents(None, _INCIDENTS_DRAWN) if search in incident.host]


def _sheet(items: Iterable[Any], number: int, size: int, total: int | None) -> Sheet:
    rows = list(islice(items, (number - 1) * size, number * size + 1))
    return Sheet(rows[:size], number, (number - 1) * size + 1, len(rows) > size, total)
