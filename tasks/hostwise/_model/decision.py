"""What a response, or the lack of one, means. Block, pace, retry, marks and outcome all follow from it."""

from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto

from hostwise._errors import UsageError

_LONGEST_REASON = 200


class Kind(Enum):
    PAGE = auto()
    NOT_MODIFIED = auto()
    REDIRECT = auto()
    ERROR = auto()  # final, but no proof that the URL is gone
    DEAD = auto()
    DENIED = auto()  # a wall against robots
    LOGGED_OUT = auto()
    THROTTLED = auto()  # the host says that we are too fast
    UNAVAILABLE = auto()  # blocks the host too, but may be an outage
    RETRY = auto()  # may be the network's doing
    RETRY_LATER = auto()  # the server asks for the request again
    SERVER_ERROR = auto()  # retried, and counts towards quarantine
    OVERDUE = auto()  # likewise, for a fetch that outlasted its deadline
    OWN_FAULT = auto()  # of a hook or an adapter: retried, and no evidence about the host
    LOOKUP_FAILED = auto()
    ADDRESS_REFUSED = auto()
    TOO_LARGE = auto()


@dataclass(frozen=True, slots=True)
class Decision:
    """What an `http.classify` function returns. Make one with a class method; two that say the same are equal."""

    kind: Kind
    reason: str = ""
    retry_after: float | None = None

    @classmethod
    def page(cls) -> "Decision":
        """It is a page, whatever its status: it ends `fetched`, and handlers get it."""
        return cls(Kind.PAGE)

    @classmethod
    def throttled(cls, retry_after: float | str | timedelta | None = None) -> "Decision":
        """Block the host as a 429 would, for `retry_after` seconds if that is given, and send the request again."""
        try:
            seconds = retry_after.total_seconds() if isinstance(retry_after, timedelta) else float(retry_after or 0)
        except (TypeError, ValueError):
            raise UsageError(f"retry_after must be seconds or a timedelta, not {retry_after!r:.40}") from None
        return cls(Kind.THROTTLED, "", seconds if seconds > 0 else None)

    @classmethod
    def retry(cls, reason: str = "") -> "Decision":
        """The attempt failed, and `policy.fetch` says when to try again."""
        return cls(Kind.RETRY, _short(reason))

    @classmethod
    def dead(cls, reason: str = "") -> "Decision":
        """The page is gone, as with a 404: it ends `dead`, and is marked for every crawl."""
        return cls(Kind.DEAD, _short(reason))

    @classmethod
    def denied(cls, reason: str = "") -> "Decision":
        """The host turns robots away: it ends `denied`, and several in a row block the host."""
        return cls(Kind.DENIED, _short(reason))

    @classmethod
    def logged_out(cls) -> "Decision":
        """The session is over: run `http.login`, and send the request again."""
        return cls(Kind.LOGGED_OUT, "logged out")


def _short(reason: object) -> str:
    return str(reason)[:_LONGEST_REASON].encode(errors="backslashreplace").decode()
