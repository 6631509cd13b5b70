"""The right to fetch from a host, and everything that a turn does in Redis under it."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from hostwise._core.state.bells import OUTBOX_HAS_NEWS, Bell
from hostwise._core.state.frontier import CrawlDeleted, lane_of
from hostwise._core.state.scripts import pairs, script
from hostwise._model.records import OUTCOME_CODES, Entry, Mark, Outcome, Verdict, decode_entry, encode, trimmed
from hostwise._web.urls import host_of
from hostwise_backoff._inner import Argument, Call, Database, Script, decode_gate, milliseconds

_ACQUIRE = script("acquire")
_TAKE_DUE = script("take_due")
_CHECK_MAY_START = script("check_may_start")
_COMMIT = script("commit")
_NOTE_SENDING = script("note_sending")
_RENEW = script("renew")
_RELEASE = script("release")
_GIVE_UP = script("give_up")
_EXPIRE_OWN = script("expire_own")
_GROUP_LEASE = script("group_lease")
_GROUP_RELEASE = script("group_release")

# The most pages of one host that a crash can make us fetch twice.
MOST_UNCOMMITTED = 8
# A host in line for its group looks again unasked only in case the line was lost, and the more rarely the longer it is.
_SHORTEST_SLEEP_IN_LINE, _SLEEP_PER_HOST_IN_LINE = 600.0, 1.0
_LEASE_LOST = b"lease lost"


class LeaseLost(Exception):
    """The lease expired, and the host may have another worker by now."""


class Denial(StrEnum):
    """Why a turn may start no request."""

    BLOCKED = "blocked"
    CRAWL_STOPPED = "crawl stopped"


@dataclass(slots=True)
class Queued:
    """A URL at the head of its host's queue."""

    id: bytes
    entry: Entry
    lane: str
    crawl_id: str
    revision: int
    has_mark: bool = False
    is_awaited: bool = False  # someone holds a ticket for it
    may_have_arrived: bool = False  # it is sent once, and has been
    was_requested: bool = False


class Disposition(NamedTuple):
    """What becomes of a queued URL at the next commit. The fields from `action` on are those of commit.lua."""

    queued: Queued
    outcome: Outcome | None  # None: it stays queued
    action: Literal["end", "later", "back"]
    record: bytes
    wait: int = 0
    mark: bytes = b""
    trimming: tuple[bytes, bytes] = (b"", b"")  # the entry's earlier copy, and what its result keeps of that
    stages: str = ""  # that get its result, with commas between

    def row(self) -> tuple[Argument, ...]:
        queued, code = self.queued, OUTCOME_CODES[self.outcome] if self.outcome else ""
        return (
            queued.lane,
            queued.id,
            self.action,
            self.record,
            code,
            self.stages,
            self.wait,
            self.mark,
            *self.trimming,
        )


# The marks that a commit can leave on a URL.
ALIVE, _DEAD, _EXHAUSTED = b"A", b"D", b"X"


def dead(mark: Mark) -> bytes:
    return _DEAD + encode(mark)


def exhausted(seconds: float) -> bytes:
    return _EXHAUSTED + b"%d" % milliseconds(seconds)


def end(queued: Queued, verdict: Verdict, mark: bytes = b"") -> Disposition:
    previous = queued.entry.previous
    trimming = (encode(previous), encode(trimmed(previous, verdict))) if previous else (b"", b"")
    return Disposition(queued, verdict.outcome, "end", encode(verdict), mark=mark, trimming=trimming)


def defer(queued: Queued, entry: Entry, seconds: float) -> Disposition:
    return Disposition(queued, None, "later", encode(entry), wait=milliseconds(seconds))


def move_to_back(queued: Queued, entry: Entry) -> Disposition:
    return Disposition(queued, None, "back", encode(entry))


def is_any_lost(renewal_replies: Sequence[object]) -> bool:
    return _LEASE_LOST in renewal_replies


def end_without_lease(database: Database, crawl_id: str, entry: Entry, verdict: Verdict) -> None:
    """For an operator who skips the URL that halted a crawl."""
    host, change = host_of(entry.url), end(Queued(entry.id, entry, lane_of(crawl_id, entry), crawl_id, 0), verdict)
    database.run(
        _COMMIT(database.prefix_of(host), host=host, token=None, commit_id="", wanted=0, changes=[change.row()])
    )


