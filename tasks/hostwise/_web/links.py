"""The links of a page: where it leads, and what it needs in order to be shown."""

import codecs
import re
import string
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal
from urllib.parse import quote_from_bytes

from w3lib.encoding import html_encoding

from hostwise._web.charset import HTML_TYPES, decode_text, encoding_and_text, media_type
from hostwise._web.css import css_references
from hostwise._web.limits import (
    MAX_INNER_DOCUMENT_NESTING,
    MAX_LINK_BYTES_PER_PAGE,
    MAX_LINKS_PER_PAGE,
    MAX_MENTIONS_PER_PAGE,
    MAX_TAGS_PER_PAGE,
    MAX_URL_LENGTH,
)
from hostwise._web.loading import LOADING_RELATIONS, LOADING_TAGS, loaded_by, module_imports
from hostwise._web.markup import Attributes, LoopWrapper, start_tags
from hostwise._web.robots_header import directives_for
from hostwise._web.urls import BadUrl, is_plain_target, origin_of, redact, resolve, resolve_location

_UNKNOWN_TYPES = frozenset({"unknown/unknown", "application/unknown", "*/*"})
# MIME Sniffing §7.1, and the other tags that pages without a type start with.
_HTML_START = re.compile(
    r"\s*(?:<\?xml[^>]*>\s*)?<(?:!--|(?:!doctype\s+html|html|head|body|title|meta|link|base|script|style|frameset"
    r"|iframe|h1|div|font|table|a|b|br|p)[\s/>])",
    re.IGNORECASE,
)

_VAGUE_TYPES = ("", "text/plain", "application/octet-stream")
_START_OF_A_MODULE = 64 * 1024  # bytes, in which its imports stand

_PAGE_TAGS = frozenset({"a", "area", "frame", "iframe", "meta", "link", "base", "noscript"})
_ALL_TAGS = _PAGE_TAGS | LOADING_TAGS
_PAGE_RELATIONS = frozenset(
    {"next", "prev", "previous", "first", "last", "up", "start", "index", "contents", "toc", "chapter", "section"}
    | {"appendix", "glossary", "help", "author", "license", "copyright", "search", "alternate", "canonical", "amphtml"}
)

_LINK_IN_HEADER = re.compile(r"""<([^<>]*+)>(?:[^,"<]|"[^"]*+")*?;\s*+rel\s*+=\s*+("[^"]*+|[^\s,;]*+)""", re.IGNORECASE)
# Cloudflare writes links to its own pages into its customers', for scripts to undo or for bots to fall for.
_CDN_PAGE = re.compile(r"https?://[^/]++/cdn-cgi/(?!image)")
_META_REFRESH = re.compile(rb"""equiv\s*+=[\s"']*+refresh""", re.IGNORECASE)
_SCRIPTS_TARGET = re.compile(rb"""location(?:(?:\.href)?\s*+=|\.replace\(|\.assign\()\s*+["']([^"']*+)""")
_LONGEST_REDIRECT_DELAY = 10  # seconds; a later refresh is a slide show's, or the end of a session
_REFRESH = re.compile(
    r"\s*+(?=[0-9.])([0-9]{0,9})[0-9.]*+(?=[\s;,])\s*+[;,]?\s*+(?:url\s*+=\s*+)?(.*)", re.IGNORECASE | re.DOTALL
)
_DIRECTIVE_VALUE = re.compile(r":\s*+[^\s,;]*+")
_SEPARATORS = re.compile(r"[\s,;]+")
_TO_THE_WEB = re.compile(r"\s*+(?:https?:|//)", re.IGNORECASE)
# The pages of a folder share most of their links.
_resolve_remembered = lru_cache(maxsize=8192)(resolve)
_LONGEST_REMEMBERED = 300
_needs_only_a_folder = re.compile(r"(?:https?://|[\w.-]++(?!:))[!-~]*+", re.ASCII).fullmatch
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
    nofollow: bool = False  # the page asks that `pages` be left alone
    sitemaps: tuple[str, ...] = ()


def is_html(content_type: str | None, body: bytes) -> bool:
    """Whether a browser would show the body as HTML. The bytes decide only if the type is missing."""
    kind = media_type(content_type)
    if "/" in kind and kind not in _UNKNOWN_TYPES:
        return kind in HTML_TYPES
    return _HTML_START.match(decode_text(body[:1024], "text/plain")) is not None


def has_links(url: str, content_type: str | None, body: bytes, *, requisites: bool) -> bool:
    """Whether `extract_links` reads this kind of body."""
    return _language(url, content_type, body, requisites) is not None


def may_refresh(start: bytes) -> bool:
    """A quick test of a page that is not read for its links: does it seem to send a browser on?"""
    return (b"efresh" in start or b"EFRESH" in start) and _META_REFRESH.search(start) is not None


