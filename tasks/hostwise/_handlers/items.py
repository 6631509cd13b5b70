"""A crawl's items. Each batch of pages is written to one file, and Redis says which file holds a page's items.

A file is complete before Redis names it, and Redis names it in the step that ends the page's job. So whatever was
retried or killed, each page has one set of items, and those in any other file are never read.
"""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec

from hostwise._core.state.state import State
from hostwise._errors import StorageError
from hostwise._handlers.jobs import Batch
from hostwise._web.urls import host_of

_SUFFIX = ".jsonl.gz"


class PageItems(msgspec.Struct, frozen=True):
    """One line of a file."""

    id: bytes
    url: str
    fetched_at: datetime
    items: list[msgspec.Raw]


_encode_lines = msgspec.json.Encoder().encode_lines
_decode_lines = msgspec.json.Decoder(PageItems).decode_lines


class ItemStore:
    def __init__(self, state: State) -> None:
        self._jobs, self._roots, self._partitions = state.jobs, state.roots, range(state.database.partitions)
        self._is_root_known = False

    def write(self, batch: Batch, pages: Sequence[PageItems]) -> str:
        """Return the file's stem: the batch's token, and the size, which a ranged read needs."""
        if not self._is_root_known:
            self._roots.register(self._roots.own)
            self._is_root_known = True
        data = gzip.compress(_encode_lines(pages), compresslevel=1)
        stem = f"{batch.token}-{len(data)}"
        self._roots.own.put(_file_name(batch.crawl_id, batch.stage, stem), data)
        return stem

    def read(self, crawl_id: str, *, handler: str | None = None, host: str | None = None) -> Iterator[dict[str, Any]]:
        """Each item's fields, and `_url`, `_fetched_at` and `_handler`."""
        for name, stems in self._indexes(crawl_id, handler):
            for stem in sorted(set(stems.values())):
                for page in self._read_file(crawl_id, name, stem):
                    if stems.get(page.id) == stem and (host is None or host_of(page.url) == host):
                        source = {"_url": page.url, "_fetched_at": page.fetched_at, "_handler": name}
                        yield from (msgspec.json.decode(item) | source for item in page.items)

    def prune(self, crawl_id: str) -> int:
        """Delete the files in which every page's items have been replaced. Return how many."""
        if not self._roots.owns(crawl_id, self._roots.own):
            return 0
        # In this order: a file that was there, and whose batch had ended, will never be named later.
        files = list(self._roots.own.names(_folder(crawl_id)))
        being_settled = self._jobs.tokens_in_use()
        named = {_file_name(crawl_id, name, stem) for name, stems in self._indexes(crawl_id) for stem in stems.values()}
        unused = [f for f in files if f not in named and f.rpartition("/")[2].partition("-")[0] not in being_settled]
        for file in unused:
            self._roots.own.delete(file)
        return len(unused)

    def delete(self, crawl_id: str) -> None:
        self._roots.delete_files(crawl_id, "items")

    def _indexes(self, crawl_id: str, handler: str | None = None) -> Iterator[tuple[str, dict[bytes, str]]]:
        for name in [handler] if handler else self._jobs.known_handlers():
            for partition in self._partitions:
                yield name, self._jobs.outputs(crawl_id, name, partition)

    def _read_file(self, crawl_id: str, handler: str, stem: str) -> list[PageItems]:
        file, size = _file_name(crawl_id, handler, stem), int(stem.partition("-")[2])
        try:
            return _decode_lines(gzip.decompress(self._roots.read(lambda blobs: blobs.read(file, 0, size))))
        except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
            raise StorageError(f"{file} is damaged: {error}") from None


def _folder(crawl_id: str) -> str:
    return f"items/{crawl_id}"


def _file_name(crawl_id: str, handler: str, stem: str) -> str:
    return f"{_folder(crawl_id)}/{handler}/{stem}{_SUFFIX}"
