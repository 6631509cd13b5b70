"""What must happen outside Redis because of a change in it. An item stays until whoever took it says that it is done.

Each partition's outbox holds news of URLs and crawls, and the deployment's holds callbacks.
"""

import json
from collections.abc import Sequence

import msgspec

from hostwise._model.records import Entry, Verdict
from hostwise._state.scripts import script
from hostwise_backoff._inner import Database, milliseconds

_TAKE = script("take_outbox")

MOST_TAKEN = 200
_RETRY_AFTER_MS = 10_000


class Callback(msgspec.Struct, array_like=True, frozen=True):
    """A user's Celery signature. The last two fields are filled in when it is posted."""

    signature: str  # JSON
    broker: str  # where the signature's own app would send it, without a password
    queue: str | None  # and to which queue, if that can be known in advance
    name: str = ""  # unique, and the source of its tasks' ids
    argument: bytes = b""  # JSON

    def called(self, name: str, argument: object) -> "Callback":
        # Unlike msgspec, json escapes a lone surrogate, which a user's meta may hold.
        return msgspec.structs.replace(self, name=name, argument=json.dumps(msgspec.to_builtins(argument)).encode())


class Waiter(msgspec.Struct, array_like=True, frozen=True):
    """What a ticket carries from one URL of its redirects to the next."""

    ticket: str
    crawl_id: str
    meta: str | None
    label: str | None
    priority: int
    fresh_since: float | None  # a result from before this time is fetched again
    link: tuple[Callback, ...]
    link_error: tuple[Callback, ...]
    redirects: int = 0


class Ended(msgspec.Struct, array_like=True, tag="ended"):
    """A URL that a ticket waited for has its result."""

    waiter: Waiter
    entry: Entry
    verdict: Verdict


class Idle(msgspec.Struct, array_like=True, tag="idle"):
    """A crawl has run out of work in one partition."""

    crawl_id: str
    number: int


decode_news = msgspec.msgpack.Decoder(Ended | Idle).decode
decode_callback = msgspec.msgpack.Decoder(Callback).decode


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, prefixes: Sequence[str]) -> list[list[bytes]]:
        return self._database.run_many([_TAKE(p, limit=MOST_TAKEN, patience=_RETRY_AFTER_MS) for p in prefixes])

    def remove(self, prefix: str, items: Sequence[bytes]) -> None:
        if items:
            self._database.redis.zrem(f"{prefix}outbox", *items)

    def postpone(self, prefix: str, item: bytes, seconds: float) -> None:
        self._database.redis.zadd(
            f"{prefix}outbox", {item: milliseconds(self._database.clock.now() + seconds)}, xx=True
        )

    def unsent_callbacks(self) -> int:
        return int(self._database.redis.zcard(f"{self._database.meta}outbox"))
