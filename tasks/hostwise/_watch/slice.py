"""Standing crawls: watched URLs, their visits, and the log of changes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING

from hostwise._core.chores import Chore
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import FetchWorker, Rendered, Sight, Slice
from hostwise._core.state.keys import Key
from hostwise._core.state.leases import Disposition
from hostwise._core.state.status import why_not_fetching
from hostwise._model.records import Entry, Ref, Verdict, url_id
from hostwise._model.reports import clock_time, moment
from hostwise._watch.change_log import drop_changes
from hostwise._watch.kept_renders import FOLDER, KeptRenders
from hostwise._watch.observing import Observer
from hostwise._watch.store import Watches
from hostwise._watch.surveys import Surveys
from hostwise._watch.visits import as_visits, next_visit, queue_due, queue_modified

if TYPE_CHECKING:
    from hostwise._http.exchange import Exchange
    from hostwise._watch.comparing import Comparer

_LOOK_EVERY = 0.25


class Watching(Slice):
    keys = (
        Key("watches:<crawl>", "hash", "Each watched id's intervals, and how often it changes"),
        Key("visits:<crawl>", "sorted set", "Those ids, by when to look at them next"),
        Key("visit_heads", "sorted set", "Crawls by the first of those times", lists_crawls=True),
        Key("meta:watching", "hash", "The crawls that have ever watched", lists_crawls=True),
        Key("changes:<crawl>", "sorted set", "The log of changes, by number"),
        Key("last_change:<crawl>", "hash", "Each id's latest change"),
        Key("old_changes:<crawl>", "list", "The numbers of changes that a later one has followed"),
        Key("landings:<crawl>", "hash", "The request at the end of each watched id's redirects"),
        Key("meta:on_change:<crawl>", "hash", "Its callbacks, and the last change that was posted"),
        Key("meta:surveys", "sorted set", "The crawls whose links are surveyed after their refresh", lists_crawls=True),
    )
    folders = (FOLDER,)

    def before_admitting(self, crawl: CrawlRules, entries: Sequence[Entry]) -> None:
        """The sitemaps that a watched index lists are watched too."""
        for entry in entries:
            if entry.is_watched and entry.parent and not entry.watched_as:
                Watches(self.state.database).inherit(crawl.id, entry, Ref(entry.parent, url_id(entry.parent)))

    def refreshing(self, crawl: CrawlRules) -> AbstractContextManager[None]:
        return self._surveys.planned(crawl)

    def to_requeue(self, crawl_id: str, entries: list[Entry]) -> list[Entry]:
        return as_visits(self.state, crawl_id, entries)

    def on_duplicates(self, crawl: CrawlRules, duplicates: Sequence[Entry]) -> None:
        queue_modified(self.state, crawl.id, duplicates)

    def on_page(self, crawl: CrawlRules, entry: Entry, exchange: "Exchange", verdict: Verdict) -> None:
        is_compared = verdict.outcome == "fetched" and not (entry.is_sitemap or crawl.may_render(entry))
        if is_compared and (fingerprint := crawl.options.fingerprint):
            self._comparer.compare_answer(fingerprint, crawl, entry, exchange, verdict)

    def before_commit(self, crawl: CrawlRules, change: Disposition) -> Disposition:
        entry = change.queued.entry
        if entry.is_watched or crawl.may_render(entry):
            return Observer(self.state).before_commit(crawl, change)
        return change

    def on_render(self, crawl: CrawlRules, entry: Entry, verdict: Verdict, now: Sight, last: Sight | None) -> Sight:
        if fingerprint := crawl.options.fingerprint:
            now = self._comparer.compare_render(fingerprint, crawl, entry, verdict, now, last)
        return Observer(self.state).on_render(crawl, entry, verdict, now, last)

    def rendered_then(self, crawl_id: str, id: bytes, at: datetime) -> Rendered | None:
        return KeptRenders(self.state).find(crawl_id, id, at)

    def on_news(self, crawl_id: str) -> None:
        from hostwise._watch.alerts import post_changes

        post_changes(self.state, crawl_id)

    def chores(self, worker: FetchWorker) -> Iterable[Chore]:
        return [Chore(partial(queue_due, self.state), _LOOK_EVERY), Chore(self._surveys.work, 1.0)]

    def demand(self) -> Mapping[str, int]:
        return {"fetch": Watches(self.state.database).crawls_due() + min(1, self._surveys.count())}

    def catch_up(self, crawl_id: str) -> bool:
        return bool(queue_due(self.state, crawl_id)) | self._surveys.work(crawl_id)

    def tidy(self, crawl: CrawlRules, expired_before: float | None) -> None:
        for partition, last in enumerate(self.state.crawls.counts(crawl.id).changes_by_partition):
            if last and expired_before:
                drop_changes(self.state.database, crawl.id, partition, last, expired_before)
        if expired_before:
            KeptRenders(self.state).drop_older(crawl, expired_before)

    def explain(self, crawl_id: str, entry: Entry, verdict: Verdict) -> Iterable[str]:
        if (visit := next_visit(self.state, crawl_id, entry)) is None:
            return
        if cause := why_not_fetching(self.state, crawl_id):
            yield f"It is watched, but gets no visit while the crawl is {cause}."
        else:
            yield f"It is watched, and its next visit is at {clock_time(moment(visit))}."

    @cached_property
    def _comparer(self) -> "Comparer":
        from hostwise._watch.comparing import Comparer

        return Comparer(self.state, self.settings)

    @cached_property
    def _surveys(self) -> Surveys:
        return Surveys(self.state, self.settings)


SLICE = Watching
