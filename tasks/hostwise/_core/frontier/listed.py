"""The entries for the URLs and requests in a user's file."""

from collections.abc import Iterator, Mapping
from typing import Any

from hostwise._core.frontier.entries import REQUEST_FIELDS, check_priority, encode_meta, request_from_json, to_entries
from hostwise._errors import UsageError
from hostwise._lists.listed import BadLine, Listed, ListedRequest
from hostwise._lists.url_lists import read_url_list
from hostwise._model.receipt import Rejection
from hostwise._model.records import Entry, Role
from hostwise._web.urls import redact


def listed_entries(
    source: str, *, column: str | None, priority: int, meta: Mapping[str, Any] | None, encoding: str | None = None
) -> Iterator[Entry | Rejection]:
    """Fails at once if the file is missing or ambiguous. A row's own columns win over `meta`."""
    check_priority(priority)
    common = encode_meta(meta)

    def entry_for(row: Listed | ListedRequest | BadLine) -> Entry | Rejection:
        if isinstance(row, BadLine):
            return Rejection(row.text, f"line {row.line}: {row.reason}")
        try:
            if isinstance(row, ListedRequest):
                return _request_entry(row.fields, priority, meta)
            stored = encode_meta({**(meta or {}), **row.meta}) if row.meta else common
            return Entry(row.url, Role.SEED, priority=priority, meta=stored, scheme_guessed=row.scheme_guessed)
        except UsageError as error:
            url = row.url if isinstance(row, Listed) else redact(row.fields["url"])
            return Rejection(url, f"line {row.line}: {error}")

    return map(entry_for, read_url_list(source, column=column, encoding=encoding))


def _request_entry(fields: dict[str, Any], priority: int, meta: Mapping[str, Any] | None) -> Entry:
    """Keys that a request does not have are meta, as on any other line."""
    others = {key: value for key, value in fields.items() if key not in REQUEST_FIELDS}
    request = request_from_json({key: value for key, value in fields.items() if value is not None})
    entry = next(to_entries(request, priority=priority, meta={**(meta or {}), **others}))
    if isinstance(entry, Rejection):
        raise UsageError(entry.reason)
    return entry
