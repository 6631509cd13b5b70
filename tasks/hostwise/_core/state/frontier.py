"""The URLs that wait: getting them in, ending them in bulk, and finding out when they are due."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import chain, compress, islice
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec

from _hostwise_redis.scripts import Argument, milliseconds
from hostwise._core.state.bells import HAS_NEWS, Bell
from hostwise._core.state.rows import OVERFLOWED, SET_ASIDE, TICKET_BOOST, entry_in, first_half, is_waiting, lane_in
from hostwise._core.state.scripts import script
from hostwise._errors import HostwiseError, StorageError
from hostwise._model.records import (
    OUTCOME_CODES,
    Entry,
    Keyed,
    Verdict,
    digest_of_headers,
    encode,
    url_id,
)
from hostwise._web.urls import host_of

if TYPE_CHECKING:
    from hostwise._core.state.state import State

_READ_SEEN = script("read_seen")
_ADMIT = script("admit")
_EDIT = script("edit")
_REVISE = script("revise")
_SET_ASIDE = script("set_aside")
_EXPIRE = script("expire")
_RESCHEDULE = script("reschedule")
_EARLIEST_WORK = script("earliest_work")

# Lua's `unpack` takes 8,000 values, and a long script would hold up every other client.
BATCH = 2000
_EDITED_AT_ONCE = 200
_MOST_LOOKED_AT = 100_000  # for a request's place in its queue

# "page" offers a link or a redirect, and "again" queues a finished URL anew.
OfferedBy = Literal["caller", "peer", "page", "again"]
_Request = TypeVar("_Request", bound=Keyed)
DELETED = Verdict("expired", "the crawl was deleted")
_DELETED = encode(DELETED)


class Ruling(Enum):
    """What admit.lua and spend_budget.lua say of a URL. A letter each keeps the reply for a page's links short."""

    ACCEPTED = "A"
    DUPLICATE = "="
    PROMOTABLE = "P"  # a duplicate that waits with a lower priority
    MARKED = "M"  # as dead, in quarantine or exhausted, which may or may not bind this request
    TOO_MANY_VARIANTS = "V"
    CLOSED = "E"
    OVER_BUDGET = "C"
    OVER_HOST_BUDGET = "H"


_RULINGS = {ord(ruling.value): ruling for ruling in Ruling}
_ACCEPTED = ord(Ruling.ACCEPTED.value)


class CrawlDeleted(HostwiseError):
    def __init__(self) -> None:
        super().__init__("the crawl has been deleted")


@dataclass(frozen=True, slots=True)
class Place:
    not_before: float | None
    ahead: int | None


