"""A request as a user describes it."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from typing import Any


@dataclass(frozen=True)
class Request:
    """What to send, where a URL alone does not say enough. It goes wherever a URL does.

    A crawl sends each request once. Two requests are the same if their method, URL, body and headers are, or else if
    they have the same `key` and host. A request is checked when it is enqueued, and a bad one is rejected in the
    receipt.

    Attributes:
        url: Where to send it. In a handler it may be relative to the page.
        method: Any HTTP method but CONNECT.
        params: Added to the URL's query, as requests encodes them.
        headers: Sent to this origin only. Their values stay out of WARC files, results and logs.
        data: A form as a mapping or as pairs, or the body itself as text or bytes.
        json: A value to send as a JSON body.
        meta: A JSON object that comes back with the result and the page.
        priority: Within a host, a higher one goes first.
        label: A name for this kind of page, by which a handler tells pages apart.
        key: Takes the place of method, URL, body and headers in telling requests apart.
        not_before: An aware datetime, epoch seconds, or a timedelta from now.
        render: True renders the page and False does not, whatever the crawl's `render` is.
        idempotent: Sending it twice does no harm, so it is retried and refreshed as a GET is.
    """

    url: str
    _: KW_ONLY
    method: str = "GET"
    params: Any = None
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    data: Any = field(default=None, repr=False)
    json: Any = field(default=None, repr=False)
    meta: Mapping[str, Any] | None = None
    priority: int = 0
    label: str | None = None
    key: str | None = None
    not_before: datetime | timedelta | float | None = None
    render: bool | None = None
    idempotent: bool = False
