"""When a download may go on from where it broke off (RFC 9110 §13.1.5 and §14). Pure."""

import re
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import NamedTuple

_CONTENT_RANGE = re.compile(r"bytes[ =]([0-9]{1,19})-([0-9]{1,19})/([0-9]{1,19})", re.IGNORECASE)


class Part(NamedTuple):
    start: int
    stop: int
    total: int


def part_sent(headers: Mapping[str, str]) -> Part | None:
    found = _CONTENT_RANGE.fullmatch(headers.get("content-range", ""))
    return Part(int(found[1]), int(found[2]) + 1, int(found[3])) if found else None


def strong_validator(headers: Mapping[str, str]) -> str | None:
    """A value for If-Range. A weak one would let the parts of two versions be joined."""
    if headers.get("accept-ranges", "").lower() == "none":
        return None
    if (etag := headers.get("etag")) is not None:
        return etag if etag.startswith('"') else None
    try:
        age = parsedate_to_datetime(headers["date"]) - parsedate_to_datetime(headers["last-modified"])
    except (KeyError, ValueError, TypeError, OverflowError):
        return None
    # RFC 9110 §8.8.2.2: a file may change twice within the second that its date names.
    return headers["last-modified"] if age.total_seconds() >= 1 else None


def is_same_version(first: Mapping[str, str], later: Mapping[str, str]) -> bool:
    """Some servers honour Range and ignore If-Range."""
    validator = "etag" if "etag" in first else "last-modified"
    return later.get(validator, first[validator]) == first[validator] and (
        later.get("content-encoding", "").lower() == first.get("content-encoding", "").lower()
    )
