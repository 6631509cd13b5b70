"""Sitemaps as sites serve them: XML, RSS, Atom or text, gzipped or not, and often ill-formed.

An XML parser stops at a bare `&` or, told to recover, drops a part of the URL. So this scans for the few tags that
matter. It reads no DTD, and thus has no entities to expand or fetch.
"""

import codecs
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import NamedTuple

from w3lib.encoding import html_body_declared_encoding

from hostwise._web.charset import UNICODE, likeliest_encoding
from hostwise._web.limits import MAX_SITEMAP_BYTES, MAX_SITEMAP_URLS, MAX_URL_LENGTH
from hostwise._web.patterns import repeated
from hostwise._web.urls import BadUrl, resolve, route_in

_CHUNK = 64 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_MEMBER_COST = 1024  # counted against the size limit, so that empty members cannot go on for ever
_LONGEST_TOKEN = 4 * MAX_URL_LENGTH
_MOST_TAGS_OF_AN_ENTRY = 1000
_MOST_TAGS = 7 * MAX_SITEMAP_URLS

_ROOTS = ("urlset", "sitemapindex", "rss", "rdf", "feed")
_CDATA = r"<!\[CDATA\[.*?(?:\]\]>|\Z)"
_COMMENT = r"<!--.*?(?:-->|\Z)"
_TOKEN = re.compile(
    rf"{_COMMENT}|{_CDATA}|<(?P<slash>/)?(?:(?P<prefix>[\w.-]{{1,40}}+):)?"
    rf"(?P<name>(?P<leaf>loc|link|guid|url|sitemap|lastmod|updated)|item|entry|image|video|source|{'|'.join(_ROOTS)})"
    rf"(?P<attributes>(?:[\s/][^<>]*+)?)>(?(slash)|(?(leaf)(?P<text>{repeated('[^<]++', _CDATA, _COMMENT)})))",
    re.ASCII | re.IGNORECASE | re.DOTALL,
)
_ATTRIBUTE = re.compile(
    r"""\s(hreflang|href|rel|ispermalink)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S++))""", re.IGNORECASE
)
_ESCAPE = re.compile(
    rf"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|{_COMMENT}|&(?:(amp|lt|gt|quot|apos)|#([0-9]{{1,7}})|#[xX]([0-9a-fA-F]{{1,6}}));",
    re.DOTALL,
)
_ENTITIES = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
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


def read_sitemap(url: str, body: Iterable[bytes]) -> Iterator[SitemapEntry]:
    """The entries of the sitemap at `url`, normalised. Bad URLs are skipped, and so is an entry that was cut short."""
    text = _decode(_unpack(body))
    head = next(text, "")
    chunks = chain([head], text)
    root = next((tag.name for tag in _tags([head]) if tag.name in _ROOTS), None)
    if root in ("urlset", "sitemapindex") or (not root and _LOC.search(head)):
        references = _dated(partial(_locations, is_index=root == "sitemapindex"), _tags(chunks), ("url", "sitemap"))
    elif root:
        references = _dated(_feed_links, _tags(chunks), ("item", "entry"))
    elif _HTML.search(head):
        raise BadSitemap("this is an HTML page, not a sitemap")
    else:
        references = ((reference, is_sitemap, "") for reference, is_sitemap in _lines(chunks))
    count = usable = 0
    for count, (reference, is_sitemap, lastmod) in enumerate(references, 1):
        if count > MAX_SITEMAP_URLS:
            raise BadSitemap(f"the sitemap lists more than {MAX_SITEMAP_URLS:,} URLs")
        try:
            entry = SitemapEntry(resolve(url, reference) + route_in(reference), is_sitemap, lastmod)
        except BadUrl:
            continue
        usable += 1
        yield entry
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


def _dated(
    read: Callable[[Iterator[_Tag]], Iterator[tuple[str, bool]]], tags: Iterator[_Tag], openers: tuple[str, str]
) -> Iterator[tuple[str, bool, str]]:
    """Reads one entry at a time, since its date may come before or after its URL."""
    for own in _by_entry(tags, openers):
        lastmod = next((_unescape(tag.text) for tag in own if tag.name in ("lastmod", "updated")), "")
        yield from ((reference, is_sitemap, lastmod) for reference, is_sitemap in read(iter(own)))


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


