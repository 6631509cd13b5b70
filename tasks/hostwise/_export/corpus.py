"""HTML pages as a Markdown corpus."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

import msgspec

from hostwise._bodies.codings import CorruptBody
from hostwise._errors import UsageError
from hostwise._handlers.text import to_markdown
from hostwise._model.records import Entry, Verdict, decode_result, encode
from hostwise._model.reports import moment
from hostwise._state.results import Stored
from hostwise._warc.reader import StoredResponse
from hostwise._web.charset import HTML_TYPES, decode_text, media_type

_LARGEST_PAGE = 16 * 1024 * 1024  # a page is converted whole


def distinct_pages(results: Iterable[Stored]) -> Iterator[Stored]:
    """One HTML page for each digest: that with the shortest URL, so that two exports agree."""
    with closing(sqlite3.connect("")) as table:
        table.execute("CREATE TABLE pages (digest PRIMARY KEY, url, result)")
        keep = """
            INSERT INTO pages VALUES (?, ?, ?) ON CONFLICT (digest) DO UPDATE
            SET url = excluded.url, result = excluded.result
            WHERE (length(excluded.url), excluded.url) < (length(url), url)
        """
        for entry, verdict in results:
            if verdict.digest and media_type(verdict.content_type) in HTML_TYPES:
                table.execute(keep, (verdict.digest, entry.url, encode((entry, verdict))))
        for (result,) in table.execute("SELECT result FROM pages"):
            yield decode_result(result)


def markdown_document(entry: Entry, verdict: Verdict, response: StoredResponse) -> Iterable[bytes]:
    """The page under YAML front matter. JSON strings are YAML too."""
    html = decode_text(response.content(_LARGEST_PAGE), verdict.content_type)
    try:
        markdown = to_markdown(html, entry.url)
    except UsageError:
        raise
    except Exception as error:  # The converter's own classes come with an extra.
        raise CorruptBody(f"it cannot be read as HTML: {error}") from error
    about = {"url": entry.url, "fetched_at": moment(verdict.at or 0), "digest": verdict.digest}
    lines = [b"%b: %b\n" % (name.encode(), msgspec.json.encode(value)) for name, value in about.items()]
    return [b"---\n", *lines, b"---\n\n", markdown.encode(errors="replace")]
