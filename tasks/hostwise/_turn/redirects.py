"""A redirect's target is a URL of its own, and passes the same admission as any other."""

import msgspec

from hostwise._frontier.rules import CrawlRules
from hostwise._model.records import Entry, Role, Verdict, url_id
from hostwise._settings.per_host import HostSettings
from hostwise._state import leases
from hostwise._state.leases import Change
from hostwise._turn.answers import Answer
from hostwise._turn.node import Node
from hostwise._web.urls import BadUrl, host_of, registered_domain, resolve_location

_MOST_RETURNS_TO_A_URL = 2
_WAITS_FOR_A_COMMIT = 3


class Redirects:
    def __init__(self, node: Node, host: HostSettings) -> None:
        self._state, self._admission, self._most = node.state, node.admission, host.http.max_redirects

    def follow(self, answer: Answer, verdict: Verdict) -> Change:
        """Targets go to the front: a signed URL may expire, and other pages may need a consent page's cookie."""
        queued, entry = answer.queued, answer.queued.entry
        try:
            target = verdict.redirect_to = _target(entry.url, answer.exchange.headers.get("location"))
        except BadUrl as error:
            verdict.outcome, verdict.reason = "http_error", f"bad Location: {error}"
            return leases.end(queued, verdict)

        chain, got_cookie = (*entry.redirects, url_id(entry.url)), entry.got_cookie or answer.has_new_cookie
        visits = chain.count(url_id(target))
        onward = Entry(target, entry.role, entry.depth, entry.url, entry.priority, entry.meta, nesting=entry.nesting)
        onward.redirects, onward.got_cookie, onward.recheck = chain, got_cookie and not visits, entry.recheck
        onward.is_also_sitemap = entry.is_also_sitemap
        again = msgspec.structs.replace(entry, attempts=entry.attempts + 1)

        if visits and not self._may_return(target, visits, got_cookie):
            verdict.outcome, verdict.reason = "gave_up", "redirect loop"
        elif len(chain) > self._most:
            verdict.outcome, verdict.reason = "gave_up", f"more than {self._most} redirects (http.max_redirects)"
        elif target == entry.url:
            again.redirects, again.got_cookie = chain, False
            return leases.move_to_back(queued, again)
        elif not visits:
            self._offer(onward, answer.crawl)
        elif not self._return_to(onward, answer.crawl) and again.attempts <= _WAITS_FOR_A_COMMIT:
            again.got_cookie = True
            return leases.defer(queued, again, 1.0)
        return leases.end(queued, verdict, leases.ALIVE)

    def _may_return(self, target: str, visits: int, got_cookie: bool) -> bool:
        """With a new cookie to show, coming back to a URL is no loop. Another page's chain may have got it for us."""
        if got_cookie:
            return visits <= _MOST_RETURNS_TO_A_URL
        return visits == 1 and bool(self._state.sites.cookies(registered_domain(host_of(target))))

    def _return_to(self, target: Entry, crawl: CrawlRules) -> bool:
        """False if the worker that made the first visit has not committed it yet."""
        if (first_visit := self._state.results.find(crawl.id, target)) is None:
            return False
        target.parent, target.previous = first_visit[0].parent, first_visit[0].previous
        self._admission.offer(crawl, [target], "again", to_front=True)
        return True

    def _offer(self, target: Entry, crawl: CrawlRules) -> None:
        is_excluded = target.role != Role.SEED and crawl.excludes(target.url)
        is_named_sitemap = target.role == Role.SITEMAP and not target.nesting
        if is_named_sitemap or (target.role == Role.SEED and crawl.needs_scope):
            self._admission.widen_scope(crawl, [target.url])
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
