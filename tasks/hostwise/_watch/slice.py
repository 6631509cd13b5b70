"""Standing crawls: watched URLs, their visits, and the log of changes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from hostwise._core.chores import Chore
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import FetchWorker, Slice
from hostwise._core.state.keys import Key
from hostwise._core.state.status import why_not_fetching
from hostwise._model.records import Entry, Ref, Verdict, url_id
from hostwise._model.reports import clock_time, moment
from hostwise._settings.secrets import Scrubber
from hostwise._watch.change_log import drop_changes
from hostwise._watch.store import Watches
from hostwise._watch.visits import next_visit, queue_due, queue_modified

if TYPE_CHECKING:
    from hostwise._http.exchange import Exchange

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
    )

    def before_admitting(self, crawl: CrawlRules, entries: Sequence[Entry]) -> None:
        """What a watched URL redirects to is watched too, and so are the sitemaps that a watched index lists."""
        for entry in entries:
            if entry.is_watched and entry.parent:
                source = Ref(entry.parent, entry.redirects[-1] if entry.redirects else url_id(entry.parent))
                Watches(self.state.database).inherit(crawl.id, entry, source, is_redirect=bool(entry.redirects))

    def on_duplicates(self, crawl: CrawlRules, duplicates: Sequence[Entry]) -> None:
        queue_modified(self.state, crawl.id, duplicates)

    def on_page(self, crawl: CrawlRules, entry: Entry, exchange: "Exchange", verdict: Verdict) -> None:
        if crawl.options.fingerprint:
            from hostwise._watch.fingerprints import apply_fingerprint

            apply_fingerprint(crawl, entry, exchange, verdict, self._scrub)

    def chores(self, worker: FetchWorker) -> Iterable[Chore]:
        return [Chore(partial(queue_due, self.state), _LOOK_EVERY)]

    def demand(self) -> Mapping[str, int]:
        return {"fetch": Watches(self.state.database).crawls_due()}

    def catch_up(self, crawl_id: str) -> bool:
        return bool(queue_due(self.state, crawl_id))

    def tidy(self, crawl: CrawlRules, expired_before: float | None) -> None:
        for partition, last in enumerate(self.state.crawls.counts(crawl.id).changes_by_partition):
            if last and expired_before:
                drop_changes(self.state.database, crawl.id, partition, last, expired_before)

    def explain(self, crawl_id: str, entry: Entry, verdict: Verdict) -> Iterable[str]:
        if (visit := next_visit(self.state, crawl_id, entry)) is None:
            return
        if cause := why_not_fetching(self.state, crawl_id):
            yield f"It is watched, but gets no visit while the crawl is {cause}."
        else:
            yield f"It is watched, and its next visit is at {clock_time(moment(visit))}."

    @cached_property
    def _scrub(self) -> Scrubber:
        return Scrubber(self.settings)


SLICE = Watching
