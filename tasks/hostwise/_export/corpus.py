"""HTML pages and PDFs as a Markdown corpus."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

import msgspec

from hostwise._archive.reader import StoredResponse
from hostwise._core.state.rows import Stored
from hostwise._errors import UsageError
from hostwise._http.codings import BodyOverLimit, CorruptBody
from hostwise._model.records import Entry, Role, Verdict, decode_result, encode
from hostwise._model.reports import moment
from hostwise._web.charset import HTML_TYPES, media_type
from hostwise._web.documents import PDF_TYPES, VAGUE_TYPES, Document, is_pdf
from hostwise._web.links import is_html

LARGEST_PAGE = 16 * 1024 * 1024  # a page is converted whole
LARGEST_PDF = 256 * 1024 * 1024  # its index is at its end, so a part is of no use
_MAY_HAVE_TEXT = frozenset({*HTML_TYPES, *PDF_TYPES, *VAGUE_TYPES})


def distinct_pages(results: Iterable[Stored], digest_of: Callable[[Entry, Verdict], str | None]) -> Iterator[Stored]:
    """One page for each digest: that with the shortest URL, so that two exports agree."""
    with closing(sqlite3.connect("")) as table:
        table.execute("CREATE TABLE pages (digest PRIMARY KEY, url, result)")
        keep = """
            INSERT INTO pages VALUES (?, ?, ?) ON CONFLICT (digest) DO UPDATE
            SET url = excluded.url, result = excluded.result
            WHERE (length(excluded.url), excluded.url) < (length(url), url)
        """
        for entry, verdict in results:
            is_page = entry.role != Role.SUBREQUEST and media_type(verdict.content_type) in _MAY_HAVE_TEXT
            if is_page and (digest := digest_of(entry, verdict)):
                table.execute(keep, (digest, entry.url, encode((entry, verdict))))
        for (result,) in table.execute("SELECT result FROM pages"):
            yield decode_result(result)


def document_in(response: StoredResponse, url: str, content_type: str | None) -> tuple[Document, bool] | None:
    """As much as can be converted, and whether there is more. None for a file that is neither HTML nor a PDF."""
    start = bytearray()
    try:
        head = next(response.chunks(), b"")
    except CorruptBody:
        head = b""
    if not (is_pdf(content_type, head) or is_html(content_type, head)):
        return None
    try:
        for chunk in response.chunks(LARGEST_PDF if is_pdf(content_type, head) else LARGEST_PAGE):
            start += chunk
    except (BodyOverLimit, CorruptBody):
        return Document(url, content_type, bytes(start)), True
    return Document(url, content_type, bytes(start)), False


def markdown_file(document: Document, url: str, at: float, digest: str | None, *, is_cut: bool) -> Iterable[bytes]:
    """The page under YAML front matter. JSON strings are YAML too."""
    try:
        markdown = document.markdown()
    except (UsageError, OSError):
        raise
    except Exception as error:  # The converter's own classes come with an extra.
        raise CorruptBody(f"it cannot be read as HTML: {error}") from error
    if document.problem and not markdown:
        raise CorruptBody(document.problem)
    about: dict[str, object] = {"url": url, "fetched_at": moment(at), "digest": digest}
    about |= {"truncated": True} if is_cut or document.problem else {}
    lines = [b"%b: %b\n" % (name.encode(), msgspec.json.encode(value)) for name, value in about.items()]
    return [b"---\n", *lines, b"---\n\n", markdown.encode(errors="replace")]
