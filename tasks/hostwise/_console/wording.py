"""Values as the pages write them."""

import json
from collections.abc import Mapping
from datetime import datetime
from importlib.util import find_spec
from urllib.parse import quote, urlencode

from hostwise._api.wording import (
    LIMITS,
    counted,
    host_rule,
    latency,
    observed,
    options_shown,
    outlook,
    rate,
    size,
    states,
    tally_line,
)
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
    "options_shown",
    "outlook",
    "rate",
    "size",
    "states",
    "tally_line",
    "text",
    "time",
]

_SOURCE_OF_ITEM = ("_url", "_fetched_at", "_handler")
_LONGEST_ITEM, _LONGEST_WHOLE_ITEM = 400, 20_000

FORMATS = {"csv": "CSV", "jsonl": "JSON Lines"} | ({"parquet": "Parquet"} if find_spec("pyarrow") else {})


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 or value == int(value) else f"{value:.1f}"


def duration(seconds: float) -> str:
    return describe_duration(round(seconds))


def interval(seconds: float) -> str:
    return describe_duration(seconds)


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


def item(fields: Mapping[str, object], *, is_whole: bool = False) -> str:
    own = {key: value for key, value in fields.items() if key not in _SOURCE_OF_ITEM}
    written, most = json.dumps(own, ensure_ascii=False), _LONGEST_WHOLE_ITEM if is_whole else _LONGEST_ITEM
    return text(written if len(written) <= most else f"{written[:most]}…")


def version(at: datetime) -> str:
    """Names one of a URL's changes in a query."""
    return str(round(at.timestamp() * 1000))


def diff_class(line: str) -> str:
    return "hw-place" if line.startswith("@@") else {"+": "hw-added", "-": "hw-removed"}.get(line[:1], "")


def request(it: Result | MarkedUrl) -> str:
    return text(it.url if it.method == "GET" else f"{it.method} {it.url}")


def host_states(host: Host) -> list[str]:
    paused = ["blocked" if pause.kind == "block" else "suspended" for pause in host.pauses]
    by_limit = {"robots": "shut out", "dns": "unreachable", "crawl": "held"}.get(host.limited_by or "")
    return paused or [by_limit or ("fetching" if host.is_active else "waiting" if host.backlog else "idle")]


def rule_fields(rule: HostRule) -> dict[str, object]:
    delay = None if rule.delay is None else f"{rule.delay:.12g}s"
    return {"pattern": rule.pattern, "delay": delay, "connections": rule.connections}


def download(crawl: str, **query: object) -> str:
    return href(f"api/hostwise/crawls/{quote(crawl, safe='')}/export", **query)


def href(page: str, /, **query: object) -> str:
    """Relative, so that it holds under any path prefix: all our pages lie side by side."""
    given = {key: value for key, value in query.items() if value}
    return f"{page}?{urlencode(given)}" if given else page
