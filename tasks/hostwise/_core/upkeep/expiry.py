"""A crawl's `keep`: what was last fetched longer ago goes.

A pass reads every row, and drops the old ones. If a younger row still needs a record in an old WARC file, the record is
copied to a new file. Old files that no row refers to are deleted. Each change is a compare-and-swap, so passes may run
beside fetches and beside each other. A file whose records were copied is deleted only by the next pass, which gives
Redis time to put their new locations on disk.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Literal, NamedTuple

from msgspec.structs import replace

from _hostwise_redis.scripts import milliseconds
from hostwise._archive.blobs import Listed
from hostwise._archive.names import Owner, new_file_name, parse_name
from hostwise._archive.records import WarcLocation
from hostwise._archive.spans import StoredCapture, read_span, spans
from hostwise._archive.writer import WarcWriter, open_warc_writer
from hostwise._core.frontier import budget
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state import files
from hostwise._core.state.archiver import Archiver
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.rows import Stored, entry_in, first_half, is_waiting
from hostwise._core.state.scripts import script
from hostwise._core.state.state import State
from hostwise._errors import DataLost
from hostwise._http.cpu import giving_way
from hostwise._model.batches import batches_by_size
from hostwise._model.records import Entry, Location, Verdict, decode_result, encode, locations_of, url_id
from hostwise._settings.model import SOFTWARE
from hostwise._web.urls import host_of, www_twin

log = logging.getLogger("hostwise")

_TAKE = script("take_expiry")
_AGE_ROWS = script("age_rows")
_FORGET_HOSTS = script("forget_hosts")
_FORGET_ORIGINS = script("forget_origins")

_PATIENCE = 600.0  # after which a pass counts as lost, and another begins
_LONGEST_REST = 3600.0
_REST_FOR_A_ROW = 0.0001  # seconds between passes, for each row, so that they use little of a worker's time
_ROWS_AT_ONCE = 500
_MOST_MOVED = 100_000  # at a time, which bounds memory
_LARGEST_FILE = 32 * 1024 * 1024
_TOO_OLD = "its last result was older than the crawl's keep"


class _Change(NamedTuple):
    """age_rows.lua explains the fields."""

    expires: Literal["", "page", "all"]
    entry: Entry
    verdict: Verdict


def work(state: State) -> None:
    """A worker's chore: a pass over each crawl that is due."""
    meta, store = state.database.meta, state.roots.store
    while taken := state.database.run(_TAKE(meta, store=store, patience=milliseconds(_PATIENCE))):
        began, rest = state.now(), 1.0
        try:
            if (spec := state.crawls.by_id(taken.decode())) and (crawl := CrawlRules(spec)).options.keep:
                (expiry := Expiry(state, crawl)).run()
                rest = max(min(crawl.expiry_step, _LONGEST_REST), expiry.rows_read * _REST_FOR_A_ROW)
                state.files.delete_discarded()
        except CrawlDeleted:
            continue
        except DataLost as error:
            log.warning("crawl %s cannot expire: %s", taken.decode(), error)
            rest = _PATIENCE
        finally:
            due = milliseconds(began + rest)
            if state.database.redis.zscore(key := f"{meta}expiry_due:{store}", taken):  # 0: `keep` has changed
                state.database.redis.zadd(key, {taken: due}, xx=True)


def expire_now(state: State, crawl: CrawlRules) -> None:
    if Expiry(state, crawl).run():
        time.sleep(files.SETTLE_FOR)
        Expiry(state, crawl).run()


