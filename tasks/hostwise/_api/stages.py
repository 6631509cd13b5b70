"""Checks the names of stages, and gets a crawl's stages going again."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from hostwise._api.retrying import RetrySelection
from hostwise._core.frontier import requeue
from hostwise._core.state.leases import end_without_lease
from hostwise._core.state.rows import is_waiting
from hostwise._core.state.state import State
from hostwise._errors import UsageError
from hostwise._model.records import StageFailure, Verdict
from hostwise._settings.model import TURN_STAGES
from hostwise._worker.deployment import Deployment

if TYPE_CHECKING:
    from hostwise._api.crawl import Crawl


def check_stage(deployment: Deployment, name: str | None) -> None:
    if name is None:
        return
    known = [*TURN_STAGES, deployment.settings.render_stage, *_handlers(deployment)]
    if name not in known:
        raise UsageError(f"no stage is called {name!r:.80}; there are: {', '.join(known)}")


def check_handlers(deployment: Deployment, names: Iterable[str]) -> None:
    """Before any worker has run, a client without a table of handlers cannot tell."""
    if (wanted := set(names)) and (known := _handlers(deployment)) and (unknown := wanted.difference(known)):
        raise UsageError(f"no handler is called {min(unknown)!r}; there are: {', '.join(known)}")


def clear_halts(deployment: Deployment, crawl_id: str, *, skip: bool, stage: str | None = None) -> bool:
    """Of one stage, or of all. Return whether a stage was held up."""
    check_stage(deployment, stage)
    state, removed = deployment.state, []
    together = TURN_STAGES if stage in TURN_STAGES else [stage]  # a turn cannot run with one of its stages halted
    halts = [halt for halt in state.failures.halts(crawl_id) if stage is None or halt.stage in together]
    if skip and state.crawls.counts(crawl_id).jobs:
        from hostwise._handlers.removed import removed_handlers, skip_pages_of

        removed = [name for name in removed_handlers(state, deployment.settings, crawl_id) if stage in (None, name)]
        for handler in removed:
            skip_pages_of(state, crawl_id, handler)
    for halt in halts:
        if skip and stage in (None, halt.stage):
            _skip(state, crawl_id, halt)
        state.failures.lift_halt(crawl_id, halt.stage)
    if halts:
        state.frontier.reschedule_crawl(crawl_id)
    return bool(halts or removed)


def replay(crawl: "Crawl", stage: str | None) -> int:
    state, crawl_id = crawl.state, crawl.id
    failures = list(state.failures.all(crawl_id, stage))
    for failure in (of_jobs := [failure for failure in failures if failure.stage not in TURN_STAGES]):
        from hostwise._handlers.jobs import Jobs

        state.failures.remove(crawl_id, failure.stage, [failure])
        Jobs(state).add(crawl_id, failure.stage, [failure])
    stored = state.results.find_each(crawl_id, (failure for failure in failures if failure.stage in TURN_STAGES))
    safe = [one for one in stored.values() if not requeue.may_have_had_effect(*one)]
    return len(of_jobs) + (crawl.runs.requeue(RetrySelection(crawl, safe)) if safe else 0)


def _skip(state: State, crawl_id: str, halt: StageFailure) -> None:
    state.failures.add(crawl_id, halt)
    if halt.stage not in TURN_STAGES:
        from hostwise._handlers.jobs import Jobs

        Jobs(state).remove(crawl_id, halt.stage, [halt])
    elif is_waiting(stored := state.frontier.stored_value(crawl_id, halt)):
        verdict = Verdict("gave_up", f"skipped after it halted stage {halt.stage}")
        end_without_lease(state.database, crawl_id, stored, verdict)


def _handlers(deployment: Deployment) -> list[str]:
    settings = deployment.settings
    return sorted({*settings.handlers, *deployment.state.fleet.known_stages()} - {settings.render_stage})
