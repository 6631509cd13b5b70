"""Bytes to text, by the HTML standard's "determining the character encoding"."""

import codecs
import re
from functools import lru_cache

import webencodings

_BOMS = ((codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16le"), (codecs.BOM_UTF16_BE, "utf-16be"))
# The standard prescans 1,024 bytes, but browsers also obey a <meta> that comes later in a long head.
_PRESCAN_BYTES = 64 * 1024
_MEDIA_TYPE = re.compile(r"[^;,\s]*")
_HEADER_CHARSET = re.compile(r"""[;,\s]charset\s*=\s*["']?([^"';,\s]*)""", re.IGNORECASE)
_META_OR_HIDING_PLACE = re.compile(
    rb"""<(?:!(?=--).*?(?:-->|\Z)|script[\s>].*?(?:</script|\Z)|meta[\s/]((?:"[^"]*+"|'[^']*+'|[^>])*))""",
    re.IGNORECASE | re.DOTALL,
)
_ATTRIBUTE = re.compile(rb"""([^\s/=]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?""")
_CONTENT_CHARSET = re.compile(rb"""charset\s*=\s*["']?([^"';\s]*)""")
_XML_ENCODING = re.compile(rb"""\s*+<\?xml[^>]{0,200}?encoding\s*=\s*["']([^"']{1,40})["']""")
_CSS_CHARSET = re.compile(rb'@charset "([^"]{1,40})";')
# Python leaves five bytes of cp1252 undefined; browsers map them to the C1 controls.
_WINDOWS_1252 = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))


HTML_TYPES = ("text/html", "application/xhtml+xml")


def media_type(content_type: str | None) -> str:
    """The lower-case `type/subtype` of a Content-Type header, or "" if there is none."""
    found = _MEDIA_TYPE.match(content_type.lstrip()) if content_type else None
    return found[0].lower() if found else ""


def decode_text(body: bytes, content_type: str | None) -> str:
    """The text that a browser would show. Malformed bytes become U+FFFD."""
    return decode_with_encoding(body, content_type)[0]


def decode_with_encoding(body: bytes, content_type: str | None) -> tuple[str, str]:
    """The text, and the WHATWG name of the encoding that it was in."""
    if encoding := declared_encoding(body, content_type):
        return _decode(body, encoding).removeprefix("\ufeff"), encoding
    try:
        return body.decode(), "utf-8"
    except UnicodeDecodeError as error:
        # A body that was cut in the middle of a character is still UTF-8, if earlier characters show that.
        cut = error.reason == "unexpected end of data" and not body[: error.start].isascii()
        encoding = "utf-8" if cut else "windows-1252"
        return _decode(body, encoding), encoding


def declared_encoding(body: bytes, content_type: str | None) -> str | None:
    """The WHATWG name of the encoding given by a BOM, the header or the document, in that order."""
    for bom, name in _BOMS:
        if body.startswith(bom):
            return name
    return _header_encoding(content_type or "") or _own_encoding(body, media_type(content_type))


def codec_for(encoding: str) -> codecs.CodecInfo:
    """Python's codec for a WHATWG encoding name."""
    codec: codecs.CodecInfo = webencodings.lookup("gb18030" if encoding == "gbk" else encoding).codec_info
    return codec


def _decode(body: bytes, encoding: str) -> str:
    match encoding:
        case "utf-8":
            return body.decode("utf-8", "replace")
        case "windows-1252":
            return codecs.charmap_decode(body, "strict", _WINDOWS_1252)[0]
        case "replacement":
            return "\ufffd" if body else ""
        case _:
            return codec_for(encoding).decode(body, "replace")[0]


def _encoding_named(label: str) -> str | None:
    encoding = webencodings.lookup(label) if label.isascii() else None
    return str(encoding.name) if encoding else None


@lru_cache(maxsize=128)
def _header_encoding(content_type: str) -> str | None:
    return next(filter(None, map(_encoding_named, _HEADER_CHARSET.findall(content_type))), None)


def _own_encoding(body: bytes, kind: str) -> str | None:
    """The encoding that the document itself declares."""
    if body.startswith((b"<\0?\0", b"\0<\0?")):
        return "utf-16le" if body[0] else "utf-16be"
    if kind == "text/css":
        return _declared_by(_CSS_CHARSET, body)
    if kind.endswith("xml") and (encoding := _declared_by(_XML_ENCODING, body)):
        return encoding
    if "html" in kind or "/" not in kind:
        return _meta_encoding(body) or _declared_by(_XML_ENCODING, body)
    return None


def _declared_by(pattern: re.Pattern[bytes], body: bytes) -> str | None:
    found = pattern.match(body)
    return _declared(found[1]) if found else None


def _declared(label: bytes) -> str | None:
    match encoding := _encoding_named(label.decode("latin-1")):
        case "utf-16le" | "utf-16be":  # the label was readable as ASCII, so it is wrong
            return "utf-8"
        case "x-user-defined":
            return "windows-1252"
        case _:
            return encoding


def _meta_encoding(body: bytes) -> str | None:
    for tag in _META_OR_HIDING_PLACE.finditer(body, 0, _PRESCAN_BYTES):
        attributes: dict[bytes, bytes] = {}
        for name, *values in _ATTRIBUTE.findall((tag[1] or b"").lower()):
            attributes.setdefault(name, b"".join(values))
        label = attributes.get(b"charset")
        if label is None and attributes.get(b"http-equiv") == b"content-type":
            found = _CONTENT_CHARSET.search(attributes.get(b"content", b""))
            label = found[1] if found else None
        if label and (encoding := _declared(label.rstrip(b"/"))):
            return encoding
    return None