class Frontier:
    def __init__(self, state: State) -> None:
        self._state, self._database, self._news_bell = state, state.database, Bell(state.database, HAS_NEWS)

    def admit(
        self,
        crawl_id: str,
        entries: Sequence[Entry],
        offered_by: OfferedBy,
        *,
        ignores_marks: bool = False,
        ignores_dead: bool = False,
        most_variants: int = 0,
        to_front: bool = False,
        is_awaited: bool = False,
        is_dry_run: bool = False,
        call_id: str | None = None,
        refresh_began: float | None = None,
    ) -> tuple[list[tuple[Entry, Ruling]], set[int]]:
        """Offer at most BATCH entries. Return those not accepted, and the partitions that need a sweep.

        If the same entries come again with the same `call_id`, they get the same rulings.
        """
        if offered_by != "page" and not is_dry_run:
            self._state.before_work(crawl_id)
        lanes: dict[tuple[str, int], list[Entry]] = {}
        for entry in entries:
            lanes.setdefault((host_of(entry.url), entry.priority + is_awaited * TICKET_BOOST), []).append(entry)

        by_partition: dict[int, tuple[list[Entry], list[tuple[Argument, ...]]]] = {}
        for (host, priority), lane in lanes.items():
            offered, offers = by_partition.setdefault(self._database.partition_of(host), ([], []))
            offered += lane
            for entry in lane:
                path = url_id(entry.url.partition("?")[0]) if most_variants and "?" in entry.url else b""
                not_before = milliseconds(entry.not_before) if entry.not_before else b""
                offers.append((host, priority, entry.id, _stored(entry), path, not_before, _headers(entry)))

        admit = partial(
            _ADMIT,
            crawl=crawl_id,
            offered_by=offered_by,
            call_id=call_id,
            is_dry_run=is_dry_run,
            ignores_marks=ignores_marks,
            ignores_dead=ignores_dead,
            to_front=to_front,
            most_variants=most_variants,
            refresh=refresh_began and milliseconds(refresh_began),
        )
        prefixes = self._database.prefixes
        replies = self._database.run_many([admit(prefixes[p], offers=own[1]) for p, own in by_partition.items()])
        if b"deleted" in replies:
            raise CrawlDeleted
        declined: list[tuple[Entry, Ruling]] = []
        for (offered, _), (letters, _, _) in zip(by_partition.values(), replies, strict=True):
            rulings = zip(offered, letters, strict=True)
            declined += [(entry, _RULINGS[letter]) for entry, letter in rulings if letter != _ACCEPTED]
        self._news_bell.ring(list(compress(by_partition, (has_news for _, _, has_news in replies))))
        self._state.memory.note_growth(0 if is_dry_run else len(entries) - len(declined))
        return declined, set(compress(by_partition, (needs_wakeup for _, needs_wakeup, _ in replies)))

    def edit(
        self,
        crawl_id: str,
        requests: Sequence[_Request],
        change: Callable[[_Request, Entry], Entry | None],
        *,
        is_awaited: bool = False,
    ) -> list[_Request]:
        """The one way to change requests that wait, or are being fetched. Return those that do not wait.

        `change` gets a request and its stored entry, and returns the new entry or None.
        """
        others, left = [], list(requests)
        while left:
            some, left = left[:_EDITED_AT_ONCE], left[_EDITED_AT_ONCE:]
            tried, calls = [], []
            for request, seen in zip(some, self.known(crawl_id, some), strict=True):
                if not is_waiting(seen):
                    others.append(request)
                elif entry := change(request, entry_in(seen)):
                    place = {"crawl": crawl_id, "host": host_of(request.url), "id": request.id, "seen": seen}
                    calls.append(
                        _EDIT(
                            self._prefix(request.url),
                            **place,
                            priority=entry.priority,
                            is_awaited=is_awaited,
                            half=_stored(entry),
                        )
                    )
                    tried.append(request)
            replies = self._database.run_many(calls)
            left += [request for request, is_done in zip(tried, replies, strict=True) if not is_done]
        return others

    def revise(self, crawl_id: str, entry: Entry, verdict: Verdict, *, seen: bytes, stages: Sequence[str]) -> bool:
        """Give a finished request's row a new entry. Return False if the row has changed since it was `seen`."""
        row = _stored(entry) + encode(verdict)
        call = _REVISE(
            self._prefix(entry.url), crawl=crawl_id, id=entry.id, seen=seen, row=row, stages=",".join(stages)
        )
        return bool(self._database.run(call))

    def set_aside(self, crawl_id: str, refusals: Sequence[tuple[Entry, Verdict]]) -> None:
        calls = [
            _SET_ASIDE(
                self._prefix(entry.url),
                crawl=crawl_id,
                id=entry.id,
                row=_stored(entry) + encode(verdict),
                headers=_headers(entry),
                code=OUTCOME_CODES[verdict.outcome],
            )
            for entry, verdict in refusals
        ]
        self._database.run_many(calls)
        self._state.memory.note_growth(len(calls))

    def expire(self, crawl_id: str) -> None:
        """End the waiting URLs of a closed crawl, but for hosts in mid-turn. Drop all those of a deleted one."""
        calls = [_EXPIRE(p, crawl=crawl_id, limit=500, deleted_verdict=_DELETED) for p in self._database.prefixes]
        is_moving = True
        while is_moving:
            done, blocks = zip(*self._database.run_many(calls), strict=True)
            self._news_bell.ring(list(compress(range(len(done)), done)))
            self._state.memory.note_growth(sum(done))
            is_moving = any(done)
            with suppress(StorageError):  # a worker will do it, if only this machine cannot read the file
                for block in chain.from_iterable(blocks):
                    self._state.overflow.refill(block)
                    is_moving = True

    def reschedule_host(self, host: str) -> None:
        self._database.run(_RESCHEDULE(self._database.prefix_of(host), crawl=None, hosts=[host]))

    def reschedule_crawl(self, crawl_id: str) -> None:
        """Needed whenever a crawl may run again."""
        for prefix in self._database.prefixes:
            hosts = self._database.redis.sscan_iter(f"{prefix}hosts:{crawl_id}", count=500)
            while page := list(islice(hosts, 500)):
                self._database.run(_RESCHEDULE(prefix, crawl=crawl_id, hosts=page))

    def earliest_work(self, crawl_id: str, near_enough: float) -> tuple[float, str] | None:
        """Seconds until the crawl's next URL is due, and its host. Stops looking at one that is near enough."""
        earliest: tuple[float, str] | None = None
        cursors: dict[str, Any] = dict.fromkeys(self._database.prefixes, b"0")
        while cursors and (earliest is None or earliest[0] > near_enough):
            pages = self._database.run_many([_EARLIEST_WORK(p, crawl=crawl_id, cursor=c) for p, c in cursors.items()])
            found = [(page[1] / 1000, page[2].decode()) for page in pages if len(page) > 1]
            earliest = min([*found, earliest] if earliest else found, default=None)
            cursors = {prefix: page[0] for prefix, page in zip(cursors, pages, strict=True) if page[0] != b"0"}
        return earliest

    def has_queued(self, crawl_id: str, entries: Sequence[Entry]) -> list[bool]:
        """For each entry, whether its URL waits or has finished in the crawl."""
        return [bool(stored) and not stored.startswith(SET_ASIDE) for stored in self._values_of(crawl_id, entries)]

    def crawls_with(self, crawl_ids: Sequence[str], request: Keyed) -> list[bool]:
        """For each crawl, whether the request waits or has a result there."""
        calls = [_READ_SEEN(self._prefix(request.url), crawl=crawl_id, ids=[request.id]) for crawl_id in crawl_ids]
        return [stored is not None for [stored] in self._database.run_many(calls)]

    def waiting_entry(self, crawl_id: str, request: Keyed) -> Entry | None:
        stored = self.stored_value(crawl_id, request)
        return entry_in(stored) if is_waiting(stored) else None

    def stored_value(self, crawl_id: str, request: Keyed) -> bytes:
        return self.known(crawl_id, [request])[0]

    def locate(self, crawl_id: str, entry: Entry) -> Place:
        if not is_waiting(stored := self.stored_value(crawl_id, entry)):
            return Place(not_before=None, ahead=None)
        redis, prefix, host = self._database.redis, self._prefix(entry.url), host_of(entry.url)
        lane, ahead = f"{lane_in(crawl_id, stored)}:{host}", None
        if not redis.exists(f"{prefix}overflow:{crawl_id}"):
            ahead = redis.lpos(f"{prefix}ready:{lane}", entry.id, maxlen=_MOST_LOOKED_AT)
        else:
            with suppress(StorageError):
                items = redis.lrange(f"{prefix}ready:{lane}", 0, _MOST_LOOKED_AT)
                ahead = self._state.overflow.ahead_of(crawl_id, host, entry.id, stored, items)
        not_before = redis.zscore(f"{prefix}later:{lane}", entry.id)
        return Place(not_before and not_before / 1000, ahead)

    def headers_of(self, crawl_id: str, request: Keyed) -> dict[str, str]:
        stored = self._database.redis.hget(f"{self._prefix(request.url)}headers:{crawl_id}", request.id)
        return msgspec.msgpack.decode(stored, type=dict[str, str]) if stored else {}

    def restore_ids(self, crawl_id: str, entries: Iterable[Entry]) -> None:
        """Give each entry its migrated id, which leaves its headers out, if the crawl has the request under that id."""
        for entry in entries:
            if entry.headers and entry.headers_digest:
                plain = msgspec.structs.replace(entry, headers_digest=None)
                if digest_of_headers(self.headers_of(crawl_id, plain)) == entry.headers_digest:
                    entry.headers_digest = None

    def _prefix(self, url: str) -> str:
        return self._database.prefix_of(host_of(url))

    def known(self, crawl_id: str, requests: Sequence[Keyed]) -> list[bytes]:
        """Their values in the seen set. A waiting request's value includes its entry, which may be read from a file."""
        values = zip(requests, self._values_of(crawl_id, requests), strict=True)
        return [self._with_entry(crawl_id, *pair) if pair[1].startswith(OVERFLOWED) else pair[1] for pair in values]

    def values(self, crawl_id: str, partition: int, ids: Sequence[bytes]) -> list[bytes]:
        """As they are stored, and empty for a request that the crawl does not know."""
        prefix = self._database.prefixes[partition]
        calls = [_READ_SEEN(prefix, crawl=crawl_id, ids=ids[at : at + BATCH]) for at in range(0, len(ids), BATCH)]
        return [stored or b"" for some in self._database.run_many(calls) for stored in some]

    def _values_of(self, crawl_id: str, requests: Sequence[Keyed]) -> list[bytes]:
        ids, found = defaultdict[int, list[bytes]](list), dict[bytes, bytes]()
        for request in requests:
            ids[self._database.partition_of(host_of(request.url))].append(request.id)
        for partition, own in ids.items():
            found.update(zip(own, self.values(crawl_id, partition, own), strict=True))
        return [found[request.id] for request in requests]

    def _with_entry(self, crawl_id: str, request: Keyed, stored: bytes) -> bytes:
        """Append an overflowed request's entry to its value. If the file cannot be read here, use `request` instead."""
        try:
            half = self._state.overflow.half_of(crawl_id, host_of(request.url), request.id, stored)
        except StorageError:
            half = None
        if not half and (now := self._values_of(crawl_id, [request])[0]) != stored:
            return self._with_entry(crawl_id, request, now) if now.startswith(OVERFLOWED) else now
        entry = request if isinstance(request, Entry) else Entry(request.url, given_id=request.id)
        return stored + (half or _stored(entry))


def _stored(entry: Entry) -> bytes:
    return first_half(msgspec.structs.replace(entry, headers={}) if entry.headers else entry)


def _headers(entry: Entry) -> bytes:
    """As `keep_headers` in shared/ledger.lua takes them."""
    return b"" if entry.headers is None else encode(entry.headers) if entry.headers else b"="
