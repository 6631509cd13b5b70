"""Checks what callers hand over, and turns it into entries. Pure, but for reading the clock.

requests is imported only for a `Request`, because it would take a tenth of every command's start-up.
"""

import json
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import fields, replace
from datetime import datetime, timedelta
from typing import Any

from hostwise._errors import UsageError
from hostwise._model.receipt import Rejection
from hostwise._model.records import MAX_META_BYTES, MAX_PRIORITY, Entry, Role, digest_of_headers
from hostwise._model.request import Request
from hostwise._web.urls import BadUrl, lacks_scheme, normalize, redact, route_in

MAX_REQUEST_BODY = 2**20
MAX_HEADER_BYTES = 64 * 1024
MAX_NAME_LENGTH = 1024  # of a label or a key

REQUEST_FIELDS = frozenset(field.name for field in fields(Request))

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]{1,256}")  # RFC 9110 §5.6.2
_HEADER_VALUE = re.compile(r"[^\r\n\0\ud800-\udfff]*")
_FRAMING_HEADERS = ("Content-Length", "Transfer-Encoding")
_FARTHEST = 3650 * 86400


def to_entries(
    items: Iterable[str | Request] | str | Request,
    *,
    priority: int = 0,
    meta: Mapping[str, Any] | None = None,
    role: int = Role.SEED,
    depth: int = 0,
    parent: str | None = None,
) -> Iterator[Entry | Rejection]:
    """A request's own priority, and each key of its own meta, win over those given here.

    A URL keeps its route. The crawl drops that if it will not render the page.
    """
    check_priority(priority)
    stored_meta = encode_meta(meta)
    for item in [items] if isinstance(items, str | bytes | Request) else items:
        try:
            if isinstance(item, str):
                url = normalize(item) + route_in(item) if "#" in item else normalize(item)
                yield Entry(url, role, depth, parent, priority, stored_meta, scheme_guessed=lacks_scheme(item))
            elif isinstance(item, Request):
                entry = _entry_of(item, meta)
                entry.role, entry.depth, entry.parent, entry.priority = role, depth, parent, item.priority or priority
                yield entry
            else:
                # Not its repr: a mapping that was meant as a request may hold headers.
                shown = item.get("url", "") if isinstance(item, Mapping) else item
                yield Rejection(redact(repr(shown)), f"expected a string or a Request, not {type(item).__name__}")
        except (BadUrl, UsageError) as error:
            yield Rejection(redact(str(item.url if isinstance(item, Request) else item)), str(error))


def one_entry(item: str | Request) -> Entry:
    """For a URL or a request that names a result, where a bad one is the caller's error."""
    entry = next(to_entries([item]))
    if isinstance(entry, Rejection):
        raise UsageError(f"{entry.url}: {entry.reason}")
    return entry


def request_from_json(given: Mapping[str, Any]) -> Request:
    """The request that a JSON object describes. Other keys are ignored, and `not_before` may be in ISO 8601."""
    request = Request(**{"url": None} | {name: value for name, value in given.items() if name in REQUEST_FIELDS})  # type: ignore[arg-type]
    if isinstance(moment := given.get("not_before"), str):
        try:
            return replace(request, not_before=datetime.fromisoformat(moment))
        except ValueError:
            raise UsageError("not_before must be epoch seconds, or like 2030-01-31T12:00:00Z") from None
    return request


def encode_meta(meta: Mapping[str, Any] | None) -> str | None:
    if meta is None:
        return None
    if not isinstance(meta, Mapping):
        raise UsageError(f"meta must be a mapping, not {type(meta).__name__}")
    try:
        text = json.dumps(dict(meta), separators=(",", ":"), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"meta must be JSON: {error}") from None
    if len(text) > MAX_META_BYTES:
        raise UsageError(f"meta takes {len(text):,} bytes as JSON, and the limit is {MAX_META_BYTES:,}")
    return text if meta else None


def check_priority(priority: int) -> int:
    if type(priority) is not int or abs(priority) > MAX_PRIORITY:
        raise UsageError(f"priority must be a whole number from -{MAX_PRIORITY} to {MAX_PRIORITY}, not {priority!r}")
    return priority


