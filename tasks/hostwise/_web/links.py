"""The links of a page: where it leads, and what it needs in order to be shown."""

import codecs
import re
import string
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any
from urllib.parse import quote_from_bytes

from hostwise._web.charset import HTML_TYPES, decode_text, encoding_and_text, media_type
from hostwise._web.css import css_references
from hostwise._web.limits import (
    MAX_LINK_BYTES_PER_PAGE,
    MAX_LINKS_PER_PAGE,
    MAX_MENTIONS_PER_PAGE,
    MAX_TAGS_PER_PAGE,
    MAX_URL_LENGTH,
)
from hostwise._web.markup import Attributes, start_tags
from hostwise._web.urls import BadUrl, is_plain_target, origin_of, redact, resolve, resolve_location

# Wraps each long loop, so that a caller can let other work run in between.
LoopWrapper = Callable[[Iterable[Any]], Iterable[Any]]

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
# Scripts that load lazily, or after consent, copy these into `src`, `srcset` or a style.
_LAZY_SOURCES = ("data-src", "data-lazy-src", "data-lazy", "data-original", "data-poster")
_LAZY_BACKGROUNDS = ("data-bg", "data-background", "data-background-image")
_SRCSETS = ("srcset", "imagesrcset", "data-srcset", "data-lazy-srcset")
_ALL_TAGS = _PAGE_TAGS.union(_REQUISITE_ATTRIBUTES, {"style"})
_PAGE_RELATIONS = frozenset(
    {"next", "prev", "previous", "first", "last", "up", "start", "index", "contents", "toc", "chapter", "section"}
    | {"appendix", "glossary", "help", "author", "license", "copyright", "search", "alternate", "canonical", "amphtml"}
)
_REQUISITE_RELATIONS = frozenset(
    {"stylesheet", "icon", "apple-touch-icon", "apple-touch-icon-precomposed", "mask-icon", "manifest"}
    | {"preload", "modulepreload"}
)

_LINK_IN_HEADER = re.compile(r"""<([^<>]*+)>(?:[^,"<]|"[^"]*+")*?;\s*+rel\s*+=\s*+("[^"]*+|[^\s,;]*+)""", re.IGNORECASE)
# Cloudflare writes links to its own pages into its customers', for scripts to undo or for bots to fall for.
_CDN_PAGE = re.compile(r"https?://[^/]++/cdn-cgi/(?!image)")
_PATH_OF_A_FILE = re.compile(r"[^{#./]*+[./][^{]*+")  # and not a colour, a word or a template's placeholder
_NOSCRIPT = re.compile("<noscript", re.IGNORECASE)
_LONGEST_REDIRECT_DELAY = 10  # seconds; a later refresh is a slide show's, or the end of a session
_REFRESH = re.compile(
    r"\s*+(?=[0-9.])([0-9]{0,9})[0-9.]*+(?=[\s;,])\s*+[;,]?\s*+(?:url\s*+=\s*+)?(.*)", re.IGNORECASE | re.DOTALL
)
_SRCSET_URL = re.compile(r"([^\s,]\S*+)(?:(?<=,)|[^,]*+)", re.ASCII)
_DIRECTIVES_WITH_VALUES = frozenset({"max-snippet", "max-image-preview", "max-video-preview", "unavailable_after"})
_ADDRESSEE = re.compile(r"\s*+([a-z][\w.-]*+)(?:/[\w.]*+)?\s*+:")
_DIRECTIVE_VALUE = re.compile(r":\s*+[^\s,;]*+")
_SEPARATORS = re.compile(r"[\s,;]+")
_TO_THE_WEB = re.compile(r"\s*+(?:https?:|//)", re.IGNORECASE)
_MALFORMED_KEPT = 5
_C0_AND_SPACE = "".join(map(chr, range(0x21)))
_KEPT_IN_QUERY = string.punctuation.replace("#", "")
_UTF8_QUERIES = frozenset({"utf-8", "utf-16-le", "utf-16-be", "replacement"})


@dataclass(frozen=True, slots=True)
class Links:
    """Normalised URLs in document order, each once. `overflowed` says that a limit left some of the page unread."""

    pages: list[str]
    requisites: list[str]
    overflowed: bool = False
    malformed: tuple[str, ...] = ()  # the first few links to the web that are no URLs, fit to echo
    redirect: str | None = None  # the one of `pages` to which a browser goes on by itself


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
    url: str, body: bytes, headers: Mapping[str, str], *, token: str, requisites: bool, wrap: LoopWrapper = iter
) -> Links:
    """The links of a response: in its headers, and in its body if that is HTML or a style sheet.

    `headers` has lower-case names, and each X-Robots-Tag on a line of its own.
    """
    page, content_type, encoding = _Document(token.lower()), headers.get("content-type"), "utf-8"
    page.nofollow = _header_says_nofollow(headers.get("x-robots-tag", ""), page.token)
    for target, rel in _header_links(url, headers):
        if _leads_to_page(rel):
            page.pages.add(target)
        elif requisites and _is_loaded(rel):
            page.requisites.add(target)
    if has_links(content_type, body, requisites=requisites) and (requisites or not page.nofollow):
        encoding, text = encoding_and_text(body, content_type, url)
        if media_type(content_type) == "text/css":
            page.requisites.add_loaded(wrap(css_references(text)))
        else:
            page.read(text, requisites, wrap)
        # In <noscript>, a refresh sends only old browsers away, often to a stranger's advice.
        if page.redirect and (page.nofollow or _NOSCRIPT.search(text)):
            page.redirect = None

    base = (page.base and _resolved(url, page.base, encoding)) or url
    pages = _References() if page.nofollow else page.pages
    return Links(
        [link for link in pages.resolve(base, encoding, wrap) if "/cdn-cgi/" not in link or not _CDN_PAGE.match(link)],
        page.requisites.resolve(base, encoding, wrap),
        overflowed=page.cut or pages.overflowed or page.requisites.overflowed,
        malformed=(*pages.malformed, *page.requisites.malformed),
        redirect=_resolved(base, page.redirect, encoding) if page.redirect else None,
    )