class Lease:
    """Every script checks the token, so a worker that was frozen past its lease changes nothing."""

    def __init__(self, database: Database, host: str, token: str, duration: float, reply: list[Any]) -> None:
        """`reply` is what `grant_lease` in shared/lease.lua returns."""
        self._database, self._prefix, self._duration = database, database.prefix_of(host), milliseconds(duration)
        self.host, self.token = host, token
        gate, notes, suspect, sites, first_urls = reply
        self.gate = decode_gate(gate)
        self.has_closed_crawl = False
        self.notes: bytes = notes or b""
        self.suspect: bytes | None = suspect
        self.sites: dict[bytes, bytes] = pairs(sites)
        # When (monotonic) the last URLs were shown with the lease held and the gate open, and their crawl.
        self.seen_open = (float("-inf"), "")
        self.first_urls = self._shown(first_urls)
        self._commits = 0
        self._unconfirmed: Sequence[Disposition] | None = None
        self._in_line_for: int | None = None

    @classmethod
    def acquire(
        cls, database: Database, host: str, generation: int, duration: float
    ) -> "Lease | Literal['stale', 'not due']":
        token, prefix = secrets.token_hex(8), database.prefix_of(host)
        call = _ACQUIRE(prefix, host=host, generation=generation, token=token, duration=milliseconds(duration))
        if isinstance(reply := database.run(call), bytes):
            return "stale" if reply == b"stale" else "not due"
        return cls(database, host, token, duration, reply)

    @classmethod
    def take_next_due(cls, database: Database, partition: int, duration: float) -> "Lease | None":
        """The lease of the host that has been due the longest without a wake-up."""
        token = secrets.token_hex(8)
        reply = database.run(_TAKE_DUE(database.prefixes[partition], token=token, duration=milliseconds(duration)))
        return cls(database, reply[0].decode(), token, duration, reply[1]) if reply else None

    def commit(self, changes: Sequence[Disposition], *, then_peek: int) -> list[Queued]:
        """Record the changes and return the next URLs. After an error, it is safe to try the same changes again."""
        if not (changes or then_peek):
            return []
        if changes != self._unconfirmed:
            self._commits, self._unconfirmed = self._commits + 1, changes
        rows = map(Disposition.row, changes)
        reply = self._run(_COMMIT, commit_id=f"{self.token}:{self._commits}", wanted=then_peek, changes=rows)
        if reply == _LEASE_LOST:
            raise LeaseLost
        peeked, has_posted = reply
        if has_posted:
            self._ring_outbox()
        self._unconfirmed = None
        return self._shown(peeked)

    def check_may_start(self, crawl_id: str, booked: float, patience: float) -> tuple[float, float | Denial]:
        """Return when (monotonic) lease and block were checked, and how long to wait or why not to go on."""
        asked_at, clock = time.monotonic(), self._database.clock
        now, wait = self._run(
            _CHECK_MAY_START, crawl=crawl_id, booked=milliseconds(booked), patience=milliseconds(patience)
        )
        if wait == _LEASE_LOST:
            raise LeaseLost
        clock.observe(now, asked_at)
        return clock.to_monotonic(now), Denial(wait.decode()) if isinstance(wait, bytes) else wait / 1000

    def note_sending(self, queued: Queued, is_sending: bool) -> None:
        """So that no other turn sends it again, should this one die before its commit."""
        reply = self._run(_NOTE_SENDING, crawl=queued.crawl_id, id=queued.id, is_sending=is_sending)
        if reply != b"noted":
            raise LeaseLost if reply == _LEASE_LOST else CrawlDeleted
        queued.may_have_arrived = is_sending
        self._database.await_replicas()

    def renewal(self) -> Call:
        return self._call(_RENEW, duration=self._duration)

    def give_up(self, verdict: Verdict) -> None:
        """End all of the host's waiting URLs."""
        while self._run(_GIVE_UP, code=OUTCOME_CODES[verdict.outcome], verdict=encode(verdict), limit=500):
            self._ring_outbox()

    def expire_closed(self) -> None:
        """End the host's URLs in closed crawls. No request may be in flight."""
        while self._run(_EXPIRE_OWN, limit=500):
            self._ring_outbox()

    def wait_in_line(self, seconds: float) -> None:
        """After the release, the host sleeps until its group calls it, or for this long."""
        self._in_line_for = milliseconds(seconds)

    def release(self, wait: float, notes: bytes, along_with: Sequence[Call] = ()) -> bool:
        """Return whether the host needs a wake-up."""
        release = self._call(_RELEASE, wait=milliseconds(wait), notes=notes, in_line_for=self._in_line_for)
        return bool(self._database.run_many([*along_with, release])[-1]) and not self._in_line_for

    def _call(self, operation: Script, **arguments: Any) -> Call:
        return operation(self._prefix, host=self.host, token=self.token, **arguments)

    def _run(self, operation: Script, **arguments: Any) -> Any:
        return self._database.run(self._call(operation, **arguments))

    def _ring_outbox(self) -> None:
        Bell(self._database, OUTBOX_HAS_NEWS).ring([self._database.partition_of(self.host)])

    def _shown(self, peeked: Any) -> list[Queued]:
        """Read what `peek` in shared/peek.lua returns."""
        self.has_closed_crawl |= peeked == b"closed"
        if not peeked or self.has_closed_crawl:
            return []
        lane, revision, ids, entries, marks, awaited, sent, open_at = peeked
        lane, revision = lane.decode(), int(revision)
        crawl_id = lane.partition("/")[0]
        self.seen_open = (min(self._database.clock.to_monotonic(open_at), time.monotonic()), crawl_id)
        return [
            Queued(
                id,
                decode_entry(entry[1:]),
                lane,
                crawl_id,
                revision,
                mark == ord("1"),
                bool(is_awaited),
                bool(was_sent),
            )
            for id, entry, mark, is_awaited, was_sent in zip_longest(ids, entries, marks, awaited, sent)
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
