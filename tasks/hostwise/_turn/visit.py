"""The fetch stage of one URL: marks, robots.txt, the request, and its meaning."""

from collections.abc import Callable

import msgspec

from hostwise._frontier.discovery import Discovery
from hostwise._frontier.rules import CrawlRules
from hostwise._model.records import Copy, Entry, Mark, Role, Verdict
from hostwise._net.failures import AddressRefused, FetchError
from hostwise._settings.model import DNS_FAILURE
from hostwise._settings.per_host import HostSettings
from hostwise._settings.units import describe_duration
from hostwise._state import leases
from hostwise._state.frontier import DEAD_REASON, QUARANTINED_REASON
from hostwise._state.leases import Change, Queued
from hostwise._state.sites import Site
from hostwise._turn import classify as meaning
from hostwise._turn.answers import Answer, after_stage_failure
from hostwise._turn.classify import Meaning
from hostwise._turn.node import Node
from hostwise._turn.pacing import Pacing
from hostwise._turn.requester import Requester
from hostwise._turn.site import SiteCheck
from hostwise._web.charset import HTML_TYPES, media_type
from hostwise._web.limits import MAX_SITEMAP_BYTES
from hostwise._web.urls import origin_of, target_of

_LINKING_TYPES = (*HTML_TYPES, "text/css", "")  # a page without a type is sniffed


