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

from hostwise._core.state.files import follow
from hostwise._core.state.state import State
from hostwise._errors import StorageError
from hostwise._handlers.jobs import Batch, Jobs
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
        self._state, self._jobs, self._files = state, Jobs(state), state.files

    def write(self, batch: Batch, pages: Sequence[PageItems]) -> str:
        """Return the file's stem: the batch's token, and the size, which a ranged read needs."""
        data = gzip.compress(_encode_lines(pages), compresslevel=1)
        stem = f"{batch.token}-{len(data)}"
        self._files.write(_file_name(batch.crawl_id, batch.stage, stem), data)
        return stem

    def read(self, crawl_id: str, *, handler: str | None = None, host: str | None = None) -> Iterator[dict[str, Any]]:
        """Each item's fields, and `_url`, `_fetched_at` and `_handler`. Raises if the crawl is deleted meanwhile."""
        for name, partition, stems in self._indexes(crawl_id, handler):
            for ids in _by_stem(stems).values():
                locate = partial(self._jobs.outputs_of, crawl_id, name, partition, ids)
                for page in follow(locate, partial(self._read_pages, crawl_id, name), {id: stems[id] for id in ids}):
                    if host is None or host_of(page.url) == host:
                        source = {"_url": page.url, "_fetched_at": page.fetched_at, "_handler": name}
                        yield from (msgspec.json.decode(item) | source for item in page.items)
        self._state.crawls.check_exists(crawl_id)

    def prune(self, crawl_id: str) -> None:
        """Discard the files in which every page's items have been replaced."""
        # In this order: a file that was there, and whose batch had ended, will never be named later.
        files = list(self._state.roots.own.names(_folder(crawl_id)))
        being_settled = self._jobs.tokens_in_use()
        named = {_file_name(crawl_id, name, s) for name, _, stems in self._indexes(crawl_id) for s in stems.values()}
        self._files.discard(
            f for f in files if f not in named and f.rpartition("/")[2].partition("-")[0] not in being_settled
        )

    def _indexes(self, crawl_id: str, handler: str | None = None) -> Iterator[tuple[str, int, dict[bytes, str]]]:
        for name in [handler] if handler else self._state.fleet.known_stages():
            for partition in range(self._state.database.partitions):
                yield name, partition, self._jobs.outputs(crawl_id, name, partition)

    def _read_pages(self, crawl_id: str, handler: str, stems: dict[bytes, str]) -> list[PageItems]:
        pages: list[PageItems] = []
        for stem in _by_stem(stems):
            file = _file_name(crawl_id, handler, stem)
            try:
                lines = _decode_lines(gzip.decompress(self._files.read(file, 0, int(stem.partition("-")[2]))))
            except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
                raise StorageError(f"{file} is damaged: {error}") from None
            pages += (page for page in lines if stems.get(page.id) == stem)
        return pages


def _by_stem(stems: dict[bytes, str]) -> dict[str, list[bytes]]:
    ids: dict[str, list[bytes]] = {}
    for id, stem in sorted(stems.items(), key=itemgetter(1)):
        ids.setdefault(stem, []).append(id)
    return ids


def _folder(crawl_id: str) -> str:
    return f"items/{crawl_id}"


def _file_name(crawl_id: str, handler: str, stem: str) -> str:
    return f"{_folder(crawl_id)}/{handler}/{stem}{_SUFFIX}"
