"""One turn on one host: take its lease, visit its URLs, commit in small batches, and hand back."""

import contextlib
import logging
import random
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence

import gevent
from gevent.event import Event
from gevent.lock import Semaphore

from hostwise._errors import StorageError
from hostwise._net.failures import FetchError
from hostwise._stages.node import Node
from hostwise._stages.pacing import HandBack, Pacing
from hostwise._stages.requester import Requester
from hostwise._stages.rules import CrawlRules
from hostwise._stages.site import SiteCheck
from hostwise._stages.steps import Step, after_stage_failure
from hostwise._stages.visit import Visitor
from hostwise._state.frontier import CrawlDeleted
from hostwise._state.leases import MOST_UNCOMMITTED, GroupLease, Lease, LeaseLost, Queued
from hostwise._state.records import OUTCOME_CODES, Entry, Verdict
from hostwise._web.urls import registered_domain
from hostwise_backoff._database import REDIS_ERRORS
from hostwise_backoff._scripts import Call

log = logging.getLogger("hostwise")

# With a gap this long, each page is committed on its own: there is time, and its links are wanted.
_SLOW_GAP = 0.25
_OLDEST_UNCOMMITTED = 1.0
# URLs that need no request, such as disallowed ones, go through in bulk.
_BULK = 200
_OUTCOMES = {code: outcome for outcome, code in OUTCOME_CODES.items()}


