"""What reading a list yields for each line."""

import re
from typing import Any, NamedTuple

from hostwise._lists.lines import MAX_LINE_LENGTH, UNDECODABLE
from hostwise._web import urls

TOO_LONG = f"the line is longer than {MAX_LINE_LENGTH} characters"
WRONG_ENCODING = "it holds bytes that the file's encoding lacks: save the file as UTF-8, or give --encoding"

_SECOND_URL = re.compile(r"\shttps?://", re.IGNORECASE)
_PRIVATE_PART = re.compile(r"""\b(?:headers|data|json)\W{0,3}:.*""", re.IGNORECASE | re.DOTALL)


class Listed(NamedTuple):
    url: str  # in normal form
    meta: dict[str, Any] | None
    line: int
    scheme_guessed: bool = False


class ListedRequest(NamedTuple):
    fields: dict[str, Any]  # not yet checked
    line: int


class BadLine(NamedTuple):
    line: int
    text: str  # fit to print: short, and without credentials or control characters
    reason: str


def bad_line(number: int, text: str, reason: str) -> BadLine:
    """A line that was meant as a request is shown only up to its headers or its body."""
    text = text.replace(UNDECODABLE, "\ufffd")
    return BadLine(number, urls.redact(_PRIVATE_PART.sub("...", text) if "{" in text else text), reason)


def listed(number: int, text: str, meta: dict[str, Any] | None = None) -> Listed | BadLine:
    """`text` is the cell, the value or the line that should be one URL."""
    if not text.isprintable() or " " in text:
        text = text.strip()
        # The URL standard drops tabs and line breaks, which would glue two cells into one address.
        if "\t" in text or "\n" in text or _SECOND_URL.search(text):
            return bad_line(number, text, "more than one value stands where one URL should")
    if "\ufffd" in text:
        return bad_line(number, text, "the URL has lost a character: it holds U+FFFD")
    if text[:1] == "<" and text[-1] == ">":
        text = text[1:-1]
    try:
        return Listed(urls.normalize(text) + urls.route_in(text), meta or None, number, urls.lacks_scheme(text))
    except urls.BadUrl as error:
        return bad_line(number, text, str(error))
