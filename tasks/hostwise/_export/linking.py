"""The pages that link to each result."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from typing import Any

import msgspec

from hostwise._core.state.rows import Stored
from hostwise._model.records import Verdict
from hostwise._model.reports import Result

_MOST_LINKING_PAGES = 1000
_READ_OR_GONE = ("fetched", "not_modified", "dead")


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
            yield msgspec.to_builtins(result, builtin_types=[datetime]) | {"linked_from": sources}


def _edges(url: str, verdict: Verdict) -> Iterator[tuple[str, str, bool]]:
    yield from ((link, url, False) for link in verdict.links)
    if verdict.redirect_to:
        yield verdict.redirect_to, url, True
