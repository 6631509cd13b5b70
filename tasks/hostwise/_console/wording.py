"""Values as the pages write them."""

import json
from collections.abc import Mapping
from datetime import datetime
from urllib.parse import urlencode

from hostwise._api.wording import LIMITS, counted, host_rule, latency, observed, outlook, rate, size, states, usage_line
from hostwise._model.reports import Host, Incident, MarkedUrl, Result
from hostwise._model.reports import clock_time as time
from hostwise._settings.units import describe_duration
from hostwise._terminal import printable as text
from hostwise_backoff._inner import HostRule

# What the templates take from elsewhere.
__all__ = [
    "LIMITS",
    "counted",
    "host_rule",
    "latency",
    "observed",
    "outlook",
    "rate",
    "size",
    "states",
    "text",
    "time",
    "usage_line",
]

_SOURCE_OF_ITEM = ("_url", "_fetched_at", "_handler")
_LONGEST_ITEM = 400


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 or value == int(value) else f"{value:.1f}"


def duration(seconds: float) -> str:
    return describe_duration(round(seconds))


def pace(gap: float) -> str:
    return "no delay" if not gap else f"{number(1 / gap)} a second" if gap < 1 else f"every {describe_duration(gap)}"


def relative(when: datetime, now: datetime) -> str:
    seconds = (when - now).total_seconds()
    return f"in {duration(seconds)}" if seconds > 0 else f"{duration(-seconds)} ago"


def incident(it: Incident) -> str:
    length = duration((it.end - it.start).total_seconds())
    return f"{text(it.cause)}: {length} from {time(it.start)}, level {it.level}, {it.folded} failures folded in"


def lines(body: str) -> str:
    return "\n".join(text(line.expandtabs(4)) for line in body.splitlines())


def item(fields: Mapping[str, object]) -> str:
    whole = json.dumps({key: value for key, value in fields.items() if key not in _SOURCE_OF_ITEM}, ensure_ascii=False)
    return text(whole if len(whole) <= _LONGEST_ITEM else f"{whole[:_LONGEST_ITEM]}…")


def request(it: Result | MarkedUrl) -> str:
    return text(it.url if it.method == "GET" else f"{it.method} {it.url}")


def host_state(host: Host) -> str:
    by_limit = {"block": "blocked", "suspension": "suspended", "crawl": "held"}
    return by_limit.get(host.limited_by or "") or (
        "fetching" if host.is_active else "waiting" if host.backlog else "idle"
    )


def rule_fields(rule: HostRule) -> dict[str, object]:
    delay = None if rule.delay is None else f"{rule.delay:g}s"
    return {"pattern": rule.pattern, "delay": delay, "connections": rule.connections}


def href(page: str, /, **query: object) -> str:
    """Relative, so that it holds under any path prefix: all our pages lie side by side."""
    given = {key: value for key, value in query.items() if value}
    return f"{page}?{urlencode(given)}" if given else page
