"""Which stages a deployment has, and what becomes of pages that wait for one that it no longer has."""

from collections.abc import Iterable

from hostwise._core.state.state import State
from hostwise._errors import UsageError
from hostwise._model.records import StageFailure
from hostwise._settings.model import TURN_STAGES
from hostwise._web.urls import host_of
from hostwise._worker.deployment import Deployment


def check_stage(deployment: Deployment, name: str | None) -> None:
    if name is not None and name not in (
        known := [*TURN_STAGES, deployment.settings.render_stage, *_handlers(deployment)]
    ):
        raise UsageError(f"no stage is called {name!r:.80}; there are: {', '.join(known)}")


def check_handlers(deployment: Deployment, names: Iterable[str]) -> None:
    """Before any worker has run, a client without a table of handlers cannot tell."""
    if (wanted := set(names)) and (known := _handlers(deployment)) and (unknown := wanted.difference(known)):
        raise UsageError(f"no handler is called {min(unknown)!r}; there are: {', '.join(known)}")


def _handlers(deployment: Deployment) -> list[str]:
    settings = deployment.settings
    return sorted({*settings.handlers, *deployment.state.jobs.known_handlers()} - {settings.render_stage})


def removed_handlers(deployment: Deployment, crawl_id: str) -> list[str]:
    """The caller's settings are not proof enough: an operator's command may have been given none."""
    state = deployment.state
    known = {deployment.settings.render_stage, *deployment.settings.handlers, *state.jobs.latest_handlers()}
    for worker in state.fleet.roll_call()[0]:
        known.update(worker.handlers)
    return state.jobs.handlers_with_work(crawl_id, other_than=known)


def skip_pages_of(state: State, crawl_id: str, handler: str) -> None:
    for partition, position in state.jobs.positions(crawl_id, handler):
        if stored := state.results.at(crawl_id, partition, position):
            url = stored[0].url
            state.failures.add(
                crawl_id, StageFailure.of(handler, stored[0], "the handler was removed", state.now(), position)
            )
            state.jobs.edit(crawl_id, handler, host_of(url), position, "remove")
