"""The geometry of the charts, in percent of the plot. The templates draw it as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from hostwise._console.throughput import Rate
from hostwise._model.reports import Incident

_TIMELINE_HOSTS = 6
_SHORTEST_SPAN = 60.0
_THINNEST_BAR = 0.3


@dataclass(frozen=True, slots=True)
class Line:
    points: str
    left: float
    top: float  # the value at the upper edge
    span: float  # seconds from edge to edge


@dataclass(frozen=True, slots=True)
class Bar:
    left: float
    width: float
    incident: Incident


@dataclass(frozen=True, slots=True)
class Timeline:
    rows: dict[str, list[Bar]]
    start: datetime
    end: datetime
    now: float


def line(rates: Sequence[Rate]) -> Line | None:
    if len(rates) < 2:
        return None
    span = math.ceil((rates[-1].at - rates[0].at) / _SHORTEST_SPAN) * _SHORTEST_SPAN
    top = _round_up(max(rate.responses for rate in rates))
    points = [(100 - 100 * (rates[-1].at - rate.at) / span, 100 - 100 * rate.responses / top) for rate in rates]
    return Line(" ".join(f"{x:.2f},{y:.2f}" for x, y in points), round(points[0][0], 2), top, span)


def timeline(incidents: Sequence[Incident], now: datetime) -> Timeline | None:
    """A row for each of the hosts that come first. A long block runs off the edge rather than squeeze the past."""
    hosts = list(dict.fromkeys(incident.host for incident in incidents))[:_TIMELINE_HOSTS]
    if not (shown := [incident for incident in incidents if incident.host in hosts]):
        return None
    past = max(now - min(incident.start for incident in shown), timedelta(seconds=_SHORTEST_SPAN))
    start, end = now - past, now + past / 2

    def place(when: datetime) -> float:
        return round(100 * (min(when, end) - start) / (end - start), 2)

    rows: dict[str, list[Bar]] = {host: [] for host in hosts}
    for incident in shown:
        width = max(round(place(incident.end) - place(incident.start), 2), _THINNEST_BAR)
        rows[incident.host].append(Bar(place(incident.start), width, incident))
    return Timeline(rows, start, end, place(now))


def _round_up(value: float) -> float:
    magnitude = 10.0 ** math.floor(math.log10(max(value, 1)))
    return next(step * magnitude for step in (1, 2, 3, 4, 6, 8, 10) if step * magnitude >= value)
