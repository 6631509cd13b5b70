"""Reading the Retry-After header (RFC 9110 §10.2.3)."""

import math
import re
from datetime import UTC
from email.utils import parsedate_to_datetime

_SECONDS = re.compile(r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+")
# Far beyond any cap that a caller applies, and still safe to add, round and store.
_LARGEST = 1e15


def parse_retry_after(value: str | None, *, date: str | None, now: float) -> float | None:
    """The seconds that the server asks for, or None if the header is missing, malformed, zero or in the past.

    `date` is the response's Date header.
    """
    if not value:
        return None
    # A header that was sent twice arrives as "5, 5".
    numbers = [parse_number(part) for part in value.split(",")]
    if None not in numbers:
        seconds = max(number or 0.0 for number in numbers)
    elif (moment := parse_http_date(value)) is not None:
        seconds = moment - server_time(date, now)
    else:
        return None
    return float(math.ceil(seconds)) if seconds > 0 else None


def parse_number(text: str) -> float | None:
    """A plain decimal number. `float` alone would also take "nan", "1e9", "1_0" and signs."""
    text = text.strip()
    return min(float(text), _LARGEST) if _SECONDS.fullmatch(text) else None


def parse_http_date(text: str) -> float | None:
    """Epoch seconds for any of the three date formats of RFC 9110 §5.6.7."""
    try:
        moment = parsedate_to_datetime(text)
        # The asctime format names no zone, and means GMT.
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError, IndexError):
        return None


def server_time(date: str | None, now: float) -> float:
    """The time on the server's clock, which may be hours off ours, and is the one that its deadlines refer to."""
    moment = parse_http_date(date) if date else None
    return now if moment is None else moment
