"""Sitemaps as sites serve them: XML, RSS, Atom or text, gzipped or not, and often ill-formed.

An XML parser stops at a bare `&` or, told to recover, drops a part of the URL. So this scans for the few tags that
matter. It reads no DTD, and thus has no entities to expand or fetch.
"""

import codecs
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from html.entities import html5
from itertools import chain
from typing import NamedTuple

from w3lib.encoding import html_body_declared_encoding, http_content_type_encoding

from hostwise._web.charset import UNICODE, likeliest_encoding
from hostwise._web.limits import MAX_SITEMAP_BYTES, MAX_SITEMAP_URLS, MAX_URL_LENGTH
from hostwise._web.patterns import repeated
from hostwise._web.urls import BadUrl, resolve, route_in, target_of

_CHUNK = 64 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_MEMBER_COST = 1024  # counted against the size limit, so that empty members cannot go on for ever
_LONGEST_TOKEN = 4 * MAX_URL_LENGTH
_MOST_TAGS_OF_AN_ENTRY = 1000
_MOST_TAGS = 7 * MAX_SITEMAP_URLS

_ROOTS = ("urlset", "sitemapindex", "rss", "rdf", "feed")
_CDATA = r"<!\[CDATA\[.*?(?:\]\]>|\Z)"
_COMMENT = r"<!--.*?(?:-->|\Z)"
_ATTRIBUTES = repeated(r"""[^<>"']++""", r'"[^"<]*+"', r"'[^'<]*+'", r"""["']""")
_TOKEN = re.compile(
    rf"{_COMMENT}|{_CDATA}|<(?P<slash>/)?(?:(?P<prefix>[\w.-]{{1,40}}+):)?"
    rf"(?P<name>(?P<leaf>loc|link|guid|id|url|sitemap|lastmod|updated)"
    rf"|item|entry|image|video|source|content|channel|{'|'.join(_ROOTS)})"
    rf"(?P<attributes>(?:[\s/]{_ATTRIBUTES})?)>(?(slash)|(?(leaf)(?P<text>{repeated('[^<]++', _CDATA, _COMMENT)})))",
    re.ASCII | re.IGNORECASE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""\s([^\s=]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S++))""")
_ESCAPE = re.compile(
    rf"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|{_COMMENT}|&(?:(\w{{2,32}}+;)|#([0-9]{{1,7}});|#[xX]([0-9a-fA-F]{{1,6}});)",
    re.DOTALL,
)
_ALTERNATE = ("", "alternate", "http://www.iana.org/assignments/relation/alternate")  # RFC 4287 §4.2.7.2
_LIKE_A_URL = ("http://", "https://", "/")
# A byte that is no UTF-8 has mostly been pasted in from Windows.
_STRAY_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}
_HTML = re.compile(r"<(?:!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE)
_LOC = re.compile(r"<(?:url|sitemap)>\s*+<loc>", re.IGNORECASE)
_FIRST_ELEMENT = re.compile(rb"<(?:[\w.-]{1,40}:)?(\w+)")
_URL_LINE = re.compile(r"\n[ \t]*+(https?://[^\n\t]*+)", re.IGNORECASE)


class BadSitemap(ValueError):
    """The body is no sitemap, or is past a limit. The message is the reason."""


@dataclass(frozen=True, slots=True)
class SitemapEntry:
    url: str
    is_sitemap: bool
    lastmod: str = field(default="", compare=False)  # as it stands there, or an Atom entry's `updated`

    def modified_at(self) -> float | None:
        try:
            moment = datetime.fromisoformat(self.lastmod)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except ValueError:
            return None


class _Tag(NamedTuple):
    name: str  # without its prefix; an end tag's starts with a slash
    prefix: str
    attributes: str
    text: str
    base: str  # the URL that its references are relative to


class _Reference(NamedTuple):
    base: str
    text: str
    is_sitemap: bool = False


def read_sitemap(url: str, body: Iterable[bytes], content_type: str | None = None) -> Iterator[SitemapEntry]:
    """The entries of the sitemap at `url`, normalised. Bad URLs are skipped, and so is an entry that was cut short."""
    text = _decode(_unpack(body), content_type)
    head = next(text, "")
    chunks = chain([head], text)
    root = next((tag.name for tag in _tags(url, [head]) if tag.name in _ROOTS), None)
    if root in ("urlset", "sitemapindex") or (not root and _LOC.search(head)):
        locations = partial(_locations, is_index=root == "sitemapindex")
        references = _dated(locations, _tags(url, chunks), ("url", "sitemap"))
    elif root:
        references = _dated(_entrys_link, _tags(url, chunks), ("item", "entry"))
    elif _HTML.search(head):
        raise BadSitemap("this is an HTML page, not a sitemap")
    else:
        references = ((_Reference(url, line), "") for line in _lines(chunks))
    count = usable = 0
    for count, ((base, reference, is_sitemap), lastmod) in enumerate(references, 1):
        if count > MAX_SITEMAP_URLS:
            raise BadSitemap(f"the sitemap lists more than {MAX_SITEMAP_URLS:,} URLs")
        try:
            listed = resolve(base, reference if reference.isascii() else reference.translate(_STRAY_BYTES))
        except BadUrl:
            continue
        usable += 1
        yield SitemapEntry(
            listed + route_in(reference), is_sitemap or (".xml" in listed and _is_named_as_sitemap(listed)), lastmod
        )
    if not usable:
        raise BadSitemap(f"none of its {count:,} entries is an http or https URL" if count else "it lists no URLs")


def is_xml_sitemap(start: bytes) -> bool:
    """Whether a body that starts like this is a sitemap, an index or a feed, gzipped or not."""
    try:
        start = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, _CHUNK) if start[:2] == _GZIP_MAGIC else start
    except zlib.error:
        return False
    first = _FIRST_ELEMENT.search(start)
    return first is not None and first[1].decode().lower() in _ROOTS


def _is_named_as_sitemap(url: str) -> bool:
    """Some sites list their sitemaps as if they were pages."""
    path = target_of(url).partition("?")[0].lower()
    return "sitemap" in path and path.endswith((".xml", ".xml.gz"))


def _dated(
    read: Callable[[list[_Tag]], Iterator[_Reference]], tags: Iterator[_Tag], openers: tuple[str, str]
) -> Iterator[tuple[_Reference, str]]:
    """Reads one entry at a time, since its date may come before or after its URL."""
    for own in _by_entry(tags, openers):
        lastmod = next((_unescape(tag.text) for tag in own if tag.name in ("lastmod", "updated")), "")
        for reference in read(own):
            yield reference, lastmod


def _by_entry(tags: Iterator[_Tag], openers: tuple[str, str]) -> Iterator[list[_Tag]]:
    own: list[_Tag] = []
    try:
        for tag in tags:
            if tag.name in openers or len(own) >= _MOST_TAGS_OF_AN_ENTRY:
                yield own
                own = []
            own.append(tag)
    except BadSitemap:
        yield own
        raise
    yield own


def _unpack(body: Iterable[bytes]) -> Iterator[bytes]:
    chunks = _in_even_chunks(body)
    for _ in range(2):  # servers compress a .gz file once more
        head = next(chunks, b"")
        chunks = chain([head], chunks)
        if head.startswith(_GZIP_MAGIC):
            chunks = _in_even_chunks(_gunzip(chunks))
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > MAX_SITEMAP_BYTES:
            raise _too_large()
        yield chunk


def _in_even_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        data = rest + piece
        end = len(data) - len(data) % _CHUNK
        yield from (data[start : start + _CHUNK] for start in range(0, end, _CHUNK))
        rest = data[end:]
    yield rest


def _gunzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    member = zlib.decompressobj(zlib.MAX_WBITS | 16)
    size = 0
    for data in chunks:
        while True:
            if member.eof:
                if not data:
                    break
                if not _GZIP_MAGIC.startswith(data[:2]):
                    return  # padding, or a stray message from the script that wrote the file
                member = zlib.decompressobj(zlib.MAX_WBITS | 16)
                size += _GZIP_MEMBER_COST
            try:
                output = member.decompress(data, _CHUNK)
            except zlib.error:
                raise BadSitemap("the sitemap's gzip data is damaged") from None
            size += len(output)
            if output:
                yield output
            if size > MAX_SITEMAP_BYTES:
                raise _too_large()
            data = member.unused_data if member.eof else member.unconsumed_tail
            if not data and not output:
                break
    if not member.eof:
        yield b"\0" * 3  # in any encoding, a NUL that marks the last line as cut


def _too_large() -> BadSitemap:
    return BadSitemap(f"the sitemap is larger than {MAX_SITEMAP_BYTES // 2**20} MiB")


def _decode(chunks: Iterator[bytes], content_type: str | None) -> Iterator[str]:
    head, served_as = next(chunks, b""), http_content_type_encoding(content_type)
    if served_as in ("utf-8", "cp1252"):  # servers say these of any file
        served_as = None
    encoding = html_body_declared_encoding(head) or served_as or likeliest_encoding(head, UNICODE)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    try:
        for text in codecs.iterdecode(chain([head], chunks), encoding, errors):
            yield text.removeprefix("\ufeff")
    except UnicodeError:  # the ISO-2022 decoder raises even when told to replace
        raise BadSitemap(f"the sitemap is not valid {encoding}") from None


def _tags(url: str, chunks: Iterable[str]) -> Iterator[_Tag]:
    rest, count = "", 0
    feeds_base = entrys_base = url
    for chunk in chunks:
        text, rest, end = rest + chunk, "", 0
        for token in _TOKEN.finditer(text):
            end = token.end()
            slash, prefix, name, leaf, attributes, content = token.groups()
            if _may_go_on(token):
                rest = text[token.start() :]
                break
            if (count := count + 1) > _MOST_TAGS:
                raise BadSitemap(f"the sitemap has more than {_MOST_TAGS:,} tags")
            if not name or (slash and leaf):
                continue
            name, base = (slash or "") + name.lower(), entrys_base
            if name in ("item", "entry"):
                base = entrys_base = _base_within(feeds_base, attributes)
            elif "xml:base" in attributes:
                base = _base_within(base, attributes)
                if name == "channel" or name in _ROOTS:
                    feeds_base = entrys_base = base
            yield _Tag(name, prefix or "", attributes, content or "", base)
        if not rest and (last := text.rfind("<", end)) >= 0:
            rest = text[last:]
        if len(rest) > _LONGEST_TOKEN:
            # No URL is this long. All that matters of a comment or CDATA section is where it ends.
            rest = rest[:9] + " " + rest[-12:] if rest.startswith("<!") else rest[-12:]


def _base_within(outer: str, attributes: str) -> str:
    with suppress(BadUrl):
        return resolve(outer, own) if (own := _values(attributes).get("xml:base")) else outer
    return outer


def _may_go_on(token: re.Match[str]) -> bool:
    """Whether the next chunk could make this token longer."""
    if len(token.string) - token.end() >= len("<![CDATA["):
        return False
    following = token.string[token.end() :]
    if token["name"] is None:
        return not following
    return token["text"] is not None and ("<![CDATA[".startswith(following) or following == "<!-")


def _locations(tags: list[_Tag], *, is_index: bool) -> Iterator[_Reference]:
    in_media = in_sitemap = False
    for name, prefix, attributes, text, base in tags:
        if name == "loc":
            if not in_media and prefix not in ("image", "video") and (reference := _unescape(text)):
                yield _Reference(base, _with_scheme(reference), is_index or in_sitemap)
        elif name in ("url", "sitemap"):
            lacks_loc = not in_media and _unescape(text).startswith(("http", "/", "www."))
            in_media, in_sitemap = False, name == "sitemap"
            if lacks_loc:
                yield _Reference(base, _with_scheme(_unescape(text)), is_index or in_sitemap)
        elif name == "link":  # a translation, which need not have an entry of its own
            values = _values(attributes)
            if "hreflang" in values and values.get("href"):
                yield _Reference(base, values["href"])
        elif name in ("image", "video", "/image", "/video"):
            in_media = name[0] != "/" and not attributes.endswith("/")


def _with_scheme(reference: str) -> str:
    return f"//{reference}" if reference.startswith("www.") else reference


def _values(attributes: str) -> dict[str, str]:
    return {key.lower(): _unescape("".join(value)) for key, *value in _ATTRIBUTE.findall(attributes)}


def _entrys_link(tags: list[_Tag]) -> Iterator[_Reference]:
    """The page of an RSS item or an Atom entry: its link, HTML before other formats, or else an id that is a URL."""
    if not tags or tags[0].name not in ("item", "entry"):
        return  # the feed's own links are not entries
    links: list[tuple[tuple[bool, bool], _Reference]] = []
    ids, quoting = [_Reference(tags[0].base, _values(tags[0].attributes).get("rdf:about", ""))], None
    for name, prefix, attributes, text, base in tags:
        values = _values(attributes)
        if name in ("/item", "/entry"):
            links += [((True, True), id) for id in ids[::-1] if not links and id.text.startswith(_LIKE_A_URL)]
            break
        if quoting:
            quoting = None if name == f"/{quoting}" else quoting
        elif name in ("source", "content") and not attributes.endswith("/"):
            quoting = name
        elif name == "link" and values.get("rel", "").lower() in _ALTERNATE:
            if reference := values.get("href") or _unescape(text):
                rank = ("html" not in values.get("type", "html").lower(), prefix != tags[0].prefix)
                links.append((rank, _Reference(base, _with_scheme(reference))))
        elif name in ("guid", "id") and values.get("ispermalink", "").lower() != "false":
            ids.append(_Reference(base, _unescape(text)))
    if links:
        yield min(links, key=lambda link: link[0])[1]


def _lines(chunks: Iterator[str]) -> Iterator[str]:
    rest = ""
    found = False
    for chunk in chain(chunks, ["\n"]):
        lines, _, rest = (rest + chunk.replace("\r", "\n")).rpartition("\n")
        rest = rest[:_LONGEST_TOKEN]  # still too long to pass as a URL
        for reference in _URL_LINE.findall("\n" + lines):
            if "\0" not in reference:
                found = True
                yield reference
    if not found:
        raise BadSitemap("this is no sitemap: it has no <urlset>, <sitemapindex> or feed, and no line is a URL")


def _unescape(text: str) -> str:
    """XML's escapes, and HTML's if they end in a semicolon: `&copy=1` in a query stays as it is."""
    return (_ESCAPE.sub(_unescaped, text) if "&" in text or "<" in text else text).strip()


def _unescaped(escape: re.Match[str]) -> str:
    cdata, entity, decimal, hexadecimal = escape.groups()
    if decimal or hexadecimal:
        code = int(decimal) if decimal else int(hexadecimal, 16)
        return chr(code) if code <= sys.maxunicode else "\ufffd"
    return html5.get(entity, escape[0]) if entity else cdata or ""
