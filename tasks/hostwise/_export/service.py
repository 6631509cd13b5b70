"""Every way to write a crawl out."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, get_args, get_type_hints

from hostwise._archive.losses import Losses
from hostwise._archive.records import WarcLocation
from hostwise._archive.spans import StoredCapture
from hostwise._core.frontier.requeue import WITH_PAGE
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import Rendered, rendered
from hostwise._core.state.crawls import Spec
from hostwise._core.state.rows import Stored
from hostwise._core.state.state import State
from hostwise._core.upkeep.healing import read_or_heal
from hostwise._errors import Expired, UsageError
from hostwise._export.bodies import open_body
from hostwise._export.corpus import distinct_pages, document_in, markdown_file
from hostwise._export.files import FolderExport
from hostwise._export.linking import with_linking_pages
from hostwise._export.rows import ROW_FORMATS, export_rows
from hostwise._export.targets import Target, folder_of, stream_to
from hostwise._export.wacz import write_wacz
from hostwise._http.codings import CorruptBody
from hostwise._model.records import Entry, Ref, Verdict, body_location
from hostwise._model.reports import Result, to_result
from hostwise._web.documents import Document

log = logging.getLogger("hostwise")

Format = Literal["jsonl", "csv", "parquet", "files", "markdown", "wacz"]


class Exporter:
    """Exports the results with one of `outcomes` and on `host`, a normalised name. Either may be left out."""

    def __init__(self, state: State, spec: Spec, *, outcomes: Collection[str] = (), host: str | None = None) -> None:
        self._state, self._spec, self._outcomes, self._host = state, spec, outcomes, host
        self._rules = CrawlRules(spec)

    def write(self, to: Target, format: Format, *, linked_from: bool = False) -> int:
        """Return how many results or pages were written."""
        if format not in get_args(Format):
            raise UsageError(f"no format is called {format!r}; there are: {', '.join(get_args(Format))}")
        if format in ROW_FORMATS:
            return self._write_rows(to, format, linked_from)
        if format == "wacz":
            results = self._results(self._outcomes)
            with Losses() as losses, stream_to(to, format) as stream:
                return write_wacz(
                    results, self._state.roots, stream, losses, title=self._spec.name, reread=self._reread
                )
        pages = (stored for stored in self._results(self._outcomes or WITH_PAGE) if stored[0].method != "HEAD")
        folder = folder_of(to, format)
        if format == "markdown":
            return self._count_written(distinct_pages(pages, self._digest), partial(self._write_markdown, folder))
        return self._count_written(pages, partial(self._write_files, folder))

    def _results(self, outcomes: Collection[str]) -> Iterator[Stored]:
        results = self._state.results.stream(self._spec.id, self._host)
        return (stored for stored in results if not outcomes or stored[1].outcome in outcomes)

    def _reread(self, request: Ref, is_body: bool) -> StoredCapture:
        def read(entry: Entry, verdict: Verdict) -> StoredCapture:
            if not (place := body_location(entry, verdict) if is_body else verdict.warc):
                raise Expired(f"the page of {entry.url} has expired")
            return self._state.roots.read(partial(StoredCapture, at=WarcLocation(*place)))

        if (stored := self._state.results.find(self._spec.id, request)) is None:
            self._state.crawls.check_exists(self._spec.id)
            raise Expired(f"the page of {request.url} has expired")
        return read_or_heal(self._state, self._spec.id, stored, read)

    def _count_written(self, pages: Iterable[Stored], write: Callable[[Entry, Verdict], bool]) -> int:
        written = 0
        with Losses() as losses:
            for stored in pages:
                try:
                    with losses.passed_over(stored[0].url):
                        written += read_or_heal(self._state, self._spec.id, stored, write)
                except CorruptBody as error:
                    log.warning("%s is left out: %s", stored[0].url, error)
        return written

    def _write_rows(self, to: Target, format: str, linked_from: bool) -> int:
        results = (to_result(*stored) for stored in self._results(self._outcomes))
        columns = get_type_hints(Result)
        if format == "csv":
            del columns["links"]  # too many for a spreadsheet's cell
        if not linked_from:
            return export_rows(results, to, format, columns)
        everything = self._state.results.stream(self._spec.id)
        rows = with_linking_pages(results, everything, has_all_links=self._rules.keeps_links)
        return export_rows(rows, to, format, columns | {"linked_from": list[str]})

    def _write_files(self, folder: Path, entry: Entry, verdict: Verdict) -> bool:
        if (response := open_body(self._state.roots, entry, verdict)) is None:
            return False
        try:
            _write(FolderExport(folder), entry, verdict, response.chunks())
        except CorruptBody as error:
            log.warning("%s is written as it was sent: %s", entry.url, error)
            _write(FolderExport(folder, "~undecoded"), entry, verdict, response.raw_chunks())
        if rendering := self._rendering(entry, verdict):
            # No URL's own name can end in these, because of the tilde.
            _write(FolderExport(folder, "~rendered.html"), entry, verdict, [rendering.html()])
            if screenshot := rendering.screenshot():
                _write(FolderExport(folder, "~screenshot.png"), entry, verdict, [screenshot])
        return True

    def _write_markdown(self, folder: Path, entry: Entry, verdict: Verdict) -> bool:
        if rendering := self._rendering(entry, verdict):
            document, is_cut, digest = Document.rendered(entry.url, rendering.html()), False, rendering.digest
        elif (response := open_body(self._state.roots, entry, verdict)) and (
            found := document_in(response, entry.url, verdict.content_type)
        ):
            (document, is_cut), digest = found, verdict.digest
        else:
            return False
        file = markdown_file(document, entry.url, verdict.at or 0, digest, is_cut=is_cut)
        _write(FolderExport(folder, ".md"), entry, verdict, file)
        return True

    def _digest(self, entry: Entry, verdict: Verdict) -> str | None:
        """A rendered page goes by its rendered document, because all the pages of an application have the same body."""
        return (self._rendering(entry, verdict) or verdict).digest

    def _rendering(self, entry: Entry, verdict: Verdict) -> Rendered | None:
        return rendered(self._state, self._rules, entry, verdict)


def _write(folder: FolderExport, entry: Entry, verdict: Verdict, chunks: Iterable[bytes]) -> None:
    folder.write(entry.url, verdict.content_type, chunks, entry.special_id)
