"""What the turns of one worker process share."""

import time
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from hostwise._errors import StorageError
from hostwise._frontier.admission import Admission
from hostwise._frontier.rules import CrawlRules
from hostwise._net.resolver import Resolver
from hostwise._policy import StagePolicy
from hostwise._settings.model import SOFTWARE, TURN_STAGES, Settings
from hostwise._settings.per_host import PerHost
from hostwise._settings.secrets import Scrubber
from hostwise._settings.values import import_object
from hostwise._state.frontier import CrawlDeleted
from hostwise._state.state import State
from hostwise._turn.dns_health import Witnesses
from hostwise._turn.robots_cache import RobotsCache
from hostwise._turn.traffic import Traffic
from hostwise._warc.writer import open_warc_writer
from hostwise_backoff._inner import REDIS_ERRORS

_Result = TypeVar("_Result")


class Node:
    def __init__(self, settings: Settings, state: State, on_due: Callable[[set[int]], None]) -> None:
        self.settings, self.state, self.on_due = settings, state, on_due
        self.is_stopping = False
        self.outages = 0  # Redis may have lost its last second at each
        self.touched_crawls: set[str] = set()
        self._sync_failure: StorageError | None = None
        self.traffic = Traffic(state.fleet)
        self.per_host = PerHost(settings)
        self.scrub = Scrubber(settings)
        self.admission = Admission(state, settings, on_due)
        self.policies = {stage: StagePolicy(stage, settings.policy_of(stage)) for stage in TURN_STAGES}
        self.handlers = ",".join(settings.handlers)
        self.resolver = Resolver(
            import_object(settings.dns.resolver, "dns.resolver") if settings.dns.resolver else None
        )
        self.witnesses = Witnesses(state.sites, self.resolver, settings.dns.canaries)
        self.warc = open_warc_writer(state.roots.own, rotate_bytes=settings.storage.rotate, software=SOFTWARE)
        self.rules = lru_cache(maxsize=1024)(self._load_rules)
        self.robots = RobotsCache(state.sites)

    def patiently(self, action: Callable[[], _Result]) -> _Result:
        """Outlast a Redis restart, for as long as a lease could. Use it only for what is safe to repeat."""
        gives_up_at = time.monotonic() + self.settings.turn.lease
        while True:
            try:
                return action()
            except REDIS_ERRORS:
                self.outages += 1
                if time.monotonic() > gives_up_at:
                    raise
                time.sleep(0.5)

    def sync_records(self) -> None:
        """Runs in a native thread. A disk that fails to flush must not go on taking pages in silence."""
        try:
            self.warc.sync()
        except StorageError as error:
            self._sync_failure = error

    def raise_sync_failure(self) -> None:
        """Once for each failure, which so becomes one of the store stage."""
        failure, self._sync_failure = self._sync_failure, None
        if failure:
            raise StorageError(f"{failure}; the last records in that file may be lost")

    def _load_rules(self, crawl_id: str, revision: int) -> CrawlRules:
        """`revision` is only there to key the cache."""
        if (spec := self.state.crawls.by_id(crawl_id)) is None:
            raise CrawlDeleted
        return CrawlRules(spec)
