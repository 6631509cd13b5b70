"""What a handler is given."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError
from w3lib.encoding import html_encoding, http_content_type_encoding

from hostwise._core.frontier.entries import to_entries
from hostwise._core.slices import Rendered
from hostwise._errors import UsageError
from hostwise._model.receipt import Receipt, Rejection
from hostwise._model.records import Entry
from hostwise._model.request import Request
from hostwise._web.charset import decode_text
from hostwise._web.extraction import Fields, extract
from hostwise._web.shadow_roots import flatten
from hostwise._web.urls import BadUrl, resolve, route_in

if TYPE_CHECKING:
    from hostwise._web.documents import Document

_SCRAPYS_SYNTAX = re.compile(r"::text|::attr|^\s*\(?\.?/")


class _Headers:
    """A field whose names come to ignore case when it is first read. Most handlers never do, and requests is heavy."""

    def __get__(self, page: "Page | None", owner: type) -> Mapping[str, str]:
        if page is None:
            raise AttributeError("headers")
        if "headers" not in page.__dict__:
            from requests.structures import CaseInsensitiveDict

            page.__dict__["headers"] = CaseInsensitiveDict(page.__dict__["_given_headers"])
        headers: Mapping[str, str] = page.__dict__["headers"]
        return headers

    def __set__(self, page: "Page", headers: Mapping[str, str]) -> None:
        page.__dict__["_given_headers"] = dict(headers or ())


class _Body:
    """A field that also takes a function, and calls it when the body is first wanted."""

    def __get__(self, page: "Page | None", owner: type) -> bytes:
        if page is None:
            return b""  # the field's default
        if callable(page.__dict__["body"]):
            page.__dict__["body"] = page.__dict__["body"]()
        body: bytes = page.__dict__["body"]
        return body

    def __set__(self, page: "Page", body: bytes | str | Callable[[], bytes]) -> None:
        page.__dict__["body"] = body.encode() if isinstance(body, str) else body


@dataclass(frozen=True, kw_only=True, repr=False)
class Page:
    """A fetched page. To test a handler, build one: `Page(url=..., body=...)`.

    Attributes:
        url: Where it was fetched from, after any redirects.
        status: The HTTP status.
        headers: The response's headers. Names ignore case.
        body: The body, decompressed.
        meta: What its request was given.
        label: Its request's label.
        method: Its request's method.
        depth: How many pages lie between it and a seed.
        parent: The URL of the page that led here.
        crawl: The crawl's name.
        fetched_at: When the fetch began.
        enqueued: On a page that you built, the requests that `enqueue` has accepted.
    """

    url: str
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    body: _Body = _Body()
    meta: dict[str, Any] = field(default_factory=dict)
    label: str | None = None
    method: str = "GET"
    depth: int = 0
    parent: str | None = None
    crawl: str = "default"
    fetched_at: datetime | None = None
    enqueued: list[Request] = field(default_factory=list, init=False, compare=False)
    _take_in: Callable[[Iterable[Entry | Rejection]], Receipt] | None = field(default=None, compare=False)
    _rendered: Rendered | None = field(default=None, compare=False)
    _entry: Entry | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"Page(url={self.url!r}, status={self.status}, label={self.label!r}, crawl={self.crawl!r})"

    @cached_property
    def text(self) -> str:
        """The body, decoded as a browser would. For a page that was rendered, the document that the browser built."""
        return self._source[0].decode() if self._rendered else self._body_text()

    @property
    def rendered(self) -> bool:
        """Whether its text, and all that is read from that, comes from a browser. `body` is always the server's."""
        return self._rendered is not None

    @cached_property
    def screenshot(self) -> bytes | None:
        """A PNG file, if the crawl takes screenshots and this page was rendered."""
        return self._rendered.screenshot() if self._rendered else None

    def css(self, selector: str) -> list[LexborNode]:
        """The elements that match, as selectolax nodes. The page is parsed once.

        A shadow root's content counts as its host's, and the host's own children stand in their slots.
        """
        try:
            return self._tree.css(selector)
        except SelectolaxError:
            advice = "For ::text, ::attr() and XPath, use page.extract({'name': selector})"
            problem = f"{selector!r:.200} is not a CSS selector"
            raise UsageError(f"{problem}. {advice}" if _SCRAPYS_SYNTAX.search(selector) else problem) from None

    def extract(self, fields: Fields) -> dict[str, Any]:
        """Read named values in one pass, with Scrapy's selectors: CSS with `::text` or `::attr(name)`, or XPath.

        A selector gives its first match, or None. A selector in a list gives a list of every match. So
        `page.extract({"name": "h1::text", "images": ["img::attr(src)"]})` gives `{"name": "Hat", "images": [...]}`.
        Values are as in the page, with their white space. A selector that ends at an element gives its HTML.

        It is faster than `css`, because it builds no tree. A selector that needs one raises a `UsageError`: use parsel
        for that.
        """
        html, encoding = self._source
        if b"<template" in html and (flat := self._flattened_source):
            html, encoding = flat, "utf-8"
        return extract(fields, html, encoding, self.url)

    def json(self) -> Any:
        """The body, parsed as JSON."""
        return json.loads(self._body_text())

    @cached_property
    def markdown(self) -> str:
        """What a person sees in an HTML page or a PDF, as Markdown. It needs the extra `text`.

        Navigation is left out, and links are absolute. Plain text stays as it is, and other types give "".
        """
        return self._document.markdown()

    @cached_property
    def main_text(self) -> str:
        """The page's article without menus and footers, or all of a PDF, as plain text. It needs the extra `text`."""
        return self._document.main_text()

    @property
    def text_problem(self) -> str | None:
        """Why `markdown` and `main_text` are empty or cut short, as with an encrypted PDF. None if they are whole."""
        return self._document.problem

    def enqueue(
        self, urls: Iterable[str | Request] | Request, *, priority: int = 0, meta: Mapping[str, Any] | None = None
    ) -> Receipt:
        """Add URLs or requests to this page's crawl, one level deeper. They may be relative, and count as seeds."""
        wanted = [urls] if isinstance(urls, str | Request) else urls
        if self._take_in is None:
            return self._record(list(wanted), priority, meta)
        return self._take_in(entries_from(self, wanted, priority=priority, meta=meta))

    @property
    def _content_type(self) -> str | None:
        given: dict[str, str] = self.__dict__["_given_headers"]
        return given.get("content-type") or (self.headers.get("content-type") if given else None)

    @cached_property
    def _source(self) -> tuple[bytes, str | None]:
        """The document, and the encoding that is stated for it."""
        if self._rendered:
            return self._rendered.html(), "utf-8"
        return self.body, http_content_type_encoding(self._content_type)

    @cached_property
    def _tree(self) -> LexborHTMLParser:
        tree = self._parsed()
        if tree.root:
            flatten(tree.root)
        return tree

    @cached_property
    def _flattened_source(self) -> bytes | None:
        """None if the page has no shadow roots."""
        html = self._source[0]
        if b"shadowrootmode" not in html.lower():
            return None
        tree = self._parsed()  # a handler may have edited `_tree`
        return (tree.html or "").encode() if tree.root and flatten(tree.root) else None

    @cached_property
    def _document(self) -> "Document":
        from hostwise._web.documents import Document

        if self._rendered:
            return Document.rendered(self.url, self._source[0])
        return Document(self.url, self._content_type, self.body)

    @cached_property
    def _recorded_ids(self) -> set[bytes]:
        return set()

    def _parsed(self) -> LexborHTMLParser:
        # The parser reads UTF-8, so decoding that would only be undone.
        if self._rendered or html_encoding(self._content_type, self.body, url=self.url) == "utf-8":
            return LexborHTMLParser(self._source[0].removeprefix(BOM_UTF8))
        return LexborHTMLParser(self.text)

    def _body_text(self) -> str:
        return decode_text(self.body, self._content_type, self.url)

    def _record(self, wanted: list[str | Request], priority: int, meta: Mapping[str, Any] | None) -> Receipt:
        """Stands in for a crawl, and checks what it is given as a crawl would."""
        receipt = Receipt()
        for given, entry in zip(wanted, entries_from(self, wanted, priority=priority, meta=meta), strict=True):
            if isinstance(entry, Rejection):
                receipt.rejected.append(entry)
            elif entry.id in self._recorded_ids:
                receipt.duplicates += 1
            else:
                receipt.accepted += 1
                self._recorded_ids.add(entry.id)
                request = given if isinstance(given, Request) else Request(given)
                merged = json.loads(entry.meta) if entry.meta else None
                self.enqueued.append(replace(request, url=entry.url, params=None, priority=entry.priority, meta=merged))
        return receipt


Page.headers = _Headers()  # type: ignore[assignment]  # afterwards, or it would be taken for the field's default


def entries_from(
    page: Page, wanted: Iterable[str | Request], *, priority: int = 0, meta: Mapping[str, Any] | None = None
) -> Iterator[Entry | Rejection]:
    absolute = (_absolute(page.url, one) for one in wanted)
    own = page._entry or Entry(page.url)  # noqa: SLF001
    parent = (own.watched_as or own).url  # the same wherever a watched URL leads this time
    for entry in to_entries(absolute, priority=priority, meta=meta, depth=page.depth + 1, parent=parent):
        if isinstance(entry, Entry) and page.fetched_at and (entry.meta or entry.label):
            entry.parent_at = max(page.fetched_at.timestamp(), own.parent_at or 0)  # new meta is a new version too
        yield entry


def _absolute(base: str, wanted: str | Request) -> str | Request:
    try:
        if isinstance(wanted, Request) and isinstance(wanted.url, str):
            return replace(wanted, url=resolve(base, wanted.url) + route_in(wanted.url))
        return resolve(base, wanted) + route_in(wanted) if isinstance(wanted, str) else wanted
    except BadUrl:
        return wanted  # intake rejects it, with the reason
