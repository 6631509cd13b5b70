"""Tickets, callbacks and `on_finished`: results for those who wait."""

from collections.abc import Iterable, Mapping

from hostwise._core.chores import Chore
from hostwise._core.slices import FetchWorker, Slice
from hostwise._core.state.keys import Key
from hostwise._tickets.finishes import Finishes
from hostwise._tickets.outbox import Outbox
from hostwise._tickets.store import TicketStore


class Tickets(Slice):
    keys = (
        Key("waiters:<crawl>:<id>", "hash", "The tickets that wait for a request"),
        Key("outbox", "sorted set", "News of requests and crawls, by when a worker may take it"),
        Key("meta:ticket:<ticket>", "hash", "Its crawl, its result, and who listens", expires=True),
        Key("meta:inbox:<listener>", "stream", "The tickets that have their results", expires=True),
        Key("meta:asked:<task>", "string", "When a step of a canvas first submitted its POST", expires=True),
        Key("meta:on_finished:<crawl>", "hash", "Its callbacks, and the last end that was reported"),
        Key("meta:[to:<address>:]outbox", "sorted set", "One app's callbacks, by when a worker may take them"),
        Key("meta:addresses", "set", "The addresses that have callbacks"),
        Key("meta:apps", "hash", "When each app last had a worker"),
    )

    def before_work(self, crawl_id: str) -> None:
        """Report an end that has not been reported yet, before the new work hides it."""
        Finishes(self.state).report_if_finished(crawl_id)

    def on_news(self, crawl_id: str) -> None:
        Finishes(self.state).report_if_finished(crawl_id)

    def chores(self, worker: FetchWorker) -> Iterable[Chore]:
        from hostwise._tickets.publisher import CallbackPublisher
        from hostwise._tickets.relay import OutboxRelay

        relay = OutboxRelay(self.state, self.settings)
        publisher = CallbackPublisher(self.state, self.settings, worker.callers_app, worker.producer)
        # A local crawl's last callbacks leave with its worker.
        return [Chore(relay.work, 0.0, relay.deliver), Chore(publisher.work, 0.0, publisher.send_some)]

    def demand(self) -> Mapping[str, int]:
        """A partition's news, and all the callbacks, each count as one host, since they are dealt with in moments."""
        database = self.state.database
        pipeline = database.redis.pipeline(transaction=False)
        for prefix in database.prefixes:
            pipeline.exists(f"{prefix}outbox")
        return {"fetch": sum(pipeline.execute()) + min(1, Outbox(database).unsent_callbacks())}

    def gauges(self) -> Iterable[tuple[str, str, int]]:
        yield "unsent_callbacks", "Callbacks that wait for the broker.", Outbox(self.state.database).unsent_callbacks()

    def erase(self, crawl_id: str) -> None:
        from hostwise._tickets.relay import OutboxRelay

        OutboxRelay(self.state, self.settings).end_tickets_of(crawl_id)
        TicketStore(self.state.database).erase(crawl_id)

    def catch_up(self, crawl_id: str) -> bool:
        from hostwise._tickets.relay import OutboxRelay

        OutboxRelay(self.state, self.settings).deliver()
        return False


SLICE = Tickets
