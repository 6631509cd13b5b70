"""A redirect's target is a request of its own, and passes the same admission as any other."""

from posixpath import basename

import msgspec

from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.link_checks import without_blocked
from hostwise._core.frontier.rules import CrawlRules, path_of
from hostwise._core.state import leases
from hostwise._core.state.leases import Disposition, Queued
from hostwise._core.state.state import State
from hostwise._http.exchange import Exchange
from hostwise._model.credentials import has_credentials
from hostwise._model.records import SAFE_METHODS, Entry, Ref, Role, Sent, Verdict, hop_id, stored_copy
from hostwise._web.urls import BadUrl, host_of, origin_of, over_http, resolve_location, route_after_redirect

_MOST_RETURNS_TO_A_URL = 2
_WAITS_FOR_A_COMMIT = 3
_HOP = " -> "


def redirected(entry: Entry, status: int, url: str) -> Entry:
    """The request that follows a redirect to `url` (RFC 9110 §15.4). Pure."""
    onward = Entry(url, entry.role, entry.depth, entry.url, entry.priority, entry.meta, nesting=entry.nesting)
    onward.label, onward.recheck, onward.is_also_sitemap = entry.label, entry.recheck, entry.is_also_sitemap
    onward.parent_at = entry.parent_at
    if entry.is_watched:  # each hop keeps one row, even if it leads to another URL at the next visit
        onward.is_watched, onward.watched_as = True, entry.watched_as or Ref(entry.url, entry.id)
        onward.given_id = hop_id(onward.watched_as.id, len(entry.redirects))
    if entry.role in (Role.SEED, Role.SITEMAP):
        onward.is_elsewhere = entry.is_elsewhere or basename(path_of(url)) != basename(path_of(entry.url))
    onward.render, onward.idempotent, onward.answer_to = entry.render, entry.idempotent, entry.answer_to
    if entry.method not in SAFE_METHODS:
        onward.answer_to = entry.answer_to or entry.id
    becomes_get = entry.method != "HEAD" if status == 303 else entry.method == "POST" and status in (301, 302)
    if not becomes_get:
        onward.method, onward.body, onward.content_type = entry.method, entry.body, entry.content_type
    if entry.key is not None:
        # Two requests with different keys stay two requests, even if they redirect to the same URL.
        is_same = (url, onward.method) == (entry.url, entry.method)
        onward.key = entry.key if is_same else f"{entry.key.partition(_HOP)[0]}{_HOP}{onward.method} {url}"
    return onward


def folder_of_source(crawl: CrawlRules, seed: Entry, target: str) -> str | None:
    """The folder that a redirecting seed adds to a `prefix` scope.

    None if the path stays the same, since the target's links will then decide.
    """
    return crawl.folder_root(seed, [f"{origin_of(target)}{path_of(target)}/"])


def _keeps_headers(source: str, target: str) -> bool:
    """Headers stay with their origin, and follow it from http to https on the usual ports."""
    origin = origin_of(source)
    is_upgrade = origin == f"http://{host_of(source)}" and origin_of(target) == f"https://{host_of(source)}"
    return origin == origin_of(target) or is_upgrade


def pass_on_headers(state: State, crawl: CrawlRules, entry: Entry, onward: Entry) -> None:
    """Pass a request's headers on to its redirect's target.

    If they hold credentials, no later hop gets the crawl's cookies or credentials.
    """
    headers = {} if entry.headers is None else state.frontier.headers_of(crawl.id, entry)
    onward.sent = Sent.ON_ITS_OWN if has_credentials(headers) else entry.sent
    if headers and _keeps_headers(entry.url, onward.url):
        onward.headers, onward.headers_digest = headers, entry.headers_digest
    elif onward.sent == Sent.ON_ITS_OWN:
        onward.answer_to = onward.answer_to or entry.id


def offer_anew(
    state: State,
    admission: Admission,
    crawl: CrawlRules,
    target: Entry,
    call_id: str | None = None,
    *,
    is_awaited: bool = False,
) -> None:
    """Queue the target of a POST's or a watched URL's redirect. It is fetched each time, even if it has a result."""
    if target.watched_as and (last := state.results.find(crawl.id, target)) and (copy := stored_copy(*last)):
        is_same_request = last[0].url == target.url and not target.answer_to
        target.previous = copy if is_same_request else msgspec.structs.replace(copy, etag=None, last_modified=None)
        target.previous_links, target.is_unhandled = last[1].links, last[0].meta != target.meta
    admission.offer(crawl, [target], "again", to_front=True, is_awaited=is_awaited, call_id=call_id)