def extract_links(
    url: str, body: bytes, headers: Mapping[str, str], *, token: str, requisites: bool, wrap: LoopWrapper = iter
) -> Links:
    """The links of a response: in its headers, and in its body if that is markup, a style sheet or a module.

    `headers` has lower-case names, and each X-Robots-Tag on a line of its own.
    """
    page, content_type = _Page(token.lower(), requisites, wrap), headers.get("content-type")
    for target, rel in _header_links(url, headers):
        page.add_link_tag(target, rel)
    language = _language(url, content_type, body, requisites)
    if language == "markup":
        page.encoding = html_encoding(content_type, body, url=url)
        page.read_document(url, body if page.encoding == "utf-8" else decode_text(body, content_type, url).encode())
    elif language == "css":
        page.encoding, text = encoding_and_text(body, content_type, url)
        page.requisites.add_loaded(wrap(css_references(text)))
    elif language == "script":
        page.requisites.add_loaded(module_imports(body[:_START_OF_A_MODULE].decode("utf-8-sig", "replace")))
    page.resolve(url)
    return Links(
        [link for link in page.pages.urls if "/cdn-cgi/" not in link or not _CDN_PAGE.match(link)],
        list(page.requisites.urls),
        overflowed=page.is_cut or page.pages.overflowed or page.requisites.overflowed,
        malformed=(*page.pages.malformed, *page.requisites.malformed),
        redirect=page.redirect,
        nofollow=page.nofollow or any(map(_says_nofollow, directives_for(headers.get("x-robots-tag", ""), token))),
        sitemaps=tuple(page.sitemaps.urls),
    )


def header_redirect(url: str, headers: Mapping[str, str]) -> str | None:
    """Where a Refresh header sends a browser at once, or within seconds."""
    target, is_prompt = _refresh(headers.get("refresh", ""))
    with suppress(BadUrl):
        return resolve_location(url, target) if target and is_prompt else None
    return None


def _language(
    url: str, content_type: str | None, body: bytes, requisites: bool
) -> Literal["markup", "css", "script"] | None:
    if is_html(content_type, body):
        return "markup"
    if not requisites:
        return None
    kind = media_type(content_type)
    if kind == "text/css" or (kind in _VAGUE_TYPES and url.partition("?")[0].endswith(".css")):
        return "css"
    return "markup" if kind == "image/svg+xml" else "script" if kind.endswith("javascript") else None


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
    """Distinct references. They wait unresolved until their document's <base> is known."""

    def __init__(self) -> None:
        self.urls: dict[str, None] = {}
        self.malformed: list[str] = []
        self.overflowed = False
        self._waiting: dict[str, None] = {}
        self._room, self._bytes_left, self._mentions = MAX_LINKS_PER_PAGE, MAX_LINK_BYTES_PER_PAGE, 0

    def add(self, reference: str | None) -> None:
        if not reference:
            return
        if "#" in reference:
            reference = reference[: reference.index("#") + 1]
        if len(self._waiting) < self._room:
            self._waiting[reference] = None
        elif reference not in self._waiting:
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

    def resolve(self, base: str, encoding: str, wrap: LoopWrapper) -> None:
        if not self._waiting:
            return
        references, self._waiting, origin = self._waiting, {}, origin_of(base)
        self._room -= len(references)
        folder = base.partition("?")[0].rpartition("/")[0] + "/"
        for reference in wrap(references):
            if self._bytes_left < 0:
                self.overflowed = True
                break
            try:
                if reference[0] == "/" and is_plain_target(reference) and len(origin + reference) <= MAX_URL_LENGTH:
                    url = origin + reference
                elif len(folder) + len(reference) < _LONGEST_REMEMBERED and _needs_only_a_folder(reference):
                    url = _resolve_remembered(folder, reference)
                else:
                    url = resolve(base, reference if reference.isascii() else _encode_query(reference, encoding))
            except BadUrl:
                self._bytes_left -= len(base)
                if len(self.malformed) < _MALFORMED_KEPT and _TO_THE_WEB.match(reference):
                    self.malformed.append(redact(reference))
            else:
                self.urls[url] = None
                self._bytes_left -= len(url)


@dataclass(slots=True)
class _Document:
    """What is particular to a page's own document, or to one in a `srcdoc`. These are unresolved."""

    inner: list[tuple[str, int]]  # each `srcdoc`, and how deep it lies
    base: str | None = None
    refresh: str | None = None
    refresh_without_scripts: str | None = None


