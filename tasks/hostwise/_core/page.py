"""What a handler is given."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode
from w3lib.encoding import html_encoding

from hostwise._core.frontier.entries import to_entries
from hostwise._core.slices import Rendered
from hostwise._model.receipt import Receipt, Rejection
from hostwise._model.records import Entry
from hostwise._model.request import Request
from hostwise._web.charset import HTML_TYPES, decode_text, media_type
from hostwise._web.text import main_text, to_markdown
from hostwise._web.urls import BadUrl, resolve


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

    def __post_init__(self) -> None:
        from requests.structures import CaseInsensitiveDict  # too slow to import for every command

        object.__setattr__(self, "headers", CaseInsensitiveDict(self.headers))

    def __repr__(self) -> str:
        return f"Page(url={self.url!r}, status={self.status}, label={self.label!r}, crawl={self.crawl!r})"

    @cached_property
    def text(self) -> str:
        """The body, decoded as a browser would. For a page that was rendered, the document that the browser built."""
        return self._rendered.html().decode() if self._rendered else self._body_text()

    @property
    def rendered(self) -> bool:
        """Whether `text`, `css`, `markdown` and `main_text` come from a browser. `body` is always the server's."""
        return self._rendered is not None

    @cached_property
    def screenshot(self) -> bytes | None:
        """A PNG file, if the crawl takes screenshots and this page was rendered."""
        return self._rendered.screenshot() if self._rendered else None

    def css(self, selector: str) -> list[LexborNode]:
        """The elements that match, as selectolax nodes. The page is parsed once."""
        return self._document.css(selector)

    def json(self) -> Any:
        """The body, parsed as JSON."""
        return json.loads(self._body_text())

    @cached_property
    def markdown(self) -> str:
        """The page as Markdown, without its navigation and with absolute links. It needs the extra `text`."""
        return self._converted(to_markdown)

    @cached_property
    def main_text(self) -> str:
        """The page's article as plain text, without menus and footers. It needs the extra `text`."""
        return self._converted(main_text)

    def enqueue(
        self, urls: Iterable[str | Request] | Request, *, priority: int = 0, meta: Mapping[str, Any] | None = None
    ) -> Receipt:
        """Add URLs or requests to this page's crawl, one level deeper. They may be relative, and count as seeds."""
        wanted = [urls] if isinstance(urls, str | Request) else urls
        if self._take_in is None:
            return self._record(list(wanted), priority, meta)
        return self._take_in(entries_from(self, wanted, priority=priority, meta=meta))

    @cached_property
    def _document(self) -> LexborHTMLParser:
        # The parser reads UTF-8, so decoding that would only be undone.
        if not self._rendered and html_encoding(self.headers.get("content-type"), self.body, url=self.url) == "utf-8":
            return LexborHTMLParser(self.body.removeprefix(BOM_UTF8))
        return LexborHTMLParser(self.text)

    @cached_property
    def _recorded_ids(self) -> set[bytes]:
        return set()

    def _body_text(self) -> str:
        return decode_text(self.body, self.headers.get("content-type"), self.url)

    def _converted(self, convert: Callable[[str, str], str]) -> str:
        """Other text than HTML stays as it is, and an image or a PDF has none."""
        kind = media_type(self.headers.get("content-type"))
        if not kind or kind in HTML_TYPES:
            return convert(self.text, self.url)
        return self.text if kind.startswith("text/") else ""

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


def entries_from(
    page: Page, wanted: Iterable[str | Request], *, priority: int = 0, meta: Mapping[str, Any] | None = None
) -> Iterator[Entry | Rejection]:
    absolute = (_absolute(page.url, one) for one in wanted)
    return to_entries(absolute, priority=priority, meta=meta, depth=page.depth + 1, parent=page.url)


def _absolute(base: str, wanted: str | Request) -> str | Request:
    try:
        if isinstance(wanted, Request) and isinstance(wanted.url, str):
            return replace(wanted, url=resolve(base, wanted.url))
        return resolve(base, wanted) if isinstance(wanted, str) else wanted
    except BadUrl:
        return wanted  # intake rejects it, with the reason
