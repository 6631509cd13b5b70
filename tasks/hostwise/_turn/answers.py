"""What a visit brings back, and what follows when a stage fails on it."""

import logging
from dataclasses import dataclass

import msgspec

from hostwise._frontier.rules import CrawlRules
from hostwise._model.records import StageFailure, Verdict
from hostwise._net.exchange import Exchange
from hostwise._net.failures import FetchError
from hostwise._policy import CarryOn, Halt, Retry
from hostwise._state import leases
from hostwise._state.leases import Change, Queued
from hostwise._turn.classify import Meaning
from hostwise._turn.node import Node
from hostwise._turn.pacing import Pacing

log = logging.getLogger("hostwise")


@dataclass(slots=True)
class Answer:
    """A final response, held by the turn until its next commit. Until then Redis knows nothing of it."""

    queued: Queued
    crawl: CrawlRules
    exchange: Exchange
    means: Meaning
    at: float
    has_new_cookie: bool


def after_stage_failure(
    node: Node, pacing: Pacing, stage: str, queued: Queued, error: Exception, ending: Verdict, mark: bytes = b""
) -> Change:
    """Apply the stage's policy. `ending` is the URL's verdict if the stage carries on without it."""
    entry, now = queued.entry, node.state.now()
    reason = str(error) if isinstance(error, FetchError) else node.scrub.describe(error)
    kept = msgspec.structs.replace(entry, attempts=entry.attempts + 1, last_failure=reason)
    failure = StageFailure.of(stage, entry, reason, now)
    match node.policies[stage].after_failure(error, entry.retry, now):
        case Retry(wait, state):
            kept.retry = state
            return leases.defer(queued, kept, wait)
        case CarryOn():
            node.patiently(lambda: node.state.failures.add(queued.crawl_id, failure))
            ending.reason = reason if stage == "fetch" else f"{stage} failed: {reason}"
            return leases.end(queued, ending, mark)
        case Halt():
            log.error("%s halts on %s: %s", stage, entry.url, reason)
            pacing.end(f"{stage} halted")
            node.patiently(lambda: node.state.failures.halt(queued.crawl_id, failure))
            return leases.defer(queued, kept, 0)
