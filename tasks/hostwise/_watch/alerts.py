"""A crawl's `on_change`. Its callbacks leave through the outbox of the slice `_tickets`."""

from collections.abc import Sequence
from itertools import islice

import msgspec

from hostwise._core.state.bells import CALLBACK_IS_DUE, Bell
from hostwise._core.state.scripts import script
from hostwise._core.state.state import State
from hostwise._model.records import encode
from hostwise._tickets.outbox import Callback
from hostwise._watch.changes import newest_cursor, read_changes

_POST = script("post_changes")
_AT_ONCE = 200


def set_callbacks(state: State, crawl_id: str, callbacks: Sequence[Callback]) -> None:
    """They get the changes from now on."""
    redis, key = state.database.redis, f"{state.database.meta}on_change:{crawl_id}"
    if callbacks:
        redis.hsetnx(key, "cursor", newest_cursor(state, crawl_id))
        redis.hset(key, "callbacks", encode(callbacks))
    else:
        redis.unlink(key)
    state.crawls.set_flags(crawl_id, {"reports_changes": 1 if callbacks else ""})


def post_changes(state: State, crawl_id: str) -> None:
    while True:
        stored, after = state.database.redis.hmget(f"{state.database.meta}on_change:{crawl_id}", "callbacks", "cursor")
        if not (changes := list(islice(read_changes(state, crawl_id, after.decode()), _AT_ONCE)) if stored else []):
            return
        callbacks = list(enumerate(msgspec.msgpack.decode(stored, type=list[Callback])))
        called = [one.called(f"{change.cursor}/{i}", change).to_post() for change in changes for i, one in callbacks]
        post = _POST(state.database.meta, crawl=crawl_id, after=after, cursor=changes[-1].cursor, callbacks=called)
        state.database.run(post)
        Bell(state.database, CALLBACK_IS_DUE).ring([0])
