"""Keeps a request's secrets out of the archive and the log. Pure.

What a hook or an adapter has added or changed may well be a key or a signature. So only what the draft had is shown.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast
from urllib.parse import unquote_plus

from requests import PreparedRequest

from hostwise._http.request import Draft
from hostwise._http.writing import as_text
from hostwise._trouble import causes_of

REDACTED = "[redacted]"
_WORDS = re.compile(r"""[^\s;,=&?/:"'{}\[\]]+""")
_SHORTEST_SECRET = 6  # hiding shorter ones would garble ordinary words


def redacted_head(head: bytes, draft: Draft, ours: Mapping[str, str]) -> bytes:
    """`ours` are the headers that the crawler has added to the draft's."""
    request_line, *lines = re.split(r"\r\n(?![ \t])", head.partition(b"\r\n\r\n")[0].decode("latin-1"))
    method, _, rest = request_line.partition(" ")
    target, _, version = rest.rpartition(" ")
    shown = [f"{method} {_redacted_target(target, draft)} {version}"]
    for line in lines:
        name, _, value = line.partition(":")
        value = value.strip(" \t")
        shown.append(line if ours.get(name) == value or _may_show(name, value, draft) else f"{name}: {REDACTED}")
    return "\r\n".join([*shown, "", ""]).encode("latin-1")


def redacted_body(body: object, draft: Draft) -> bytes | None:
    if not body:
        return None
    return draft.body if body == draft.body else REDACTED.encode()


def redacted_error(error: BaseException, request: PreparedRequest, draft: Draft, others: Iterable[str]) -> Exception:
    """A look-alike to log, with the same tracebacks and causes. An exception's text may quote any part of a request."""
    from hostwise._http.secret_fields import without_secrets  # slow to import, and needed only for bodies

    hidden = [*others, *(field.value for field in draft.fields.values() if field.secret), *_hidden(request, draft)]
    body = as_text(shown := without_secrets(draft.body or b""))
    if draft.body and shown != draft.body:
        hidden += (as_text(draft.body), unquote_plus(as_text(draft.body)))
    known = set(_WORDS.findall(f"{draft.origin.url(draft.target)} {body} {unquote_plus(body)}"))
    secrets = {*hidden, *(word for value in hidden for word in _WORDS.findall(value) if word not in known)}
    longest_first = sorted((secret for secret in secrets if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True)
    copy: Any = None
    for original in reversed(causes_of(error)):
        kind, text, cause = type(original), str(original), copy
        for secret in longest_first:
            text = text.replace(secret, REDACTED)
        copy = type(kind.__name__, (Exception,), {"__module__": kind.__module__})(text)
        copy.__cause__, copy.__traceback__ = cause, original.__traceback__
    return cast(Exception, copy)


def _hidden(request: PreparedRequest, draft: Draft) -> Iterator[str]:
    for name, value in (request.headers or {}).items():
        if not _may_show(as_text(name), as_text(value), draft):
            yield as_text(value)
    if request.url != draft.origin.url(draft.target):
        yield from (str(request.url), unquote_plus(str(request.url)))
    if request.body and request.body != draft.body:
        yield as_text(request.body)


def _may_show(name: str, value: str, draft: Draft) -> bool:
    key = name.lower()
    if key in ("content-length", "transfer-encoding"):
        return True
    if field := draft.fields.get(key):
        return not field.secret and value == field.value
    return key == "host" and value == draft.origin.authority


def _redacted_target(target: str, draft: Draft) -> str:
    if target == draft.target:
        return target
    path, mark, query = target.partition("?")
    known_path, _, known_query = draft.origin.url(draft.target).partition("?")  # a proxy is sent the whole URL
    # requests quotes a URL anew when it adds a parameter.
    segments = {unquote_plus(segment) for segment in known_path.split("/")}
    pairs = {unquote_plus(pair).rstrip("=") for pair in known_query.split("&")}
    path = "/".join(segment if unquote_plus(segment) in segments else REDACTED for segment in path.split("/"))
    query = "&".join(
        pair if unquote_plus(pair).rstrip("=") in pairs else _without_value(pair) for pair in query.split("&") if pair
    )
    return path + mark + query


def _without_value(pair: str) -> str:
    name, _, value = pair.partition("=")
    return f"{name}={REDACTED}" if value.strip("=") else REDACTED
