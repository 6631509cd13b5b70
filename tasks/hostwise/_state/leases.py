"""The right to fetch from a host, and everything that a turn does in Redis under it."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain
from typing import Any, Literal, NamedTuple

from hostwise._model.records import OUTCOME_CODES, Entry, Mark, Outcome, Role, Verdict, decode_entry, encode
from hostwise._state.scripts import pairs, script
from hostwise._web.urls import host_of
from hostwise_backoff._inner import Argument, Call, Database, decode_gate, milliseconds

_ACQUIRE = script("acquire")
_CLEAR = script("clear")
_COMMIT = script("commit")
_RENEW = script("renew")
_RELEASE = script("release")
_GIVE_UP = script("give_up")
_EXPIRE_OWN = script("expire_own")
_GROUP_LEASE = script("group_lease")
_GROUP_RELEASE = script("group_release")

# The most pages of one host that a crash can make us fetch twice.
MOST_UNCOMMITTED = 8


class LeaseLost(Exception):
    """The lease expired, and the host may have another worker by now."""


class Denial(IntEnum):
    BLOCKED = -2
    CRAWL_STOPPED = -3


@dataclass(slots=True)
class Queued:
    """A URL at the head of its host's queue."""

    id: bytes
    entry: Entry
    lane: str
    crawl_id: str
    revision: int
    mark: str  # D dead, Q quarantined, - neither
    was_requested: bool = False


class Change(NamedTuple):
    """What becomes of a queued URL at the next commit."""

    queued: Queued
    outcome: Outcome | None  # None: it stays queued
    arguments: tuple[str, Argument, bytes, bytes]  # action, value, payload and mark, for commit.lua

    def for_script(self) -> tuple[Argument, ...]:
        return (self.queued.lane, self.queued.id, *self.arguments)


ALIVE = b"A"


def dead(mark: Mark) -> bytes:
    return b"D" + encode(mark)


def exhausted(seconds: float) -> bytes:
    return b"X%d" % milliseconds(seconds)


def end(queued: Queued, verdict: Verdict, mark: bytes = b"") -> Change:
    is_for_handlers = verdict.outcome == "fetched" and queued.entry.role not in (Role.CHECKED, Role.SITEMAP)
    action = "handle" if is_for_handlers else "end"
    return Change(queued, verdict.outcome, (action, OUTCOME_CODES[verdict.outcome], encode(verdict), mark))


def defer(queued: Queued, entry: Entry, seconds: float) -> Change:
    return Change(queued, None, ("later", milliseconds(seconds), encode(entry), b""))


def move_to_back(queued: Queued, entry: Entry) -> Change:
    return Change(queued, None, ("back", "", encode(entry), b""))


def is_any_lost(renewal_replies: Sequence[object]) -> bool:
    """A host's renewal answers nil, and a group's {0, 0}."""
    return None in renewal_replies or [0, 0] in renewal_replies


def end_without_lease(database: Database, crawl_id: str, entry: Entry, verdict: Verdict) -> None:
    """For an operator who skips the URL that halted a crawl."""
    host = host_of(entry.url)
    queued = Queued(entry.id, entry, f"{crawl_id}/{entry.priority}", crawl_id, 0, "-")
    database.run(_COMMIT(database.prefix_of(host), host, "", "", 0, *end(queued, verdict).for_script()))


