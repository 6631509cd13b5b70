"""When `http.max_body` is raised, the URLs that it had refused are queued again."""

import json
from collections.abc import Iterable, Iterator, Mapping

from hostwise._core.frontier import requeue
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.rows import Stored
from hostwise._core.state.state import State
from hostwise._model.records import Entry
from hostwise._settings.model import Settings
from hostwise._settings.per_host import PerHost
from hostwise._settings.secrets import comparable
from hostwise._web.urls import host_of


def catch_up(state: State, settings: Settings) -> None:
    """If the limits have changed, queue what now fits.

    This waits until all workers have the same limits, or one with the old limit would refuse the URLs again.
    """
    own = _limits(comparable(settings))
    in_use = {own, *(_limits(worker.settings) for worker in state.fleet.roll_call()[0] if "fetch" in worker.stages)}
    if (limits := "\n".join(sorted(in_use))) == state.fleet.body_limits():
        return
    for spec in state.crawls.all() if in_use == {own} else ():
        if "refused" in state.crawls.counts(spec.id).outcomes:
            try:
                requeue.requeue(state, spec.id, now_fitting(state.results.stream(spec.id), settings))
            except CrawlDeleted:
                continue
    state.fleet.note_body_limits(limits)


def now_fitting(results: Iterable[Stored], settings: Settings) -> Iterator[Entry]:
    per_host = PerHost(settings)
    for entry, verdict in results:
        limit = verdict.size_limit if requeue.may_repeat(entry) else None
        if limit is not None and limit < per_host(host_of(entry.url)).http.max_body:
            yield requeue.afresh(entry)


def _limits(published: Mapping[str, str]) -> str:
    return json.dumps({key: value for key, value in published.items() if key.endswith("http.max_body")}, sort_keys=True)
