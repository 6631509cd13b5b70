"""What each page shows. A function's keyword-only parameters are the page's query."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

import msgspec

from hostwise._api.arguments import outcomes_of, request_of
from hostwise._api.crawl import Crawl
from hostwise._api.finding import requests_to
from hostwise._api.hosts import name_part
from hostwise._api.service import Service
from hostwise._api.wording import trouble_line
from hostwise._console import charts, searching, wording
from hostwise._console.browsing import latest_changes, read_stretch
from hostwise._console.throughput import Rate
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._errors import HostwiseError
from hostwise._model.records import Entry
from hostwise._model.reports import Incident, Result, from_public_id, moment, public_id, to_marked_url, to_result
from hostwise._settings.per_host import normalize_host
from hostwise._watch.changes import Change
from hostwise._watch.store import Watches
from hostwise._web.charset import decode_text, media_type
from hostwise._web.urls import host_of
from hostwise_backoff._inner import HostRule

CRAWLS_A_PAGE, HOSTS_A_PAGE, URLS_A_PAGE, FEW_A_PAGE = 20, 50, 25, 10
BODY_SHOWN = 64 * 1024
_INCIDENTS_DRAWN = 200
_TOP = 10  # the rows of a ranking

Number = Annotated[int, msgspec.Meta(ge=1, le=100_000)]
CursorText = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,4}-[0-9]{1,15}-[0-9]{1,6}$")]
NumbersText = Annotated[str, msgspec.Meta(pattern=r"^([0-9]{1,15}(-[0-9]{1,15})*)?$")]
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


@dataclass(frozen=True, slots=True)
class Diff:
    lines: list[str]
    is_cut: bool


def crawls(service: Service, rates: Sequence[Rate], *, search: str = "", page: Number = 1) -> View:
    state = service.state
    specs = [spec for spec in service.latest_first() if search.casefold() in spec.name.casefold()]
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
    failed: Number = 1,
    items: Number = 1,
    changes: NumbersText = "",
) -> View:
    target, (partition, position, place) = service.existing(name), map(int, start.split("-"))
    status, only_host = target.status(), normalize_host(host) if host else None
    stretch = read_stretch(target, outcomes_of(outcome or None), only_host, (partition, position, place))
    logged, older = latest_changes(target, [int(number) for number in changes.split("-") if number], FEW_A_PAGE)
    return {
        "status": status,
        "options": target.runs.spec().crawl_options(),
        "outcome": outcome,
        "host": only_host,
        "stretch": stretch,
        "watched": _watched(target, stretch.results) if status.watched else set(),
        "top_hosts": sorted(stretch.by_host.items(), key=lambda pair: -pair[1].total())[:_TOP],
        "changes": [(moment(one.at_ms / 1000), one.kind, to_result(one.entry, one.verdict)) for one in logged],
        "older_changes": older and "-".join(map(str, older)),
        "items": _items(target, target.items(host=only_host), items),
        "failures": _sheet(target.failures(), failed, URLS_A_PAGE, status.failures),
        "now": moment(service.state.now()),
    }


def url(
    service: Service,
    _: Sequence[Rate],
    *,
    url: str,
    crawl: str = "",
    others: bool = False,
    version: str = "",
    versions: Number = 1,
    items: Number = 1,
) -> View:
    """`others` looks for other requests to the same URL, even if a crawl has the plain one."""
    request, having = request_of(url), service.crawls_with(url)
    target = service.existing(crawl) if crawl else having[0] if having else None
    result, why = (target.result(url), target.why(url)) if target else (None, None)
    marks, is_id = service.marks.of(url, target.id if target else None), bool(from_public_id(url))
    held_until = marks.quarantined_until
    view = {
        "named": url,
        "url": why.url if why else service.marks.url_of(url) if is_id else request.url,
        "host": host_of(request.url),
        "crawl": target and target.name,
        "crawls": [one.name for one in having],
        "why": why,
        "result": result,
        "others": requests_to(service, request.url) if not is_id and (others or not result) else None,
        "dead": marks.dead and to_marked_url(marks.dead),
        "held": marks.quarantine and held_until and to_marked_url(marks.quarantine, held_until),
        "now": moment(service.state.now()),
    }
    if target is None or why is None or why.state == "unknown":
        return view | {"is_in_crawl": False}
    stored, history = target.lookup.as_stored(request), list(target.changes(url=url))[::-1]
    chosen = next((change for change in history if version == wording.version(change.at)), None)
    change, shown = chosen or next(iter(history), None), chosen.result if chosen else result
    halts = [halt for halt in target.state.failures.halts(target.id) if halt.id == stored.id]
    row = target.state.results.find(target.id, stored)
    return view | {
        "is_in_crawl": True,
        # The target of a watched URL or of a POST has an id of its own, and its URL alone would not find it.
        "target_id": public_id(onward) if row and row[1].redirect_id and (onward := row[1].target) else None,
        "is_plain": public_id(stored) == public_id(Entry(why.url)),
        "watch": Watches(service.state.database).read(target.id, [stored])[0],
        "failures": [*halts, *target.state.failures.of_request(target.id, stored)],
        "items": _items(target, target.items(url=url), items),
        "versions": _sheet(history, versions, FEW_A_PAGE, len(history)),
        "change": change,
        "is_earlier": chosen is not None,
        "is_version_gone": bool(version) and chosen is None,
        "diff": _diff(target, change) if change and change.previous else None,
        "preview": _preview(target, shown) if shown else None,
    }


def found(service: Service, _: Sequence[Rate], *, q: str = "") -> View:
    return {"text": q, "matches": searching.matches_of(service, q), "most": searching.MOST_SHOWN}


def hosts(service: Service, _: Sequence[Rate], *, search: str = "", paused: bool = False, page: Number = 1) -> View:
    name, offset, now = name_part(search), (page - 1) * HOSTS_A_PAGE, moment(service.state.now())
    listed, matches = service.hosts.page(name, paused=paused, offset=offset, limit=HOSTS_A_PAGE)
    covering = service.hosts.rules_for(name)
    return {
        "is_filtered": bool(search or paused),
        "sheet": Sheet(listed, page, offset + 1, offset + len(listed) < matches, matches),
        "rules": [rule for rule in service.hosts.rules() if name in rule.pattern or rule in covering],
        "measures": service.state.fleet.measure(),
        "timeline": charts.timeline(_incidents(service, name), now),
        "now": now,
    }


def host(service: Service, _: Sequence[Rate], *, name: str) -> View:
    one, now = service.hosts.one(name), moment(service.state.now())
    incidents, rules = service.hosts.incidents(name, _INCIDENTS_DRAWN), service.hosts.rules_for(one.host)
    return {
        "host": one,
        "rules": rules,
        "own_rule": next((rule for rule in rules if rule.pattern == one.host), HostRule(one.host)),
        "robots": service.hosts.robots(one.host),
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
    "found": (found, "crawls"),
    "hosts": (hosts, "hosts"),
    "host": (host, "hosts"),
    "failures": (failures, "failures"),
}


def warnings(service: Service) -> list[str]:
    lines = [*map(trouble_line, service.state.trouble.current())]
    is_deserted = not service.state.fleet.roll_call()[0]
    return [*lines, "No worker is running, so nothing is fetched."] if is_deserted else lines


def _watched(crawl: Crawl, results: Sequence[Result]) -> set[str]:
    watches = Watches(crawl.state.database).read(crawl.id, [request_of(result) for result in results])
    return {result.id for result, watch in zip(results, watches, strict=True) if watch}


def _items(crawl: Crawl, items: Iterable[dict[str, Any]], number: int) -> Sheet | str:
    """Or else why they cannot be read."""
    try:
        return _sheet(items, number, FEW_A_PAGE, total=None)
    except HostwiseError as error:
        return crawl.deployment.scrub(str(error))


def _diff(crawl: Crawl, change: Change) -> Diff | str:
    """Or else why there is none."""
    try:
        text = crawl.diff(change)
    except HostwiseError as error:
        return crawl.deployment.scrub(str(error))
    return Diff(text[:BODY_SHOWN].splitlines(), len(text) > BODY_SHOWN) if text else "No line of the text differs."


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
