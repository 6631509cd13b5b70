"""One turn on one host: take its lease, visit its URLs, commit in small batches, and hand back."""

import time
from collections import deque
from collections.abc import Callable, Sequence

import gevent
from gevent.event import Event
from gevent.lock import Semaphore

from _hostwise_redis.scripts import Call
from hostwise._core.state.leases import MOST_UNCOMMITTED, Disposition, GroupLease, Lease, LeaseLost, Queued, is_any_lost
from hostwise._core.turn.blocking import Blocker
from hostwise._core.turn.committer import Committer
from hostwise._core.turn.ending import Ending, GiveWay, WorkerSignals
from hostwise._core.turn.groups import leave_group
from hostwise._core.turn.mishaps import Mishaps
from hostwise._core.turn.pacing import Pacing
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._core.turn.visit import Fetched, Visitor
from hostwise._model.decision import Kind

# With a gap this long, each page is committed on its own, so that it shows at once.
_SLOW_GAP = 0.25
_OLDEST_UNCOMMITTED = 1.0
# A commit costs as much CPU as a fetch, so on a busy worker even a slow host's pages share one.
_OLDEST_IN_A_CROWD = 5.0
_MOST_BYTES_HELD = 256 * 1024  # by one turn, so that a worker's memory follows from its slots
_LONGEST_SPARE = 1.0
# URLs that need no request, such as disallowed ones, go through in bulk.
_BULK = 200
_NEVER = float("inf")