class Lease:
    """Every script checks the token, so a worker that was frozen past its lease changes nothing."""

    def __init__(self, database: Database, host: str, token: str, duration: float, reply: list[Any]) -> None:
        self._database, self._prefix, self._duration = database, database.prefix_of(host), milliseconds(duration)
        self.host, self.token = host, token
        self.gate = decode_gate(reply[0])
        self.has_closed_crawl = False
        self.notes: bytes = reply[1] or b""
        self.suspect: bytes | None = reply[2]
        self.sites: dict[bytes, bytes] = pairs(reply[3])
        # When (monotonic) the last URLs were shown with the lease held and the gate open, and their crawl.
        self.seen_open = (float("-inf"), "")
        self.first_urls = self._shown(reply[4])

    @classmethod
    def acquire(
        cls, database: Database, host: str, generation: int, duration: float
    ) -> "Lease | Literal['stale', 'not due']":
        token = secrets.token_hex(8)
        reply = database.run(_ACQUIRE(database.prefix_of(host), host, generation, token, milliseconds(duration)))
        if isinstance(reply, bytes):
            return "stale" if reply == b"stale" else "not due"
        return cls(database, host, token, duration, reply)

    def commit(self, changes: Sequence[Change], handlers: str, *, then_peek: int) -> list[Queued]:
        """Record the changes and return the next URLs."""
        if not (changes or then_peek):
            return []
        flat = chain.from_iterable(map(Change.for_script, changes))
        reply = self._database.run(_COMMIT(self._prefix, self.host, self.token, handlers, then_peek, *flat))
        if reply is None:
            raise LeaseLost
        return self._shown(reply)

    def clear(self, crawl_id: str, booked: float, patience: float) -> tuple[float, float | Denial]:
        """Return when (monotonic) lease and block were checked, and how long to wait or why not to go on."""
        asked_at, times = time.monotonic(), (milliseconds(booked), milliseconds(patience))
        now, wait = self._database.run(_CLEAR(self._prefix, self.host, self.token, crawl_id, *times))
        if wait == -1:
            raise LeaseLost
        clock = self._database.clock
        clock.observe(now, asked_at)
        return clock.to_monotonic(now), Denial(wait) if wait < 0 else wait / 1000

    def renewal(self) -> Call:
        return _RENEW(self._prefix, self.host, self.token, self._duration)

    def give_up(self, verdict: Verdict) -> None:
        """End all of the host's waiting URLs."""
        call = _GIVE_UP(self._prefix, self.host, self.token, OUTCOME_CODES[verdict.outcome], encode(verdict), 500)
        while self._database.run(call):
            pass

    def expire_closed(self) -> None:
        """End the host's URLs in closed crawls. No request may be in flight."""
        while self._database.run(_EXPIRE_OWN(self._prefix, self.host, self.token, 500)):
            pass

    def release(self, wait: float, notes: bytes, along_with: Sequence[Call] = ()) -> bool:
        """Return whether the host needs a wake-up."""
        release = _RELEASE(self._prefix, self.host, self.token, milliseconds(wait), notes)
        return bool(self._database.run_many([*along_with, release])[-1])

    def _shown(self, peeked: Any) -> list[Queued]:
        """Read what `peek` in shared/peek.lua returns."""
        self.has_closed_crawl |= peeked == b"closed"
        if not peeked or self.has_closed_crawl:
            return []
        lane, revision, ids, entries, marks, open_at = peeked
        lane, revision = lane.decode(), int(revision)
        crawl_id = lane.partition("/")[0]
        self.seen_open = (min(self._database.clock.to_monotonic(open_at), time.monotonic()), crawl_id)
        return [
            Queued(id, decode_entry(entry[1:]), lane, crawl_id, revision, mark)
            for id, entry, mark in zip(ids, entries, marks.decode(), strict=True)
        ]


class GroupLease:
    """A second lease, on all the hosts of one domain or one address."""

    def __init__(self, database: Database, group: str, token: str, duration: float, gap: float) -> None:
        self._database, self._prefix = database, database.prefix_of(group)
        self._group, self._token, self._times = group, token, (milliseconds(duration), milliseconds(gap))
        self._opens_at = 0.0

    def acquire(self) -> tuple[bool, int]:
        """Return True and the milliseconds before the first start, or False and the number of hosts in line."""
        taken, number = self._database.run(_GROUP_LEASE(self._prefix, self._group, self._token, *self._times, 0))
        self._opens_at = time.monotonic() + number / 1000
        return bool(taken), number

    def renewal(self) -> Call:
        return _GROUP_LEASE(self._prefix, self._group, self._token, *self._times, 1)

    def release(self, wait: float) -> Call:
        wait = max(wait, self._opens_at - time.monotonic())
        return _GROUP_RELEASE(self._prefix, self._group, self._token, milliseconds(wait))
