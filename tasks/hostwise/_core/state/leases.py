"""The right to fetch from a host, and everything that a turn does in Redis under it."""

from __future__ import annotations

import dataclasses
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from msgspec.structs import replace

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import Argument, Call, Script, milliseconds
from hostwise._core.state.bells import HAS_NEWS, Bell
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.rows import entry_in, first_half, half_in, is_waiting, lane_in
from hostwise._core.state.scripts import pairs, script
from hostwise._errors import StorageError
from hostwise._model.preferences import Preferences
from hostwise._model.records import (
    FRESH_HISTORY,
    OUTCOME_CODES,
    Copy,
    Entry,
    Mark,
    Outcome,
    Role,
    Verdict,
    compared,
    encode,
    trimmed,
    verdict_of,
)
from hostwise._trouble import LocalTrouble
from hostwise._web.urls import host_of
from hostwise_backoff._inner import decode_gate

if TYPE_CHECKING:
    from hostwise._core.state.state import State

_ACQUIRE = script("acquire")
_TAKE_DUE = script("take_due")
_CHECK_MAY_START = script("check_may_start")
_COMMIT = script("commit")
_NOTE_SENDING = script("note_sending")
_RENEW = script("renew")
_RELEASE = script("release")
_DRAIN_HOST = script("drain_host")
_GROUP_LEASE = script("group_lease")
_GROUP_RELEASE = script("group_release")

# The most pages of one host that a crash can make us fetch twice.
MOST_UNCOMMITTED = 8
# A host that waits for its group is woken when its turn comes. In case the line is lost, it also wakes by itself after
# this long, or later if the line is long.
_SHORTEST_SLEEP_IN_LINE, _SLEEP_PER_HOST_IN_LINE = 600.0, 1.0
_DRAINED_AT_ONCE = 500
_LEASE_LOST = b"lease lost"


class LeaseLost(Exception):
    """The lease expired, and the host may have another worker by now."""


class Denial(StrEnum):
    """Why a turn may start no request."""

    BLOCKED = "blocked"
    CRAWL_STOPPED = "crawl stopped"
    TICKET_WAITS = "ticket waits"


# Which hosts a worker has a free slot for. Urgent hosts are those at the very front of the line.
Room = Literal["all", "urgent", "none"]


@dataclass(slots=True)
class Queued:
    """A URL at the head of its host's queue."""

    id: bytes
    entry: Entry
    stored: bytes  # its value in the seen set
    lane: str
    crawl_id: str
    revision: int
    has_mark: bool = False
    is_awaited: bool = False  # someone holds a ticket for it
    may_have_arrived: bool = False  # it must be sent only once, and an earlier try may have reached the server
    gives_way: bool = True  # a ticket that arrives meanwhile goes before it
    was_requested: bool = False
    lost_copy: Copy | None = None  # the earlier copy of its page, if the turn found that missing from the files
    preferences: Preferences | None = None  # what its site's files say of its use


class Disposition(NamedTuple):
    """What becomes of a queued URL at the next commit. commit.lua explains the fields."""

    queued: Queued
    verdict: Verdict | None  # None: it stays queued
    action: Literal["end", "later", "back"]
    record: bytes
    wait: int = 0
    mark: bytes = b""
    stages: Sequence[str] = ()  # the stages that get its result
    is_news: bool = True  # False: the commit must not log a change, because a slice decides that

    @property
    def outcome(self) -> Outcome | None:
        return self.verdict.outcome if self.verdict else None

    def arguments(self) -> tuple[Argument, ...]:
        queued, verdict, action, record, wait, mark, stages, is_news = self
        entry, code, news, before = queued.entry, OUTCOME_CODES[verdict.outcome] if verdict else "", "", b""
        if verdict and verdict.is_gone:
            news = "gone" if is_news and entry.role != Role.SUBREQUEST else "left"
        elif verdict and verdict.outcome == "fetched" and is_news and entry.role != Role.SUBREQUEST:
            news = "" if queued.lost_copy and queued.lost_copy.digest == verdict.digest else compared(entry, verdict)
        if news and entry.previous:
            before = first_half(replace(entry, previous=None, previous_links=())) + encode(verdict_of(entry.previous))
        return queued.lane, queued.id, queued.stored, action, record, code, wait, mark, ",".join(stages), news, before


