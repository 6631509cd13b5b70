"""What an answer, or the lack of one, means. Pure."""

from collections.abc import Collection
from enum import Enum, auto

from hostwise._net import failures
from hostwise._settings.model import Backoff

REDIRECT_STATUSES = frozenset({301, 302, 303, 307, 308})


class Meaning(Enum):
    PAGE = auto()
    NOT_MODIFIED = auto()
    REDIRECT = auto()
    ERROR = auto()  # final, but no proof that the URL is gone
    DEAD = auto()
    REFUSED = auto()  # by us
    THROTTLE = auto()  # blocks the host
    FAULT = auto()  # retried; may be the network's doing
    FATAL_FAULT = auto()  # retried, and counts towards quarantine
    NAME_FAULT = auto()


def of_status(status: int, backoff: Backoff, dead_statuses: Collection[int]) -> Meaning:
    if 200 <= status < 300:
        return Meaning.PAGE
    if status in backoff.status_codes:
        return Meaning.THROTTLE
    if status in dead_statuses:
        return Meaning.DEAD
    if status == 304:
        return Meaning.NOT_MODIFIED
    if status in REDIRECT_STATUSES:
        return Meaning.REDIRECT
    return Meaning.FATAL_FAULT if 500 <= status < 600 else Meaning.ERROR


def of_error(error: failures.FetchError, backoff: Backoff, *, has_proxy: bool) -> Meaning:
    match error:
        case _ if error.status in backoff.status_codes:
            return Meaning.THROTTLE
        case failures.AddressRefused() | failures.TooLarge():
            return Meaning.REFUSED
        # Behind a proxy, the only name that we look up is the proxy's.
        case failures.UnknownHost() | failures.LookupFailed() if not has_proxy:
            return Meaning.NAME_FAULT
        case failures.DeadlineExceeded():
            return Meaning.FATAL_FAULT
        case failures.ConnectionFailed() | failures.TimedOut() if backoff.on_exceptions:
            return Meaning.THROTTLE
        case _:
            return Meaning.FAULT
