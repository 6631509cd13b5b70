"""The links of a page: where it leads, and what it needs in order to be shown."""

import codecs
import re
import string
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from urllib.parse import quote_from_bytes

from hostwise._web.charset import HTML_TYPES, codec_for, decode_text, decode_with_encoding, media_type
from hostwise._web.css import css_references
from hostwise._web.limits import (
    MAX_LINK_BYTES_PER_PAGE,
    MAX_LINKS_PER_PAGE,
    MAX_MENTIONS_PER_PAGE,
    MAX_TAGS_PER_PAGE,
    MAX_URL_LENGTH,
)
from hostwise._web.markup import Attributes, start_tags
from hostwise._web.urls import BadUrl, is_plain_target, origin_of, redact, resolve

_UNKNOWN_TYPES = frozenset({"unknown/unknown", "application/unknown", "*/*"})
# MIME Sniffing §7.1, and the other tags that pages without a type start with.
_HTML_START = re.compile(
    r"\s*(?:<\?xml[^>]*>\s*)?<(?:!--|(?:!doctype\s+html|html|head|body|title|meta|link|base|script|style|frameset"
    r"|iframe|h1|div|font|table|a|b|br|p)[\s/>])",
    re.IGNORECASE,
)

_PAGE_TAGS = frozenset({"a", "area", "frame", "iframe", "meta", "link", "base"})
_REQUISITE_ATTRIBUTES = {
    **dict.fromkeys(("img", "source", "audio", "track", "embed", "input"), ("src",)),
    **dict.fromkeys(("image", "use"), ("href", "xlink:href")),
    "script": ("src",),
    "video": ("src", "poster"),
    "object": ("data",),
}
_ALL_TAGS = _PAGE_TAGS.union(_REQUISITE_ATTRIBUTES, {"style"})
_PAGE_RELATIONS = frozenset(
    {"next", "prev", "previous", "first", "last", "up", "start", "index", "contents", "toc", "chapter", "section"}
    | {"appendix", "glossary", "help", "author", "license", "copyright", "search", "alternate", "canonical", "amphtml"}
)
_REQUISITE_RELATIONS = frozenset(
    {"stylesheet", "icon", "apple-touch-icon", "apple-touch-icon-precomposed", "mask-icon", "manifest"}
    | {"preload", "modulepreload"}
)

_REFRESH = re.compile(r"\s*+[0-9.]++(?=[\s;,])\s*+[;,]?\s*+(?:url\s*+=\s*+)?(.*)", re.IGNORECASE | re.DOTALL)
_SRCSET_URL = re.compile(r"([^\s,]\S*+)(?:(?<=,)|[^,]*+)", re.ASCII)
_DIRECTIVES_WITH_VALUES = frozenset({"max-snippet", "max-image-preview", "max-video-preview", "unavailable_after"})
_ADDRESSEE = re.compile(r"\s*+([a-z][\w.-]*+)(?:/[\w.]*+)?\s*+:")
_DIRECTIVE_VALUE = re.compile(r":\s*+[^\s,;]*+")
_SEPARATORS = re.compile(r"[\s,;]+")
_TO_THE_WEB = re.compile(r"\s*+(?:https?:|//)", re.IGNORECASE)
_MALFORMED_KEPT = 5
_C0_AND_SPACE = "".join(map(chr, range(0x21)))
_KEPT_IN_QUERY = string.punctuation.replace("#", "")
_UTF8_QUERIES = frozenset({"utf-8", "utf-16le", "utf-16be", "replacement"})


@dataclass(frozen=True, slots=True)
class Links:
    """Normalised URLs in document order, each once. `overflowed` says that a limit left some of the page unread."""

    pages: list[str]
    requisites: list[str]
    overflowed: bool = False
    malformed: tuple[str, ...] = ()  # the first few links to the web that are no URLs, fit to echo


