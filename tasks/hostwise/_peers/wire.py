"""How URLs and requests are written between deployments.

A plain GET travels under `urls`. Any other request travels under `requests`, which a release that knows only GET
leaves alone: under `urls`, it would drop the fields that it does not know and fetch the URL.
"""

import base64
import json
from collections.abc import Mapping
from typing import Any

from hostwise._core.frontier.entries import request_from_json, to_entries
from hostwise._errors import UsageError
from hostwise._model.receipt import Rejection
from hostwise._model.records import Entry, Role
from hostwise._web.urls import redact

PEER_ROUTE = "/api/hostwise/peer"

_URL_FIELDS = ("url", "priority", "meta", "sitemap")
_REQUEST_FIELDS = ("method", "label", "key", "not_before", "render", "idempotent")


def from_json(fields: Mapping[str, Any]) -> Entry | Rejection:
    """An object with the fields of a Request, and `sitemap`."""
    role = Role.SITEMAP if fields.get("sitemap") is True else Role.SEED
    try:
        return next(to_entries([request_from_json(fields)], role=role))
    except UsageError as error:
        return Rejection(redact(str(fields.get("url"))), str(error)[:200])


def url_from_wire(item: object) -> Entry | Rejection:
    return from_json(_only(item, _URL_FIELDS))


def request_from_wire(item: object) -> Entry | Rejection:
    fields, content = _only(item, (*_URL_FIELDS, *_REQUEST_FIELDS)), _only(item, ("body", "content_type"))
    try:
        body = base64.b64decode(content.get("body", ""), validate=True)
    except (TypeError, ValueError):
        return Rejection(redact(str(fields.get("url"))), "the body is not in Base64")
    headers = {"Content-Type": content["content_type"]} if "content_type" in content else None
    return from_json(fields | {"data": body or None, "headers": headers})


def is_plain(entry: Entry) -> bool:
    return not _request_fields(entry)


def to_wire(entry: Entry) -> object:
    extras = {"priority": entry.priority, "meta": json.loads(entry.meta or "{}"), "sitemap": entry.role == Role.SITEMAP}
    given = {key: value for key, value in extras.items() if value} | _request_fields(entry)
    return {"url": entry.url, **given} if given else entry.url


def _request_fields(entry: Entry) -> dict[str, Any]:
    plain = Entry(entry.url)
    fields = {
        name: value
        for name in (*_REQUEST_FIELDS, "content_type")
        if (value := getattr(entry, name)) != getattr(plain, name)
    }
    return fields | {"body": base64.b64encode(entry.body).decode()} if entry.body else fields


def _only(item: object, names: tuple[str, ...]) -> dict[str, Any]:
    fields = item if isinstance(item, dict) else {"url": item}
    return {name: fields[name] for name in names if name in fields}
