"""Writes results as JSON Lines or CSV, with the pages that link to each if asked."""

import dataclasses
import io
import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec

from hostwise._errors import StorageError
from hostwise._export.files import write_csv
from hostwise._model.records import Verdict
from hostwise._model.reports import Result
from hostwise._state.results import Stored

_COLUMNS = [field.name for field in dataclasses.fields(Result) if field.name != "links"]
_MOST_LINKING_PAGES = 1000
_READ_OR_GONE = ("fetched", "not_modified", "dead")

Row = Result | dict[str, Any]


def write_rows(rows: Iterable[Row], stream: IO[bytes], format: str, *, has_linking_pages: bool) -> int:
    written = 0

    def counted() -> Iterator[Row]:
        nonlocal written
        for row in rows:
            written += 1
            yield row

    if format == "csv":
        text = io.TextIOWrapper(stream, "utf-8", errors="backslashreplace", newline="")
        columns = [*_COLUMNS, "linked_from"] if has_linking_pages else _COLUMNS
        try:
            write_csv(map(msgspec.to_builtins, counted()), columns, text)
        finally:
            text.detach()  # the stream is the caller's to close
    else:
        stream.writelines(map(json_line, counted()))
    return written


def json_line(value: object) -> bytes:
    """ASCII only: control characters from a server then cannot reach a terminal."""
    try:
        line = msgspec.json.encode(value)
        if line.isascii() and b"\x7f" not in line:
            return line + b"\n"
    except UnicodeEncodeError:  # a lone surrogate in someone's meta
        pass
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode() + b"\n"


def with_linking_pages(
    wanted: Iterable[Result], everything: Iterable[Stored], *, has_all_links: bool
) -> Iterator[dict[str, Any]]:
    """Add `linked_from`. Edges are inverted in a temporary database on disk, so any size of crawl fits."""
    with closing(sqlite3.connect("")) as index:
        index.execute("CREATE TABLE edges (target, source, is_redirect, PRIMARY KEY (target, source)) WITHOUT ROWID")
        insert = """
            INSERT INTO edges VALUES (?, ?, ?)
            ON CONFLICT (target, source) DO UPDATE SET is_redirect = max(is_redirect, excluded.is_redirect)
        """
        index.execute("CREATE TABLE parents (target, source)")
        index.execute("CREATE TABLE complete (source PRIMARY KEY) WITHOUT ROWID")
        for entry, verdict in everything:
            index.executemany(insert, _edges(entry.url, verdict))
            if entry.parent:
                index.execute("INSERT INTO parents VALUES (?, ?)", (entry.url, entry.parent))
            if verdict.redirect_to or (has_all_links and verdict.outcome in _READ_OR_GONE and not entry.is_sitemap):
                index.execute("INSERT OR IGNORE INTO complete VALUES (?)", (entry.url,))
        # A parent once led here. Where its present links are known, they say whether it still does.
        index.execute("INSERT OR IGNORE INTO edges SELECT target, source, 0 FROM parents WHERE source NOT IN complete")
        # The page to mend is the one that links to the start of a chain of redirects.
        query = """
            WITH RECURSIVE aliases(url) AS (
                SELECT ? UNION SELECT source FROM edges JOIN aliases ON target = url WHERE is_redirect
            )
            SELECT DISTINCT source FROM edges JOIN aliases ON target = url WHERE NOT is_redirect LIMIT ?
        """
        for result in wanted:
            sources = sorted(source for (source,) in index.execute(query, (result.url, _MOST_LINKING_PAGES)))
            yield msgspec.to_builtins(result) | {"linked_from": sources}


def _edges(url: str, verdict: Verdict) -> Iterator[tuple[str, str, bool]]:
    yield from ((link, url, False) for link in verdict.links)
    if verdict.redirect_to:
        yield verdict.redirect_to, url, True


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Readers see the old file or the new one, never half of it."""
    is_special = path.is_symlink() or (path.exists() and not path.is_file())  # such as /dev/stdout
    draft = path if is_special else path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with draft.open("wb") as stream:
            yield stream
        if not is_special:
            draft.replace(path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not is_special:
            draft.unlink(missing_ok=True)
