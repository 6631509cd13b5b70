"""Every way to write a crawl out."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Literal, get_args, get_type_hints

from hostwise._bodies.codings import BodyOverLimit, CorruptBody
from hostwise._errors import UsageError
from hostwise._export.bodies import open_body
from hostwise._export.corpus import distinct_pages, markdown_document
from hostwise._export.files import FolderExport
from hostwise._export.linking import with_linking_pages
from hostwise._export.rows import ROW_FORMATS, export_rows
from hostwise._export.targets import Target, folder_of, stream_to
from hostwise._export.wacz import write_wacz
from hostwise._frontier.requeue import WITH_PAGE
from hostwise._frontier.rules import CrawlRules
from hostwise._model.records import Entry, Verdict
from hostwise._model.reports import Result, to_result
from hostwise._state.crawls import Spec
from hostwise._state.results import Stored
from hostwise._state.state import State
from hostwise._warc.reader import StoredResponse

log = logging.getLogger("hostwise")

Format = Literal["jsonl", "csv", "parquet", "files", "markdown", "wacz"]


class Exporter:
    """Exports the results with one of `outcomes` and on `host`, a normalised name. Either may be left out."""

    def __init__(self, state: State, spec: Spec, *, outcomes: Collection[str] = (), host: str | None = None) -> None:
        self._state, self._spec, self._outcomes, self._host = state, spec, outcomes, host

    def write(self, to: Target, format: Format, *, linked_from: bool = False) -> int:
        """Return how many results or files were written."""
        if format not in get_args(Format):
            raise UsageError(f"no format is called {format!r}; there are: {', '.join(get_args(Format))}")
        if format in ROW_FORMATS:
            return self._write_rows(to, format, linked_from)
        if format == "wacz":
            with stream_to(to, format) as stream:
                return write_wacz(self._results(self._outcomes), self._state.roots, stream, title=self._spec.name)
        pages = (stored for stored in self._results(self._outcomes or WITH_PAGE) if stored[0].method != "HEAD")
        folder = folder_of(to, format)
        if format == "markdown":
            return self._write_bodies(distinct_pages(pages), FolderExport(folder, ".md"), markdown_document)
        return self._write_bodies(pages, FolderExport(folder), lambda entry, verdict, response: response.chunks())

    def _results(self, outcomes: Collection[str]) -> Iterator[Stored]:
        results = self._state.results.stream(self._spec.id, self._host)
        return (stored for stored in results if not outcomes or stored[1].outcome in outcomes)

    def _write_rows(self, to: Target, format: str, linked_from: bool) -> int:
        results = (to_result(*stored) for stored in self._results(self._outcomes))
        columns = get_type_hints(Result)
        if format == "csv":
            del columns["links"]  # too many for a spreadsheet's cell
        if not linked_from:
            return export_rows(results, to, format, columns)
        everything = self._state.results.stream(self._spec.id)
        rows = with_linking_pages(results, everything, has_all_links=CrawlRules(self._spec).keeps_links)
        return export_rows(rows, to, format, columns | {"linked_from": list[str]})

    def _write_bodies(
        self,
        pages: Iterable[Stored],
        folder: FolderExport,
        content: Callable[[Entry, Verdict, StoredResponse], Iterable[bytes]],
    ) -> int:
        written = 0
        for entry, verdict in pages:
            if response := open_body(self._state.roots, entry, verdict):
                try:
                    folder.write(entry.url, verdict.content_type, content(entry, verdict, response), entry.special_id)
                    written += 1
                except (CorruptBody, BodyOverLimit) as error:
                    log.warning("%s is left out: %s", entry.url, error)
        return written
