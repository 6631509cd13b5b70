"""Logs the changes that a URL's own commit cannot see: those at the end of its redirects, and those in a browser.

Each hop of a watched URL's redirects has one row, even if it leads to another URL at each visit. The last hop is the
URL's *landing*.
"""

import msgspec
from msgspec.structs import replace

from hostwise._core.frontier.requeue import WITH_PAGE
from hostwise._core.frontier.retiring import retire
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import Sight
from hostwise._core.state.leases import Disposition
from hostwise._core.state.rows import first_half, last_outcome_in
from hostwise._core.state.scripts import script
from hostwise._core.state.state import State
from hostwise._model.records import Entry, Ref, Verdict, compared, encode, stored_copy, url_id, verdict_of
from hostwise._watch.kept_renders import KeptRenders
from hostwise._watch.store import Watches
from hostwise._web.urls import host_of

_OBSERVE = script("observe")

_NOT_LED_TO = "the watched URL no longer leads here"

decode_landing = msgspec.msgpack.Decoder(Ref).decode


class Observer:
    def __init__(self, state: State) -> None:
        self._state, self._renders = state, KeptRenders(state)

    def before_commit(self, crawl: CrawlRules, change: Disposition) -> Disposition:
        entry, verdict = change.queued.entry, change.verdict
        if verdict is None:
            return change
        is_page = verdict.outcome in WITH_PAGE
        if entry.is_watched and verdict.outcome == "redirected":
            self._adopt_own_page(crawl, entry)
        if (is_page and crawl.may_render(entry)) or (entry.is_watched and verdict.outcome == "redirected"):
            # The render or the redirect's target will show whether it has changed.
            return change._replace(is_news=False)
        may_have_landed = entry.is_watched and last_outcome_in(change.queued.stored) not in (None, *WITH_PAGE)
        if not (entry.watched_as or may_have_landed) or not (is_page or verdict.is_gone):
            self._note_cut_off(crawl, entry, verdict)
            return change
        before, was = None, None
        if entry.previous:
            before = verdict_of(entry.previous)
            was = compared(entry, replace(before, fingerprint=entry.previous.fingerprint))
        self._observe(crawl, entry, verdict, compared(entry, verdict) if is_page else "gone", was, before)
        return change._replace(is_news=False)

    def on_render(self, crawl: CrawlRules, entry: Entry, verdict: Verdict, now: Sight, last: Sight | None) -> Sight:
        """Log a change if the rendered page has one, and keep the documents that the change refers to."""
        if now.lacks_part or not self._state.crawls.counts(crawl.id).logs_changes:
            return now
        news, was, copy = _news_of(now), last and _news_of(last), stored_copy(entry, verdict)
        before = replace(verdict_of(copy), at=last.at) if copy and last else None
        if is_kept := news != was or verdict.outcome == "fetched":  # before anyone can read the change
            file = self._renders.keep(crawl.id, entry, now)
        finding = self._observe(crawl, entry, verdict, news, was, before)
        if finding == b"same" and is_kept and news == was:
            self._state.files.discard(crawl.id, file)
        elif finding != b"same" and not is_kept:
            self._renders.keep(crawl.id, entry, now)
        if finding == b"changed from before" and last:
            self._renders.keep(crawl.id, entry, last)
        return now._replace(is_change=finding != b"same")

    def adopt_landing(self, crawl: CrawlRules, entry: Entry, verdict: Verdict) -> None:
        """For a URL that redirected before it was watched: take the page that it led to as its first landing."""
        state, last = self._state, (entry, verdict)
        for _ in range(20):
            found = last[1].target and state.results.find(crawl.id, last[1].target)
            if not found or found[0].redirects[:1] != (entry.id,) or found[0].watched_as:
                break
            last = found
        if last[0] is not entry and last[1].outcome in WITH_PAGE:
            landed, news = replace(last[0], watched_as=Ref(entry.url, entry.id)), compared(*last)
            self._observe(crawl, landed, last[1], news, was=None, before=None)

    def _note_cut_off(self, crawl: CrawlRules, entry: Entry, verdict: Verdict) -> None:
        """A URL that has given up its own page for a redirect has none now, even if the target only fails."""
        watches, root = Watches(self._state.database), entry.watched_as
        if root and watches.last_change(crawl.id, root) and not watches.has_landing(crawl.id, root):
            self._observe(crawl, entry, verdict, "gone", None, None)

    def _adopt_own_page(self, crawl: CrawlRules, entry: Entry) -> None:
        """For a page from before its URL was watched. Its row is about to forget it, and its landing never knew it."""
        copy = None if entry.watched_as else entry.previous
        if copy and not Watches(self._state.database).last_change(crawl.id, entry):
            last = replace(verdict_of(copy), fingerprint=copy.fingerprint)
            self._observe(crawl, replace(entry, previous=None), last, compared(entry, last), None, None)

    def _observe(
        self, crawl: CrawlRules, entry: Entry, verdict: Verdict, news: str, was: str | None, before: Verdict | None
    ) -> bytes:
        state, root, landing = self._state, entry.watched_as or Ref(entry.url, entry.id), b""
        shown = replace(entry, previous_links=(), headers=None)
        if entry.watched_as:
            landing = encode(Ref(f"http://{host_of(entry.url)}/", entry.id))
            own_id = None if root.id == url_id(root.url) else root.id
            shown = Entry(
                root.url, entry.role, entry.depth, priority=entry.priority, meta=entry.meta, label=entry.label
            )
            shown.previous, shown.given_id = entry.previous, own_id
            verdict = replace(verdict, redirect_to=entry.url)
            before = before and replace(before, redirect_to=entry.url)
        call = _OBSERVE(
            state.database.prefix_of(host_of(root.url)),
            crawl=crawl.id,
            id=root.id,
            news=news,
            row=first_half(shown) + encode(verdict),
            was=was if was or entry.is_watched else "gone",
            before=first_half(replace(shown, previous=None)) + encode(before) if before else b"",
            landing=landing,
        )
        partition_of = state.database.partition_of
        partition = partition_of(host_of(entry.url))
        finding, *left = state.database.run(call)
        for former in map(decode_landing, left):
            is_this_row = former.id == entry.id and partition_of(host_of(former.url)) == partition
            if not is_this_row and (stored := state.results.find(crawl.id, former)) and stored_copy(*stored):
                retire(state, crawl, [former], _NOT_LED_TO, is_change=False)
        return bytes(finding)


def _news_of(sight: Sight) -> str:
    return sight.fingerprint.hex() if sight.fingerprint else sight.digest
