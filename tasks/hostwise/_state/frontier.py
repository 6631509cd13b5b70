"""The URLs that wait: getting them in, ending them in bulk, and finding out when they are due."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import msgspec

from hostwise._errors import HostwiseError
from hostwise._model.records import OUTCOME_CODES, Entry, Keyed, Verdict, decode_entry, encode, url_id
from hostwise._state.scripts import script
from hostwise._web.urls import host_of
from hostwise_backoff._inner import Argument, Call, Database

_ADMIT = script("admit")
_SET_ASIDE = script("set_aside")
_EXPIRE = script("expire")
_RESCHEDULE = script("reschedule")
_EARLIEST_WORK = script("earliest_work")
_LOCATE = script("locate")

# Lua's `unpack` takes 8,000 values, and a long script would hold up every other client.
BATCH = 2000

Sender = Literal["caller", "peer", "page", "again", "once more"]
DEAD_REASON = "known to be dead; --recheck probes it again"
QUARANTINED_REASON = "in quarantine"
_ASIDE = (encode(Verdict("dead", DEAD_REASON)), encode(Verdict("quarantined", QUARANTINED_REASON)))


class CrawlDeleted(HostwiseError):
    def __init__(self) -> None:
        super().__init__("the crawl has been deleted")


@dataclass(frozen=True, slots=True)
class Place:
    not_before: float | None
    ahead: int | None


class Frontier:
    def __init__(self, database: Database) -> None:
        self._database = database

    def admit(
        self,
        crawl_id: str,
        entries: Sequence[Entry],
        sender: Sender,
        *,
        recheck: bool = False,
        most_variants: int = 0,
        to_front: bool = False,
    ) -> tuple[list[tuple[Entry, str]], set[int]]:
        """Offer at most BATCH entries.

        Return those not accepted, each with its letter from admit.lua, and the partitions that need a sweep.
        """
        self._keep_headers(crawl_id, entries)
        lanes: dict[tuple[str, int], list[Entry]] = {}
        for entry in entries:
            lanes.setdefault((host_of(entry.url), entry.priority), []).append(entry)

        offers: dict[int, tuple[list[Entry], list[Argument]]] = {}
        for (host, priority), lane in lanes.items():
            offered, arguments = offers.setdefault(self._database.partition_of(host), ([], []))
            offered += lane
            arguments += (host, priority, len(lane))
            for entry in lane:
                url = entry.url
                path = url_id(url.partition("?")[0]) if most_variants and "?" in url else b""
                arguments += (entry.id, _stored(entry), path)

        head = (crawl_id, sender, int(recheck), most_variants, *_ASIDE, int(to_front))
        prefixes = self._database.prefixes
        replies = self._database.run_many([_ADMIT(prefixes[p], *head, *offer[1]) for p, offer in offers.items()])
        declined, woken = [], set()
        for (partition, (offered, _)), reply in zip(offers.items(), replies, strict=True):
            if reply is None:
                raise CrawlDeleted
            declined += [pair for pair in zip(offered, reply[0].decode(), strict=True) if pair[1] != "A"]
            if reply[1]:
                woken.add(partition)
        return declined, woken

    def set_aside(self, crawl_id: str, refusals: Sequence[tuple[Entry, Verdict]]) -> None:
        self._keep_headers(crawl_id, (entry for entry, _ in refusals))
        calls = []
        for entry, verdict in refusals:
            result = (_stored(entry), OUTCOME_CODES[verdict.outcome], encode(verdict))
            calls.append(_SET_ASIDE(self._prefix(entry.url), crawl_id, entry.id, *result))
        self._database.run_many(calls)

    def expire(self, crawl_id: str) -> None:
        """End the waiting URLs of a closed crawl, but for hosts in mid-turn. Drop all those of a deleted one."""
        while any(self._database.run_many([_EXPIRE(prefix, crawl_id, 500) for prefix in self._database.prefixes])):
            pass

    def reschedule_host(self, host: str) -> None:
        self._database.run(_RESCHEDULE(self._database.prefix_of(host), host))

    def reschedule_crawl(self, crawl_id: str) -> None:
        for call in self._reschedule_calls(crawl_id):
            self._database.run(call)

    def earliest_work(self, crawl_id: str, near_enough: float) -> tuple[float, str] | None:
        """Seconds until the crawl's next URL is due, and its host. Stops looking at one that is near enough."""
        earliest: tuple[float, str] | None = None
        cursors: dict[str, Any] = dict.fromkeys(self._database.prefixes, b"0")
        while cursors and (earliest is None or earliest[0] > near_enough):
            pages = self._database.run_many([_EARLIEST_WORK(p, crawl_id, cursor) for p, cursor in cursors.items()])
            found = [(wait / 1000, host.decode()) for _, wait, host in pages if wait >= 0]
            earliest = min([*found, earliest] if earliest else found, default=None)
            cursors = {prefix: page[0] for prefix, page in zip(cursors, pages, strict=True) if page[0] != b"0"}
        return earliest

    def has_queued(self, crawl_id: str, entries: Sequence[Entry]) -> list[bool]:
        """For each entry, whether its URL waits or has finished in the crawl."""
        pipeline = self._database.redis.pipeline(transaction=False)
        for entry in entries:
            pipeline.hget(f"{self._prefix(entry.url)}urls:{crawl_id}", entry.id)
        return [bool(stored) and not stored.startswith(b"S") for stored in pipeline.execute()]

    def waiting_entry(self, crawl_id: str, host: str, id: bytes) -> Entry | None:
        stored = self._database.redis.hget(f"{self._database.prefix_of(host)}urls:{crawl_id}", id)
        return decode_entry(stored[1:]) if stored and stored.startswith(b"W") else None

    def locate(self, crawl_id: str, entry: Entry) -> Place:
        call = _LOCATE(self._prefix(entry.url), host_of(entry.url), f"{crawl_id}/{entry.priority}", entry.id)
        not_before, ahead = self._database.run(call)
        return Place(float(not_before) / 1000 if not_before else None, ahead)

    def headers_of(self, crawl_id: str, request: Keyed) -> dict[str, str]:
        stored = self._database.redis.hget(f"{self._prefix(request.url)}headers:{crawl_id}", request.id)
        return msgspec.msgpack.decode(stored, type=dict[str, str]) if stored else {}

    def _keep_headers(self, crawl_id: str, entries: Iterable[Entry]) -> None:
        if with_headers := [entry for entry in entries if entry.headers]:
            pipeline = self._database.redis.pipeline(transaction=False)
            for entry in with_headers:
                pipeline.hset(f"{self._prefix(entry.url)}headers:{crawl_id}", entry.id, encode(entry.headers))
            pipeline.execute()

    def _prefix(self, url: str) -> str:
        return self._database.prefix_of(host_of(url))

    def _reschedule_calls(self, crawl_id: str) -> Iterator[Call]:
        for prefix in self._database.prefixes:
            hosts = self._database.redis.sscan_iter(f"{prefix}hosts:{crawl_id}", count=500)
            while page := list(islice(hosts, 500)):
                yield _RESCHEDULE(prefix, *page)


def _stored(entry: Entry) -> bytes:
    return encode(msgspec.structs.replace(entry, headers={}) if entry.headers else entry)
