"""Values as the pages write them."""

from collections.abc import Callable, Mapping
from datetime import datetime
from urllib.parse import urlencode

from hostwise._model.reports import Incident
from hostwise._service.wording import clock_time as time
from hostwise._settings.units import describe_duration
from hostwise._terminal import printable as text

__all__ = ["duration", "incident", "linker", "number", "pace", "relative", "size", "text", "time"]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 or value == int(value) else f"{value:.1f}"


def size(value: float) -> str:
    power = next((power for power in (3, 2, 1) if value >= 1024**power), 0)
    return f"{number(value / 1024**power)} {('B', 'KiB', 'MiB', 'GiB')[power]}"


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


def linker(page: str, query: Mapping[str, str]) -> Callable[..., str]:
    """Makes links to a page that keep its query, but for the given changes."""
    return lambda **changes: (
        f"/{page}?{urlencode({key: value for key, value in {**query, **changes}.items() if value})}"
    )