def _entry_of(request: Request, common_meta: Mapping[str, Any] | None) -> Entry:
    if not isinstance(request.url, str):
        raise UsageError(f"expected a string, not {type(request.url).__name__}")
    check_priority(request.priority)
    meta = encode_meta(request.meta)
    if common_meta:
        meta = encode_meta({**common_meta, **(request.meta or {})})
    if not isinstance(request.render, bool | None):
        raise UsageError("render must be true or false")
    if not isinstance(request.idempotent, bool):
        raise UsageError("idempotent must be true or false")
    headers = checked_headers(request.headers)
    body, implied_type = _encoded_body(request)
    content_type = headers.pop("Content-Type", implied_type)
    return Entry(
        _with_params(normalize(request.url), request.params)
        + ("" if request.render is False else route_in(request.url)),
        meta=meta,
        label=_checked_name("label", request.label),
        method=_checked_method(request.method),
        body=body,
        content_type=content_type,
        key=_checked_name("key", request.key),
        headers=dict(headers) or None,
        render=request.render,
        not_before=_epoch_of(request.not_before),
        scheme_guessed=lacks_scheme(request.url) and not (headers or body),
        headers_digest=digest_of_headers(headers) if headers else None,
        idempotent=request.idempotent or bool(headers.get("Idempotency-Key")),
    )


def _checked_method(method: object) -> str:
    if not isinstance(method, str) or not _TOKEN.fullmatch(method) or method.upper() == "CONNECT":
        raise UsageError(f"method must be an HTTP method such as GET or POST, not {method!r:.40}")
    return method.upper()


def _checked_name(field: str, text: object) -> str | None:
    if text is not None and not (isinstance(text, str) and text.isprintable() and 0 < len(text) <= MAX_NAME_LENGTH):
        raise UsageError(f"{field} must be printable text of 1 to {MAX_NAME_LENGTH:,} characters")
    return text


def checked_headers(headers: object) -> MutableMapping[str, str]:
    """No message quotes a header: even a malformed name may be a secret."""
    from requests.structures import CaseInsensitiveDict

    if not isinstance(headers, Mapping | None):
        raise UsageError(f"headers must be a mapping, not {type(headers).__name__}")
    checked = CaseInsensitiveDict[str]()
    for name, value in (headers or {}).items():
        if not isinstance(name, str) or not _TOKEN.fullmatch(name):
            raise UsageError("a header's name may hold only letters, digits and punctuation such as -")
        if not isinstance(value, str) or not _HEADER_VALUE.fullmatch(value):
            raise UsageError(f"the header {name} must be text on one line")
        checked[name] = value
    for name in _FRAMING_HEADERS:  # often pasted from a browser's tools, and wrong for the body that we send
        checked.pop(name, None)
    if (size := sum(len(name) + len(value) for name, value in checked.items())) > MAX_HEADER_BYTES:
        raise UsageError(f"the headers take {size:,} bytes, and the limit is {MAX_HEADER_BYTES:,}")
    return checked


def _with_params(url: str, params: Any) -> str:
    if not params:
        return url
    from requests import PreparedRequest

    # On a URL of its own, because requests would also re-quote the path, and so change which page is meant.
    prepared = PreparedRequest()
    try:
        prepared.prepare_url("http://host/", params)
    except (TypeError, ValueError):
        raise UsageError("params must be a mapping, a list of pairs, or a query string") from None
    query = str(prepared.url).partition("?")[2]
    return normalize(f"{url.removesuffix('?')}{'&' if url.partition('?')[2] else '?'}{query}") if query else url


def _encoded_body(request: Request) -> tuple[bytes | None, str | None]:
    """The body, and the content type that goes with it."""
    if request.data is None and request.json is None:
        return None, None
    if request.data is not None and request.json is not None:
        raise UsageError("give data or json, not both")
    if not isinstance(request.data, Mapping | list | tuple | str | bytes | None):
        raise UsageError(f"data must be a mapping, a list of pairs, text or bytes, not {type(request.data).__name__}")
    from requests import PreparedRequest, RequestException

    prepared = PreparedRequest()
    prepared.prepare_headers(None)
    try:
        prepared.prepare_body(request.data, None, request.json)
        body = prepared.body.encode() if isinstance(prepared.body, str) else prepared.body
    except (RequestException, TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"{'data' if request.json is None else 'json'} cannot be encoded: {error}") from None
    assert isinstance(body, bytes | None)
    if body and len(body) > MAX_REQUEST_BODY:
        raise UsageError(f"the request's body takes {len(body):,} bytes, and the limit is {MAX_REQUEST_BODY:,}")
    implied_type = prepared.headers.get("Content-Type")
    return body or None, str(implied_type) if implied_type else None


def _epoch_of(moment: object) -> float | None:
    now = time.time()
    match moment:
        case None:
            return None
        case datetime() if moment.utcoffset() is None:
            raise UsageError("not_before has no time zone: give one, such as UTC")
        case datetime():
            epoch = moment.timestamp()
        case timedelta():
            epoch = now + moment.total_seconds()
        case int() | float() if not isinstance(moment, bool) and -math.inf < moment < 1e18:
            epoch = float(moment)
        case _:
            raise UsageError(f"not_before must be a datetime, a timedelta or epoch seconds, not {moment!r:.40}")
    if epoch > now + _FARTHEST:
        raise UsageError("not_before is more than ten years away")
    return epoch
