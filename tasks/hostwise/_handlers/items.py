"""A crawl's items. Each batch of pages is written to one file, and Redis says which file holds a page's items.

A file is complete before Redis names it, and Redis names it in the step that ends the page's job. So whatever was
retried or killed, each page has one set of items, and those in any other file are never read.
"""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from operator import itemgetter
from typing import Any

import msgspec

from hostwise._archive.losses import Losses
from hostwise._core.state.files import follow
from hostwise._core.state.rows import row_in
from hostwise._core.state.state import State
from hostwise._errors import DataLost
from hostwise._handlers.jobs import Batch, Jobs
from hostwise._model.records import Keyed
from hostwise._web.urls import host_of

FOLDER, SUFFIX = "items", ".jsonl.gz"


class PageItems(msgspec.Struct, frozen=True):
    """One line of a file."""

    id: bytes
    url: str
    fetched_at: datetime
    items: list[msgspec.Raw]


_encode_lines = msgspec.json.Encoder().encode_lines
_decode_lines = msgspec.json.Decoder(PageItems).decode_lines


class ItemStore:
    """Redis names a file by its stem: a token, its size, which a ranged read needs, and whatever its writer adds."""

    def __init__(self, state: State) -> None:
        self._state, self._jobs, self._files = state, Jobs(state), state.files

    def write_batch(self, batch: Batch, pages: Sequence[PageItems]) -> str:
        stem = self.write(batch.crawl_id, batch.stage, batch.token, pages)
        self._state.database.redis.zincrby(f"{self._state.database.meta}new_item_files", 1, batch.crawl_id)
        return stem

    def write(self, crawl_id: str, handler: str, token: str, pages: Sequence[PageItems], ending: str = "") -> str:
        data = gzip.compress(_encode_lines(pages), compresslevel=1)
        stem = f"{token}-{len(data)}{ending}"
        self._files.write(file_name(crawl_id, handler, stem), data)
        return stem

    def read(
        self,
        crawl_id: str,
        losses: Losses,
        *,
        handler: str | None = None,
        host: str | None = None,
        request: Keyed | None = None,
        gone: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """Each item's fields, and `_url`, `_fetched_at` and `_handler`. Raises if the crawl is deleted meanwhile."""
        for name, partition, stems in self.indexes(crawl_id, handler, host, request):
            gone_rows = self._jobs.gone_rows(crawl_id, name, partition, stems if request else None) if stems else set()
            wanted = stems if gone else {row: stem for row, stem in stems.items() if row not in gone_rows}
            for stem, rows in _by_stem(wanted).items():
                locate, pages = partial(self._jobs.outputs, crawl_id, name, partition, rows), {}
                read = partial(self._read_named, crawl_id, name, partition)
                with losses.passed_over(f"what handler {name} made of {len(rows):,} of the pages"):
                    pages = follow(locate, read, dict.fromkeys(rows, stem))
                for row, page in pages.items():
                    if host is None or host_of(page.url) == host:
                        source = {"_url": page.url, "_fetched_at": page.fetched_at, "_handler": name}
                        source |= {"_gone": row in gone_rows} if gone else {}
                        yield from (msgspec.json.decode(item) | source for item in page.items)
        self._state.crawls.check_exists(crawl_id)

    def read_file(self, crawl_id: str, handler: str, stem: str) -> list[PageItems]:
        file = file_name(crawl_id, handler, stem)
        try:
            return _decode_lines(gzip.decompress(self._files.read(file, 0, size_of(stem))))
        except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
            raise DataLost(f"{file} is damaged: {error}") from None

    def indexes(
        self, crawl_id: str, handler: str | None = None, host: str | None = None, request: Keyed | None = None
    ) -> Iterator[tuple[str, int, dict[int, str]]]:
        """For each handler and partition, the stem of each page's file. A host or a request lies in one partition."""
        database, host = self._state.database, host_of(request.url) if request else host
        for name in [handler] if handler else self._state.fleet.known_stages():
            for partition in [database.partition_of(host)] if host else range(database.partitions):
                rows = None
                if request:
                    values = self._state.frontier.values(crawl_id, partition, [request.id])
                    rows = [row for row in map(row_in, values) if row is not None]
                yield name, partition, self._jobs.outputs(crawl_id, name, partition, rows)

    def _read_named(self, crawl_id: str, handler: str, partition: int, stems: dict[int, str]) -> dict[int, PageItems]:
        named: dict[int, PageItems] = {}
        for stem in _by_stem(stems):
            pages = self.read_file(crawl_id, handler, stem)
            rows = map(row_in, self._state.frontier.values(crawl_id, partition, [page.id for page in pages]))
            named |= {
                row: page for page, row in zip(pages, rows, strict=True) if row is not None and stems.get(row) == stem
            }
        return named


def file_name(crawl_id: str, handler: str, stem: str) -> str:
    return f"{FOLDER}/{crawl_id}/{handler}/{stem}{SUFFIX}"


def size_of(stem: str) -> int:
    return int(stem.split("-")[1])


def _by_stem(stems: dict[int, str]) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, stem in sorted(stems.items(), key=itemgetter(1)):
        rows.setdefault(stem, []).append(row)
    return rows
