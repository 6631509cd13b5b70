"""What a status and its headers say about the host. Nothing else decides whether they are a throttle."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from hostwise_backoff._rate_headers import parse_rate_headers
from hostwise_backoff._retry_after import parse_retry_after

THROTTLE_STATUSES = (429, 430, 503)
# Some hosts throttle with these and others mean something final, so they count as a 429 only if they say until when.
_STAND_INS_FOR_429 = frozenset({403, 418, 420, 509, 529})


@dataclass(frozen=True, slots=True)
class Signal:
    """A reason to block a host."""

    cause: str  # for display
    retry_after: float | None = None  # the seconds that the host asked for
    is_rate_limit: bool = False  # otherwise it may be an outage, which says less about the pace


class Answer(Enum):
    """The kinds of response that are no throttle, as the pace tells them apart."""

    PAGE = auto()
    REDIRECT = auto()  # or a 304: a success without a body
    CLIENT_ERROR = auto()  # passed the host's limiter like any page
    SERVER_ERROR = auto()  # may never have reached it


def throttle_signal(
    status: int, headers: Mapping[str, str], *, status_codes: Collection[int], now: float
) -> Signal | None:
    """The throttle that a response is, if any. Header names are in lower case, and `now` is in epoch seconds."""
    is_listed = status in status_codes
    if not (is_listed or (status in _STAND_INS_FOR_429 and 429 in status_codes)):
        return None
    resets = [quota.reset for quota in parse_rate_headers(headers, now=now).quotas if quota.remaining < 1]
    is_rate_limit = status < 500 or bool(resets)
    if asked := parse_retry_after(headers.get("retry-after"), date=headers.get("date"), now=now):
        return Signal(f"HTTP {status} with Retry-After", asked, is_rate_limit)
    if resets:
        # A reset of 0 comes from a server that rounds down.
        return Signal(f"HTTP {status} with a spent quota", float(math.ceil(max(*resets, 1))), is_rate_limit)
    return Signal(f"HTTP {status}", is_rate_limit=is_rate_limit) if is_listed else None


def answer_of(status: int) -> Answer:
    """The kind of a response that is no throttle, going by its status alone."""
    if status < 400:
        return Answer.PAGE if status < 300 else Answer.REDIRECT
    return Answer.CLIENT_ERROR if status < 500 else Answer.SERVER_ERROR
