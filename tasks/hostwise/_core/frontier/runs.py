"""Gives a crawl work: new URLs, or old ones after a time limit, for a retry or a refresh, or under wider options."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import islice

from hostwise._core.frontier import oversized, requeue, widening
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.intake import take_in
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.crawls import Spec
from hostwise._core.state.frontier import CrawlDeleted, OfferedBy
from hostwise._core.state.rows import Stored
from hostwise._core.state.state import State
from hostwise._core.state.status import read_status
from hostwise._model.receipt import Receipt, Rejection
from hostwise._model.records import Entry, Keyed
from hostwise._model.reports import Status
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._settings.model import Settings
from hostwise._web.urls import host_of

_SOON = 10.0


class Runs:
    def __init__(self, state: State, settings: Settings, crawl_id: str) -> None:
        self._settings, self._state, self._id = settings, state, crawl_id
        self._crawls = state.crawls

    def spec(self) -> Spec:
        if (spec := self._crawls.by_id(self._id)) is None:
            raise CrawlDeleted
        return spec

    def take_in(self, items: Iterable[Entry | Rejection], offered_by: OfferedBy = "caller") -> Receipt:
        receipt = take_in(Admission(self._state, self._settings), CrawlRules(self.spec()), items, offered_by)
        self._state.database.await_replicas()
        return receipt

    def warning_if_empty(self) -> str | None:
        """Opening a crawl creates it, so a mistyped name gives one that is finished at once."""
        counts = self._crawls.counts(self._id)
        has_had_urls = counts.waiting or counts.results
        return None if has_had_urls else f"crawl {self.spec().name!r} has never had a URL: is that its name?"

    def begin(self) -> None:
        """Lift a cancellation or an old time limit, and queue again what this run may get further with."""
        counts, recheck = self._crawls.counts(self._id), self.spec().crawl_options().recheck
        self._crawls.reopen(self._id)
        allows_private = bool(self._settings.allow_private) and "refused" in counts.outcomes
        if "expired" in counts.outcomes or allows_private or (recheck and "dead" in counts.outcomes):
            results = self._state.results.stream(self._id)
            self.requeue(requeue.for_resumption(results, recheck=recheck, allows_private=allows_private))
        if "refused" in counts.outcomes:
            fitting = oversized.now_fitting(self._state.results.stream(self._id), self._settings)
            requeue.requeue(self._state, self._id, fitting)
        if not self._settings.robots.obey:
            held_back = widening.held_back_by_nofollow(self._state.results.stream(self._id))
            requeue.requeue(self._state, self._id, held_back)
        if counts.closes_at:
            self._state.frontier.reschedule_crawl(self._id)
        self.catch_up(self.spec())

    def poll(self, name: str) -> Status:
        """The status, for someone who waits. What is overdue is done first, in case no worker is there to do it."""
        if self._id in self._crawls.closed():
            self._state.frontier.expire(self._id)
        status = read_status(self._state, self._id, name)
        has_new_work = not (status.waiting or status.handling) and self.catch_up_slices()
        return read_status(self._state, self._id, name) if has_new_work else status

    def catch_up_slices(self) -> bool:
        return sum(feature.catch_up(self._id) for feature in self._state.slices) > 0

    def unpause(self) -> None:
        self._crawls.set_flags(self._id, {"paused": ""})
        self._state.frontier.reschedule_crawl(self._id)

    def limit_time(self, seconds: float) -> None:
        self._crawls.close_after(self._id, seconds, "the crawl's time limit was reached")

    def is_closed(self) -> bool:
        closes_at = self._crawls.counts(self._id).closes_at
        return closes_at is not None and closes_at <= self._state.now()

    def is_cancelled(self) -> bool:
        """Only a user who resumes the crawl lifts that."""
        return self._crawls.counts(self._id).is_cancelled

    def may_run(self) -> bool:
        """False, with a warning for the caller, if the crawl is cancelled."""
        if is_cancelled := self.is_cancelled():
            warnings.warn(f"crawl {self.spec().name} is cancelled, so nothing is queued: resume it first", stacklevel=4)
        return not is_cancelled

    def reopen(self) -> None:
        """Lift a cancellation, or a time limit that has passed."""
        if self.is_closed():
            self._state.frontier.expire(self._id)
            self._crawls.reopen(self._id)
            self._state.frontier.reschedule_crawl(self._id)

    def requeue(self, entries: Iterable[Entry]) -> int:
        if not self.may_run():
            return 0
        self._make_ready()
        return requeue.requeue(self._state, self._id, entries, is_counted=True)

    def refresh(
        self, requests: Sequence[Keyed] | None = None, host: str | None = None, older_than: float | None = None
    ) -> int:
        """Queue the finished URLs that pass all the given filters again. With none, one that was cut short goes on."""
        state, before = self._state, self._state.now() - (older_than or 0)
        if not self.may_run():
            return 0
        self._make_ready()
        self._crawls.keep_changes(self._id, self.spec().crawl_options().change_history)
        is_whole = requests is None and host is None and older_than is None
        if is_whole and (began := self._crawls.counts(self._id).refresh_began) and self._was_cut_short():
            before = began
        results: Iterable[Stored]
        if requests is None:
            results = state.results.stream(self._id, host)
        else:
            results = state.results.find_each(
                self._id, (r for r in requests if host in (None, host_of(r.url)))
            ).values()
        entries = requeue.for_refresh(results, before, are_named=requests is not None)
        with ExitStack() as stack:
            for feature in state.slices if is_whole else ():
                stack.enter_context(feature.refreshing(CrawlRules(self.spec())))
            began = before if is_whole else None
            return requeue.requeue(state, self._id, entries, refresh_began=began, is_counted=True)

    def catch_up(self, spec: Spec) -> None:
        """Apply changed options to the results so far.

        This is recorded only at the end, so it is done again after an interruption, or once a cancelled crawl is
        resumed.
        """
        if spec.options != spec.caught_up_with and not self.is_cancelled():
            old, rules = CrawlOptions.model_validate(spec.caught_up_with), CrawlRules(spec)
            if widening.is_wider(rules.options, old):
                self._make_ready()
                widening.catch_up(self._state, Admission(self._state, self._settings), rules, old)
            self._crawls.amend(spec, caught_up_with=spec.options)

    def _was_cut_short(self) -> bool:
        """Whether the last refresh was stopped before URLs that could be fetched now.

        One that only waits for a blocked host, or for a retry, must not keep the other URLs from their next refresh.
        """
        state, counts = self._state, self._crawls.counts(self._id)
        if counts.waiting and not any("fetch" in worker.stages for worker in state.fleet.roll_call()[0]):
            earliest = state.frontier.earliest_work(self._id, _SOON)
            if earliest and earliest[0] <= _SOON:
                return True
        results = state.results.stream(self._id) if "expired" in counts.outcomes else ()
        unreached = (
            e for e, v in results if v.outcome == "expired" and not e.attempts and (e.not_before or 0) < state.now()
        )
        hosts = iter({host_of(entry.url) for entry in unreached})
        while some := list(islice(hosts, 500)):
            if not all(host.is_paused for host in state.hosts.read(some)):
                return True
        return False

    def _make_ready(self) -> None:
        self.reopen()
        self._crawls.amend(self.spec(), renewed_at=self._state.now())