class Turn:
    def __init__(self, node: Node, lease: Lease) -> None:
        self._node, self._lease = node, lease
        self._host = host = node.per_host(lease.host)
        self._pacing = Pacing(node, lease, host)
        self._requester = Requester(node, lease, host, self._pacing)
        site = SiteCheck(node, lease, host, self._pacing, self._requester)
        self._visitor = Visitor(node, host, self._pacing, self._requester, site)
        self._group: GroupLease | None = None
        self._most_uncommitted = max(MOST_UNCOMMITTED, host.politeness.connections)

        self._batch: deque[Queued] = deque()
        self._flying: set[bytes] = set()
        self._steps: list[Step] = []
        self._uncommitted = 0
        self._commit_by = float("inf")
        self._committing = Semaphore()
        self._landed = Event()
        self._done: Counter[str] = Counter()

    def run(self) -> str:
        """Return what the turn did, in words."""
        try:
            self._blame_suspect()
            if self._join_group():
                others = [gevent.spawn(self._work) for _ in range(self._host.politeness.connections - 1)]
                self._work()
                gevent.joinall(others)
            self._commit(refill=False)
            if self._requester.given_up:
                self._lease.give_up(self._requester.given_up)
        except LeaseLost:
            self._pacing.end("lease lost")
        finally:
            self._requester.close()
            self._release()
        done = ", ".join(f"{count} {what}" for what, count in self._done.items()) or "nothing done"
        return f"{done}; {self._pacing.ended_because}"

    def renewals(self) -> list[Call]:
        group = [self._group.renewal()] if self._group else []
        return [self._lease.renewal(), *group, *self._pacing.saving(only_news=True)]

    def renewed(self, replies: Sequence[object]) -> None:
        if None in replies or [0, 0] in replies:
            self._pacing.end("lease lost")
        elif time.monotonic() > self._commit_by and not self._committing.locked():
            # A slow request must not keep finished pages waiting.
            gevent.spawn(self._guarded, lambda: self._commit(refill=False))

    def _work(self) -> None:
        """One connection's loop."""
        self._guarded(self._visit_all)
        self._landed.set()

    def _visit_all(self) -> None:
        while queued := self._next():
            self._flying.add(queued.id)
            try:
                step = self._visit(queued)
            finally:
                self._flying.discard(queued.id)
                self._landed.set()
            self._steps.append(step)
            self._uncommitted += step.was_requested
            self._commit_by = 0.0 if step.is_urgent else min(self._commit_by, time.monotonic() + _OLDEST_UNCOMMITTED)

    def _visit(self, queued: Queued) -> Step:
        try:
            return self._visitor.visit(queued)
        except (HandBack, LeaseLost, CrawlDeleted, *REDIS_ERRORS):
            raise
        except Exception as error:
            # A fault of ours, or of a user's adapter, must not keep this URL at the head of the queue for ever.
            log.exception("fetching %s raised", queued.entry.url)
            ending = Verdict("gave_up", attempts=queued.entry.attempts + 1)
            return Step(queued, after_stage_failure(self._node, self._pacing, "fetch", queued, error, ending), True)

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except HandBack:
            pass
        except LeaseLost:
            self._pacing.end("lease lost")
        except CrawlDeleted:
            self._pacing.end("crawl deleted")
        except REDIS_ERRORS as error:
            self._node.outages += 1
            self._pacing.end(f"Redis failed: {self._node.scrub(str(error))}")

    def _next(self) -> Queued | None:
        while not self._pacing.is_over():
            has_room = self._uncommitted + len(self._flying) < self._most_uncommitted
            if self._batch and has_room and time.monotonic() < self._commit_by:
                return self._batch.popleft()
            self._landed.clear()
            self._commit(refill=True)
            if self._batch or self._steps:
                continue
            if self._flying:
                self._landed.wait()
            else:
                self._pacing.end("no URL is ready")
        return None

    def _commit(self, *, refill: bool) -> None:
        """Make the records readable, then admit the links, then commit: a crash in between only repeats work."""
        with self._committing:
            if refill and self._batch and not self._steps:
                return  # another connection has just done it
            steps, self._steps, self._commit_by = self._steps, [], float("inf")
            counters, self._requester.counters = self._requester.counters, Counter()
            requested = sum(step.was_requested for step in steps)
            self._confirm_records(steps)
            self._node.patiently(lambda: self._admit_links(steps))

            is_slow = self._pacing.gap() >= _SLOW_GAP
            wanted = _BULK if steps and not requested else len(self._flying) + 1 if is_slow else self._most_uncommitted
            changes, handlers = [step.change for step in steps], self._node.handlers
            ahead = self._node.patiently(
                lambda: self._lease.commit(changes, counters, handlers, then_peek=wanted if refill else 0)
            )
            self._uncommitted -= requested
            self._node.touched_crawls.update(step.queued.crawl_id for step in steps)
            self._done.update(_OUTCOMES.get(str(change[3]), "put back") for change in changes)
            if refill:
                in_hand = self._flying.union(step.queued.id for step in self._steps)
                self._batch = deque(queued for queued in ahead if queued.id not in in_hand)

    def _confirm_records(self, steps: list[Step]) -> None:
        try:
            self._node.warc.confirm([step.record for step in steps if step.record])
        except StorageError as error:
            for step in steps:
                if step.record:
                    step.change = self._visitor.store_failed(step.queued, error)

    def _admit_links(self, steps: list[Step]) -> None:
        by_crawl: dict[CrawlRules, list[Entry]] = {}
        for step in steps:
            if step.found and step.crawl:
                by_crawl.setdefault(step.crawl, []).extend(step.found)
        for crawl, entries in by_crawl.items():
            with contextlib.suppress(CrawlDeleted):
                self._node.admission.offer(crawl, entries, "page")

    def _blame_suspect(self) -> None:
        """The last turn died while it had only this URL in hand."""
        if self._lease.suspect:
            crawl_id, _, id = self._lease.suspect.partition(b":")
            state = self._node.state
            if entry := state.frontier.waiting_entry(crawl_id.decode(), self._lease.host, id):
                state.marks.strike(entry.url, "a worker died while fetching it", self._node.settings.quarantine)

    def _join_group(self) -> bool:
        if (name := self._group_name()) is None:
            return True
        settings, gap = self._node.settings.turn, self._pacing.gap()
        group = GroupLease(self._node.state.database, name, self._lease.token, settings.lease, gap)
        is_ours, number = group.acquire()
        if is_ours:
            self._group = group
            self._pacing.hold_off(number / 1000)
        else:
            # Spread out, so that one of those in line is back soon after the group is free.
            self._pacing.hold_off(random.uniform(0.2, 0.2 + min(number * max(gap, 0.2), settings.slice)))
            self._pacing.end(f"waiting for {name}")
        return is_ours

    def _group_name(self) -> str | None:
        match self._host.politeness.group_by:
            case "domain":
                return registered_domain(self._lease.host)
            case "ip":
                try:
                    return min(self._node.resolver.resolve(self._lease.host, timeout=self._host.http.timeout))
                except FetchError:
                    return None  # the visit will find out what is wrong
            case _:
                return None

    def _release(self) -> None:
        def release() -> bool:
            wait = self._pacing.wait_left()
            calls = [*self._pacing.saving(), *([self._group.release(wait)] if self._group else ())]
            return self._lease.release(wait, self._requester.notes(), calls)

        if self._node.patiently(release):
            self._node.on_due({self._node.state.database.partition_of(self._lease.host)})
