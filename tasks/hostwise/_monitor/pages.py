"""What each page shows. A function's keyword-only parameters are the page's query."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

import msgspec

from hostwise._model.reports import Incident, moment
from hostwise._monitor import charts
from hostwise._monitor.throughput import Rate
from hostwise._service.service import Service
from hostwise._settings.per_host import normalize_host
from hostwise._state.frontier import CrawlDeleted
from hostwise._web.urls import host_of

CRAWLS_A_PAGE, HOSTS_A_PAGE, URLS_A_PAGE = 20, 50, 25
_INCIDENTS_DRAWN = 200
_MOST_FAILING = 10

Number = Annotated[int, msgspec.Meta(ge=1, le=100_000)]
View = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Sheet:
    """One page of a list. `total` is None where counting would mean reading it all."""

    rows: list[Any]
    number: int
    first: int
    has_next: bool
    total: int | None


def crawls(service: Service, rates: Sequence[Rate], *, search: str = "", page: Number = 1) -> View:
    state = service.state
    specs = [spec for spec in state.crawls.all() if search.lower() in spec.name.lower()]
    sheet = _sheet(sorted(specs, key=lambda spec: -spec.renewed_at), page, CRAWLS_A_PAGE, len(specs))
    statuses = []
    for spec in sheet.rows:
        with contextlib.suppress(CrawlDeleted):
            statuses.append(service.crawl_of(spec).status())
    return {
        "search": search,
        "sheet": sheet,
        "statuses": statuses,
        "measures": state.fleet.measure(),
        "workers": len(state.fleet.roll_call()[0]),
        "rate": rates[-1] if rates else None,
        "line": charts.line(rates),
    }


def hosts(service: Service, _: Sequence[Rate], *, search: str = "", paused: bool = False, page: Number = 1) -> View:
    name = normalize_host(search) if "://" in search or not search.isascii() else search.lower()
    offset, now = (page - 1) * HOSTS_A_PAGE, moment(service.state.now())
    found, matches = service.hosts.page(name, paused=paused, offset=offset, limit=HOSTS_A_PAGE)
    return {
        "search": search,
        "paused": paused,
        "sheet": Sheet(found, page, offset + 1, offset + len(found) < matches, matches),
        "measures": service.state.fleet.measure(),
        "timeline": charts.timeline(_incidents(service, name), now),
        "now": now,
    }


def failures(service: Service, _: Sequence[Rate], *, host: str = "", dead: Number = 1, quarantine: Number = 1) -> View:
    state, rules = service.state, service.workers_settings.read()[0].quarantine
    name, measures = normalize_host(host) if host else None, state.fleet.measure()
    failing = state.marks.most_failing(250 if name else _MOST_FAILING, rules.window)
    return {
        "host": host,
        "measures": measures,
        "rules": rules,
        "failing": [(mark, count) for mark, count in failing if name in (None, host_of(mark.url))][:_MOST_FAILING],
        "dead": _sheet(service.marks.dead(name), dead, URLS_A_PAGE, None if name else measures.dead_urls),
        "quarantine": _sheet(
            service.marks.quarantined(name), quarantine, URLS_A_PAGE, None if name else measures.quarantined_urls
        ),
        "now": moment(state.now()),
    }


PAGES: dict[str, Callable[..., View]] = {"crawls": crawls, "hosts": hosts, "failures": failures}


def _incidents(service: Service, search: str) -> list[Incident]:
    """All of a host's incidents for its exact name, or else those among the latest that match."""
    if search and service.state.hosts.incidents(search, 1):
        return service.hosts.incidents(search, limit=_INCIDENTS_DRAWN)
    return [incident for incident in service.hosts.incidents(None, limit=_INCIDENTS_DRAWN) if search in incident.host]


def _sheet(items: Iterable[Any], number: int, size: int, total: int | None) -> Sheet:
    rows = list(islice(items, (number - 1) * size, number * size + 1))
    return Sheet(rows[:size], number, (number - 1) * size + 1, len(rows) > size, total)
