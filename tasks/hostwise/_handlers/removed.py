"""What becomes of pages that wait for a handler which the deployment no longer has."""

from hostwise._core.state.state import State
from hostwise._handlers.jobs import Jobs
from hostwise._model.records import StageFailure
from hostwise._settings.model import Settings


def removed_handlers(state: State, settings: Settings, crawl_id: str) -> list[str]:
    """The handlers that have jobs, and that no worker has.

    The caller's settings alone cannot tell, since a command may be run without any.
    """
    known = {settings.render_stage, *settings.handlers, *Jobs(state).latest_handlers()}
    for worker in state.fleet.roll_call()[0]:
        known.update(worker.handlers)
    return Jobs(state).handlers_with_work(crawl_id, other_than=known)


def skip_pages_of(state: State, crawl_id: str, handler: str) -> None:
    jobs = Jobs(state)
    for partition in range(state.database.partitions):
        while ids := jobs.waiting(crawl_id, handler, partition):
            for entry, _ in state.results.by_id(crawl_id, partition, ids).values():
                state.failures.add(crawl_id, StageFailure.of(handler, entry, "the handler was removed", state.now()))
            jobs.remove_ids(crawl_id, handler, partition, ids)
