"""Queues the watched URLs whose time has come. Every worker does it, so there is no beat process."""

import contextlib
import logging
from collections.abc import Sequence

import msgspec

from hostwise._core.frontier import requeue
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import pending_jobs
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.state import State
from hostwise._errors import StorageError
from hostwise._model.records import Entry, Keyed, Verdict
from hostwise._watch import plan
from hostwise._watch.observing import Observer, decode_landing
from hostwise._watch.store import Due, Edit, Watch, Watches
from hostwise._web.urls import host_of

log = logging.getLogger("hostwise")

_LONGEST_HOLD = 60.0  # between looks at a page that a stage has yet to finish
_TIME_TO_START = 15.0  # for a stage that has no worker yet


def queue_due(state: State, crawl_id: str | None = None) -> int:
    """In one crawl or in all. Return how many were queued."""
    partitions, queued = list(range(state.database.partitions)) if Watches(state.database).is_in_use() else [], 0
    while taken := Watches(state.database).take_due(partitions, crawl_id):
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
    watches = Watches(state.database)
    watch = watches.read(crawl_id, [request])[0]
    if watch is None or (last := state.results.find(crawl_id, request)) is None:
        return None
    watch = plan.after_result(watch, *last, watches.last_change(crawl_id, request))
    return max(state.now(), plan.next_visit(watch, last[1]))


def queue_modified(state: State, crawl_id: str, listed: Sequence[Entry]) -> None:
    """Visit the pages for which a watched sitemap gives a newer `lastmod`."""
    dated, visits = {entry.id: entry for entry in listed if entry.lastmod}, []
    for id, (known, verdict) in state.results.find_each(crawl_id, dated.values()).items():
        # The site's clock is compared with ours only the first time.
        if (dated[id].lastmod or 0) > (known.lastmod or verdict.at or 0):
            visits.append(
                requeue.revalidating(msgspec.structs.replace(known, lastmod=dated[id].lastmod), (known, verdict))
            )
    requeue.requeue(state, crawl_id, visits)


def as_visits(state: State, crawl_id: str, entries: list[Entry]) -> list[Entry]:
    """A refresh or a retry of a watched URL is a visit, and a hop that it no longer leads to is not fetched."""
    watches = Watches(state.database)
    if not watches.is_in_use():
        return entries
    unmarked = [entry for entry in entries if not entry.is_watched]
    for entry, watch in zip(unmarked, watches.read(crawl_id, unmarked), strict=True):
        if watch and (last := state.results.find(crawl_id, entry)):
            if last[1].target and (spec := state.crawls.by_id(crawl_id)):
                Observer(state).adopt_landing(CrawlRules(spec), *last)
            _mark_as_watched(entry)
    return [entry for entry in entries if not entry.watched_as or _is_led_to(state, crawl_id, entry)]


def _is_led_to(state: State, crawl_id: str, hop: Entry) -> bool:
    place, passed = hop.watched_as, set()
    while place and place not in passed and place != (hop.url, hop.id):
        passed.add(place)
        place = last[1].target if (last := state.results.find(crawl_id, place)) else None
    return place == (hop.url, hop.id)


def _queue(state: State, crawl_id: str, partition: int, due: list[Due]) -> int:
    ids = [one.id for one in due]
    results = state.results.by_id(crawl_id, partition, ids)
    held = _held_by_stages(state, crawl_id, partition, ids)
    now = state.now()
    edits, visits = [], []
    for one in due:
        id, stored, last_change, landing = one
        if id not in results:
            state.crawls.check_exists(crawl_id)
            continue  # it waits again, and its result has expired
        entry, verdict = results[id]
        if (watch := _if_still_wanted(state, crawl_id, one.watch, verdict)) is None:
            edits.append(Edit(id, stored, new=None))
        elif (time := plan.next_visit(watch := plan.after_result(watch, entry, verdict, last_change), verdict)) > now:
            edits.append(Edit(id, stored, watch, time))
        elif id in held or (landing and _is_landing_held(state, crawl_id, decode_landing(landing))):
            edits.append(Edit(id, stored, watch, now + min(watch.shortest, _LONGEST_HOLD)))
        else:
            if verdict.target and not landing and (spec := state.crawls.by_id(crawl_id)):
                Observer(state).adopt_landing(CrawlRules(spec), entry, verdict)
            edits.append(Edit(id, stored, watch.respread()))
            visits.append(_mark_as_watched(requeue.revalidating(entry, (entry, verdict))))
    overtaken = Watches(state.database).save(crawl_id, partition, edits) if edits else []
    return requeue.requeue(state, crawl_id, (visit for visit in visits if not overtaken or visit.id not in overtaken))


def _held_by_stages(state: State, crawl_id: str, partition: int, ids: list[bytes]) -> set[bytes]:
    """The pages that a running stage has yet to get. Their visit is put off, or the stage would miss that version."""
    if not (jobs := [job for job in (pending_jobs(state, crawl_id, partition, ids) if ids else ()) if not job.is_held]):
        return set()
    running = {stage for worker in state.fleet.roll_call()[0] for stage in worker.stages}
    lately = state.now() - _TIME_TO_START
    return {job.id for job in jobs if job.stage in running or job.due is None or job.due > lately}


def _is_landing_held(state: State, crawl_id: str, landing: Keyed) -> bool:
    return bool(_held_by_stages(state, crawl_id, state.database.partition_of(host_of(landing.url)), [landing.id]))


def _if_still_wanted(state: State, crawl_id: str, watch: Watch, verdict: Verdict) -> Watch | None:
    if watch.source is None:
        return None if requeue.is_barred(verdict) else watch
    own, last = Watches(state.database).read(crawl_id, [watch.source])[0], state.results.find(crawl_id, watch.source)
    if own is None or not plan.is_listed(watch, verdict, last[1] if last else None):
        return None
    return msgspec.structs.replace(watch, shortest=own.shortest, longest=own.longest)


def _mark_as_watched(visit: Entry) -> Entry:
    if visit.previous and not visit.is_watched:
        # It may be a feed or an index that has never been read as a watched one, and a 304 has no body to read.
        visit.previous = msgspec.structs.replace(visit.previous, etag=None, last_modified=None)
    visit.is_watched = True
    return visit
