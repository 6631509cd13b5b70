"""A crawl as a WACZ 1.1.1 file: its records in one WARC file, a CDXJ index, and a list of pages."""

import hashlib
import json
import re
import sqlite3
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

from selectolax.lexbor import LexborHTMLParser

from hostwise._archive.losses import Losses
from hostwise._archive.reader import StoredResponse
from hostwise._archive.records import encode_warcinfo
from hostwise._archive.spans import StoredCapture, read_span, spans
from hostwise._core.frontier.requeue import WITH_PAGE
from hostwise._core.state.roots import Roots
from hostwise._core.state.rows import Stored
from hostwise._errors import DataLost, StorageError
from hostwise._export.cdxj import body_query, request_key
from hostwise._export.rows import json_line
from hostwise._http.codings import CorruptBody
from hostwise._model.records import Entry, Ref, Role, Verdict, body_location
from hostwise._settings.model import SOFTWARE
from hostwise._web.charset import HTML_TYPES, decode_text, media_type
from hostwise._web.urls import route_in

_WARC = "data.warc.gz"
_TITLE_WITHIN = 16 * 1024


class _Wanted(NamedTuple):
    file: str
    offset: int
    length: int
    page_at: float | None  # set if the record holds the body of a page to list
    request_type: str | None
    url: str
    id: bytes
    is_body: bool


# Reads a request's body or its own record from where its row says that it is now.
Reread = Callable[[Ref, bool], StoredCapture]


def write_wacz(
    results: Iterable[Stored], roots: Roots, stream: IO[bytes], losses: Losses, *, title: str, reread: Reread
) -> int:
    """Return how many results have records in it. Sorting is done in a temporary database on disk."""
    try:
        with closing(sqlite3.connect("")) as tables, zipfile.ZipFile(stream, "w") as package:
            tables.executescript("""
                CREATE TABLE wanted (file, offset, length, page_at, request_type, url, id, is_body,
                    PRIMARY KEY (file, offset));
                CREATE TABLE cdxj (line PRIMARY KEY) WITHOUT ROWID;
                CREATE TABLE pages (line);
            """)
            count = sum(_note_records(tables, entry, verdict) for entry, verdict in results)
            resources = [_add(package, f"archive/{_WARC}", _records(tables, roots, losses, reread))]
            index = (line for (line,) in tables.execute("SELECT line FROM cdxj ORDER BY line"))
            resources.append(_add(package, "indexes/index.cdx", index))  # pywb passes over the name `.cdxj`
            header = json_line({"format": "json-pages-1.0", "id": "pages", "title": "All Pages"})
            pages = (line for (line,) in tables.execute("SELECT line FROM pages"))
            resources.append(_add(package, "pages/pages.jsonl", chain([header], pages)))
            _describe(package, resources, title)
    except sqlite3.OperationalError as error:
        raise StorageError(f"cannot sort the index in a temporary file: {error}") from error
    return count


def _note_records(tables: sqlite3.Connection, entry: Entry, verdict: Verdict) -> bool:
    """A result's own record, and the earlier one that a revisit refers to or a failed refresh left standing."""
    is_page = verdict.outcome in WITH_PAGE and entry.method == "GET" and not entry.is_sitemap
    is_page &= entry.role == Role.SEED or (entry.role == Role.LINK and media_type(verdict.content_type) in HTML_TYPES)
    body = body_location(entry, verdict)
    locations = {location for location in (verdict.warc, body) if location}
    for location in locations:
        page_at = verdict.at if is_page and location == body else None
        wanted = _Wanted(*location, page_at, entry.content_type, entry.url, entry.id, location == body)
        tables.execute("INSERT OR IGNORE INTO wanted VALUES (?, ?, ?, ?, ?, ?, ?, ?)", wanted)
    return bool(locations)


