"""The entries for the URLs in a user's file."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hostwise._errors import UsageError
from hostwise._frontier.entries import check_priority, encode_meta
from hostwise._lists.url_lists import BadLine, Listed, read_url_list
from hostwise._model.receipt import Rejection
from hostwise._model.records import Entry, Role


def listed_entries(
    source: str, *, column: str | None, priority: int, meta: Mapping[str, Any] | None
) -> Iterator[Entry | Rejection]:
    """Fails at once if the file is missing or ambiguous. A row's own columns win over `meta`."""
    check_priority(priority)
    common = encode_meta(meta)

    def entries(rows: Iterable[Listed | BadLine]) -> Iterator[Entry | Rejection]:
        for row in rows:
            if isinstance(row, BadLine):
                yield Rejection(row.text, f"line {row.line}: {row.reason}")
                continue
            try:
                stored = encode_meta({**(meta or {}), **row.meta}) if row.meta else common
            except UsageError as error:
                yield Rejection(row.url, f"line {row.line}: {error}")
            else:
                yield Entry(row.url, Role.SEED, 0, None, priority, stored)

    return entries(read_url_list(source, column=column))
