"""What follows when fetching, storing or reading links fails on a URL."""

import logging
from collections.abc import Mapping

import msgspec

from hostwise._core.policy import Halt, Retry, StagePolicy
from hostwise._core.state import leases
from hostwise._core.state.leases import Disposition, Queued
from hostwise._core.state.state import State
from hostwise._core.turn.ending import Ending
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._http.failures import FetchError
from hostwise._model.records import StageFailure, Verdict
from hostwise._settings.secrets import Scrubber

log = logging.getLogger("hostwise")

MAY_HAVE_ARRIVED = "it may have arrived, so it is not sent again"


class StageFailures:
    def __init__(
        self, state: State, retry: RedisRetry, policies: Mapping[str, StagePolicy], scrub: Scrubber, ending: Ending
    ) -> None:
        self._state, self._retry, self._policies, self._scrub, self._ending = state, retry, policies, scrub, ending
        self._turn_began = state.now()

    def apply_policy(
        self, stage: str, queued: Queued, error: Exception, verdict: Verdict, mark: bytes = b""
    ) -> Disposition:
        """`verdict` is the URL's if the stage carries on without it."""
        entry, now = queued.entry, self._state.now()
        reason = str(error) if isinstance(error, FetchError) else self._scrub.describe(error)
        kept = msgspec.structs.replace(entry, attempts=entry.attempts + 1, last_failure=reason)
        failure = StageFailure.of(stage, entry, reason, now)
        step = self._policies[stage].after_failure(error, entry.retry, now)
        if isinstance(step, Retry) and not queued.may_have_arrived:
            kept.retry = step.state
            return leases.defer(queued, kept, step.wait)
        if isinstance(self._policies[stage].last_resort, Halt):
            self._halt(queued.crawl_id, failure)
            if not queued.may_have_arrived:
                return leases.defer(queued, kept, 0)
        self._retry(lambda: self._state.failures.add(queued.crawl_id, failure))
        verdict.reason = reason if stage == "fetch" else f"{stage} failed: {reason}"
        if queued.may_have_arrived and verdict.outcome == "gave_up":
            verdict.reason, verdict.at = f"{verdict.reason}; {MAY_HAVE_ARRIVED}", verdict.at or now
        return leases.end(queued, verdict, mark)

    def note(self, queued: Queued, reason: str) -> None:
        """List a fetch that has failed, and to which no policy applies."""
        failure = StageFailure.of("fetch", queued.entry, reason, self._state.now())
        self._retry(lambda: self._state.failures.add(queued.crawl_id, failure))

    def _halt(self, crawl_id: str, failure: StageFailure) -> None:
        """Halt the stage, unless the crawl was resumed after this turn began.

        That resume was meant for this failure too.
        """
        self._ending.end(f"{failure.stage} halted")
        if self._retry(lambda: self._state.failures.halt(crawl_id, failure, began_at=self._turn_began)):
            log.error("%s halts on %s: %s", failure.stage, failure.url, failure.error)