# The marks that a commit can leave on a URL.
ALIVE, _DEAD, _EXHAUSTED = b"A", b"D", b"X"


def dead(mark: Mark) -> bytes:
    return _DEAD + encode(mark)


def exhausted(seconds: float) -> bytes:
    return _EXHAUSTED + b"%d" % milliseconds(seconds)


def end(queued: Queued, verdict: Verdict, mark: bytes = b"") -> Disposition:
    """End a URL with a verdict. Its row keeps only as much of the earlier copy as the verdict needs."""
    verdict.preferences = verdict.preferences or queued.preferences
    if previous := queued.entry.previous or queued.lost_copy:
        half = first_half(replace(entry_in(queued.stored), previous=trimmed(previous, verdict)))
    else:
        half = half_in(queued.stored)
    return Disposition(queued, verdict, "end", half + encode(verdict), mark=mark)


def defer(queued: Queued, entry: Entry, seconds: float) -> Disposition:
    return Disposition(queued, verdict=None, action="later", record=first_half(entry), wait=milliseconds(seconds))


def move_to_back(queued: Queued, entry: Entry) -> Disposition:
    return Disposition(queued, verdict=None, action="back", record=first_half(entry))


def _after_edit(change: Disposition, stored: bytes) -> Disposition:
    """What becomes of a URL whose entry was edited while the turn had it in hand."""
    seen, entry = entry_in(change.queued.stored), entry_in(stored)
    queued = dataclasses.replace(
        change.queued, entry=entry, stored=stored, lane=lane_in(change.queued.crawl_id, stored)
    )
    if change.verdict is None:
        tried = entry_in(change.record)
        entry = replace(entry, **{name: getattr(tried, name) for name in FRESH_HISTORY})
        return change._replace(queued=queued, record=first_half(entry))
    # Fetch it again if the edit came too late: its links were not read as they now must be, the copy that a 304
    # confirmed is gone, or the new label has missed a redirect's target, the browser or the handlers.
    is_unread = entry.is_sitemap > seen.is_sitemap or seen.role == Role.CHECKED != entry.role
    is_relabelled = (entry.label, entry.meta, entry.render) != (seen.label, seen.meta, seen.render)
    is_copy_gone = change.outcome == "not_modified" and (entry.previous is None or entry.losses > seen.losses)
    misses_label = is_relabelled and (change.verdict.target or entry.render or change.outcome == "not_modified")
    if not entry.is_sent_once and (is_unread or is_copy_gone or misses_label):
        return move_to_back(queued, entry)
    return end(queued, change.verdict, change.mark)._replace(stages=change.stages, is_news=change.is_news)


def is_any_lost(renewal_replies: Sequence[object]) -> bool:
    return _LEASE_LOST in renewal_replies


def end_without_lease(database: Database, crawl_id: str, stored: bytes, verdict: Verdict) -> None:
    """For an operator who skips the URL that halted a crawl."""
    entry = entry_in(stored)
    host = host_of(entry.url)
    change = end(Queued(entry.id, entry, stored, lane_in(crawl_id, stored), crawl_id, 0), verdict)
    database.run(
        _COMMIT(
            database.prefix_of(host),
            host=host,
            token=None,
            commit_id="",
            wanted=0,
            tally="",
            changes=[change.arguments()],
        )
    )


