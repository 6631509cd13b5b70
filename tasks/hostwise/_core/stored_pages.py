"""The pages that a crawl has stored, read back as handlers get them."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import islice

from hostwise._archive.losses import Losses
from hostwise._archive.reader import StoredResponse, open_response
from hostwise._archive.records import WarcLocation
from hostwise._archive.spans import open_span, spans
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.intake import take_in
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.page import Page
from hostwise._core.slices import Rendered, rendered
from hostwise._core.state.rows import Stored
from hostwise._core.state.state import State
from hostwise._core.upkeep.healing import read_or_heal
from hostwise._errors import StorageError
from hostwise._model.records import Entry, Location, Role, Verdict, stored_copy
from hostwise._settings.model import Settings

_READ_TOGETHER = 256
_LARGEST_READ_AHEAD = 512 * 1024
_LARGEST_GAP = 64 * 1024


class StoredPages:
    def __init__(self, state: State, settings: Settings) -> None:
        self._state, self.admission = state, Admission(state, settings)
        self._read: dict[Location, StoredResponse] = {}

    def read_ahead(self, results: Iterable[Stored]) -> None:
        """Read the small records now, with one read for those that lie together. `open` reads the rest."""
        copies = filter(None, (stored_copy(*stored) for stored in results))
        small = sorted(at for copy in copies if (at := WarcLocation(*copy.body)).length <= _LARGEST_READ_AHEAD)
        self._read = {}
        with contextlib.suppress(StorageError):  # `open` will raise it, for the page that it concerns
            for span in spans(small, most_gap=_LARGEST_GAP) if len(small) > 1 else ():
                self._read.update(zip(span, self._state.roots.read(partial(open_span, span)), strict=True))

    def open(self, crawl: CrawlRules, entry: Entry, verdict: Verdict) -> Page:
        """The newest stored version of a result's page. Its body is read and unpacked only if it is wanted."""
        return self.open_as(crawl, entry, verdict, rendered(self._state, crawl, entry, verdict))

    def open_as(self, crawl: CrawlRules, entry: Entry, verdict: Verdict, rendering: Rendered | None) -> Page:
        copy = stored_copy(entry, verdict)
        assert copy
        response = self._read.pop(copy.body, None) or self._state.roots.read(partial(open_response, location=copy.body))
        return self.page_of(crawl, entry, response, copy.at, rendering)

    def page_of(
        self, crawl: CrawlRules, entry: Entry, response: StoredResponse, at: float, rendering: Rendered | None
    ) -> Page:
        return Page(
            url=entry.url,
            status=response.status,
            headers=response.headers,
            body=response.content,
            meta=json.loads(entry.meta) if entry.meta else {},
            label=entry.label,
            method=entry.method,
            depth=entry.depth,
            parent=entry.parent,
            crawl=crawl.spec.name,
            fetched_at=datetime.fromtimestamp((rendering and rendering.fetched_at) or at, UTC),
            _take_in=partial(take_in, self.admission, crawl, offered_by="caller"),
            _rendered=rendering,
            _entry=entry,
        )

    def stream(self, crawl: CrawlRules, host: str | None = None) -> Iterator[Page]:
        results = filter(is_for_handlers, self._state.results.stream(crawl.id, host))
        with Losses() as losses:
            while some := list(islice(results, _READ_TOGETHER)):
                self.read_ahead(some)
                for entry, verdict in some:
                    with losses.passed_over(entry.url):
                        yield read_or_heal(self._state, crawl.id, (entry, verdict), partial(self.open, crawl))


def is_for_handlers(stored: Stored) -> bool:
    return stored[0].role <= Role.REQUISITE and stored_copy(*stored) is not None
