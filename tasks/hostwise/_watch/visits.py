"""Queues the watched URLs whose time has come. Every worker does it, so there is no beat process."""

import contextlib
import logging

import msgspec

from hostwise._core.frontier import requeue
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.state import State
from hostwise._errors import StorageError
from hostwise._model.records import Entry, Keyed, Verdict
from hostwise._watch import plan
from hostwise._watch.store import Due, Edit, Watch

log = logging.getLogger("hostwise")


def queue_due(state: State, crawl_id: str | None = None) -> int:
    """In one crawl or in all. Return how many were queued."""
    partitions, queued = list(range(state.database.partitions)) if state.watches.is_in_use() else [], 0
    while taken := state.watches.take_due(partitions, crawl_id):
        for partition, owner, due in taken:
            try:
                with contextlib.suppress(CrawlDeleted):
                    queued += _queue(state, owner, partition, due)
            except StorageError as error:
                log.warning("visits are put off, because their last results cannot be read: %s", error)
        partitions = [partition for partition, _, _ in taken]
    return queued


def next_visit(state: State, crawl_id: str, request: Keyed) -> float | None:
    """When a watched request that has a result will be queued again."""
    if (watch := state.watches.read(crawl_id, [request])[0]) and (last := state.results.find(crawl_id, request)):
        now = state.now()
        return max(now, plan.next_visit(plan.after_result(watch, *last), last[1]))
    return None


def _queue(state: State, crawl_id: str, partition: int, due: list[Due]) -> int:
    results, now = state.results.at_each(crawl_id, partition, [one.position for one in due]), state.now()
    edits, visits = [], []
    for id, old, position in due:
        if position not in results:
            raise CrawlDeleted
        entry, verdict = results[position]
        if (watch := _if_still_wanted(state, crawl_id, old, entry, verdict)) is None:
            edits.append(Edit(id, old, None))
        elif (time := plan.next_visit(watch := plan.after_result(watch, entry, verdict), verdict)) > now:
            edits.append(Edit(id, old, watch, time))
        else:
            edits.append(Edit(id, old, watch.respread()))
            visits.append(_visit(entry, verdict))
    overtaken = state.watches.save(crawl_id, partition, edits) if edits else []
    if visits:
        state.finishes.report_if_finished(crawl_id)
    return requeue.requeue(state, crawl_id, (visit for visit in visits if not overtaken or visit.id not in overtaken))


def _if_still_wanted(state: State, crawl_id: str, watch: Watch, entry: Entry, verdict: Verdict) -> Watch | None:
    if watch.source is None:
        return None if requeue.is_barred(verdict) else watch
    own, last = state.watches.read(crawl_id, [watch.source])[0], state.results.find(crawl_id, watch.source)
    if own is None or not plan.is_led_to(watch, entry, verdict, last[1] if last else None):
        return None
    return msgspec.structs.replace(watch, shortest=own.shortest, longest=own.longest)


def _visit(entry: Entry, verdict: Verdict) -> Entry:
    visit = requeue.revalidating(entry, (entry, verdict))
    if visit.previous and not visit.is_watched:
        # It may be a feed or an index that has never been read as a watched one, and a 304 has no body to read.
        visit.previous = msgspec.structs.replace(visit.previous, etag=None, last_modified=None)
    visit.is_watched = True
    return visit
