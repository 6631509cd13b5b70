"""One turn on one host: take its lease, visit its URLs, commit in small batches, and hand back."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import partial

import gevent
from gevent.event import Event
from gevent.lock import Semaphore

from hostwise._frontier.discovery import Discovery
from hostwise._model.records import Verdict
from hostwise._state.frontier import CrawlDeleted
from hostwise._state.leases import MOST_UNCOMMITTED, Change, GroupLease, Lease, LeaseLost, Queued, is_any_lost
from hostwise._turn.answers import Answer, after_stage_failure
from hostwise._turn.classify import Meaning
from hostwise._turn.groups import join_group, leave_group
from hostwise._turn.node import Node
from hostwise._turn.pacing import HandBack, Pacing
from hostwise._turn.recording import Recorder
from hostwise._turn.requester import Requester
from hostwise._turn.site import SiteCheck
from hostwise._turn.visit import Visitor
from hostwise_backoff._inner import REDIS_ERRORS, Call

log = logging.getLogger("hostwise")

# With a gap this long, each page is committed on its own: there is time, and its links are wanted.
_SLOW_GAP = 0.25
_OLDEST_UNCOMMITTED = 1.0
_LARGEST_BODY_HELD = 128 * 1024
_PAUSE_AFTER_A_FAULT = 60.0
# URLs that need no request, such as disallowed ones, go through in bulk.
_BULK = 200
_NEVER = float("inf")


class Turn:
    def __init__(self, node: Node, lease: Lease) -> None:
        self._node, self._lease = node, lease
        self._host = host = node.per_host(lease.host)
        self._pacing = Pacing(node, lease, host)
        self._requester = Requester(node, lease, host, self._pacing)
        self._site, discovery = (
            SiteCheck(node, lease, host, self._pacing, self._requester),
            Discovery(node.admission, host.token),
        )
        self._visitor = Visitor(node, host, self._pacing, self._requester, self._site, discovery)
        self._recorder = Recorder(node, host, self._pacing, discovery)
        self._group: GroupLease | None = None
        self._most_uncommitted = max(MOST_UNCOMMITTED, host.politeness.connections)

        self._batch = deque(lease.first_urls)
        self._flying: set[bytes] = set()
        self._visited: dict[bytes, Answer | Change] = {}
        self._uncommitted = 0
        self._commit_by = _NEVER
        self._committing = Semaphore()
        self._landed = Event()
        self._done: Counter[str] = Counter()

    def run(self) -> str:
        """Return what the turn did, in words."""
        try:
            self._blame_suspect()
            self._group = join_group(self._node, self._lease, self._host, self._pacing)
            others = [gevent.spawn(self._work) for _ in range(self._host.politeness.connections - 1)]
            self._work()
            gevent.joinall(others)
            self._guarded(lambda: self._commit(refill=False))
            if self._lease.has_closed_crawl:
                self._lease.expire_closed()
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
        if is_any_lost(replies):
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
                visited = self._visited[queued.id] = self._visit(queued)
            finally:
                self._flying.discard(queued.id)
                self._landed.set()
            # Only a URL that needed no request is free: a crash would not make us ask for it twice.
            self._uncommitted += queued.was_requested
            if self._is_urgent(queued, visited):
                self._commit_by = 0.0
            elif self._commit_by == _NEVER:
                self._commit_by = time.monotonic() + _OLDEST_UNCOMMITTED

    def _is_urgent(self, queued: Queued, visited: Answer | Change) -> bool:
        if queued.was_requested and self._pacing.gap >= _SLOW_GAP:
            return True
        if not isinstance(visited, Answer):
            return False
        return visited.means is Meaning.REDIRECT or len(visited.exchange.body) > _LARGEST_BODY_HELD

    def _visit(self, queued: Queued) -> Answer | Change:
        try:
            return self._visitor.visit(queued)
        except (HandBack, LeaseLost, CrawlDeleted, *REDIS_ERRORS):
            raise
        except Exception as error:
            # A fault of ours, or of a user's adapter, must not keep this URL at the head of the queue for ever.
            log.exception("fetching %s raised", queued.entry.url)
            ending = Verdict("gave_up", attempts=queued.entry.attempts + 1)
            return after_stage_failure(self._node, self._pacing, "fetch", queued, error, ending)

    def _guarded(self, action: Callable[[], None]) -> None:
        """Whatever goes wrong ends the turn. What it has not committed stays queued."""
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
        except Exception as error:
            log.exception("the turn on %s raised", self._lease.host)
            self._pacing.end(self._node.scrub.describe(error))
            self._pacing.hold_off(_PAUSE_AFTER_A_FAULT)

    def _next(self) -> Queued | None:
        while not self._pacing.is_over() or self._is_clearing_out():
            has_room = self._uncommitted + len(self._flying) < self._most_uncommitted
            if self._batch and has_room and time.monotonic() < self._commit_by:
                return self._batch.popleft()
            self._landed.clear()
            self._commit(refill=True)
            if self._batch or self._visited:
                continue
            if not self._flying:
                self._pacing.end("a crawl closed" if self._lease.has_closed_crawl else "no URL is ready")
                break
            self._landed.wait()
        return None

    def _is_clearing_out(self) -> bool:
        """The URLs of an origin that was just given up need no request, so they need not wait out its block."""
        return self._site.has_given_up and self._pacing.is_blocked

    def _commit(self, *, refill: bool) -> None:
        with self._committing:
            if refill and self._batch and not self._visited:
                return  # another connection has just done it
            visited, self._visited, self._commit_by = list(self._visited.values()), {}, _NEVER
            requested = self._uncommitted
            answers = [answer for answer in visited if isinstance(answer, Answer)]
            changes = [change for change in visited if not isinstance(change, Answer)]
            try:
                changes += self._recorder.record(answers) if answers else ()
                wanted = self._batch_size(is_bulk=bool(visited) and not requested) if refill else 0
                commit = partial(self._lease.commit, changes, self._node.handlers, then_peek=wanted)
                ahead = self._node.patiently(commit)
            finally:
                self._uncommitted -= requested
            for change in changes:
                self._done[change.outcome or "put back"] += 1
                self._node.touched_crawls.add(change.queued.crawl_id)
            if refill:
                self._batch = deque(q for q in ahead if q.id not in self._flying and q.id not in self._visited)

    def _batch_size(self, *, is_bulk: bool) -> int:
        if is_bulk:
            return _BULK
        return len(self._flying) + 1 if self._pacing.gap >= _SLOW_GAP else self._most_uncommitted

    def _blame_suspect(self) -> None:
        """The last turn died while it had only this URL in hand."""
        if self._lease.suspect:
            crawl_id, _, id = self._lease.suspect.partition(b":")
            state = self._node.state
            if entry := state.frontier.waiting_entry(crawl_id.decode(), self._lease.host, id):
                state.marks.strike(entry, "a worker died while fetching it", self._node.settings.quarantine)

    def _release(self) -> None:
        pacing, notes = self._pacing, self._requester.notes()
        calls = [*pacing.saving(), *([leave_group(self._group, pacing)] if self._group else ())]
        if self._node.patiently(lambda: self._lease.release(pacing.wait_left(), notes, calls)):
            self._node.on_due({self._node.state.database.partition_of(self._lease.host)})