def _records(tables: sqlite3.Connection, roots: Roots, losses: Losses, reread: Reread) -> Iterator[bytes]:
    """Copy the members, and note each one's lines of the index and the page list."""
    yield (warcinfo := encode_warcinfo(_WARC, SOFTWARE))
    position = len(warcinfo)
    for span in spans(map(_Wanted._make, tables.execute("SELECT * FROM wanted ORDER BY file, offset"))):
        for wanted, capture in _captures(span, roots, losses, reread):
            yield capture.request_member
            position += len(capture.request_member)
            tables.execute("INSERT INTO cdxj VALUES (?)", [_index_line(capture, wanted, position)])
            if wanted.page_at:
                tables.execute("INSERT INTO pages VALUES (?)", [_page_line(capture.response, wanted)])
            yield from capture.response.member_chunks()
            position += capture.response.location.length


def _captures(
    span: list[_Wanted], roots: Roots, losses: Losses, reread: Reread
) -> Iterator[tuple[_Wanted, StoredCapture]]:
    try:
        window = roots.read(partial(read_span, span))
    except DataLost:  # A file that is cut short still has its earlier records.
        window = None
    for wanted in span:
        with losses.passed_over(wanted.url):
            try:
                capture = StoredCapture(window or roots.read(partial(read_span, [wanted])), wanted)
            except DataLost:
                capture = reread(Ref(wanted.url, wanted.id), wanted.is_body)
            yield wanted, capture


def _index_line(capture: StoredCapture, wanted: _Wanted, offset: int) -> bytes:
    response, fields = capture.response, capture.response.fields
    url, is_revisit = fields["WARC-Target-URI"], fields["WARC-Type"] == "revisit"
    line = {
        "url": url,
        "mime": "warc/revisit" if is_revisit else media_type(response.headers.get("content-type")) or "unk",
        "status": "200" if is_revisit else str(response.status),
        "digest": fields["WARC-Payload-Digest"].removeprefix("sha1:"),
        "length": str(response.location.length),
        "offset": str(offset),
        "filename": _WARC,
    }
    # A Content-Type among the user's own headers is redacted in the record.
    query = body_query(capture.method, wanted.request_type or capture.content_type, capture.request_body)
    if capture.method != "GET":
        line |= {"method": capture.method, "requestBody": query}
    timestamp = re.sub(r"\D", "", fields["WARC-Date"])
    return f"{request_key(url, capture.method, query)} {timestamp} {json.dumps(line)}\n".encode()


def _page_line(response: StoredResponse, wanted: _Wanted) -> bytes:
    url = response.fields["WARC-Target-URI"] + route_in(wanted.url)
    page = {"id": response.fields["WARC-Record-ID"].strip("<>"), "url": url}
    content_type = response.headers.get("content-type")
    with suppress(CorruptBody):
        if media_type(content_type) in HTML_TYPES:
            start = decode_text(next(response.chunks(), b"")[:_TITLE_WITHIN], content_type, page["url"])
            if title := LexborHTMLParser(start).css_first("title"):
                page["title"] = " ".join(title.text().split())
    return json_line(page | {"ts": _date(wanted.page_at or 0)})


def _add(package: zipfile.ZipFile, path: str, chunks: Iterable[bytes]) -> dict[str, object]:
    """Uncompressed, so that a reader can fetch a range of it."""
    entry, digest = zipfile.ZipInfo(path, time.gmtime()[:6]), hashlib.sha256()
    entry.external_attr = 0o640 << 16
    with package.open(entry, "w", force_zip64=True) as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
    name = path.rpartition("/")[2]
    return {"name": name, "path": path, "hash": f"sha256:{digest.hexdigest()}", "bytes": entry.file_size}


def _describe(package: zipfile.ZipFile, resources: list[dict[str, object]], title: str) -> None:
    description = {
        "profile": "data-package",
        "wacz_version": "1.1.1",
        "title": title,
        "software": SOFTWARE,
        "created": _date(time.time()),
        # Without a type, a validator takes `.jsonl` for a table, and objects to its first line.
        "resources": [resource | {"type": "file"} for resource in resources],
    }
    added = _add(package, "datapackage.json", [json_line(description)])
    _add(package, "datapackage-digest.json", [json_line({"path": added["path"], "hash": added["hash"]})])


def _date(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))
