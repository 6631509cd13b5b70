"""A crawl's `on_finished`: posted once for each time that the crawl runs out of work."""

from collections.abc import Sequence

import msgspec

from hostwise._core.state.bells import CALLBACK_IS_DUE, Bell
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.scripts import script
from hostwise._core.state.state import State
from hostwise._core.state.status import read_status
from hostwise._model.records import encode
from hostwise._tickets.outbox import Callback

_REPORT = script("report_finish")


class Finishes:
    def __init__(self, state: State) -> None:
        self._state, self._database, self._crawls = state, state.database, state.crawls

    def set_callbacks(self, crawl_id: str, callbacks: Sequence[Callback]) -> None:
        if callbacks:
            self._database.redis.hset(self._key(crawl_id), "callbacks", encode(callbacks))
        else:
            self._database.redis.hdel(self._key(crawl_id), "callbacks")
        self._crawls.set_flags(crawl_id, {"reports_idle": 1 if callbacks else ""})

    def report_if_finished(self, crawl_id: str) -> None:
        """Called when a partition runs out of work, and before work is added, which would hide an end."""
        stored, reported = self._database.redis.hmget(self._key(crawl_id), "callbacks", "reported")
        if not stored:
            return
        counts = self._crawls.counts(crawl_id)
        if counts.has_work or counts.idled <= int(reported or 0):
            return
        try:
            status = (spec := self._crawls.by_id(crawl_id)) and read_status(self._state, crawl_id, spec.name)
        except CrawlDeleted:
            return
        if not status or status.state != "finished" or self._crawls.counts(crawl_id).idled != counts.idled:
            return
        callbacks = enumerate(msgspec.msgpack.decode(stored, type=list[Callback]))
        called = [callback.called(f"{crawl_id}/{counts.idled}/{i}", status).to_post() for i, callback in callbacks]
        self._database.run(_REPORT(self._database.meta, crawl=crawl_id, idled=counts.idled, callbacks=called))
        Bell(self._database, CALLBACK_IS_DUE).ring([0])

    def _key(self, crawl_id: str) -> str:
        return f"{self._database.meta}on_finished:{crawl_id}"
