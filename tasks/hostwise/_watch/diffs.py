"""What has changed in a page, as a unified diff."""

import difflib
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from hostwise._core.page import Page
from hostwise._errors import UsageError
from hostwise._model.reports import Result
from hostwise._watch.changes import Change
from hostwise._watch.fingerprints import compared_text

_MOST_LINES_MATCHED = 20_000  # matching takes up to quadratic time


def diff(given: Change | Mapping[str, Any], fingerprint: str | None, page_of: Callable[[Result], Page]) -> str:
    try:
        change = given if isinstance(given, Change) else msgspec.convert(given, Change)
    except msgspec.ValidationError as error:
        raise UsageError(f"not a change: {error}") from None
    sides = (change.previous, None if change.kind == "gone" else change.result)
    pages = [result and page_of(result) for result in sides]
    texts = [compared_text(fingerprint, page) if page else None for page in pages]
    if fingerprint and not any(texts):  # then the whole body has counted
        texts = [compared_text(fingerprint=None, page=page) if page else None for page in pages]
    old, new = ([f"{line}\n" for line in (text or "").splitlines()] for text in texts)
    names = [result.redirect_to or result.url if result else "/dev/null" for result in sides]
    times = [
        result.fetched_at.isoformat(timespec="seconds") if result and result.fetched_at else "" for result in sides
    ]
    if len(old) + len(new) <= 2 * _MOST_LINES_MATCHED:
        return "".join(difflib.unified_diff(old, new, names[0], names[1], times[0], times[1]))
    head = f"--- {names[0]}\t{times[0]}\n+++ {names[1]}\t{times[1]}\n@@ -1,{len(old)} +1,{len(new)} @@\n"
    return "".join([head, *(f"-{line}" for line in old), *(f"+{line}" for line in new)])
