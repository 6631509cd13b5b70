"""Turns what a turn has visited into results: records first, then links, then one commit."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import stages_for
from hostwise._core.state.leases import Disposition, Lease, Queued
from hostwise._core.state.state import State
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
        traffic: Traffic,
        rules_of: Callable[[str, int], CrawlRules],
    ) -> None:
        self.gather_for = recorder.gather_for
        self._state, self._lease, self._recorder, self._retry = state, lease, recorder, retry
        self._traffic, self._rules_of, self._done = traffic, rules_of, Counter[str]()

    def peek(self, wanted: int) -> list[Queued]:
        return self._retry(partial(self._lease.peek, wanted))

    def commit(self, visited: Sequence[Fetched | Disposition], *, spare: float, then_peek: int) -> list[Queued]:
        """`spare` is how long the turn would be idle anyway."""
        changes = [change for change in visited if not isinstance(change, Fetched)]
        changes += self._recorder.record([one for one in visited if isinstance(one, Fetched)], spare)
        changes = self._retry(lambda: list(map(self._with_stages, changes)))
        ahead = self._retry(partial(self._lease.commit, changes, then_peek=then_peek))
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

    def _with_stages(self, change: Disposition) -> Disposition:
        queued, outcome = change.queued, change.outcome
        if outcome != "fetched" and outcome != "not_modified":
            return change
        stages = stages_for(self._state, self._rules_of(queued.crawl_id, queued.revision), queued.entry, outcome)
        return change._replace(stages=stages) if stages else change