class Redirects:
    def __init__(self, state: State, admission: Admission, most: int) -> None:
        self._state, self._admission, self._most = state, admission, most

    def follow(
        self, queued: Queued, crawl: CrawlRules, exchange: Exchange, verdict: Verdict, *, has_new_cookie: bool
    ) -> Disposition | None:
        """Fill in the verdict, or return the change that sends the request again.

        Targets go to the front: a signed URL may expire, and other pages may need a consent page's cookie.
        """
        entry = queued.entry
        try:
            onward = redirected(entry, exchange.status, _target(entry, crawl, exchange.headers.get("location")))
        except BadUrl as error:
            verdict.outcome, verdict.reason = "http_error", f"bad Location: {error}"
            return None
        pass_on_headers(self._state, crawl, entry, onward)
        verdict.redirect_to, verdict.redirect_id = onward.url, onward.special_id
        if entry.role == Role.SUBREQUEST:
            return None  # the browser follows it, under its own rules, with another sub-request

        chain, got_cookie = (*entry.redirects, queued.id), entry.got_cookie or has_new_cookie
        visits = chain.count(onward.id)
        onward.redirects, onward.got_cookie = chain, got_cookie and not visits
        again = msgspec.structs.replace(entry, attempts=entry.attempts + 1)

        if visits and not self._may_return(crawl, onward.url, visits, got_cookie):
            verdict.outcome, verdict.reason = "gave_up", "redirect loop"
        elif len(chain) > self._most:
            verdict.outcome, verdict.reason = "gave_up", f"more than {self._most} redirects (http.max_redirects)"
        elif onward.id == queued.id:
            again.redirects, again.got_cookie = chain, False
            return leases.move_to_back(queued, again)
        elif not visits:
            self._widen_scope(entry, onward, crawl)
            self._offer(queued, onward, crawl, f"{queued.id.hex()}:{verdict.at}")
        elif not self._return_to(onward, crawl) and again.attempts <= _WAITS_FOR_A_COMMIT:
            again.got_cookie = True
            return leases.defer(queued, again, 1.0)
        return None

    def try_http(self, queued: Queued, crawl: CrawlRules, cause: str) -> Disposition:
        """For a URL that was given without a scheme, and whose host gives no answer over https."""
        entry = queued.entry
        onward = redirected(entry, 307, over_http(entry.url))
        onward.redirects = (queued.id,)
        self._widen_scope(entry, onward, crawl)
        self._offer(queued, onward, crawl)
        reason = f"no scheme was given, and https failed, so http is tried ({cause})"
        return leases.end(
            queued,
            Verdict("redirected", reason, at=self._state.now(), redirect_to=onward.url, redirect_id=onward.special_id),
        )

    def _may_return(self, crawl: CrawlRules, target: str, visits: int, got_cookie: bool) -> bool:
        """Coming back to a URL with a new cookie is no loop.

        The cookie may also have come from another page's redirects.
        """
        if got_cookie:
            return visits <= _MOST_RETURNS_TO_A_URL
        return visits == 1 and bool(self._state.sessions.open(crawl.spec, target).jar())

    def _return_to(self, target: Entry, crawl: CrawlRules) -> bool:
        """False if the worker that made the first visit has not committed it yet."""
        is_waiting = self._state.frontier.waiting_entry(crawl.id, target) is not None
        if is_waiting or (first_visit := self._state.results.find(crawl.id, target)) is None:
            return False
        target.parent, target.previous = first_visit[0].parent, first_visit[0].previous
        self._admission.offer(crawl, [target], "again", to_front=True)
        return True

    def _widen_scope(self, source: Entry, target: Entry, crawl: CrawlRules) -> None:
        is_named_sitemap = target.role == Role.SITEMAP and not target.nesting
        if is_named_sitemap or (crawl.needs_scope and crawl.sets_scope(target)):
            folder = folder_of_source(crawl, source, target.url)
            self._admission.widen_scope(crawl, filter(None, [crawl.scope_root(target), folder]))

    def _offer(self, source: Queued, target: Entry, crawl: CrawlRules, call_id: str | None = None) -> None:
        is_bound = not crawl.sets_scope(target)
        is_excluded = is_bound and crawl.excludes(target.url)
        if is_bound and target.role <= Role.LINK and not self._admission.is_inside(crawl, target.url):
            is_excluded, target.role = is_excluded or not crawl.options.check_links, Role.CHECKED
        if is_excluded:
            refusal = Verdict("refused", "a redirect leads here, out of the crawl's scope", barrier="scope")
            self._state.frontier.set_aside(crawl.id, [(target, refusal)])
        elif target.answer_to or target.watched_as:
            offer_anew(self._state, self._admission, crawl, target, call_id, is_awaited=source.is_awaited)
        else:
            targets = without_blocked(self._state, crawl, [target])
            self._admission.offer(crawl, targets, "page", to_front=True, is_awaited=source.is_awaited)


def _target(entry: Entry, crawl: CrawlRules, location: str | None) -> str:
    if not location:
        raise BadUrl("there is none")
    route = route_after_redirect(entry.url, location) if crawl.may_render(entry) else ""
    return resolve_location(entry.url, location) + route
