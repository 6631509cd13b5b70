"""Merges the small files of handlers' batches, and leaves out the items that have been replaced or have expired.

A merged file holds pages of one partition. It is merged again only with files of about its size, so an item is copied a
few times at most, until it is in a full file.
"""

import logging
import math
import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from hostwise._core.state.files import ADD_TO_COUNTER
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.scripts import script
from hostwise._core.state.state import State
from hostwise._errors import DataLost
from hostwise._handlers.items import FOLDER, SUFFIX, ItemStore, PageItems, file_name, size_of
from hostwise._handlers.jobs import Jobs
from hostwise._http.cpu import giving_way
from hostwise._model.batches import batches_by_size
from hostwise._web.urls import host_of

log = logging.getLogger("hostwise")

_MOVE = script("move_outputs")

_MANY_FILES, _A_FEW_FILES = 96, 8  # new ones, for a merge in a crawl that is busy, and in one that is quiet
_FULL_PAGES, _FULL_BYTES = 4096, 256 * 1024
_MOST_BYTES_HELD = 4 * 1024 * 1024  # of files, which unpack to about ten times that
_NAME = re.compile(rf"{FOLDER}/\w+/([^/]+)/((\w+)-\d+(?:-(\d+)-(\d+))?){re.escape(SUFFIX)}")


class _File(NamedTuple):
    stem: str
    pages: int | None  # a batch's file does not say
    partition: int | None
    modified_at: float = math.inf

    @property
    def is_full(self) -> bool:
        return size_of(self.stem) >= _FULL_BYTES or (self.pages or 0) >= _FULL_PAGES


class _Source(NamedTuple):
    stem: str
    pages: list[PageItems]  # those whose items Redis says are here


class Merger:
    """A worker's chore."""

    def __init__(self, state: State) -> None:
        self._state, self._key = state, f"{state.database.meta}new_item_files"
        self._last_counts: dict[bytes, float] = {}

    def work(self, *, is_last: bool = False) -> None:
        redis = self._state.database.redis
        counts = dict(redis.zrangebyscore(self._key, _A_FEW_FILES, "+inf", withscores=True))
        before, self._last_counts = self._last_counts, counts
        for crawl_id, count in counts.items():
            is_quiet = before.get(crawl_id) == count
            if (count >= _MANY_FILES or (is_quiet and not is_last)) and redis.zrem(self._key, crawl_id):
                with suppress(CrawlDeleted):
                    Merge(self._state, crawl_id.decode()).run(takes_all_small=is_quiet)

    def finish(self) -> None:
        """Merge once more when the worker stops, since after a local crawl no other worker will."""
        self.work(is_last=True)
        self._state.files.delete_discarded(waits=len(self._state.files.discarded()) >= _MANY_FILES)