def header_redirect(url: str, headers: Mapping[str, str]) -> str | None:
    """Where a Refresh header sends a browser at once, or within seconds."""
    target, is_prompt = _refresh(headers.get("refresh", ""))
    with suppress(BadUrl):
        return resolve_location(url, target) if target and is_prompt else None
    return None


def _header_links(url: str, headers: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each URL of the Link (RFC 8288) and Refresh headers, with its relation. A <base> does not apply to them."""
    named = _LINK_IN_HEADER.findall(headers["link"]) if "link" in headers else []
    if "refresh" in headers:
        named.append((_refresh(headers["refresh"])[0], "next"))
    for target, rel in named:
        with suppress(BadUrl):
            if target:
                yield resolve_location(url, target), rel.lstrip('"')


def _resolved(base: str, reference: str, encoding: str) -> str | None:
    try:
        return resolve(base, _encode_query(reference, encoding))
    except BadUrl:
        return None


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

    def resolve(self, base: str, encoding: str, wrap: LoopWrapper) -> list[str]:
        if not self._found:
            return []
        urls: dict[str, None] = {}
        budget = MAX_LINK_BYTES_PER_PAGE
        origin = origin_of(base)
        for reference in wrap(self._found):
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


class _Document:
    """What the tags of one document say."""

    def __init__(self, token: str) -> None:
        self.token = token
        self.pages = _References()
        self.requisites = _References()
        self.base: str | None = None
        self.redirect: str | None = None
        self.nofollow = False
        self.cut = False

    def read(self, html: str, requisites: bool, wrap: LoopWrapper) -> None:
        if len(html) > MAX_TAGS_PER_PAGE and html.count("<") > MAX_TAGS_PER_PAGE:
            html = html[: html.replace("<", " ", MAX_TAGS_PER_PAGE).index("<")]
            self.cut = True
        tags = start_tags(html, _ALL_TAGS if requisites else _PAGE_TAGS, styled=requisites)
        for tag in wrap(islice(tags, MAX_MENTIONS_PER_PAGE)):
            if isinstance(tag, str):
                self.pages.add(tag)
                continue
            name, attributes, text = tag
            match name:
                case "a" | "area":
                    self.pages.add(attributes.get("href") or attributes.get("xlink:href"))
                case "frame" | "iframe":
                    self.pages.add(attributes.get("src"))
                    self.pages.add(attributes.get("data-src"))
                case "link" if _leads_to_page(attributes.get("rel")):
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
        elif (attributes.get("http-equiv") or "").strip().lower() == "refresh":
            target, is_prompt = _refresh(content)
            self.pages.add(target)
            if is_prompt and target:
                self.redirect = self.redirect or target


def _refresh(value: str) -> tuple[str, bool]:
    """The target of a refresh, if it has one, and whether it comes soon enough to be a redirect."""
    if not (found := _REFRESH.match(value)):
        return "", False
    delay, target = found.groups()
    target = target[1:].partition(target[0])[0] if target.startswith(("'", '"')) else target
    return target, int(delay or 0) <= _LONGEST_REDIRECT_DELAY


def _is_loaded(rel: str | None) -> bool:
    return not _REQUISITE_RELATIONS.isdisjoint((rel or "").lower().split())


def _leads_to_page(rel: str | None) -> bool:
    return not _PAGE_RELATIONS.isdisjoint((rel or "").lower().split()) and not _is_loaded(rel)


def _loaded_by(name: str, attributes: Attributes, text: str) -> Iterator[str | None]:
    yield from map(attributes.get, _REQUISITE_ATTRIBUTES.get(name, ()))
    if name == "style":
        yield from css_references(text)
    elif name == "link" and _is_loaded(attributes.get("rel")):
        yield attributes.get("href")
    for lazy in filter(None, map(attributes.get, _LAZY_SOURCES if name in _REQUISITE_ATTRIBUTES else ())):
        yield lazy if _PATH_OF_A_FILE.fullmatch(lazy) else None
    for lazy in filter(None, map(attributes.get, _LAZY_BACKGROUNDS)):
        yield from css_references(lazy) if "url(" in lazy else [lazy] if _PATH_OF_A_FILE.fullmatch(lazy) else ()
    for srcset in filter(None, map(attributes.get, _SRCSETS)):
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
    return path + mark + quote_from_bytes(query.encode(encoding, "hostwise.query"), _KEPT_IN_QUERY)


def _as_character_references(error: UnicodeError) -> tuple[str, int]:
    """URL Standard, "percent-encode after encoding": what the encoding lacks is sent as an escaped `&#N;`."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(f"%26%23{ord(character)}%3B" for character in error.object[error.start : error.end]), error.end


codecs.register_error("hostwise.query", _as_character_references)
