"""Acts on the news in the partitions' outboxes: answers tickets, and notices that crawls have finished."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._core.state.bells import HAS_NEWS, Bell
from hostwise._core.state.frontier import DELETED, CrawlDeleted
from hostwise._core.state.state import State
from hostwise._settings.model import Settings
from hostwise._tickets.outbox import MOST_TAKEN, CrawlNews, Ended, Outbox, decode_news
from hostwise._tickets.tracker import TicketTracker

log = logging.getLogger("hostwise")

_FULL_ROUND_EVERY = 1.0


class OutboxRelay:
    def __init__(self, state: State, settings: Settings) -> None:
        self._state, self._tracker, self._bell = state, TicketTracker(state, settings), Bell(state.database, HAS_NEWS)
        self._next_full_round = 0.0

    def work(self) -> None:
        """Wait for the bell or for the next round, and deliver. Workers call it in a loop."""
        if (wait := self._next_full_round - time.monotonic()) > 0:
            self.deliver(self._bell.wait(wait))
        else:
            self._next_full_round = time.monotonic() + _FULL_ROUND_EVERY
            self.deliver()

    def deliver(self, partitions: Iterable[int] | None = None) -> None:
        outbox, every = Outbox(self._state.database), self._state.database.prefixes
        prefixes = every if partitions is None else [every[partition] for partition in partitions]
        while prefixes:
            taken = dict(zip(prefixes, outbox.take(prefixes), strict=True))
            for prefix, items in taken.items():
                outbox.remove(prefix, self._act_on(items))
            prefixes = [prefix for prefix, items in taken.items() if len(items) == MOST_TAKEN]

    def end_tickets_of(self, crawl_id: str) -> None:
        """Tell a deleted crawl's tickets now. The first answer stands, so a worker that has their news adds nothing."""
        outbox = Outbox(self._state.database)
        for prefix in self._state.database.prefixes:
            endings = outbox.endings_of(prefix, crawl_id)
            while some := dict(islice(endings, MOST_TAKEN)):
                self._tracker.settle([ended._replace(verdict=DELETED) for ended in some.values()])
                outbox.remove(prefix, list(some))

    def _act_on(self, items: list[bytes]) -> list[bytes]:
        """Return the items that are done."""
        news = [decode_news(item) for item in items]
        try:
            self._tracker.settle([one for one in news if isinstance(one, Ended)])
        except REDIS_ERRORS:
            raise
        except Exception as error:
            # A redirect may lead to a result in a file that cannot be read now. One ticket must not hold up the others.
            if len(items) > 1:
                return [done for item in items for done in self._act_on([item])]
            log.warning("a ticket waits: %s: %s", type(error).__name__, error)
            return []
        for crawl_id in {one.crawl_id for one in news if isinstance(one, CrawlNews)}:
            for feature in reversed(self._state.slices):  # so that `on_finished` comes after the changes
                with suppress(CrawlDeleted):
                    feature.on_news(crawl_id)
        return items
