"""Tickets: who waits for which URL, and the results that they have been given."""

from collections.abc import Sequence
from enum import Enum
from itertools import islice
from typing import NamedTuple

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import milliseconds
from hostwise._core.state.bells import CALLBACK_IS_DUE, Bell
from hostwise._core.state.frontier import DELETED
from hostwise._core.state.rows import Stored
from hostwise._core.state.scripts import script
from hostwise._model.records import Entry, Keyed, decode_result, encode
from hostwise._tickets.outbox import Callback, Ended, Waiter
from hostwise._web.urls import host_of

_OPEN = script("open_ticket")
_ADD_WAITER = script("add_waiter")
_ANSWER = script("answer_ticket")
_READ = script("read_ticket")

_AFTER_ERASING = 60
_TRIM_EVERY = 20


class RequestState(Enum):
    """Where a request stands in its crawl."""

    WAITING = b"waiting"
    FINISHED = b"finished"
    KEPT_OUT = b"kept out"
    DELETED = b"deleted"


class Delivery(NamedTuple):
    waiter: Waiter
    result: Stored
    callbacks: Sequence[Callback]


class TicketRecord(NamedTuple):
    crawl_id: str
    result: Stored | None


class TicketStore:
    def __init__(self, database: Database) -> None:
        self._database, self._meta, self._notes_read = database, database.meta, 0

    def open(self, ticket: str, crawl_id: str, lifetime: float) -> None:
        self._database.run(_OPEN(self._meta, ticket=ticket, crawl=crawl_id, lifetime=milliseconds(lifetime)))

    def add_waiter(self, waiter: Waiter, request: Keyed) -> RequestState:
        """If the request is waiting, its result will come through the outbox."""
        prefix = self._database.prefix_of(host_of(request.url))
        call = _ADD_WAITER(prefix, crawl=waiter.crawl_id, id=request.id, ticket=waiter.ticket, waiter=encode(waiter))
        return RequestState(self._database.run(call))

    def answer(self, answers: Sequence[Delivery], lifetime: float) -> None:
        """A ticket's first answer stands."""
        calls = [
            _ANSWER(
                self._meta,
                ticket=waiter.ticket,
                crawl=waiter.crawl_id,
                result=encode(result),
                lifetime=milliseconds(min(lifetime, waiter.keep or lifetime)),
                callbacks=[callback.to_post() for callback in callbacks],
            )
            for waiter, result, callbacks in answers
        ]
        self._database.run_many(calls)
        if any(answer.callbacks for answer in answers):
            Bell(self._database, CALLBACK_IS_DUE).ring([0])

    def look_again(self, ended: Ended, wait: float) -> None:
        due = milliseconds(self._database.clock.now() + wait)
        self._database.redis.zadd(f"{self._database.prefix_of(host_of(ended.entry.url))}outbox", {ended.to_item(): due})

    def first_asked(self, call_id: str, lifetime: float) -> float:
        """Now, unless the same call has been made before."""
        key = f"{self._meta}asked:{call_id}"
        self._database.redis.set(key, self._database.clock.now(), nx=True, px=milliseconds(lifetime))
        return float(self._database.redis.get(key))

    def forget(self, ticket: str) -> None:
        self._database.redis.unlink(f"{self._meta}ticket:{ticket}")

    def erase(self, crawl_id: str) -> None:
        """Delete the crawl's tickets.

        One that the deletion itself has answered stays a moment, without its URL, since someone may still be waiting
        for it.
        """
        redis = self._database.redis
        keys = redis.scan_iter(f"{self._meta}ticket:*", count=10_000)
        while some := list(islice(keys, 1000)):
            pipeline = redis.pipeline(transaction=False)
            for key in some:
                pipeline.hmget(key, "crawl", "result")
            for key, (owner, result) in zip(some, pipeline.execute(), strict=True):
                if owner != crawl_id.encode():
                    continue
                if result and decode_result(result)[1] != DELETED:
                    redis.unlink(key)
                elif result:
                    redis.hset(key, mapping={"result": encode((Entry(""), DELETED))})
                    redis.expire(key, _AFTER_ERASING)

    def read(self, tickets: Sequence[str], listener: str | None = None) -> list[TicketRecord | None]:
        """Those that have no result yet will be named in the listener's inbox when they do."""
        replies = self._database.run_many([_READ(self._meta, ticket=ticket, listener=listener) for ticket in tickets])
        return [
            crawl_id and TicketRecord(crawl_id.decode(), result and decode_result(result))
            for crawl_id, result in replies
        ]

    def read_inbox(self, listener: str, cursor: bytes, seconds: float) -> tuple[list[str], bytes]:
        """Wait for tickets to be answered. A note is removed only once it has been read."""
        key = f"{self._meta}inbox:{listener}"
        found = self._database.redis.xread({key: cursor}, block=milliseconds(seconds))
        notes = found[0][1] if found else []
        self._notes_read += len(notes)
        if self._notes_read >= _TRIM_EVERY:
            self._notes_read = 0
            self._database.redis.xtrim(key, minid=notes[0][0], approximate=False)
        return [fields[b"ticket"].decode() for _, fields in notes], notes[-1][0] if notes else cursor
