"""Pages that wait for a handler which the settings no longer have would hold their crawl up for ever."""

from hostwise._model.records import StageFailure
from hostwise._runtime.deployment import Deployment
from hostwise._state.state import State
from hostwise._web.urls import host_of


def removed_handlers(deployment: Deployment, crawl_id: str) -> list[str]:
    """The caller's settings are not proof enough: an operator's command may have been given none."""
    state = deployment.state
    known = {*deployment.settings.handlers, *state.jobs.latest_handlers()}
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
