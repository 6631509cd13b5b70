"""What a handler is given."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from hostwise._frontier.entries import to_entries
from hostwise._model.receipt import Receipt, Rejection
from hostwise._model.records import Entry, Location
from hostwise._state.roots import Roots
from hostwise._warc.reader import open_response
from hostwise._web.charset import decode_text
from hostwise._web.urls import BadUrl, resolve


@dataclass(frozen=True, kw_only=True)
class Page:
    """A fetched page. `headers` ignores case, and `body` is decompressed."""

    url: str
    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    meta: dict[str, Any] = field(default_factory=dict, repr=False)
    depth: int = 0
    parent: str | None = None
    crawl: str = "default"
    fetched_at: datetime | None = None
    _take_in: Callable[[Iterable[Entry | Rejection]], Receipt] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def text(self) -> str:
        """The body, decoded as a browser would."""
        return decode_text(self.body, self.headers.get("content-type"))

    def enqueue(self, urls: Iterable[str], *, priority: int = 0, meta: Mapping[str, Any] | None = None) -> Receipt:
        """Add URLs to this page's crawl, one level deeper. They may be relative, and count as seeds."""
        if self._take_in is None:
            raise RuntimeError("this page belongs to no crawl")
        absolute = map(self._absolute, [urls] if isinstance(urls, str) else urls)
        return self._take_in(to_entries(absolute, priority=priority, meta=meta, depth=self.depth + 1, parent=self.url))

    def _absolute(self, reference: str) -> str:
        try:
            return resolve(self.url, reference) if isinstance(reference, str) else reference
        except BadUrl:
            return reference  # intake rejects it, with the reason


def read_stored(roots: Roots, location: Location) -> tuple[dict[str, str], bytes]:
    """Return a stored response's headers and its decompressed body."""
    stored = roots.read(lambda blobs: open_response(blobs, location))
    return stored.headers, stored.content()