class Merge:
    def __init__(self, state: State, crawl_id: str, discards_within: float = math.inf) -> None:
        self._state, self._id, self._discards_within = state, crawl_id, discards_within
        self._jobs, self._items = Jobs(state), ItemStore(state)
        self._numbers: list[int | None] = []
        self._is_overtaken = False

    def run(self, *, takes_all_small: bool, stale_before: float | None = None) -> bool:
        """Return False if another merge came between.

        A file is rewritten if it holds expired items, or if it is older than `stale_before` and holds replaced ones.
        """
        state, database = self._state, self._state.database
        if not state.roots.owns(self._id, state.roots.own) or not next(state.roots.own.listing(self._folder), None):
            return True
        self._numbers = database.run_many(
            [ADD_TO_COUNTER(p, crawl=self._id, counter="merges", by=1) for p in database.prefixes]
        )
        if None in self._numbers:
            raise CrawlDeleted
        expired = {
            key: database.redis.smembers(key) for key in (f"{p}expired_items:{self._id}" for p in database.prefixes)
        }
        with_expired = {stem.decode() for stems in expired.values() for stem in stems}
        for handler, files in self._settled_files().items():
            old = [file for file in files if file.modified_at < (stale_before or 0) and file.stem not in with_expired]
            stale = [*self._stale(handler, old, 1.0), *(file for file in files if file.stem in with_expired)]
            others = set(files).difference(stale)
            full = [file for file in others if file.is_full]
            added = self._merge(handler, list(others.difference(full)), stale, takes_all_small)
            # Finding replaced items means reading the index of all pages. So full files are checked only each time that
            # their number has doubled.
            if (len(full) + added).bit_length() > len(full).bit_length():
                self._merge(handler, [], self._stale(handler, full, 0.5), takes_all=False)
        for key, stems in expired.items():
            if stems and not self._is_overtaken:
                database.redis.srem(key, *stems)
        return not self._is_overtaken

    @property
    def _folder(self) -> str:
        return f"{FOLDER}/{self._id}/"

    def _settled_files(self) -> dict[str, list[_File]]:
        """The files of batches that have ended, by handler.

        Files are listed before claims are read, so if Redis does not refer to one of them now, it never will.
        """
        listed, files = list(self._state.roots.own.listing(self._folder)), defaultdict[str, list[_File]](list)
        being_settled, discarded = self._jobs.tokens_in_use(), self._state.files.discarded()
        for blob in listed:
            if blob.name not in discarded and (found := _NAME.fullmatch(blob.name)) and found[3] not in being_settled:
                handler, stem, _, *numbers = found.groups()
                pages, partition = (None if number is None else int(number) for number in numbers)
                files[handler].append(_File(stem, pages, partition, blob.modified_at))
        return files

    def _stale(self, handler: str, files: Sequence[_File], live_share: float) -> list[_File]:
        live = (
            Counter(stem for _, _, stems in self._items.indexes(self._id, handler) for stem in stems.values())
            if files
            else {}
        )
        return [file for file in files if file.pages is None or live.get(file.stem, 0) < live_share * file.pages]

    def _merge(self, handler: str, small: Sequence[_File], stale: Sequence[_File], takes_all: bool) -> int:
        """Rewrite the stale files and the unmerged ones, together with merged files of about their size.

        Return how many full files that made.
        """
        merged = defaultdict[int, list[_File]](list)
        for file in sorted(small, key=lambda file: -size_of(file.stem)):
            if file.partition is not None:
                merged[file.partition].append(file)
        begun = [others.pop() for others in merged.values() if takes_all and len(others) > 1]
        made = 0
        for some in _in_portions([*stale, *begun, *(file for file in small if file.partition is None)]):
            by_partition = defaultdict[int, list[_Source]](list)
            for partition, source in self._read(handler, some):
                by_partition[partition].append(source)
            for partition, sources in by_partition.items():
                others, size = merged[partition], sum(size_of(source.stem) for source in sources)
                while others and size < _MOST_BYTES_HELD and (takes_all or size_of(others[-1].stem) <= 2 * size):
                    size += size_of(others[-1].stem)
                    sources += (source for _, source in self._read(handler, [others.pop()]))
                written = self._rewrite(handler, partition, sources)
                others += (file for file in written if not file.is_full)
                made += sum(file.is_full for file in written)
        return made

    def _read(self, handler: str, files: Sequence[_File]) -> Iterator[tuple[int, _Source]]:
        """A damaged file stays as it is, and readers say so."""
        for file in giving_way(files):
            try:
                pages = self._items.read_file(self._id, handler, file.stem)
            except DataLost as error:
                self._drop_if_unnamed(handler, file, error)
                continue
            partition = self._state.database.partition_of(host_of(pages[0].url))
            named = self._jobs.outputs_of(self._id, handler, partition, [page.id for page in pages])
            yield partition, _Source(file.stem, [page for page in pages if named.get(page.id) == file.stem])

    def _drop_if_unnamed(self, handler: str, file: _File, error: DataLost) -> None:
        if any(file.stem in stems.values() for _, _, stems in self._items.indexes(self._id, handler)):
            log.warning("items are lost, and `reprocess` makes them again: %s", error)
        elif not self._has_been_overtaken():
            self._discard(handler, [file.stem])

    def _has_been_overtaken(self) -> bool:
        database = self._state.database
        return self._numbers != database.run_many(
            [ADD_TO_COUNTER(p, crawl=self._id, counter="merges", by=0) for p in database.prefixes]
        )

    def _rewrite(self, handler: str, partition: int, sources: Sequence[_Source]) -> list[_File]:
        database, written = self._state.database, []
        pages = [(page, source.stem) for source in sources for page in source.pages]
        for some in _in_files(pages) if pages else [[]]:
            stem = ""
            if some:
                stem = self._items.write(
                    self._id, handler, secrets.token_hex(4), [p for p, _ in some], f"-{len(some)}-{partition}"
                )
                written.append(_File(stem, len(some), partition))
            moves = [(page.id, source) for page, source in some]
            call = _MOVE(
                database.prefixes[partition],
                crawl=self._id,
                stage=handler,
                merge=self._numbers[partition],
                to=stem,
                pages=moves,
            )
            if not database.run(call):
                self._is_overtaken = True
                return []
        self._discard(handler, [source.stem for source in sources])
        return written

    def _discard(self, handler: str, stems: Sequence[str]) -> None:
        sizes = {file_name(self._id, handler, stem): size_of(stem) for stem in stems}
        self._state.files.discard(self._id, sizes, within=self._discards_within)


def _in_portions(files: Sequence[_File]) -> Iterator[list[_File]]:
    return batches_by_size(files, lambda file: size_of(file.stem), full_size=_MOST_BYTES_HELD)


def _in_files(pages: Sequence[tuple[PageItems, str]]) -> Iterator[list[tuple[PageItems, str]]]:
    return batches_by_size(
        pages, lambda page: sum(map(len, page[0].items)), full_size=16 * _FULL_BYTES, most_items=_FULL_PAGES
    )
