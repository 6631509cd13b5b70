"""Replaces the values of password-like fields in a request's body. Pure.

The format is told from the bytes, because a Content-Type is often missing or wrong. A body with no such field comes
back unchanged, and so does one that has been through here before.
"""

import gzip
import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote_plus, unquote_plus

from hostwise._http.codings import GZIP_MAGIC, BodyOverLimit, CorruptBody, decoded
from hostwise._http.redaction import REDACTED
from hostwise._http.secret_names import is_secret

_MOST_UNPACKED = 4 * 1024 * 1024
_DEEPEST = 8  # formats within formats, such as JSON in a form's field

_MAY_HOLD_FIELDS = re.compile(r"[:=<]")
_HAS_STRUCTURE = re.compile(r"""[&?"'<]""")
_FORM = re.compile(r"""[^\s=&"'<>{}]++(?:=|&)[^\r\n]*+\s*""")
_BOUNDARY = re.compile(r"^--[^\r\n]{1,200}(?=\r?\n(?i:content-))", re.MULTILINE)
_PART = re.compile(r"(\r?\n.*?\n\r?\n)(.*?)(\r?\n)?", re.DOTALL)
_PART_NAME = re.compile(r"""[;\s]name\*?=(?:"([^"]*)"|([^;\s]+))""", re.IGNORECASE)
_NAME = r"(?<![\w.$\[\]-])([\w.$\[\]-]{1,200}+)"
_NAME_OF_QUOTED = re.compile("(?<!xmlns:)" + _NAME + r"""["']?\s*+[:=]\s*+(?=["'])""")
_QUOTED = re.compile(r""""{3}.*?(?:"{3}|\Z)|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?""", re.DOTALL)
# Not GraphQL's `$password: String` or `(password: $password)`.
_NAME_OF_BARE = re.compile(rf"""(?!\$){_NAME}(?:["']?[ \t]*+=|["']:|:[ \t])[ \t]*+(?![\s"']|\$\w++\s*+[,)])""")
_BARE = re.compile(r"[^\r\n]*")
_NAME_OF_SETTING = re.compile(r"""(?<=[;\s])(\w{1,200}+)=(?![="'])""")  # as in a connection string
_SETTING = re.compile(r"[^;\s]*")
_TAG = re.compile(r"<([\w:.-]{1,200}+)((?:\s[^<>]*+)?)(?<!/)>")
_TAGS_NAME = re.compile(r"""\b(?:name|key)=["']([^"']*)""")
_XML_RPC_MEMBER = re.compile(r"<name>([^<]*+)</name>\s*+<value>(?:\s*+<\w++>)?")
_XML_TEXT = re.compile(r"(?:<!\[CDATA\[.*?(?:\]\]>|\Z)|[^<]++)*+", re.DOTALL)
_GRAPHQL_ARGUMENT = re.compile(r"\b(\w++)\s*+:\s*+\$(\w++)")
_PACKED_FORMATS = re.compile(r"msgpack|cbor|bson")


def without_secrets(body: bytes, content_type: str = "") -> bytes:
    if body.startswith(GZIP_MAGIC):
        return _gzipped_without_secrets(body, content_type)
    is_utf16 = body.startswith((b"\xff\xfe", b"\xfe\xff")) and len(body) % 2 == 0
    coding = ("utf-16", "surrogatepass") if is_utf16 else ("utf-8", "surrogateescape")
    text = body.decode(*coding)
    if _PACKED_FORMATS.search(content_type):  # We cannot edit these, but their names are plain text.
        return REDACTED.encode() if any(map(is_secret, re.findall(r"\w{3,}", text, re.ASCII))) else body
    shown = _Redaction(text).text(text, 0)
    return body if shown == text else shown.encode(*coding)


def _gzipped_without_secrets(body: bytes, content_type: str) -> bytes:
    try:
        plain = b"".join(decoded([body], "gzip", _MOST_UNPACKED))
    except (CorruptBody, BodyOverLimit):
        return REDACTED.encode()  # It cannot all be looked through.
    if plain.startswith(GZIP_MAGIC):
        return REDACTED.encode()
    shown = without_secrets(plain, content_type)
    return body if shown == plain else gzip.compress(shown, mtime=0)