def is_html(content_type: str | None, body: bytes) -> bool:
    """Whether a browser would show the body as HTML. The bytes decide only if the type is missing."""
    kind = media_type(content_type)
    if "/" in kind and kind not in _UNKNOWN_TYPES:
        return kind in HTML_TYPES
    return _HTML_START.match(decode_text(body[:1024], "text/plain")) is not None


def has_links(content_type: str | None, body: bytes, *, requisites: bool) -> bool:
    """Whether `extract_links` reads this kind of body."""
    return is_html(content_type, body) or (requisites and media_type(content_type) == "text/css")


def extract_links(
    url: str, body: bytes, content_type: str | None, *, robots_header: str | None, token: str, requisites: bool
) -> Links:
    """The links of an HTML page or a style sheet. `robots_header` is X-Robots-Tag, one header a line."""
    if not has_links(content_type, body, requisites=requisites):
        return Links([], [])
    text, encoding = decode_with_encoding(body, content_type)
    page = _Page(token.lower())
    page.nofollow = _header_says_nofollow(robots_header or "", page.token)
    if media_type(content_type) == "text/css":
        page.requisites.add_loaded(css_references(text))
    elif requisites or not page.nofollow:
        page.read(text, requisites)
    base = url
    if page.base:
        with suppress(BadUrl):
            base = resolve(url, _encode_query(page.base, encoding))
    pages = _References() if page.nofollow else page.pages
    page_urls, requisite_urls = pages.resolve(base, encoding), page.requisites.resolve(base, encoding)
    overflowed = page.cut or pages.overflowed or page.requisites.overflowed
    return Links(page_urls, requisite_urls, overflowed, (*pages.malformed, *page.requisites.malformed))


class _References:
    """Distinct references, kept unresolved until the <base> is known."""

    def __init__(self) -> None:
        self._found: dict[str, None] = {}
        self._mentions = 0
        self.malformed: list[str] = []
        self.overflowed = False

    def add(self, reference: str | None) -> None:
        if not reference:
            return
        if "#" in reference:
            reference = reference[: reference.index("#") + 1]
        if len(self._found) < MAX_LINKS_PER_PAGE:
            self._found[reference] = None
        elif reference not in self._found:
            self.overflowed = True

    def add_loaded(self, references: Iterable[str | None]) -> None:
        """Add what a page loads. A blank or a bare fragment loads nothing."""
        for reference in references:
            if not reference:
                continue
            self._mentions += 1
            if self._mentions > MAX_MENTIONS_PER_PAGE:
                self.overflowed = True
                return
            if reference.lstrip()[:1] not in ("", "#"):
                self.add(reference)

    def resolve(self, base: str, encoding: str) -> list[str]:
        if not self._found:
            return []
        urls: dict[str, None] = {}
        budget = MAX_LINK_BYTES_PER_PAGE
        origin = origin_of(base)
        for reference in self._found:
            try:
                if is_plain_target(reference) and len(origin) + len(reference) <= MAX_URL_LENGTH:
                    url = origin + reference
                else:
                    url = resolve(base, reference if reference.isascii() else _encode_query(reference, encoding))
            except BadUrl:
                budget -= len(base)
                if len(self.malformed) < _MALFORMED_KEPT and _TO_THE_WEB.match(reference):
                    self.malformed.append(redact(reference))
            else:
                urls[url] = None
                budget -= len(url)
            if budget < 0:
                self.overflowed = True
                break
        return list(urls)


