"""Watched URLs, and when each is looked at next."""

import random
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import milliseconds
from hostwise._core.state.scripts import script
from hostwise._model.records import Keyed, Ref, encode
from hostwise._web.urls import host_of

_TAKE = script("take_visits")
_COUNT_DUE = script("count_due_watches")
_SAVE = script("save_watches")

# Each wait is this much longer or shorter at most, so that URLs which were fetched together drift apart.
_SPREAD = 0.15
_MOST_TAKEN = 500
_RETRY_AFTER_MS = 30_000


class Watch(msgspec.Struct, array_like=True, frozen=True):
    """Durations are in seconds."""

    shortest: float
    longest: float
    stretch: float = 1.0  # the next wait's share of the interval
    seen_at: float = 0.0  # the last visit that `rate` has taken in
    rate: tuple[float, float] | None = None  # a `ChangeRate`
    source: Ref | None = None  # it is watched only because this URL is, and lists it as a sitemap
    is_redirect: bool = False  # set only by earlier formats, for a redirect's target; such a watch is dropped
    last_change: int = 0  # the number of the last change that `rate` has taken in

    def respread(self) -> "Watch":
        return msgspec.structs.replace(self, stretch=1 + random.uniform(-_SPREAD, _SPREAD))


class Due(NamedTuple):
    id: bytes
    stored: bytes
    last_change: int
    landing: bytes | None

    @property
    def watch(self) -> Watch:
        return _unpacked(self.stored)


class Edit(NamedTuple):
    id: bytes
    stored: bytes | None  # as it was read: packing it again could add fields that are newer than it
    new: Watch | None
    due: float | None = None


_decode = msgspec.msgpack.Decoder(Watch).decode


class Watches:
    def __init__(self, database: Database) -> None:
        self._database, self._redis = database, database.redis

    def read(self, crawl_id: str, requests: Sequence[Keyed]) -> list[Watch | None]:
        return [_unpacked(stored) if stored else None for stored in self._stored(crawl_id, requests)]

    def update(self, crawl_id: str, requests: Sequence[Keyed], change: Callable[[Watch | None], Watch | None]) -> int:
        """Replace each request's watch, or its lack of one, and have it looked at soon. Return how many changed."""
        left, changed = {request.id: request for request in requests}, 0
        while left:
            edits: dict[int, list[Edit]] = {}
            for request, stored in zip(left.values(), self._stored(crawl_id, left.values()), strict=True):
                old = _unpacked(stored) if stored else None
                if (new := change(old)) != old:
                    partition = self._database.partition_of(host_of(request.url))
                    edits.setdefault(partition, []).append(Edit(request.id, stored, new, due=0.0))
            missed = [id for partition, own in edits.items() for id in self.save(crawl_id, partition, own)]
            changed += sum(map(len, edits.values())) - len(missed)
            left = {id: left[id] for id in missed}
        return changed

    def inherit(self, crawl_id: str, request: Keyed, source: Ref) -> None:
        """Watch a request as often as its source, unless it is watched already."""
        if parent := self.read(crawl_id, [source])[0]:
            new = Watch(parent.shortest, parent.longest, source=source).respread()
            self.update(crawl_id, [request], lambda old: old or new)

    def last_change(self, crawl_id: str, request: Keyed) -> int:
        stored = self._redis.hget(f"{self._database.prefix_of(host_of(request.url))}last_change:{crawl_id}", request.id)
        return int(stored.split(b":")[1]) if stored else 0

    def has_landing(self, crawl_id: str, request: Keyed) -> bool:
        return bool(
            self._redis.hexists(f"{self._database.prefix_of(host_of(request.url))}landings:{crawl_id}", request.id)
        )

    def take_due(self, partitions: Sequence[int], crawl_id: str | None) -> list[tuple[int, str, list[Due]]]:
        """From each partition, some of one crawl's. They come again unless they are queued or put off."""
        prefixes = self._database.prefixes
        calls = [
            _TAKE(prefixes[p], only_crawl=crawl_id, limit=_MOST_TAKEN, patience=_RETRY_AFTER_MS) for p in partitions
        ]
        return [
            (partition, reply[0].decode(), [Due(*one) for one in reply[1]])
            for partition, reply in zip(partitions, self._database.run_many(calls), strict=True)
            if reply
        ]

    def save(self, crawl_id: str, partition: int, edits: Sequence[Edit]) -> list[bytes]:
        """Return the ids of those whose old watch was not the stored one, which stays."""
        rows = [(id, stored, _packed(new), due and milliseconds(due)) for id, stored, new, due in edits]
        return list(self._database.run(_SAVE(self._database.prefixes[partition], crawl=crawl_id, edits=rows)))

    def crawls_due(self) -> int:
        """Counted once in each partition."""
        return sum(self._database.run_many([_COUNT_DUE(prefix) for prefix in self._database.prefixes]))

    def note_use(self, crawl_id: str) -> None:
        self._redis.hset(f"{self._database.meta}watching", crawl_id, 1)

    def is_in_use(self) -> bool:
        """Spares the workers of a deployment that watches nothing a look at each partition."""
        return bool(self._redis.exists(f"{self._database.meta}watching"))

    def _stored(self, crawl_id: str, requests: Iterable[Keyed]) -> list[bytes | None]:
        pipeline = self._redis.pipeline(transaction=False)
        for request in requests:
            pipeline.hget(f"{self._database.prefix_of(host_of(request.url))}watches:{crawl_id}", request.id)
        return list(pipeline.execute())


def _packed(watch: Watch | None) -> bytes | None:
    """The commit plans the next look after the shortest wait. Whether a longer one is due is worked out then."""
    return None if watch is None else b"%d:" % milliseconds(watch.shortest * watch.stretch) + encode(watch)


def _unpacked(stored: bytes) -> Watch:
    return _decode(stored.partition(b":")[2])