class _Redaction:
    def __init__(self, body: str) -> None:
        # Names that are secret in this body alone: OAuth's `code`, and what GraphQL passes as a password.
        self._also_secret = {"code"} if "grant_type" in body else set()
        if "$" in body:
            self._also_secret |= {variable for name, variable in _GRAPHQL_ARGUMENT.findall(body) if is_secret(name)}

    def text(self, text: str, depth: int) -> str:
        if not _MAY_HOLD_FIELDS.search(text):
            return text
        if depth > _DEEPEST:
            return REDACTED
        start = text.lstrip("\ufeff \t\r\n")[:1]
        if start in ("{", "[") and (shown := self._json(text, depth)) is not None:
            return shown
        if boundary := _BOUNDARY.search(text):
            return boundary[0].join(self._part(part, depth) for part in text.split(boundary[0]))
        if _FORM.fullmatch(text):
            return "&".join(self._form_field(field, depth) for field in text.split("&"))
        if start == "<":
            text = _replace_values(text, _XML_RPC_MEMBER, _XML_TEXT, self._hide_member)
            text = _replace_values(text, _TAG, _XML_TEXT, self._hide_element)
        elif not depth:  # Inside a field, this would take prose for a setting.
            text = _replace_values(text, _NAME_OF_BARE, _BARE, self._hide_bare)
        return _replace_values(text, _NAME_OF_QUOTED, _QUOTED, self._hide_quoted)

    def _is_secret(self, name: str, value: str = "") -> bool:
        return name in self._also_secret or is_secret(name, value)

    def _form_field(self, field: str, depth: int) -> str:
        name, _, value = field.partition("=")
        plain = unquote_plus(value, errors="surrogateescape")
        if not plain.strip("="):  # Base64 ends like this.
            return field
        if self._is_secret(unquote_plus(name), plain):
            shown = REDACTED
        elif _HAS_STRUCTURE.search(plain):
            shown = self.text(plain, depth + 1)
        else:
            shown = _replace_values(plain, _NAME_OF_SETTING, _SETTING, self._hide_bare)
        return field if shown == plain else f"{name}={quote_plus(shown, errors='surrogateescape')}"

    def _part(self, part: str, depth: int) -> str:
        if not (found := _PART.fullmatch(part)):
            return part
        head, content, end = found.groups("")
        name = _PART_NAME.search(head)
        is_hidden = name and content and self._is_secret("".join(name.groups("")), content)
        return head + (REDACTED if is_hidden else self.text(content, depth + 1)) + end

    def _json(self, text: str, depth: int) -> str | None:
        """One document, or one on each line. None if it is neither."""
        for documents in ([text], text.split("\n")):
            try:
                return "\n".join(self._document(one, depth) if one.strip() else one for one in documents)
            except (ValueError, RecursionError):
                continue
        return None

    def _document(self, text: str, depth: int) -> str:
        has_repeats = False

        def to_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            nonlocal has_repeats
            has_repeats |= len(fields := dict(pairs)) < len(pairs)
            return fields

        document = json.loads(text.lstrip("\ufeff"), object_pairs_hook=to_dict, strict=False)
        shown = self._value("", document, depth, is_within_secret=False)
        # Of a repeated key only the last value was looked at, so the others must not stay.
        return text if shown == document and not has_repeats else json.dumps(shown)

    def _value(self, name: str, value: Any, depth: int, *, is_within_secret: bool) -> Any:
        if value is None or isinstance(value, bool) or value == "":
            return value
        if isinstance(value, dict | list):
            is_within_secret = is_within_secret or self._is_secret(name)
        if isinstance(value, list):
            return [self._value(name, inner, depth, is_within_secret=is_within_secret) for inner in value]
        if isinstance(value, dict):
            # A form is often sent as a list of {"name": "password", "value": ...}.
            label = next((value[key] for key in ("name", "key", "id") if isinstance(value.get(key), str)), "")
            return {
                key: self._value(label if key == "value" else key, inner, depth, is_within_secret=is_within_secret)
                for key, inner in value.items()
            }
        if is_within_secret or self._is_secret(name, str(value)):
            return REDACTED
        return self.text(value, depth + 1) if isinstance(value, str) else value

    def _hide_member(self, member: re.Match[str]) -> str | None:
        return REDACTED if self._is_secret(member[1]) else None

    def _hide_element(self, tag: re.Match[str]) -> str | None:
        names = [tag[1].rpartition(":")[2], *_TAGS_NAME.findall(tag[2])]
        return REDACTED if any(self._is_secret(name, _start_of_value(tag)) for name in names) else None

    def _hide_bare(self, name: re.Match[str]) -> str | None:
        return REDACTED if self._is_secret(name[1], _start_of_value(name)) else None

    def _hide_quoted(self, name: re.Match[str]) -> str | None:
        quote = name.string[name.end()]
        return f"{quote}{REDACTED}{quote}" if self._is_secret(name[1], _start_of_value(name)) else None


def _start_of_value(name: re.Match[str]) -> str:
    """Enough of it to tell a card's number or a one-time code."""
    return re.split(r"""[<"'\r\n,]""", name.string[name.end() : name.end() + 40].lstrip("\"'"), maxsplit=1)[0]


def _replace_values(
    text: str, names: re.Pattern[str], values: re.Pattern[str], hide: Callable[[re.Match[str]], str | None]
) -> str:
    """Each value starts where its name's match ends. `hide` gives what takes its place, or None to keep it."""
    pieces, done = [], 0
    for name in names.finditer(text):
        if name.start() < done or (shown := hide(name)) is None:
            continue
        if (value := values.match(text, name.end())) and value[0].strip():
            pieces += [text[done : value.start()], shown]
            done = value.end()
    return "".join([*pieces, text[done:]])
