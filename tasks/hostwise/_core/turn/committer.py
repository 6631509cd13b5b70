"""Turns what a turn has visited into results: records first, then links, then one commit."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from hostwise._core.frontier import budget
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import stages_for
from hostwise._core.state.deleting import Deletions
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.leases import Disposition, Lease, LeaseLost, Queued
from hostwise._core.state.state import State
from hostwise._core.state.tally import Tally
from hostwise._core.turn.recording import Recorder
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._core.turn.traffic import Traffic
from hostwise._core.turn.visit import Fetched


class Committer:
    def __init__(
        self,
        state: State,
        lease: Lease,
        recorder: Recorder,
        retry: RedisRetry,
        tally: Tally,
        traffic: Traffic,
        admission: Admission,
        rules_of: Callable[[str, int], CrawlRules],
    ) -> None:
        self.gather_for = recorder.gather_for
        self._state, self._lease, self._recorder, self._retry = state, lease, recorder, retry
        self._tally, self._admission, self._slices = tally, admission, state.slices_before_commit
        self._traffic, self._rules_of, self._done = traffic, rules_of, Counter[str]()

    def commit(self, visited: Sequence[Fetched | Disposition], *, spare: float, then_peek: int) -> list[Queued]:
        """`spare` is how long the turn would be idle anyway."""
        changes = [change for change in visited if not isinstance(change, Fetched)]
        fetched = [one for one in visited if isinstance(one, Fetched)]
        changes += self._recorder.record(fetched, spare)
        changes = self._retry(lambda: list(map(self._for_slices, changes)))
        for crawl in {one.crawl for one in fetched if one.crawl.has_budget}:
            self._retry(partial(self._settle_budget, crawl, changes))
        try:
            ahead = self._retry(partial(self._lease.commit, changes, then_peek=then_peek, tally=self._tally.take()))
        except LeaseLost:
            self._lease.deleted_crawls.update(one.crawl.id for one in fetched)  # any of them may be deleted
            raise
        finally:
            while self._lease.deleted_crawls:
                Deletions(self._state).clean_up_after(self._lease.deleted_crawls.pop())
        now = self._state.now()
        for change in changes:
            self._done[(outcome := change.outcome) or "put back"] += 1
            if outcome:
                self._traffic.note_page(change.queued.crawl_id, now)
            for feature in self._state.slices if change.stages else ():
                feature.after_commit(self._state.database.partition_of(self._lease.host), change.stages)
        return ahead

    def summary(self) -> str:
        return ", ".join(f"{count} {what}" for what, count in self._done.items()) or "nothing done"

    def _settle_budget(self, crawl: CrawlRules, changes: Sequence[Disposition]) -> None:
        own = [change for change in changes if change.queued.crawl_id == crawl.id]
        with suppress(CrawlDeleted):
            self._admission.offer(crawl, budget.settle(self._state, crawl, own), "page")

    def _for_slices(self, change: Disposition) -> Disposition:
        queued, outcome = change.queued, change.outcome
        if outcome not in ("fetched", "not_modified") and not queued.entry.is_watched:
            return change
        crawl = self._rules_of(queued.crawl_id, queued.revision)
        if outcome == "fetched" or outcome == "not_modified":
            stages = stages_for(self._state, crawl, queued.entry, outcome)
            change = change._replace(stages=stages) if stages else change
        for feature in self._slices:
            change = feature.before_commit(crawl, change)
        return change
