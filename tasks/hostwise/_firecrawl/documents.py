"""From a result to the document that a client gets."""

import asyncio
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from hostwise import Crawl, Result, UsageError
from hostwise._firecrawl.converter import Converter
from hostwise._firecrawl.options import ScrapeOptions

WITH_PAGE = ("fetched", "not_modified")

_CONVERTERS = 2


@dataclass(slots=True)
class Document:
    metadata: dict[str, Any]
    warnings: list[str]
    formats: dict[str, Any] = field(default_factory=dict)
    lacks_browser: bool = False  # it needs rendering, or looks as if it did, and has had none
    leads_to: str | None = None  # by a <meta> refresh

    @classmethod
    def without_content(cls, result: Result, options: ScrapeOptions, source_url: str) -> "Document":
        metadata = {"url": result.url, "sourceURL": source_url, "statusCode": result.status}
        if result.content_type:
            metadata["contentType"] = result.content_type
        if result.outcome not in WITH_PAGE:
            return cls(metadata | {"error": result.reason}, options.warnings())
        # A 304 answered our own validators. The client has sent none.
        metadata["statusCode"] = 200 if result.status == 304 else result.status
        return cls(metadata, [*options.warnings(), *([f"{result.reason}."] if result.reason else ())])

    def to_json(self) -> dict[str, Any]:
        unrendered = ["The page's scripts were not run, so some of it may be missing."] if self.lacks_browser else []
        onward = [f"The page sends a browser on to {self.leads_to:.500}"] if self.leads_to else []
        warning = " ".join([*self.warnings, *unrendered, *onward])
        return {**self.formats, "metadata": self.metadata, **({"warning": warning} if warning else {})}

    def size(self) -> int:
        return sum(len(text) for value in self.formats.values() for text in ([value] if type(value) is str else value))


class Documents:
    """A page is read only when a converter is free, so any number of calls hold few bodies in memory."""

    def __init__(self) -> None:
        if not find_spec("html_to_markdown"):
            raise UsageError("flower.api_token: Firecrawl's API needs the extra `text`: pip install 'hostwise[text]'")
        self._own = threading.local()
        self._threads = ThreadPoolExecutor(_CONVERTERS, initializer=self._add_converter)

    async def of(self, crawl: Crawl, result: Result, options: ScrapeOptions, source_url: str) -> Document:
        document = Document.without_content(result, options, source_url)
        if result.warc:  # a URL that is known to be dead is not requested, and has no body
            await asyncio.wrap_future(self._threads.submit(self._fill, document, crawl, result, options))
        return document

    def _add_converter(self) -> None:
        self._own.converter = Converter()

    def _fill(self, document: Document, crawl: Crawl, result: Result, options: ScrapeOptions) -> None:
        page = crawl.page(result)
        if page.rendered:
            content_type, body = "text/html; charset=utf-8", page.text.encode()
        else:
            content_type, body = page.headers.get("content-type", ""), page.body
        converted = self._own.converter.convert(page.url, content_type, body, options)
        document.formats, document.metadata = converted.formats, converted.metadata | document.metadata
        if options.wants("screenshot") and page.screenshot:
            document.formats["screenshot"] = f"data:image/png;base64,{b64encode(page.screenshot).decode()}"
        if converted.is_html and result.outcome in WITH_PAGE:
            document.lacks_browser = not page.rendered and (converted.is_shell or options.needs_browser)
            document.leads_to = converted.leads_to
        if not document.lacks_browser:
            missing = [one.type for one in options.formats if one.type not in document.formats]
            document.warnings += [f"This answer has no {name}." for name in missing]
        if not converted.is_html and document.formats.get("markdown") == "" and body:
            document.warnings.append("No text could be read from this file.")
