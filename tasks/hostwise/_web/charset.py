"""Content types, and bytes as text. w3lib takes the HTML standard's steps, and chardet looks at plain files."""

import re

from frostwork.encoding import autodetect_encoding
from w3lib.encoding import html_to_unicode, http_content_type_encoding, resolve_encoding

HTML_TYPES = ("text/html", "application/xhtml+xml")
UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")

_MEDIA_TYPE = re.compile(r"[^;,\s]*")
_CSS_CHARSET = re.compile(rb'@charset "([\w-]{1,40})";')


def media_type(content_type: str | None) -> str:
    """The lower-case `type/subtype` of a Content-Type header, or "" if there is none."""
    found = _MEDIA_TYPE.match(content_type.lstrip()) if content_type else None
    return found[0].lower() if found else ""


def decode_text(body: bytes, content_type: str | None, url: str | None = None) -> str:
    """The text that a browser would show. The URL's top-level domain is a hint for a page that declares nothing."""
    return encoding_and_text(body, content_type, url)[1]


def encoding_and_text(body: bytes, content_type: str | None, url: str | None = None) -> tuple[str, str]:
    """The encoding is named as Python's codec is."""
    kind = media_type(content_type)
    # w3lib takes every body for HTML. But CSS has a rule of its own, and a <meta> that JSON quotes declares nothing.
    if "/" in kind and not kind.endswith(("html", "xml")) and not http_content_type_encoding(content_type):
        rule = _CSS_CHARSET.match(body)
        label = rule[1].decode() if rule and resolve_encoding(rule[1].decode()) else autodetect_encoding(body, url=url)
        content_type = f"{kind}; charset={label}"
    return html_to_unicode(content_type, body, url=url)


def likeliest_encoding(data: bytes, among: tuple[str, ...]) -> str:
    """The first of `among` stands where none fits."""
    import chardet  # takes tens of milliseconds, and most processes never need it

    found = chardet.detect(data, include_encodings=among, no_match_encoding=among[0], compat_names=False)
    return found["encoding"] or among[0]