def _decode(chunks: Iterator[bytes]) -> Iterator[str]:
    head = next(chunks, b"")
    encoding = html_body_declared_encoding(head) or likeliest_encoding(head, UNICODE)
    try:
        for text in codecs.iterdecode(chain([head], chunks), encoding, "replace"):
            yield text.removeprefix("\ufeff")
    except UnicodeError:  # the ISO-2022 decoder raises even when told to replace
        raise BadSitemap(f"the sitemap is not valid {encoding}") from None


def _tags(chunks: Iterable[str]) -> Iterator[_Tag]:
    rest = ""
    count = 0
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
            if name and not (slash and leaf):
                yield _Tag((slash or "") + name.lower(), prefix or "", attributes, content or "")
        if not rest and (last := text.rfind("<", end)) >= 0:
            rest = text[last:]
        if len(rest) > _LONGEST_TOKEN:
            # No URL is this long. All that matters of a comment or CDATA section is where it ends.
            rest = rest[:9] + " " + rest[-12:] if rest.startswith("<!") else rest[-12:]


def _may_go_on(token: re.Match[str]) -> bool:
    """Whether the next chunk could make this token longer."""
    if len(token.string) - token.end() >= len("<![CDATA["):
        return False
    following = token.string[token.end() :]
    if token["name"] is None:
        return not following
    return token["text"] is not None and ("<![CDATA[".startswith(following) or following == "<!-")


def _locations(tags: Iterator[_Tag], *, is_index: bool) -> Iterator[tuple[str, bool]]:
    in_media = in_sitemap = False
    for name, prefix, attributes, text in tags:
        if name == "loc":
            if not in_media and prefix not in ("image", "video") and (reference := _unescape(text)):
                yield _with_scheme(reference), is_index or in_sitemap
        elif name in ("url", "sitemap"):
            lacks_loc = not in_media and _unescape(text).startswith(("http", "/", "www."))
            in_media, in_sitemap = False, name == "sitemap"
            if lacks_loc:
                yield _with_scheme(_unescape(text)), is_index or in_sitemap
        elif name == "link":  # a translation, which need not have an entry of its own
            values = _values(attributes)
            if "hreflang" in values and (reference := _unescape(values.get("href", ""))):
                yield reference, False
        elif name in ("image", "video", "/image", "/video"):
            in_media = name[0] != "/" and not attributes.endswith("/")


def _with_scheme(reference: str) -> str:
    return f"//{reference}" if reference.startswith("www.") else reference


def _values(attributes: str) -> dict[str, str]:
    return {key.lower(): "".join(value) for key, *value in _ATTRIBUTE.findall(attributes)}


def _feed_links(tags: Iterator[_Tag]) -> Iterator[tuple[str, bool]]:
    """One link for each RSS item or Atom entry. The feed's own links are not entries."""
    wanted = in_source = False
    permalink = ""
    for name, _, attributes, text in tags:
        values = _values(attributes)
        match name:
            case "item" | "entry":
                wanted, in_source, permalink = True, False, ""
            case "source" | "/source":
                in_source = name == "source" and not attributes.endswith("/")
            case "link" if wanted and not in_source and values.get("rel", "alternate") == "alternate":
                if reference := _unescape(values.get("href", text)):
                    wanted = False
                    yield reference, False
            case "guid" if values.get("ispermalink", "").lower() != "false":
                permalink = _unescape(text)
            case "/item" | "/entry":
                if wanted and permalink.startswith(("http://", "https://")):
                    yield permalink, False
                wanted = False


def _lines(chunks: Iterator[str]) -> Iterator[tuple[str, bool]]:
    rest = ""
    found = False
    for chunk in chain(chunks, ["\n"]):
        lines, _, rest = (rest + chunk.replace("\r", "\n")).rpartition("\n")
        rest = rest[:_LONGEST_TOKEN]  # still too long to pass as a URL
        for reference in _URL_LINE.findall("\n" + lines):
            if "\0" not in reference:
                found = True
                yield reference, False
    if not found:
        raise BadSitemap("this is no sitemap: it has no <urlset>, <sitemapindex> or feed, and no line is a URL")


def _unescape(text: str) -> str:
    """XML's own escapes only: `&copy=1` in a query stays as it is."""
    return (_ESCAPE.sub(_unescaped, text) if "&" in text or "<" in text else text).strip()


def _unescaped(escape: re.Match[str]) -> str:
    cdata, entity, decimal, hexadecimal = escape.groups()
    if decimal or hexadecimal:
        code = int(decimal) if decimal else int(hexadecimal, 16)
        return chr(code) if code <= sys.maxunicode else "\ufffd"
    return _ENTITIES[entity] if entity else cdata or ""
