"""Tell which column, or which JSON key, holds the URLs."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from hostwise._errors import UsageError
from hostwise._web import urls

_FULL_URL = re.compile(r"<?https?://", re.IGNORECASE)
_BARE_URL = re.compile(
    r"(?://)?(?:(?:[\w-]++\.)+[^\W\d_][\w-]++|localhost|\d+\.\d+\.\d+\.\d+|\[[0-9a-f:]+\])(?::\d+)?(?:[/?#]|$)",
    re.IGNORECASE,
)
_PRIVATE_SUFFIXES = ("example", "test", "localhost", "local", "internal", "intranet", "corp", "lan", "home")
_DOMAINS_LIKE_FILES = ("zip", "mov", "md", "py", "sh")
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
    with_any = [index for index, cells in enumerate(columns) if any(map(is_full_url, cells))]
    called_url = [index for index, name in enumerate(names) if name.lower() in ("url", "urls", "uri")]
    named = [index for index, name in enumerate(names) if is_url_name(name)]
    named_bare = [index for index in _mostly(looks_like_url, columns) if index in named]
    named_pages = [index for index in named_bare if names[index].lower() not in ("domain", "host")]
    # The first of these that has any column decides. A column of domains often stands beside the URLs themselves.
    candidates = (
        [index for index in called_url if index in named_bare or index in with_any]
        or sorted({*_mostly(is_full_url, columns), *named_pages})
        or sorted({*_mostly(_is_on_a_domain, columns), *named_bare})
        or with_any
        or called_url
        or named
    )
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


def _mostly(test: Callable[[str], bool], columns: Sequence[Sequence[str]]) -> list[int]:
    """The columns in which at least half of the cells pass."""
    return [index for index, cells in enumerate(columns) if cells and 2 * sum(map(test, cells)) >= len(cells)]


def _is_on_a_domain(cell: str) -> bool:
    """`report.pdf` and `ann.smith` look like hosts too, so a column that no header vouches for needs real domains."""
    with suppress(urls.BadUrl):
        host = urls.host_of(urls.normalize(cell))
        suffix = host.rpartition(".")[2]
        is_public = urls.has_known_suffix(host) and suffix not in _DOMAINS_LIKE_FILES
        return is_public or urls.is_ip(host) or suffix in _PRIVATE_SUFFIXES
    return False


def _listing(names: Sequence[str]) -> str:
    return ", ".join(repr(urls.redact(name)) for name in names[:20]) + (", ..." if len(names) > 20 else "")
