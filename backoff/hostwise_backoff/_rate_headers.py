"""Reading what a response says of its rate limit: RateLimit, RateLimit-Policy and the X-RateLimit-* family."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from ._retry_after import parse_http_date, parse_number, server_time

# A prefix, and the name under which operators see it.
_FAMILIES = {"ratelimit-": "RateLimit", "x-ratelimit-": "X-RateLimit", "x-rate-limit-": "X-Rate-Limit"}
# Gateways such as Kong put the window in the name: X-RateLimit-Limit-Minute.
_WINDOWS = {"-second": 1.0, "-minute": 60.0, "-hour": 3600.0, "-day": 86400.0}

# A response that has none of these says nothing of use.
RATE_HEADERS = frozenset(
    {"ratelimit", "ratelimit-policy"}
    | {prefix + field for prefix in _FAMILIES for field in ("limit", "remaining")}
    | {"x-ratelimit-limit" + suffix for suffix in _WINDOWS}
)

_LONGEST_VALUE = 1024
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_DURATION = re.compile(r"(?:([0-9]+)h)?(?:([0-9]+)m)?(?:([0-9.]+)s)?(?:([0-9.]+)ms)?")
# No window lasts 30 years, so a larger reset is an epoch time; one past the year 5000 is in milliseconds.
_EPOCH_SECONDS = 1e9
_EPOCH_MILLISECONDS = 1e11


@dataclass(frozen=True)
class RatePolicy:
    """The host allows `limit` requests in `window` seconds."""

    limit: float
    window: float
    header: str


@dataclass(frozen=True)
class Quota:
    """The host allows `remaining` more requests in the next `reset` seconds, of `limit` in all."""

    remaining: float
    reset: float
    limit: float | None
    header: str


@dataclass(frozen=True)
class RateLimits:
    policies: tuple[RatePolicy, ...] = ()
    quotas: tuple[Quota, ...] = ()


def parse_rate_headers(headers: Mapping[str, str], *, now: float) -> RateLimits:
    """Every limit that the headers state. Names are in lower case. A malformed item is skipped."""
    policies: list[RatePolicy] = []
    quotas: list[Quota] = []
    limits: dict[str, float] = {}
    other_units: set[str] = set()

    # Older drafts: `100;w=60`. Current: `"name";q=100;w=60`, where `qu` may name a unit other than requests.
    for name, parameters in _items(headers.get("ratelimit-policy", "")):
        if parameters.get("qu", "requests") not in ("requests", "request"):
            other_units.add(name)
        elif limit := parse_number(parameters.get("q", name)):
            limits[name] = limit
            if window := parse_number(parameters.get("w", "")):
                policies.append(RatePolicy(limit, window, "RateLimit-Policy"))

    # Older drafts: `limit=100, remaining=5, reset=30`. Current: `"name";r=5;t=30`. Proposed: `a` and `w`.
    members: dict[str, str] = {}
    for name, parameters in _items(headers.get("ratelimit", "")):
        members |= parameters
        remaining = parse_number(parameters.get("r", parameters.get("a", "")))
        reset = parse_number(parameters.get("t", parameters.get("w", "")))
        if remaining is not None and reset is not None and name not in other_units:
            quotas.append(Quota(remaining, reset, limits.get(name), "RateLimit"))
    quotas += _quota(members, "", "RateLimit", headers.get("date"), now)

    for prefix, family in _FAMILIES.items():
        quotas += _quota(headers, prefix, family, headers.get("date"), now)
        # The first drafts list the policies after the limit: `100, 100;w=60`.
        for name, parameters in _items(headers.get(prefix + "limit", "")):
            limit, window = parse_number(name), parse_number(parameters.get("w", parameters.get("window", "")))
            if limit and window:
                policies.append(RatePolicy(limit, window, f"{family}-Limit"))

    for suffix, window in _WINDOWS.items():
        if limit := parse_number(headers.get("x-ratelimit-limit" + suffix, "")):
            policies.append(RatePolicy(limit, window, f"X-RateLimit-Limit{suffix.title()}"))
    # A cached response repeats a count that has long since changed (RFC 9111 §5.1).
    is_cached = bool(parse_number(headers.get("age", "")))
    return RateLimits(tuple(policies), () if is_cached else tuple(quotas))


def _items(value: str) -> Iterator[tuple[str, dict[str, str]]]:
    """The members of a list such as `"a";q=1, b;q=2`, each with its parameters. More lenient than RFC 9651."""
    if not value or len(value) > _LONGEST_VALUE:
        return
    # Quoted names are only compared with one another, so the separators inside them can be blanked.
    value = _QUOTED.sub(lambda quoted: re.sub("[,;=]", "_", quoted[0][1:-1]), value)
    for item in value.split(","):
        parts = [part.partition("=") for part in item.split(";")]
        yield parts[0][0].strip(), {key.strip().lower(): text.strip() for key, equals, text in parts if equals}


def _quota(fields: Mapping[str, str], prefix: str, family: str, date: str | None, now: float) -> list[Quota]:
    left = _first(fields.get(prefix + "remaining", ""))
    # Some servers count on below zero, but -1 is as often "unlimited", so a negative number says nothing.
    if left is None:
        return []
    reset = _seconds_until(fields.get(prefix + "reset-after") or fields.get(prefix + "reset", ""), date, now)
    return [] if reset is None else [Quota(left, reset, _first(fields.get(prefix + "limit", "")), family)]


def _first(value: str) -> float | None:
    return parse_number(value.partition(",")[0].partition(";")[0])


def _seconds_until(reset: str, date: str | None, now: float) -> float | None:
    reset = reset.strip()
    if not reset or len(reset) > _LONGEST_VALUE:
        return None
    if (number := _first(reset)) is not None:
        if number < _EPOCH_SECONDS:
            return number
        moment: float | None = number / 1000 if number >= _EPOCH_MILLISECONDS else number
    elif duration := _DURATION.fullmatch(reset):
        units = zip(duration.groups(""), (3600, 60, 1, 0.001), strict=True)
        return sum((parse_number(amount) or 0.0) * unit for amount, unit in units)
    else:
        moment = parse_http_date(reset) or _parse_iso_date(reset)
    if moment is None:
        return None
    # Date is cut to the second. Where our clock agrees with it, ours is the finer measure.
    theirs = server_time(date, now)
    seconds = moment - (now if 0 <= now - theirs < 1 else theirs)
    return seconds if seconds >= 0 else None


def _parse_iso_date(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None