class Lease:
    """Every script checks the token, so a worker that was frozen past its lease changes nothing."""

    def __init__(self, state: State, host: str, token: str, duration: float, reply: list[Any]) -> None:
        """`reply` is what `grant_lease` in shared/lease.lua returns."""
        self._state, self._database = state, state.database
        self._prefix, self._duration = state.database.prefix_of(host), milliseconds(duration)
        self.host, self.token = host, token
        gate, notes, suspect, sites, first_urls = reply
        self.gate = decode_gate(gate)
        self.has_closed_crawl = False
        self.notes: bytes = notes or b""
        self.suspect: bytes | None = suspect
        self.sites: dict[bytes, bytes] = pairs(sites)
        # When (monotonic) Redis last confirmed that the lease is held and the gate open, and for which crawl.
        self.seen_open = (float("-inf"), "")
        self.first_urls = self._shown(first_urls)
        self.deleted_crawls: set[str] = set()  # as its commits have found
        self._commits = 0
        self._unconfirmed: tuple[Sequence[Disposition], str] | None = None
        self._in_line_for: int | None = None

    @classmethod
    def acquire(cls, state: State, host: str, generation: int, duration: float, room: Room = "all") -> Lease | str:
        """The lease, or why there is none."""
        token, prefix = secrets.token_hex(8), state.database.prefix_of(host)
        call = _ACQUIRE(
            prefix, host=host, generation=generation, token=token, duration=milliseconds(duration), room=room
        )
        if isinstance(reply := state.database.run(call), bytes):
            return reply.decode()
        return cls(state, host, token, duration, reply)

    @classmethod
    def take_next_due(cls, state: State, partition: int, duration: float, room: Room = "all") -> Lease | None:
        """The lease of the host that is first in line for a slot."""
        token = secrets.token_hex(8)
        arguments = {"token": token, "duration": milliseconds(duration), "is_urgent_only": room != "all"}
        reply = state.database.run(_TAKE_DUE(state.database.prefixes[partition], **arguments))
        return cls(state, reply[0].decode(), token, duration, reply[1]) if reply else None

    def peek(self, wanted: int) -> list[Queued]:
        """The next URLs, which stay queued."""
        return self.commit([], then_peek=wanted)

    def commit(self, changes: Sequence[Disposition], *, then_peek: int = 0, tally: str = "") -> list[Queued]:
        """Record the changes and return the next URLs. After an error, it is safe to try the same changes again."""
        if not (changes or then_peek or tally):
            return []
        if (changes, tally) != self._unconfirmed:
            self._commits, self._unconfirmed = self._commits + 1, (changes, tally)
        arguments, commit_id = map(Disposition.arguments, changes), f"{self.token}:{self._commits}"
        reply = self._run(_COMMIT, commit_id=commit_id, wanted=then_peek, tally=tally, changes=arguments)
        if reply == _LEASE_LOST:
            raise LeaseLost
        peeked, has_news, edited, deleted = reply
        self.deleted_crawls.update(map(bytes.decode, deleted))
        if has_news:
            self._ring_news()
        if edited:
            return self.commit(list(self._after_edits([changes[i] for i in edited])), then_peek=then_peek)
        if len(peeked) == 1:
            self._refill(peeked[0], then_peek if self._state.memory.reading.is_tight else None)
            return self.peek(then_peek)
        self._unconfirmed = None
        return self._shown(peeked)

    def check_may_start(
        self, crawl_id: str, booked: float, patience: float, gives_way: bool
    ) -> tuple[float, float | Denial]:
        """Return when (monotonic) lease and block were checked, and how long to wait or why not to go on."""
        asked_at, clock = time.monotonic(), self._database.clock
        now, wait = self._run(
            _CHECK_MAY_START,
            crawl=crawl_id,
            booked=milliseconds(booked),
            patience=milliseconds(patience),
            gives_way=gives_way,
        )
        if wait == _LEASE_LOST:
            raise LeaseLost
        clock.observe(now, asked_at)
        return clock.to_monotonic(now), Denial(wait.decode()) if isinstance(wait, bytes) else wait / 1000

    def note_sending(self, queued: Queued, is_sending: bool) -> None:
        """Record that the request is being sent, so that no other turn repeats it if this one dies uncommitted."""
        reply = self._run(_NOTE_SENDING, crawl=queued.crawl_id, id=queued.id, is_sending=is_sending)
        if reply != b"noted":
            raise LeaseLost if reply == _LEASE_LOST else CrawlDeleted
        queued.may_have_arrived = is_sending
        self._database.await_replicas()

    def renewal(self) -> Call:
        return self._call(_RENEW, duration=self._duration)

    def give_up(self, verdict: Verdict) -> None:
        """End all of the host's waiting URLs."""
        self._drain(OUTCOME_CODES[verdict.outcome], encode(verdict))

    def expire_closed(self) -> None:
        """End the host's URLs in closed crawls. No request may be in flight."""
        self._drain(code=None, verdict=None)

    def wait_in_line(self, seconds: float) -> None:
        """After the release, the host sleeps until its group calls it, or for this long."""
        self._in_line_for = milliseconds(seconds)

    def release(self, wait: float, notes: bytes, along_with: Sequence[Call] = ()) -> bool:
        """Return whether the host needs a wake-up."""
        release = self._call(_RELEASE, wait=milliseconds(wait), notes=notes, in_line_for=self._in_line_for)
        return bool(self._database.run_many([*along_with, release])[-1]) and not self._in_line_for

    def _after_edits(self, changes: Sequence[Disposition]) -> Iterator[Disposition]:
        for change in changes:
            if is_waiting(stored := self._state.frontier.stored_value(change.queued.crawl_id, change.queued.entry)):
                yield _after_edit(change, stored)

    def _drain(self, code: str | None, verdict: bytes | None) -> None:
        while (reply := self._run(_DRAIN_HOST, code=code, verdict=verdict, limit=_DRAINED_AT_ONCE))[0]:
            self._ring_news()
            self._state.memory.note_growth(_DRAINED_AT_ONCE)
            for block in reply[1:]:
                self._refill(block, most=None)

    def _refill(self, block: Sequence[Any], most: int | None) -> None:
        try:
            self._state.overflow.refill(block, most)
        except StorageError as error:
            raise LocalTrouble(f"a queue cannot be read from its file: {error}") from error

    def _call(self, operation: Script, **arguments: Any) -> Call:
        return operation(self._prefix, host=self.host, token=self.token, **arguments)

    def _run(self, operation: Script, **arguments: Any) -> Any:
        return self._database.run(self._call(operation, **arguments))

    def _ring_news(self) -> None:
        Bell(self._database, HAS_NEWS).ring([self._database.partition_of(self.host)])

    def _shown(self, peeked: Any) -> list[Queued]:
        """Read what `peek` in shared/peek.lua returns."""
        self.has_closed_crawl |= peeked == b"closed"
        if len(peeked) <= 1 or self.has_closed_crawl:
            return []
        lane, revision, ids, entries, marks, awaited, sent, open_at, is_first = peeked
        lane, revision = lane.decode(), int(revision)
        crawl_id = lane.partition("/")[0]
        self.seen_open = (min(self._database.clock.to_monotonic(open_at), time.monotonic()), crawl_id)
        return [
            Queued(
                id,
                entry_in(stored),
                stored,
                lane,
                crawl_id,
                revision,
                mark == ord("1"),
                bool(has_ticket),
                bool(was_sent),
                not is_first,
            )
            for id, stored, mark, has_ticket, was_sent in zip_longest(ids, entries, marks, awaited, sent)
        ]