class Turn:
    def __init__(
        self,
        lease: Lease,
        worker: WorkerSignals,
        pacing: Pacing,
        ending: Ending,
        blocker: Blocker,
        visitor: Visitor,
        committer: Committer,
        mishaps: Mishaps,
        retry: RedisRetry,
        join_group: Callable[[], GroupLease | None],
    ) -> None:
        self.needs_wakeup = False  # once it has run
        self.mishaps, self._guarded = mishaps, mishaps.guard
        self.ending, self.began_at = ending, time.monotonic()
        self.crawl_id = lease.first_urls[0].crawl_id if lease.first_urls else None  # for which it got its slot
        self._lease, self._worker, self._pacing, self._blocker = lease, worker, pacing, blocker
        self._visitor, self._committer, self._retry = visitor, committer, retry
        self._join_group, self._gather_for = join_group, committer.gather_for
        self.group: GroupLease | None = None
        self._most_uncommitted = max(MOST_UNCOMMITTED, pacing.connections)

        self._batch = deque(lease.first_urls)
        self._in_flight: set[bytes] = set()
        self._visited: dict[bytes, Fetched | Disposition] = {}
        self._uncommitted = self._bytes_held = 0
        self._commit_by = _NEVER
        self._committing = Semaphore()
        self._visit_ended = Event()
        self._is_releasing = False

    def run(self) -> str:
        """Return what the turn did, in words."""
        try:
            self._guarded(self._take_group)
            others = [gevent.spawn(self._work) for _ in range(self._pacing.connections - 1)]
            self._work()
            gevent.joinall(others)
            self._guarded(lambda: self._commit(refill=False))
            if self._lease.has_closed_crawl:
                self._lease.expire_closed()
            if self._blocker.given_up:
                self._lease.give_up(self._blocker.given_up)
        except LeaseLost:
            self.mishaps.lose_lease()
        finally:
            self._visitor.close()
            self._release()
        return f"{self._committer.summary()}; {self.ending.reason}"

    def renewals(self) -> list[Call]:
        group = [self.group.renewal()] if self.group else []
        return [self._lease.renewal(), *group, *self._pacing.saving()]

    def renewed(self, replies: Sequence[object]) -> None:
        if self._is_releasing:
            return
        if is_any_lost(replies):
            self.mishaps.lose_lease()
        elif time.monotonic() > self._commit_by and not self._committing.locked():
            # A slow request must not keep finished pages waiting.
            gevent.spawn(self._guarded, lambda: self._commit(refill=False))

    def _take_group(self) -> None:
        self.group = self._join_group()

    def _work(self) -> None:
        """One connection's loop."""
        self._guarded(self._visit_all)
        self._visit_ended.set()

    def _visit_all(self) -> None:
        while queued := self._next():
            self._in_flight.add(queued.id)
            try:
                visited = self._visited[queued.id] = self._visitor.visit(queued)
            except GiveWay:
                self._batch.clear()
                continue
            finally:
                self._in_flight.discard(queued.id)
                if self._pacing.connections > 1:
                    self._visit_ended.set()
            # Only requests count towards the limit, which bounds how many are repeated after a crash.
            self._uncommitted += queued.was_requested
            if isinstance(visited, Fetched):
                self._bytes_held += visited.exchange.raw_body.size
            if self._is_urgent(queued, visited):
                self._commit_by = 0.0
            elif self._commit_by == _NEVER:
                self._commit_by = time.monotonic() + self._hold_for()

    def _is_urgent(self, queued: Queued, visited: Fetched | Disposition) -> bool:
        if queued.is_awaited or not queued.was_requested:
            return queued.is_awaited
        if queued.entry.method != "GET" or self._bytes_held > _MOST_BYTES_HELD:
            return True  # a crash must repeat as few POSTs as it can
        if not isinstance(visited, Fetched):
            return self._pacing.gap >= _SLOW_GAP
        return visited.decision.kind is Kind.REDIRECT

    def _hold_for(self) -> float:
        """How long a page may wait for others to share its commit."""
        if self._pacing.gap < _SLOW_GAP:
            return max(_OLDEST_UNCOMMITTED, self._gather_for)
        return max(_OLDEST_IN_A_CROWD if self._worker.is_crowded else 0.0, self._gather_for)

    def _is_over(self) -> bool:
        self._pacing.follow_rules()
        return self.ending.is_over()

    def _next(self) -> Queued | None:
        while not self._is_over() or self._visitor.is_clearing_out():
            has_room = self._uncommitted + len(self._in_flight) < self._most_uncommitted
            if self._batch and has_room and time.monotonic() < self._commit_by:
                return self._batch.popleft()
            self._visit_ended.clear()
            self._commit(refill=True)
            if self._batch or self._visited:
                continue
            if not self._in_flight:
                self.ending.end("a crawl closed" if self._lease.has_closed_crawl else "no URL is ready")
                break
            self._visit_ended.wait()
        return None

    def _commit(self, *, refill: bool) -> None:
        with self._committing:
            if refill and self._batch and not self._visited:
                return  # another connection has just done it
            visited, self._visited, self._commit_by = list(self._visited.values()), {}, _NEVER
            requested, self._bytes_held = self._uncommitted, 0
            try:
                spare = self._spare_time(visited) if refill else 0.0
                wanted = self._batch_size(is_bulk=bool(visited) and not requested) if refill else 0
                ahead = self._committer.commit(visited, spare=spare, then_peek=wanted)
            finally:
                self._uncommitted -= requested
            if refill:
                self._refill(ahead)

    def _spare_time(self, visited: list[Fetched | Disposition]) -> float:
        """While the turn would only sleep, other hosts' records may as well join its upload."""
        if not self._gather_for or any(one.queued.is_awaited for one in visited):
            return 0.0
        return min(self._pacing.wait_left(), _LONGEST_SPARE)

    def _refill(self, ahead: list[Queued]) -> None:
        self._batch = deque(q for q in ahead if q.id not in self._in_flight and q.id not in self._visited)

    def _batch_size(self, *, is_bulk: bool) -> int:
        if is_bulk:
            return _BULK
        return self._most_uncommitted if self._hold_for() else len(self._in_flight) + 1

    def _release(self) -> None:
        self._is_releasing, pacing, notes = True, self._pacing, self._blocker.notes()
        self._retry(pacing.follow_rules)
        calls = [*pacing.saving(), *([leave_group(self.group, pacing)] if self.group else ())]
        self.needs_wakeup = self._retry(lambda: self._lease.release(pacing.wait_left(), notes, calls))