class _Page:
    """What the tags of a page say. Its inner documents share its limits."""

    def __init__(self, token: str, wants_requisites: bool, wrap: LoopWrapper) -> None:
        self.token, self.encoding = token, "utf-8"
        self.pages, self.requisites, self.sitemaps = _References(), _References(), _References()
        self.redirect: str | None = None
        self.nofollow = self.is_cut = False
        self._wants_requisites, self._wrap, self._tags_left = wants_requisites, wrap, MAX_MENTIONS_PER_PAGE

    def add_link_tag(self, target: str | None, rel: str | None) -> None:
        relations = (rel or "").lower().split()
        if "sitemap" in relations:
            self.sitemaps.add(target)
        elif not LOADING_RELATIONS.isdisjoint(relations):
            if self._wants_requisites:
                self.requisites.add_loaded([target])
        elif not _PAGE_RELATIONS.isdisjoint(relations):
            self.pages.add(target)

    def resolve(self, base: str) -> None:
        for references in (self.pages, self.requisites, self.sitemaps):
            references.resolve(base, self.encoding, self._wrap)

    def read_document(self, base: str, html: bytes, nesting: int = 0) -> None:
        if len(html) > MAX_TAGS_PER_PAGE and html.count(b"<") > MAX_TAGS_PER_PAGE:
            html = html[: html.replace(b"<", b" ", MAX_TAGS_PER_PAGE).index(b"<")]
            self.is_cut = True
        document, nofollow = _Document([]), self.nofollow
        self._read_tags(document, html, nesting, is_noscript=False)
        base = (document.base and _resolved(base, document.base, self.encoding)) or base
        if nesting:  # a frame speaks only for itself
            self.nofollow = nofollow
            self.requisites.add_loaded([document.refresh] if self._wants_requisites else ())
        elif target := document.refresh or _if_scripts_agree(document.refresh_without_scripts, html):
            self.redirect = _resolved(base, target, self.encoding)
        self.resolve(base)
        for srcdoc, its_nesting in self._wrap(document.inner):
            self.read_document(base, srcdoc.encode(), its_nesting)

    def _read_tags(self, document: _Document, html: bytes, nesting: int, *, is_noscript: bool) -> None:
        loads, add_page = self._wants_requisites, self.pages.add
        for tag in start_tags(html, _ALL_TAGS if loads else _PAGE_TAGS, styled=loads, wrap=self._wrap):
            self._tags_left -= 1
            if self._tags_left < 0:
                self.is_cut = True
                return
            if isinstance(tag, str):
                add_page(tag)
                continue
            name, attributes, text = tag
            match name:
                case "link":
                    self.add_link_tag(attributes.get("href"), attributes.get("rel"))
                case "meta":
                    self._read_meta(document, attributes, is_noscript)
                case "a" | "area":
                    add_page(attributes.get("href") or attributes.get("xlink:href"))
                case "frame" | "iframe":
                    add_page(attributes.get("src"))
                    add_page(attributes.get("data-src"))
                    if (srcdoc := attributes.get("srcdoc")) and nesting < MAX_INNER_DOCUMENT_NESTING:
                        document.inner.append((srcdoc, nesting + 1))
                case "noscript" if nesting < MAX_INNER_DOCUMENT_NESTING:
                    self._read_tags(document, text, nesting + 1, is_noscript=True)
                case "base" if document.base is None and "href" in attributes and not is_noscript:
                    document.base = attributes["href"] or ""
            if loads:
                self.requisites.add_loaded(loaded_by(name, attributes, text))

    def _read_meta(self, document: _Document, attributes: Attributes, is_noscript: bool) -> None:
        content = attributes.get("content") or ""
        if (attributes.get("name") or "").strip().lower() in ("robots", self.token or "robots"):
            self.nofollow = self.nofollow or _says_nofollow(content.lower())
        elif (attributes.get("http-equiv") or "").strip().lower() == "refresh":
            target, is_prompt = _refresh(content)
            self.pages.add(target)
            if is_prompt and is_noscript:
                document.refresh_without_scripts = target
            elif is_prompt:
                document.refresh = document.refresh or target


def _if_scripts_agree(target: str | None, html: bytes) -> str | None:
    """A refresh in <noscript> counts only if a script leads to the same URL, as on a link shortener's page.

    Otherwise it often leads to a page that says to turn scripts on.
    """
    found = _SCRIPTS_TARGET.search(html) if target else None
    return target if found and found[1].replace(b"\\/", b"/") == (target or "").encode() else None


def _refresh(value: str) -> tuple[str, bool]:
    """The target of a refresh, if it has one, and whether it comes soon enough to be a redirect."""
    if not (found := _REFRESH.match(value)):
        return "", False
    delay, target = found.groups()
    target = target[1:].partition(target[0])[0] if target.startswith(("'", '"')) else target
    return target, int(delay or 0) <= _LONGEST_REDIRECT_DELAY


def _says_nofollow(directives: str) -> bool:
    # The `none` of `max-image-preview: none` is a value, not a directive.
    words = _SEPARATORS.split(_DIRECTIVE_VALUE.sub("", directives))
    return "nofollow" in words or "none" in words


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
