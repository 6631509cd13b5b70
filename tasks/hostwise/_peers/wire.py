"""How a URL is written between deployments."""

import json
from typing import Any

from hostwise._errors import UsageError
from hostwise._frontier.entries import to_entries
from hostwise._model.receipt import Rejection
from hostwise._model.records import Entry, Role
from hostwise._web.urls import redact

PEER_ROUTE = "/api/hostwise/peer"


def from_wire(item: object) -> Entry | Rejection:
    """A URL, or an object with `url` and any of `priority`, `meta` and `sitemap`."""
    fields: dict[str, Any] = item if isinstance(item, dict) else {"url": item}
    role = Role.SITEMAP if fields.get("sitemap") is True else Role.SEED
    url: Any = fields.get("url")
    try:
        return next(to_entries([url], priority=fields.get("priority", 0), meta=fields.get("meta"), role=role))
    except UsageError as error:
        return Rejection(redact(str(url)), str(error)[:200])


def to_wire(entry: Entry) -> object:
    extras = {"priority": entry.priority, "meta": json.loads(entry.meta or "{}"), "sitemap": entry.role == Role.SITEMAP}
    given = {key: value for key, value in extras.items() if value}
    return {"url": entry.url, **given} if given else entry.url
