"""A redirect's target is a request of its own, and passes the same admission as any other."""

import msgspec

from hostwise._frontier.admission import Admission
from hostwise._frontier.rules import CrawlRules
from hostwise._model.records import Entry, Role, Verdict
from hostwise._net.exchange import Exchange
from hostwise._state import leases
from hostwise._state.leases import Disposition, Queued
from hostwise._state.state import State
from hostwise._web.urls import BadUrl, host_of, origin_of, over_http, registered_domain, resolve_location

_MOST_RETURNS_TO_A_URL = 2
_WAITS_FOR_A_COMMIT = 3
_HOP = " -> "


def redirected(entry: Entry, status: int, url: str) -> Entry:
    """The request that follows a redirect to `url` (RFC 9110 §15.4). Pure."""
    onward = Entry(url, entry.role, entry.depth, entry.url, entry.priority, entry.meta, nesting=entry.nesting)
    onward.label, onward.recheck, onward.is_also_sitemap = entry.label, entry.recheck, entry.is_also_sitemap
    onward.is_watched = entry.is_watched
    onward.render = entry.render
    becomes_get = entry.method != "HEAD" if status == 303 else entry.method == "POST" and status in (301, 302)
    if not becomes_get:
        onward.method, onward.body, onward.content_type = entry.method, entry.body, entry.content_type
    if entry.key is not None:
        # Requests that their keys keep apart must not meet at the target.
        is_same = (url, onward.method) == (entry.url, entry.method)
        onward.key = entry.key if is_same else f"{entry.key.partition(_HOP)[0]}{_HOP}{onward.method} {url}"
    return onward


def keeps_headers(source: str, target: str) -> bool:
    """Headers stay with their origin, and follow it from http to https on the usual ports."""
    origin = origin_of(source)
    is_upgrade = origin == f"http://{host_of(source)}" and origin_of(target) == f"https://{host_of(source)}"
    return origin == origin_of(target) or is_upgrade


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
            onward = redirected(entry, exchange.status, _target(entry.url, exchange.headers.get("location")))
        except BadUrl as error:
            verdict.outcome, verdict.reason = "http_error", f"bad Location: {error}"
            return None
        verdict.redirect_to, verdict.redirect_id = onward.url, onward.special_id
        if entry.role == Role.SUBREQUEST:
            return None  # the browser follows it, under its own rules, with another sub-request
        if entry.headers is not None and keeps_headers(entry.url, onward.url):
            onward.headers = self._state.frontier.headers_of(crawl.id, entry)

        chain, got_cookie = (*entry.redirects, queued.id), entry.got_cookie or has_new_cookie
        visits = chain.count(onward.id)
        onward.redirects, onward.got_cookie = chain, got_cookie and not visits
        again = msgspec.structs.replace(entry, attempts=entry.attempts + 1)

        if visits and not self._may_return(onward.url, visits, got_cookie):
            verdict.outcome, verdict.reason = "gave_up", "redirect loop"
        elif len(chain) > self._most:
            verdict.outcome, verdict.reason = "gave_up", f"more than {self._most} redirects (http.max_redirects)"
        elif onward.id == queued.id:
            again.redirects, again.got_cookie = chain, False
            return leases.move_to_back(queued, again)
        elif not visits:
            self._offer(onward, crawl)
        elif not self._return_to(onward, crawl) and again.attempts <= _WAITS_FOR_A_COMMIT:
            again.got_cookie = True
            return leases.defer(queued, again, 1.0)
        return None

    def try_http(self, queued: Queued, crawl: CrawlRules, cause: str) -> Disposition:
        """For a URL that was given without a scheme, and whose host gives no answer over https."""
        entry = queued.entry
        onward = redirected(entry, 307, over_http(entry.url))
        onward.redirects = (queued.id,)
        self._offer(onward, crawl)
        reason = f"no scheme was given, and https failed, so http is tried ({cause})"
        return leases.end(queued, Verdict("redirected", reason, redirect_to=onward.url, redirect_id=onward.special_id))

    def _may_return(self, target: str, visits: int, got_cookie: bool) -> bool:
        """With a new cookie to show, coming back to a URL is no loop. Another page's chain may have got it for us."""
        if got_cookie:
            return visits <= _MOST_RETURNS_TO_A_URL
        return visits == 1 and bool(self._state.sites.cookies(registered_domain(host_of(target))))

    def _return_to(self, target: Entry, crawl: CrawlRules) -> bool:
        """False if the worker that made the first visit has not committed it yet."""
        is_waiting = self._state.frontier.waiting_entry(crawl.id, host_of(target.url), target.id) is not None
        if is_waiting or (first_visit := self._state.results.find(crawl.id, target)) is None:
            return False
        target.parent, target.previous = first_visit[0].parent, first_visit[0].previous
        self._admission.offer(crawl, [target], "again", to_front=True)
        return True

    def _offer(self, target: Entry, crawl: CrawlRules) -> None:
        is_excluded = target.role != Role.SEED and crawl.excludes(target.url)
        is_named_sitemap = target.role == Role.SITEMAP and not target.nesting
        if is_named_sitemap or (target.role == Role.SEED and crawl.needs_scope):
            self._admission.widen_scope(crawl, [crawl.scope_root(target)])
        elif target.role == Role.LINK and not self._admission.is_inside(crawl, target.url):
            is_excluded, target.role = is_excluded or not crawl.options.check_links, Role.CHECKED
        if is_excluded:
            refusal = Verdict("refused", "a redirect leads here, out of the crawl's scope", barrier="scope")
            self._state.frontier.set_aside(crawl.id, [(target, refusal)])
        else:
            self._admission.offer(crawl, [target], "page", to_front=True)


def _target(url: str, location: str | None) -> str:
    if not location:
        raise BadUrl("there is none")
    return resolve_location(url, location)
