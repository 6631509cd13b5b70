"""The URLs that a style sheet loads (CSS Syntax Level 3, §4)."""

import re
import sys
from collections.abc import Iterator

from hostwise._web.patterns import repeated

_ESCAPED = r"\\(?:[0-9a-f]{1,6}\s?|\r\n|.)"
_STRING = "|".join(quote + repeated(rf"[^{quote}\\\n]++", _ESCAPED) + quote + "?" for quote in "\"'")
_UNQUOTED = repeated(r"""[^\s"'()\\]++""", _ESCAPED)
_COMMENT = r"/\*.*?(?:\*/|\Z)"
# Comments and other strings are matched too, so that a `url(` inside them is passed over.
_TOKEN = re.compile(
    rf"""(?=[/"'@ui])(?:{_COMMENT}|{_STRING}|@namespace[^;]*+"""
    rf"|(?:url\(|@import|image-set\()\s*+(?P<quoted>{_STRING})"
    rf"|(?<![\w-])url\(\s*+(?P<bare>{_UNQUOTED})\s*+(?P<closed>\))?)"
    rf"|,(?<=[x)],)\s*+(?P<candidate>{_STRING})(?=\s*+(?:[0-9.]++(?:x|dppx)|type\())",
    re.ASCII | re.IGNORECASE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,6})\s?|\r?\n|(.))", re.ASCII | re.DOTALL)


def css_references(css: str) -> Iterator[str]:
    """The arguments of url(), @import and image-set(), unescaped and unresolved."""
    for token in _TOKEN.finditer(css):
        if token.lastgroup is None:
            continue
        if string := token["quoted"] or token["candidate"]:
            reference = string[1:-1] if string[0] == string[-1] else ""
        else:
            reference = token["bare"] if token["closed"] else ""
        if reference:
            yield _ESCAPE.sub(_unescape, reference) if "\\" in reference else reference


def _unescape(escape: re.Match[str]) -> str:
    if escape[1] is None:
        return escape[2] or ""
    code = int(escape[1], 16)
    return chr(code) if 0 < code <= sys.maxunicode and not 0xD800 <= code <= 0xDFFF else "\ufffd"
