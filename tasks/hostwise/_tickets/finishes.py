"""A crawl's `on_finished`: posted once for each time that the crawl runs out of work."""

from collections.abc import Sequence

import msgspec

from hostwise._core.state.bells import CALLBACK_IS_DUE, Bell
from hostwise._core.state.crawls import Crawls
from hostwise._core.state.failures import Failures
from hostwise._core.state.scripts import script
from hostwise._model.records import encode
from hostwise._model.reports import Status
from hostwise._tickets.outbox import Callback
from hostwise_backoff._inner import Database

_REPORT = script("report_finish")


class Finishes:
    def __init__(self, database: Database, crawls: Crawls, failures: Failures) -> None:
        self._database, self._crawls, self._failures = database, crawls, failures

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
        if counts.waiting or counts.jobs or counts.idled <= int(reported or 0):
            return
        # Partitions are read one after another, and a link may have moved to one that was already read.
        again, spec = self._crawls.counts(crawl_id), self._crawls.by_id(crawl_id)
        if again.waiting or again.jobs or again.idled != counts.idled or spec is None:
            return
        status = Status(
            name=spec.name,
            state="finished",
            waiting=0,
            done=sum(counts.outcomes.values()),
            handling=0,
            outcomes=counts.outcomes,
            halts=[],
            is_paused=counts.is_paused,
            is_cancelled=counts.is_cancelled,
            failures=self._failures.count(crawl_id),
        )
        callbacks = enumerate(msgspec.msgpack.decode(stored, type=list[Callback]))
        called = [callback.called(f"{crawl_id}/{counts.idled}/{i}", status).to_post() for i, callback in callbacks]
        self._database.run(_REPORT(self._database.meta, crawl=crawl_id, idled=counts.idled, callbacks=called))
        Bell(self._database, CALLBACK_IS_DUE).ring([0])

    def _key(self, crawl_id: str) -> str:
        return f"{self._database.meta}on_finished:{crawl_id}"