class GroupLease:
    """A second lease, on all the hosts of one domain or one address."""

    def __init__(self, database: Database, group: str, lease: Lease, duration: float, gap: float) -> None:
        self.partition = database.partition_of(group)  # after the release, its sweep calls the next host in line
        self._database, self._prefix, self._group, self._lease = database, database.prefix_of(group), group, lease
        self._take = partial(
            _GROUP_LEASE,
            self._prefix,
            group=group,
            host=lease.host,
            token=lease.token,
            duration=milliseconds(duration),
            gap=milliseconds(gap),
        )
        self._opens_at = 0.0

    def acquire(self) -> float | None:
        """Return the seconds before the first start, or None if the host now waits in line."""
        answer, number = self._database.run(self._take(is_renewal=False))
        if answer == b"in line":
            self._lease.wait_in_line(max(_SHORTEST_SLEEP_IN_LINE, number * _SLEEP_PER_HOST_IN_LINE))
            return None
        self._opens_at = time.monotonic() + number / 1000
        return float(number / 1000)

    def renewal(self) -> Call:
        return self._take(is_renewal=True)

    def release(self, wait: float) -> Call:
        wait = max(wait, self._opens_at - time.monotonic())
        return _GROUP_RELEASE(self._prefix, group=self._group, token=self._lease.token, wait=milliseconds(wait))