class Visitor:
    def __init__(
        self,
        node: Node,
        host: HostSettings,
        pacing: Pacing,
        requester: Requester,
        site: SiteCheck,
        discovery: Discovery,
    ) -> None:
        self._node, self._host, self._pacing, self._requester, self._site = node, host, pacing, requester, site
        self._discovery, self._settings, self._now = discovery, node.settings, node.state.now

    def visit(self, queued: Queued) -> Answer | Change:
        """Return the final answer, to be recorded, or else what becomes of the URL."""
        entry, crawl, requester = queued.entry, self._node.rules(queued.crawl_id, queued.revision), self._requester
        if change := self._barred(queued, crawl) or self._held_by_site(queued, crawl):
            return change

        # On a redirect, another host of the domain, on another worker, may just have set a cookie.
        cookie = requester.cookie_for(entry.url, reload=bool(entry.redirects))
        max_body, queued.was_requested = self._host.http.max_body, True
        try:
            exchange = requester.get(
                entry.url,
                crawl.id,
                max_body=max(max_body, MAX_SITEMAP_BYTES) if entry.is_sitemap else max_body,
                headers=_headers(entry.previous, cookie) if entry.previous or cookie else None,
                wants_body=self._body_filter(entry, crawl) if crawl.options.content_types else None,
            )
        except FetchError as error:
            means = meaning.of_error(error, self._host.backoff, has_proxy=bool(self._host.http.proxy))
            return self._failed(queued, error, means, crawl)

        self._site.name_resolved()
        has_new_cookie = bool(exchange.set_cookies) and requester.keep_cookies(exchange, sent=cookie)
        means = meaning.of_status(exchange.status, self._host.backoff, self._settings.dead.statuses)
        if means is Meaning.THROTTLE or means is Meaning.FATAL_FAULT:
            failure = FetchError(f"HTTP {exchange.status}", status=exchange.status, headers=exchange.headers)
            return self._failed(queued, failure, means, crawl)
        requester.succeeded()
        return Answer(queued, crawl, exchange, means, self._now(), has_new_cookie)

    def _barred(self, queued: Queued, crawl: CrawlRules) -> Change | None:
        if queued.mark == "Q":
            return leases.end(queued, Verdict("quarantined", QUARANTINED_REASON))
        if queued.mark == "D" and not (crawl.probes_dead or queued.entry.recheck):
            return leases.end(queued, Verdict("dead", DEAD_REASON))
        verdict = self._node.admission.static_quarantine(queued.entry.url)
        return leases.end(queued, verdict) if verdict else None

    def _held_by_site(self, queued: Queued, crawl: CrawlRules) -> Change | None:
        entry, rules = queued.entry, self._settings.robots
        try:
            robots = self._site.consult(origin_of(entry.url), crawl)
        except AddressRefused as error:
            return leases.end(queued, Verdict("refused", str(error), barrier="address"))
        if isinstance(robots, Site):
            return self._obstructed(queued, robots)
        if crawl.options.sitemaps and entry.role == Role.SEED:
            self._discovery.find_sitemaps(entry, robots if rules.obey else None, crawl)
        if not robots.allows(target_of(entry.url)):
            return leases.end(queued, Verdict("disallowed", "disallowed by robots.txt"))
        if robots.crawl_delay and robots.crawl_delay > rules.max_crawl_delay:
            asked, limit = describe_duration(robots.crawl_delay), describe_duration(rules.max_crawl_delay)
            reason = f"robots.txt asks for a Crawl-delay of {asked}, above robots.max_crawl_delay ({limit})"
            return leases.end(queued, Verdict("disallowed", reason))
        return None

    def _obstructed(self, queued: Queued, site: Site) -> Change:
        if site.state == "suspended":
            return leases.defer(queued, queued.entry, max(0.0, site.until - self._now()))
        if site.state == "dead" and DNS_FAILURE in self._settings.dead.statuses:
            mark = leases.dead(Mark.on(queued.entry, site.reason, self._now(), DNS_FAILURE))
            return leases.end(queued, Verdict("dead", site.reason, DNS_FAILURE), mark)
        return leases.end(queued, Verdict("gave_up", site.reason))

    def _failed(self, queued: Queued, error: FetchError, means: Meaning, crawl: CrawlRules) -> Change:
        entry, reason, node = queued.entry, str(error), self._node
        ending = Verdict("gave_up", reason, error.status, entry.attempts + 1, self._now())
        exhausted = leases.exhausted(self._settings.dead.retry_after)
        match means:
            case Meaning.REFUSED:
                ending.outcome, ending.barrier = "refused", "address" if isinstance(error, AddressRefused) else None
                return leases.end(queued, ending)
            case Meaning.NAME_FAULT:
                return self._obstructed(queued, self._site.name_failed(error, crawl))
            case Meaning.THROTTLE:
                if error.status not in self._host.backoff.status_codes:
                    self._requester.block(reason)
                if entry.throttles < self._host.backoff.url_retries or self._requester.given_up:
                    counts = {"attempts": entry.attempts + 1, "throttles": entry.throttles + 1}
                    return leases.move_to_back(queued, msgspec.structs.replace(entry, last_failure=reason, **counts))
                ending.reason = f"{reason}, {entry.throttles + 1} times (backoff.url_retries)"
                return leases.end(queued, ending, exhausted)
        self._requester.failed(queued.id, reason)
        if means is Meaning.FATAL_FAULT and node.state.marks.strike(entry, reason, self._settings.quarantine):
            ending.outcome = "quarantined"
            ending.reason = f"{self._settings.quarantine.failures} fatal failures, the last with: {reason}"
            return leases.end(queued, ending)
        if error.status and error.status >= 500:
            ending.outcome = "http_error"
        return after_stage_failure(node, self._pacing, "fetch", queued, error, ending, exhausted)

    def _body_filter(self, entry: Entry, crawl: CrawlRules) -> Callable[[int, dict[str, str]], bool]:
        """An unwanted type is not downloaded, unless its links lead on to wanted ones."""

        def wants_body(status: int, headers: dict[str, str]) -> bool:
            content_type = headers.get("content-type")
            if not 200 <= status < 300 or entry.role > Role.LINK or entry.is_sitemap:
                return True
            leads_on = media_type(content_type) in _LINKING_TYPES and self._discovery.reads_body(entry, crawl)
            return leads_on or crawl.accepts_type(content_type)

        return wants_body


def _headers(previous: Copy | None, cookie: str | None) -> dict[str, str]:
    validators = {"If-None-Match": previous.etag, "If-Modified-Since": previous.last_modified} if previous else {}
    return {name: value for name, value in {**validators, "Cookie": cookie}.items() if value}
