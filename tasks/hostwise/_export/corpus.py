"""HTML pages as a Markdown corpus."""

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
from hostwise._web.text import to_markdown

LARGEST_PAGE = 16 * 1024 * 1024  # a page is converted whole


def distinct_pages(results: Iterable[Stored], digest_of: Callable[[Entry, Verdict], str | None]) -> Iterator[Stored]:
    """One HTML page for each digest: that with the shortest URL, so that two exports agree."""
    with closing(sqlite3.connect("")) as table:
        table.execute("CREATE TABLE pages (digest PRIMARY KEY, url, result)")
        keep = """
            INSERT INTO pages VALUES (?, ?, ?) ON CONFLICT (digest) DO UPDATE
            SET url = excluded.url, result = excluded.result
            WHERE (length(excluded.url), excluded.url) < (length(url), url)
        """
        for entry, verdict in results:
            is_page = entry.role != Role.SUBREQUEST and media_type(verdict.content_type) in HTML_TYPES
            if is_page and (digest := digest_of(entry, verdict)):
                table.execute(keep, (digest, entry.url, encode((entry, verdict))))
        for (result,) in table.execute("SELECT result FROM pages"):
            yield decode_result(result)


def start_of_page(response: StoredResponse) -> tuple[bytes, bool]:
    """As much as can be converted, and whether there is more."""
    start = bytearray()
    try:
        for chunk in response.chunks(LARGEST_PAGE):
            start += chunk
    except (BodyOverLimit, CorruptBody):
        return bytes(start), True
    return bytes(start), False


def markdown_document(html: str, url: str, at: float, digest: str | None, *, is_cut: bool) -> Iterable[bytes]:
    """The page under YAML front matter. JSON strings are YAML too."""
    try:
        markdown = to_markdown(html, url)
    except UsageError:
        raise
    except Exception as error:  # The converter's own classes come with an extra.
        raise CorruptBody(f"it cannot be read as HTML: {error}") from error
    about = {"url": url, "fetched_at": moment(at), "digest": digest} | ({"truncated": True} if is_cut else {})
    lines = [b"%b: %b\n" % (name.encode(), msgspec.json.encode(value)) for name, value in about.items()]
    return [b"---\n", *lines, b"---\n\n", markdown.encode(errors="replace")]
