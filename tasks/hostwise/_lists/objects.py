"""Lists of objects: JSON Lines, a JSON array, or the rows of a Parquet file."""

import json
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec

from hostwise._errors import UsageError
from hostwise._lists.columns import choose_column, same_name
from hostwise._lists.lines import MAX_LINE_LENGTH, UNDECODABLE, Line
from hostwise._lists.listed import TOO_LONG, WRONG_ENCODING, BadLine, Listed, ListedRequest, bad_line, listed
from hostwise._lists.rows import is_comment
from hostwise._web import urls

log = logging.getLogger("hostwise")

Value = tuple[int, object]  # with its number

_ARRAY_START = re.compile(r'\s*+\[\s*+(?:[{"]|\]?\s*+\Z)')
_COMMENT_LINE = re.compile(r"^[ \t]*+(?:#|//|```).*", re.MULTILINE)
_METHODS_WITH_BODIES = ("POST", "PUT", "PATCH", "DELETE", "QUERY")
_METHODS = ("GET", "HEAD", "OPTIONS", *_METHODS_WITH_BODIES)


def parse_json(text: str) -> object:
    """Raises `ValueError`. NaN and Infinity, which Python and pandas write though JSON has neither, become null."""
    if UNDECODABLE in text:
        raise ValueError(WRONG_ENCODING)
    try:
        try:
            return msgspec.json.decode(text)
        except ValueError:
            return msgspec.json.decode(json.dumps(json.loads(text, parse_constant=lambda _: None)))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def is_json_array(start: str) -> bool:
    return _ARRAY_START.match(_COMMENT_LINE.sub("", start.lstrip("\ufeff"))) is not None


def is_json_lines(sample: Sequence[Line]) -> bool:
    content = [(number, text.strip()) for number, text in sample if text.strip() and not is_comment(text)]
    is_mostly_json = 2 * sum(text.startswith(("{", '"http')) for _, text in content) >= len(content)
    return is_mostly_json and any(isinstance(value, dict) for _, value in json_lines(content))


def json_lines(lines: Iterable[Line]) -> Iterator[Value]:
    """A line that is no JSON has a `BadLine` for its value."""
    for number, line in lines:
        text = line.strip()
        if len(line) > MAX_LINE_LENGTH:
            yield number, bad_line(number, line, TOO_LONG)
        elif text and not is_comment(text):
            try:
                yield number, parse_json(text.removesuffix(","))
            except ValueError as error:
                yield number, bad_line(number, text, f"not valid JSON: {error}")


def json_array(text: str) -> Iterator[Value]:
    try:
        items = parse_json(_COMMENT_LINE.sub("", text))
    except ValueError as error:
        raise UsageError(f"this is not a valid JSON array: {error}") from None
    assert isinstance(items, list)
    return enumerate(items, 1)


def url_key(sample: Sequence[Value], column: str | None) -> str:
    """The key that holds the URLs."""
    texts: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}
    for _, found in sample:
        for spelling, value in found.items() if isinstance(found, dict) else ():
            key = spellings.setdefault(spelling.casefold(), spelling)
            texts.setdefault(key, []).extend([value.strip()] if isinstance(value, str) and value.strip() else [])
    keys = list(texts)
    return keys[choose_column(keys, list(texts.values()), column)] if keys else column or "url"


def read_objects(values: Iterable[Value], key: str, name: str) -> Iterator[Listed | ListedRequest | BadLine]:
    warn_once = cache(lambda message: log.warning("%s: %s", name, message))
    for number, value in values:
        if isinstance(value, BadLine):
            yield value
        elif isinstance(value, str):
            yield listed(number, value)
        elif not isinstance(value, dict):
            yield bad_line(number, json.dumps(value), "this is neither a JSON object nor a string")
        elif not isinstance(url := value.get(own_key := _spelling(key, value)), str):
            yield bad_line(number, json.dumps(value), f"the object has no text under the key {urls.redact(key)!r}")
        else:
            del value[own_key]
            if _is_request(value):
                if "method" not in value:
                    warn_once('objects with "headers" are requests, so their headers are sent and not kept as meta')
                elif isinstance(value["method"], str):
                    value["method"] = _method(value)
                yield ListedRequest({**value, "url": url}, number)
                continue
            if meant := _mistyped_method(value):
                yield bad_line(number, url, f'the object has a body, and its "method" is unknown: is it {meant}?')
                continue
            if doubt := _doubt_about_plain(value):
                warn_once(doubt)
            yield listed(number, url, value)


def _spelling(key: str, value: dict[str, Any]) -> str:
    return key if key in value else next((other for other in value if same_name(other, key)), key)


def _is_request(value: dict[str, Any]) -> bool:
    """Lists of plain URLs have keys such as "label", "data" and "method" too, so none of those counts by itself."""
    if isinstance(value.get("headers"), dict):
        return True
    if "method" not in value or (method := _method(value)) not in _METHODS:
        return False
    parts = ("headers", "params", "json", "data") if method in _METHODS_WITH_BODIES else ("headers", "params")
    return any(value.get(part) is not None for part in parts)


def _mistyped_method(value: dict[str, Any]) -> str | None:
    """The method that `PSOT` or `POST.` stands for. As a plain URL, the line would get the answer to a GET."""
    if "method" not in value or (value.get("json") is None and value.get("data") is None):
        return None
    letters = sorted(filter(str.isalpha, unicodedata.normalize("NFKC", _method(value))))
    return next((method for method in _METHODS_WITH_BODIES if sorted(method) == letters), None)


def _doubt_about_plain(value: dict[str, Any]) -> str | None:
    """A warning, if this plain URL may have been meant as a request."""
    method = _method(value) if "method" in value else "GET"
    if value.get("json") is not None or (method != "GET" and value.get("data") is not None):
        return '"json" and "data" are kept as meta, and no body is sent, unless "method" is one such as POST'
    if method in _METHODS[1:]:
        return '"method" alone is kept as meta, and a GET is sent. To send that method, add "headers": {}'
    return None


def _method(value: dict[str, Any]) -> str:
    return str(value["method"]).strip().upper()