class _Page:
    """What the tags of one document say."""

    def __init__(self, token: str) -> None:
        self.token = token
        self.pages = _References()
        self.requisites = _References()
        self.base: str | None = None
        self.nofollow = False
        self.cut = False

    def read(self, html: str, requisites: bool) -> None:
        if len(html) > MAX_TAGS_PER_PAGE and html.count("<") > MAX_TAGS_PER_PAGE:
            html = html[: html.replace("<", " ", MAX_TAGS_PER_PAGE).index("<")]
            self.cut = True
        tags = start_tags(html, _ALL_TAGS if requisites else _PAGE_TAGS, styled=requisites)
        for tag in islice(tags, MAX_MENTIONS_PER_PAGE):
            if isinstance(tag, str):
                self.pages.add(tag)
                continue
            name, attributes, text = tag
            match name:
                case "a" | "area":
                    self.pages.add(attributes.get("href") or attributes.get("xlink:href"))
                case "frame" | "iframe":
                    self.pages.add(attributes.get("src"))
                case "link":
                    relations = _relations(attributes)
                    if _REQUISITE_RELATIONS.isdisjoint(relations) and not _PAGE_RELATIONS.isdisjoint(relations):
                        self.pages.add(attributes.get("href"))
                case "meta":
                    self._read_meta(attributes)
                case "base" if self.base is None and "href" in attributes:
                    self.base = attributes["href"] or ""
            if requisites:
                self.requisites.add_loaded(_loaded_by(name, attributes, text))
        self.cut = self.cut or next(tags, None) is not None

    def _read_meta(self, attributes: Attributes) -> None:
        content = attributes.get("content") or ""
        if (attributes.get("name") or "").strip().lower() in ("robots", self.token or "robots"):
            self.nofollow = self.nofollow or _says_nofollow(content.lower())
        elif (attributes.get("http-equiv") or "").strip().lower() == "refresh" and (found := _REFRESH.match(content)):
            target = found[1]
            self.pages.add(target[1:].partition(target[0])[0] if target.startswith(("'", '"')) else target)


def _relations(attributes: Attributes) -> list[str]:
    return (attributes.get("rel") or "").lower().split()


def _loaded_by(name: str, attributes: Attributes, text: str) -> Iterator[str | None]:
    yield from map(attributes.get, _REQUISITE_ATTRIBUTES.get(name, ()))
    if name == "style":
        yield from css_references(text)
    elif name == "link" and not _REQUISITE_RELATIONS.isdisjoint(_relations(attributes)):
        yield attributes.get("href")
    if srcset := attributes.get("srcset") or attributes.get("imagesrcset"):
        yield from (candidate[1].rstrip(",") for candidate in _SRCSET_URL.finditer(srcset))
    if name in ("body", "table", "tr", "td", "th"):
        yield attributes.get("background")
    if style := attributes.get("style"):
        yield from css_references(style)


def _says_nofollow(directives: str) -> bool:
    # The `none` of `max-image-preview: none` is a value, not a directive.
    words = _SEPARATORS.split(_DIRECTIVE_VALUE.sub("", directives))
    return "nofollow" in words or "none" in words


def _header_says_nofollow(header: str, token: str) -> bool:
    for line in header.lower().splitlines():
        for_us = True
        for directive in line.split(","):
            if (addressee := _ADDRESSEE.match(directive)) and addressee[1] not in _DIRECTIVES_WITH_VALUES:
                for_us = addressee[1] in (token, "robots")
                directive = directive[addressee.end() :]
            if for_us and _says_nofollow(directive):
                return True
    return False


def _encode_query(reference: str, encoding: str) -> str:
    """A browser sends a link's path as UTF-8, but its query in the encoding of the page."""
    if encoding in _UTF8_QUERIES or len(reference) > MAX_URL_LENGTH:
        return reference
    path, mark, query = re.sub("[\t\n\r]", "", reference.strip(_C0_AND_SPACE)).partition("#")[0].partition("?")
    return path + mark + quote_from_bytes(codec_for(encoding).encode(query, "hostwise.query")[0], _KEPT_IN_QUERY)


def _as_character_references(error: UnicodeError) -> tuple[str, int]:
    """URL Standard, "percent-encode after encoding": what the encoding lacks is sent as an escaped `&#N;`."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(f"%26%23{ord(character)}%3B" for character in error.object[error.start : error.end]), error.end


codecs.register_error("hostwise.query", _as_character_references)
