"""Decides whether a visit has found a page changed, in a crawl that has a fingerprint."""

import json
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.page import Page
from hostwise._core.slices import Sight
from hostwise._core.state.state import State
from hostwise._core.stored_pages import StoredPages
from hostwise._http.cpu import wait_for_cpu
from hostwise._model.records import Entry, Verdict, verdict_of
from hostwise._settings.model import Settings
from hostwise._settings.secrets import Scrubber
from hostwise._watch import fingerprints

if TYPE_CHECKING:  # it imports requests, which most commands do not need
    from hostwise._http.exchange import Exchange


class Comparer:
    def __init__(self, state: State, settings: Settings) -> None:
        self._pages, self._scrub = StoredPages(state, settings), Scrubber(settings)

    def compare_answer(
        self, fingerprint: str, crawl: CrawlRules, entry: Entry, answer: "Exchange", verdict: Verdict
    ) -> None:
        """If the last copy had the same fingerprint, the page is `not_modified`, and that copy stands."""
        wait_for_cpu()
        page = Page(
            url=entry.url,
            status=answer.status,
            headers=answer.headers,
            body=answer.content,
            meta=json.loads(entry.meta or "{}"),
            label=entry.label,
            method=entry.method,
            depth=entry.depth,
            parent=entry.parent,
            crawl=crawl.spec.name,
        )
        copy = entry.previous
        found = fingerprints.find(
            fingerprint, page, copy.fingerprint if copy else None, bool(copy and copy.lacks_part), self._scrub
        )
        verdict.fingerprint, verdict.reason = found.fingerprint, verdict.reason or found.remark
        if not (copy and found.fingerprint):
            return
        stored = partial(self._pages.open, crawl, entry, verdict_of(copy))
        is_same = copy.fingerprint == found.fingerprint
        if not (is_same or fingerprints.is_that_of(found.fingerprint, fingerprint, stored)):
            return
        verdict.outcome, entry.previous = "not_modified", replace(copy, fingerprint=found.fingerprint)
        if found.lacks_part:  # drop the validators, so that the next visit sees the whole page
            verdict.lacks_part, verdict.etag, verdict.last_modified = True, None, None
        # Keep the old copy in the place of the new body only if its links are not needed. The survey after a refresh
        # reads the links in the stored pages, so for other pages the newest body is stored.
        if found.lacks_part or entry.is_watched or entry.depth >= crawl.options.depth:
            verdict.digest, verdict.content_type, verdict.fingerprint = copy.digest, copy.content_type, None

    def compare_render(
        self, fingerprint: str, crawl: CrawlRules, entry: Entry, verdict: Verdict, now: Sight, last: Sight | None
    ) -> Sight:
        page = self._pages.open_as(crawl, entry, verdict, now.rendered)
        found = fingerprints.find(
            fingerprint, page, last and last.fingerprint, bool(last and last.lacks_part), self._scrub
        )
        return now._replace(fingerprint=found.fingerprint, lacks_part=found.lacks_part)