class Expiry:
    """One pass."""

    def __init__(self, state: State, crawl: CrawlRules) -> None:
        assert crawl.options.keep
        self._state, self._database, self._crawl, self._id = state, state.database, crawl, crawl.id
        self._now, self.rows_read = state.now(), 0
        self._cutoff = self._now - crawl.options.keep
        # Listed before the rows are read. That is safe, because a new row never refers to a file that is old already.
        listed = state.warcs.listing(crawl.id) if state.roots.owns(crawl.id, state.roots.own) else []
        self._old_files = {file.name: file for file in listed if _last_fetch_in(file) < self._cutoff}
        self._still_named: set[str] = set()
        self._to_move: list[Stored] = []
        self._moved: dict[Location, Location] = {}
        self._hosts: set[str] = set()

    def run(self) -> bool:
        """Return whether old files are left, which the next pass may find unneeded."""
        state = self._state
        for partition, end in enumerate(state.crawls.counts(self._id).rows_by_partition):
            if end:
                self._age_partition(partition, end)
        self._delete_files()
        self._copy_forward()
        state.failures.remove_before(self._id, self._cutoff)
        self._forget_hosts()
        for feature in state.slices:
            feature.tidy(self._crawl, self._cutoff)
        return bool(self._still_named)

    def _age_partition(self, partition: int, end: int) -> None:
        archiver, empty = Archiver(self._state, self._crawl.expiry_step), list[int]()
        filed, _ = archiver.extent(self._id, partition)
        for first, rows in giving_way(self._state.results.rows(self._id, partition, 0, end)):
            numbered = {number: decode_result(row) for number, row in enumerate(rows, first) if row}
            self.rows_read += len(numbered)
            gone = self._apply(partition, [stored for stored in numbered.values() if self._aged(*stored)], self._aged)
            for number in range(first, first + len(rows)):
                if (stored := numbered.get(number)) and not (gone and stored[0].id in gone):
                    self._note_survivor(stored)
                elif number >= filed:
                    empty.append(number)
        archiver.drop_expired(self._id, partition, empty)

    def _aged(self, entry: Entry, verdict: Verdict) -> _Change | None:
        is_undated = not (verdict.at or verdict.noted_at)
        if is_undated:
            verdict = replace(verdict, noted_at=self._now)
        if (verdict.at or verdict.noted_at or 0) < self._cutoff:
            too_old = Verdict("expired", _TOO_OLD, attempts=1, at=verdict.at, noted_at=verdict.noted_at)
            return _Change("all", _without_copy(entry), too_old)
        copy = entry.previous
        if copy and verdict.outcome != "not_modified" and (copy.confirmed_at or copy.at) < self._cutoff:
            return _Change("page", _without_copy(entry), verdict)
        return _Change("", entry, verdict) if is_undated else None

    def _note_survivor(self, stored: Stored) -> None:
        self._hosts.add(host_of(stored[0].url))
        self._still_named.update(old := [at[0] for at in locations_of(*stored) if at[0] in self._old_files])
        if old and not self._aged(*stored):
            self._to_move.append(stored)
            if len(self._to_move) >= _MOST_MOVED:
                self._copy_forward()

    def _apply(
        self, partition: int, results: Sequence[Stored], change_of: Callable[[Entry, Verdict], _Change | None]
    ) -> set[bytes]:
        """Decide anew for each, from its row as it is now. Return the ids of the requests that are gone."""
        if not results:
            return set()
        state, prefix, entries = self._state, self._database.prefixes[partition], [entry for entry, _ in results]
        filings = self._database.redis.hget(f"{prefix}crawl:{self._id}", "filings") or 0
        values = dict(zip((entry.id for entry in entries), state.frontier.known(self._id, entries), strict=True))
        tried, changes = [], []
        for id, row in state.results.rows_by_id(self._id, partition, values):
            if values[id] and (change := change_of(*(stored := decode_result(row)))):
                half = first_half(self._in_line(entry_in(values[id]), change)) if is_waiting(values[id]) else b""
                start, has_query, _ = change.entry.url.partition("?")
                path = url_id(start) if has_query and change.entry.parent else b""
                changes.append((id, values[id], row, change.expires, encode(change[1:]), half, path))
                tried.append(stored)
        letters = self._database.run(_AGE_ROWS(prefix, crawl=self._id, filings=filings, changes=changes)).decode()
        gone = [stored for stored, letter in zip(tried, letters, strict=True) if letter == "G"]
        if self._crawl.has_budget:
            budget.release(state, self._id, gone)
        return {entry.id for entry, _ in gone}

    def _in_line(self, waiting: Entry, change: _Change) -> Entry:
        """Make the same change to the entry of a request that is waiting again, since that refers to the same copy."""
        return _without_copy(waiting) if change.expires else self._with_moved_copy(waiting)

    def _copy_forward(self) -> None:
        """Copy the records that are still needed to new files.

        They are grouped by when their pages were last confirmed, so that a file's pages all expire at about the same
        time.
        """
        moving, self._to_move = self._to_move, []
        by_step: defaultdict[float, dict[WarcLocation, float]] = defaultdict(dict)
        for entry, verdict in moving:
            at = verdict.at or verdict.noted_at or self._now
            if entry.previous and verdict.outcome != "not_modified":
                at = entry.previous.confirmed_at or entry.previous.at
            for location in locations_of(entry, verdict):
                if location[0] in self._old_files:
                    by_step[at // max(1.0, self._crawl.expiry_step)][WarcLocation(*location)] = at
        if not by_step:
            return
        with closing(open_warc_writer(self._state.roots.own, rotate_bytes=_LARGEST_FILE, software=SOFTWARE)) as writer:
            for confirmed in by_step.values():
                for captures in _files_worth(self._readable(sorted(confirmed))):
                    self._write(writer, captures, max(confirmed.values()))
        by_partition = defaultdict[int, list[Stored]](list)
        for stored in moving:
            by_partition[self._database.partition_of(host_of(stored[0].url))].append(stored)
        for partition, own in by_partition.items():
            for start in range(0, len(own), _ROWS_AT_ONCE):
                self._apply(partition, own[start : start + _ROWS_AT_ONCE], self._relocated)
        self._moved = {}

    def _readable(self, locations: Sequence[WarcLocation]) -> Iterator[StoredCapture]:
        """Lost records are skipped. Their rows keep the old location until the page is fetched again."""
        for span in spans(locations):
            try:
                window = read_span(span, self._state.roots.own)
            except DataLost:
                window = self._state.roots.own
            for location in giving_way(span):
                with suppress(DataLost):
                    yield StoredCapture(window, location)

    def _write(self, writer: WarcWriter, captures: Sequence[StoredCapture], confirmed_at: float) -> None:
        store = self._state.roots.store
        places = writer.copy_forward(new_file_name(Owner(self._id, store), confirmed_at=confirmed_at), captures)
        if not self._state.files.count(self._id, store, places[-1].offset + places[-1].length):
            self._state.roots.own.delete(places[-1].file)
            raise CrawlDeleted
        self._moved.update(zip((capture.response.location for capture in captures), places, strict=True))

    def _relocated(self, entry: Entry, verdict: Verdict) -> _Change | None:
        if self._moved.keys().isdisjoint(locations_of(entry, verdict)):
            return None
        warc = verdict.warc and self._moved.get(verdict.warc, verdict.warc)
        return _Change("", self._with_moved_copy(entry), replace(verdict, warc=warc))

    def _with_moved_copy(self, entry: Entry) -> Entry:
        copy = entry.previous
        return replace(entry, previous=replace(copy, body=self._moved.get(copy.body, copy.body))) if copy else entry

    def _delete_files(self) -> None:
        state = self._state
        unneeded = [file for name, file in self._old_files.items() if name not in self._still_named]
        shares = state.warcs.shares(self._id) if any(not parse_name(file.name) for file in unneeded) else {}
        state.warcs.leave_shared(self._id, (file.name for file in unneeded if file.name in shares))
        for file in giving_way(unneeded):
            if parse_name(file.name):
                state.roots.own.delete(file.name)
        for kind, size in state.warcs.sizes(unneeded, shares).items():
            state.files.count(self._id, kind, -size)

    def _forget_hosts(self) -> None:
        """Forget the hosts and origins that have no work or result left, or an endless crawl would grow with them."""
        database, busy = self._database, self._hosts
        cursors = dict.fromkeys(database.prefixes, b"0")
        while cursors:
            pages = database.run_many([_FORGET_HOSTS(p, crawl=self._id, cursor=c) for p, c in cursors.items()])
            busy.update(host.decode() for _, hosts in pages for host in hosts)
            cursors = {prefix: cursor for prefix, (cursor, _) in zip(cursors, pages, strict=True) if cursor != b"0"}
        old = database.redis.zrangebyscore(f"{database.meta}named_origins:{self._id}", "-inf", self._cutoff)
        unused = [origin for origin in map(bytes.decode, old) if not busy & {host := host_of(origin), www_twin(host)}]
        if unused:
            database.run(_FORGET_ORIGINS(database.meta, crawl=self._id, before=self._cutoff, origins=unused))


def _without_copy(entry: Entry) -> Entry:
    return replace(entry, previous=None, previous_links=())


def _last_fetch_in(file: Listed) -> float:
    parsed = parse_name(file.name)
    return (parsed and parsed.confirmed_at) or file.modified_at


def _files_worth(captures: Iterable[StoredCapture]) -> Iterator[list[StoredCapture]]:
    return batches_by_size(
        captures, lambda one: one.response.location.length, full_size=_LARGEST_FILE, most_items=4 * _ROWS_AT_ONCE
    )
