"""Tell which column, or which JSON key, holds the URLs."""

import re
from collections.abc import Sequence

from hostwise._errors import UsageError
from hostwise._web import urls

_FULL_URL = re.compile(r"<?https?://", re.IGNORECASE)
_BARE_URL = re.compile(
    r"(?://)?(?:(?:[\w-]++\.)+[^\W\d_][\w-]++|localhost|\d+\.\d+\.\d+\.\d+|\[[0-9a-f:]+\])(?::\d+)?(?:[/?#]|$)",
    re.IGNORECASE,
)
_URL_NAME = re.compile(
    r"(?:(?:web|page|site|seed|start|source|target|full|final|landing|top)[ _-]?)?"
    r"(?:ur[li]|link|href|loc|address(?:e)?|site|page|homepage|domain|host)s?:?",
    re.IGNORECASE,
)


def is_full_url(cell: str) -> bool:
    return _FULL_URL.match(cell) is not None


def looks_like_url(cell: str) -> bool:
    return is_full_url(cell) or _BARE_URL.match(cell) is not None


def is_url_name(cell: str) -> bool:
    """Whether a header cell says that URLs are below it."""
    return _URL_NAME.fullmatch(cell) is not None


def same_name(one: str, other: str) -> bool:
    return one.casefold().split() == other.casefold().split()


def choose_column(names: Sequence[str], columns: Sequence[Sequence[str]], wanted: str | None) -> int:
    """`columns` holds a sample of each column's non-empty cells. `wanted` is a name, or a number from 1."""
    if wanted is not None:
        return _named_column(names, wanted)
    full = [index for index, cells in enumerate(columns) if _mostly([*map(is_full_url, cells)])]
    bare = [index for index, cells in enumerate(columns) if _mostly([*map(looks_like_url, cells)])]
    some = [index for index, cells in enumerate(columns) if any(map(is_full_url, cells))]
    called_url = [index for index, name in enumerate(names) if name.lower() in ("url", "urls", "uri")]
    # File names look like bare hosts, so such a column competes with full URLs only if its header says so too.
    labelled = [index for index in bare if is_url_name(names[index]) and names[index].lower() not in ("domain", "host")]
    named = [index for index, name in enumerate(names) if is_url_name(name)]
    filled_url = [index for index in called_url if index in bare or index in some]
    candidates = filled_url or sorted({*full, *labelled}) or bare or some or called_url or named
    if not candidates:
        raise UsageError(f"no column holds URLs (there are {_listing(names)}): name one with --column")
    if len(candidates) > 1:
        rivals = _listing([names[index] for index in candidates])
        raise UsageError(f"more than one column holds URLs ({rivals}): choose one with --column, by name or number")
    return candidates[0]


def _named_column(names: Sequence[str], wanted: str) -> int:
    if wanted in names:
        return names.index(wanted)
    for index, name in enumerate(names):
        if same_name(name, wanted):
            return index
    if wanted.isdecimal() and len(wanted) < 10 and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise UsageError(f"there is no column {wanted!r}: give --column one of {_listing(names)}, or a number from 1")


def _mostly(votes: list[bool]) -> bool:
    return any(votes) and 2 * sum(votes) >= len(votes)


def _listing(names: Sequence[str]) -> str:
    return ", ".join(repr(urls.redact(name)) for name in names[:20]) + (", ..." if len(names) > 20 else "")
