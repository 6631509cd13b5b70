"""Notes what a site says about the use of each page, and keeps from a crawl what its purpose rules out."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hostwise._core.frontier import requeue
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import ReadSiteFile, Slice
from hostwise._core.state.leases import Queued
from hostwise._model.preferences import NO, PURPOSES, YES, Preferences, Purpose
from hostwise._model.records import Entry, Role, Verdict, preferences_of, stored_copy
from hostwise._preferences.places import SITE_FILES, WORDING, Place
from hostwise._preferences.site_files import TDMREP_JSON, in_robots
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._settings.per_host import PerHost
from hostwise._web.charset import HTML_TYPES, media_type
from hostwise._web.robots import Robots
from hostwise._web.urls import host_of, target_of

if TYPE_CHECKING:
    from hostwise._http.exchange import Exchange

_WORDS = {YES: "yes", NO: "no"}
_MAY_BE_HTML = (*HTML_TYPES, "")
_WITH_CONTENT = (*requeue.WITH_PAGE, "refused")  # a page of an unwanted type still leads to its images


class UsagePreferences(Slice):
    def judge_request(self, crawl: CrawlRules, queued: Queued, robots: Robots, read: ReadSiteFile) -> Verdict | None:
        if not (crawl.options.purpose or robots.usage):
            return None
        # A sitemap is no content, and may list pages that are allowed.
        purposes = () if queued.entry.role == Role.SITEMAP else crawl.options.purpose or ()
        target = target_of(queued.entry.url)
        said = in_robots(robots, target)
        is_mining = any(purpose != "search" for purpose in purposes)
        is_undecided = is_mining and not _objection(purposes, said) and robots.allows(TDMREP_JSON.path)
        if is_undecided and (answers := read(TDMREP_JSON).get(target)):
            said[Place.TDM_FILE] = answers
        queued.preferences = said or None
        reason = _objection(purposes, said)
        return Verdict("disallowed", reason, barrier="purpose") if reason else None

    def on_response(self, crawl: CrawlRules, entry: Entry, exchange: "Exchange", verdict: Verdict) -> None:
        from hostwise._preferences import responses

        token, has_content = partial(self._token, entry.url), verdict.outcome in _WITH_CONTENT
        may_be_html = has_content and media_type(verdict.content_type) in _MAY_BE_HTML
        said = responses.in_headers(exchange.headers, token)
        if exchange.status == 304 and entry.previous:  # it names only the headers that have changed
            earlier = entry.previous.preferences or {}
            said = {place: answers for place, answers in earlier.items() if place not in SITE_FILES} | said
        elif may_be_html:
            html = responses.start_of_page(exchange, past_head=bool(crawl.options.purpose))
            said |= responses.in_meta_tags(html, token)
        if said:
            verdict.preferences = responses.settled({**(verdict.preferences or {}), **said}) or None

        reason = has_content and verdict.preferences and _objection(crawl.options.purpose, verdict.preferences)
        # A missing sitemap often redirects to a page.
        if reason and (entry.role != Role.SITEMAP or media_type(verdict.content_type) in HTML_TYPES):
            verdict.outcome, verdict.reason, verdict.barrier = "disallowed", reason, "purpose"
            verdict.digest, verdict.links = None, ()

    def on_new_options(self, crawl: CrawlRules, old: CrawlOptions) -> None:
        now, before = set(crawl.options.purpose or ()), set(old.purpose or ())
        if now != before:
            requeue.requeue(self.state, crawl.id, self._to_judge_again(crawl, is_stricter=bool(now - before)))

    def explain(self, crawl_id: str, entry: Entry, verdict: Verdict) -> Iterable[str]:
        for place, answers in sorted(preferences_of(entry, verdict).items()):
            said = ", ".join(f"{p}={_WORDS[a]}" for p, a in zip(PURPOSES, answers, strict=False) if a in _WORDS)
            yield f"Its site says {said}, with {WORDING[place]}."

    def _to_judge_again(self, crawl: CrawlRules, *, is_stricter: bool) -> Iterator[Entry]:
        """The requests to send again after `purpose` has changed.

        If one was added, every stored page is fetched in full, because not all that its site says was read before.
        """
        for entry, verdict in self.state.results.stream(crawl.id):
            if entry.role in (Role.SITEMAP, Role.SUBREQUEST) or not requeue.may_repeat(entry):
                continue
            is_ruled_out = _objection(crawl.options.purpose, preferences_of(entry, verdict))
            copy = stored_copy(entry, verdict)
            if copy and is_stricter:
                kept = None if is_ruled_out else replace(copy, etag=None, last_modified=None)
                yield requeue.afresh(entry, previous=kept)
            elif verdict.barrier == "purpose" and not is_ruled_out:
                yield requeue.afresh(entry)

    def _token(self, url: str) -> str:
        return self._per_host(host_of(url)).token

    @cached_property
    def _per_host(self) -> PerHost:
        return PerHost(self.settings)


def _objection(purposes: Iterable[Purpose] | None, preferences: Preferences) -> str | None:
    for purpose in purposes or ():
        for place, answers in preferences.items():
            if answers[PURPOSES.index(purpose)] == NO:
                return f"{purpose} is disallowed by {WORDING[place]}"
    return None


SLICE = UsagePreferences
