"""What must happen outside Redis because of a change in it. An item stays until whoever took it says that it is done.

Each partition's outbox holds news of URLs and crawls, and each address has one for its callbacks.
"""

import base64
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import milliseconds
from hostwise._core.state.scripts import pairs, script
from hostwise._model.records import Entry, Verdict, decode_result, encode

_TAKE = script("take_outbox")
_SURVEY = script("survey_callbacks")

MOST_TAKEN = 200
_RETRY_AFTER_MS = 10_000


class App(msgspec.Struct, array_like=True, frozen=True):
    """What tells one of the users' Celery apps from another."""

    broker: str  # its names, without a password
    keyprefix: str
    name: str  # empty for any app on that broker


class Address(msgspec.Struct, array_like=True, frozen=True):
    """Which workers can send a callback."""

    app: App
    needs_app: bool  # only those that have imported the app


class Callback(msgspec.Struct, array_like=True, frozen=True):
    """A user's Celery signature. `name` and `argument` are filled in when it is posted."""

    signature: str  # JSON; only its first task's name, if it is `packed`
    broker: str  # where the signature's own app would send it, without a password
    queue: str | None  # and to which queue, if that can be known in advance
    name: str = ""  # unique, and the source of its tasks' ids
    argument: bytes = b""  # JSON
    keyprefix: str | None = None  # None in a callback from an earlier format, which therefore has no address
    app: str = ""
    serializer: str = "json"
    packed: bytes = b""  # the signature in that serializer, if JSON would change it
    sent: tuple[str, ...] = ()  # the messages of a canvas that the broker took before it refused one

    @property
    def address(self) -> Address | None:
        if self.keyprefix is None:
            return None
        return Address(App(self.broker, self.keyprefix, self.app), needs_app=not self.queue or bool(self.packed))

    def to_post(self) -> tuple[str, bytes]:
        """The arguments of `post_callback` in shared/callbacks.lua."""
        return _in_key(self.address), encode(self)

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
    fresh_since: float | None  # a page from before this time is fetched again
    link: tuple[Callback, ...]
    link_error: tuple[Callback, ...]
    redirects: int = 0
    asked_at: float = 0.0  # a failure from before this time is tried again
    render: bool | None = None
    may_be_rendered: bool = False
    looks: int = 0  # how often its render was found unfinished; it makes each outbox item distinct
    keep: float | None = None  # the crawl's `keep`, which also limits how long the ticket holds its result


class Ended(NamedTuple):
    """A URL that a ticket waited for has its result."""

    waiter: Waiter
    entry: Entry
    verdict: Verdict

    def to_item(self) -> bytes:
        """As shared/hooks.lua posts it."""
        return b"ended %d %s%s" % (len(waiter := encode(self.waiter)), waiter, encode((self.entry, self.verdict)))


class CrawlNews(NamedTuple):
    """A crawl has run out of work in one partition, or another slice has something to tell of it."""

    crawl_id: str


def decode_news(item: bytes) -> Ended | CrawlNews:
    kind, word, rest = item.split(b" ", 2)
    if kind != b"ended":
        return CrawlNews(word.decode())
    return Ended(_decode_waiter(rest[: int(word)]), *decode_result(rest[int(word) :]))


_decode_waiter = msgspec.msgpack.Decoder(Waiter).decode
decode_callback = msgspec.msgpack.Decoder(Callback).decode


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, prefixes: Sequence[str]) -> list[list[bytes]]:
        return self._database.run_many([_TAKE(p, limit=MOST_TAKEN, patience=_RETRY_AFTER_MS) for p in prefixes])

    def endings_of(self, prefix: str, crawl_id: str) -> Iterator[tuple[bytes, Ended]]:
        """With their items, whether those are taken, put off or due."""
        for item, _ in self._database.redis.zscan_iter(f"{prefix}outbox", f"ended *{crawl_id}*", count=1000):
            if isinstance(news := decode_news(item), Ended) and news.waiter.crawl_id == crawl_id:
                yield item, news

    def remove(self, prefix: str, items: Sequence[bytes]) -> None:
        if items:
            self._database.redis.zrem(f"{prefix}outbox", *items)

    def prefix_of(self, address: Address | None) -> str:
        return self._database.meta + _in_key(address)

    def survey(self, own: App | None) -> tuple[list[Address | None], dict[App, float]]:
        """Say that `own` has a worker.

        Return the addresses that have a callback due, and the seconds since each app had a worker.
        """
        due, apps = self._database.run(_SURVEY(self._database.meta, own_apps=[encode(own)] if own else []))
        return (
            [_from_key(address) for address in due],
            {msgspec.msgpack.decode(app, type=App): silence / 1000 for app, silence in pairs(apps).items()},
        )

    def postpone(self, prefix: str, item: bytes, seconds: float, left: bytes) -> None:
        """`left` takes the item's place. It is added first, so that a crash in between loses nothing."""
        redis, key, due = self._database.redis, f"{prefix}outbox", milliseconds(self._database.clock.now() + seconds)
        if redis.zadd(key, {item: due}, xx=True, ch=True) and left != item:
            redis.zadd(key, {left: due})
            redis.zrem(key, item)

    def unsent_callbacks(self) -> int:
        redis, meta = self._database.redis, self._database.meta
        addresses = [b"", *redis.smembers(f"{meta}addresses")]
        return sum(redis.zcard(f"{meta}{address.decode()}outbox") for address in addresses)


def _in_key(address: Address | None) -> str:
    return f"to:{base64.urlsafe_b64encode(encode(address)).decode()}:" if address else ""


def _from_key(part: bytes) -> Address | None:
    return msgspec.msgpack.decode(base64.urlsafe_b64decode(part.split(b":")[1]), type=Address) if part else None
