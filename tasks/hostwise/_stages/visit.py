"""One URL's way through a turn: marks, robots.txt, the request, its meaning, links, and the WARC record."""

from collections.abc import Callable

import msgspec

from hostwise._files.warc_records import Capture, Revisit, WarcLocation, payload_digest
from hostwise._net.exchange import Exchange
from hostwise._net.failures import AddressRefused, FetchError
from hostwise._settings.model import DNS_FAILURE
from hostwise._settings.per_host import HostSettings
from hostwise._settings.units import describe_duration
from hostwise._stages import meaning
from hostwise._stages.discovery import Discovery
from hostwise._stages.meaning import Meaning
from hostwise._stages.node import Node
from hostwise._stages.pacing import Pacing
from hostwise._stages.requester import Requester
from hostwise._stages.rules import CrawlRules
from hostwise._stages.site import SiteCheck
from hostwise._stages.steps import Step, after_stage_failure
from hostwise._state import leases
from hostwise._state.frontier import DEAD_REASON, QUARANTINED_REASON, CrawlDeleted
from hostwise._state.leases import Change, Queued
from hostwise._state.records import Entry, Mark, Outcome, Role, Verdict
from hostwise._state.sites import Site
from hostwise._web.charset import HTML_TYPES, media_type
from hostwise._web.limits import MAX_SITEMAP_BYTES
from hostwise._web.urls import origin_of, target_of
from hostwise_backoff._database import REDIS_ERRORS

_LINKING_TYPES = (*HTML_TYPES, "text/css", "")  # a page without a type is sniffed
_LONGEST_KEPT_HEADER = 1024


class Visitor:
    def __init__(self, node: Node, host: HostSettings, pacing: Pacing, requester: Requester, site: SiteCheck) -> None:
        self._node, self._host, self._pacing, self._requester, self._site = node, host, pacing, requester, site
        self._discovery = Discovery(node, host)
        self._settings, self._now = node.settings, node.state.now

    def visit(self, queued: Queued) -> Step:
        entry, crawl = queued.entry, self._node.rules(queued.crawl_id, queued.revision)
        if change := self._barred(queued, crawl) or self._held_by_site(queued, crawl):
            return Step(queued, change)

        if entry.redirects:
            self._requester.reload_cookies()
        max_body = self._host.http.max_body
        try:
            exchange = self._requester.get(
                entry.url,
                crawl.id,
                max_body=max(max_body, MAX_SITEMAP_BYTES) if entry.role == Role.SITEMAP else max_body,
                headers=_validators(entry) if entry.previous else None,
                wants_body=self._body_filter(entry, crawl) if crawl.options.content_types else None,
            )
        except FetchError as error:
            means = meaning.of_error(error, self._host.backoff, has_proxy=bool(self._host.http.proxy))
            return Step(queued, self._failed(queued, error, means, crawl), was_requested=True)

        self._site.name_resolved()
        set_cookie = bool(exchange.set_cookies) and self._requester.keep_cookies(exchange)
        means = meaning.of_status(exchange.status, self._host.backoff, self._settings.dead.statuses)
        if means is Meaning.THROTTLE or means is Meaning.FATAL_FAULT:
            failure = FetchError(f"HTTP {exchange.status}", status=exchange.status, headers=exchange.headers)
            return Step(queued, self._failed(queued, failure, means, crawl), was_requested=True)
        self._requester.succeeded()
        return self._answered(queued, exchange, means, crawl, set_cookie)

    def store_failed(self, queued: Queued, error: Exception) -> Change:
        ending = Verdict("gave_up", attempts=queued.entry.attempts + 1)
        return after_stage_failure(self._node, self._pacing, "store", queued, error, ending)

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
            return leases.end(queued, Verdict("refused", str(error)))
        if isinstance(robots, Site):
            return self._obstructed(queued, robots)
        if crawl.options.sitemaps and entry.role == Role.SEED:
            self._discovery.sitemaps_of(entry, robots if rules.obey else None, crawl)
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
            mark = leases.dead(Mark(queued.entry.url, site.reason, self._now(), DNS_FAILURE))
            return leases.end(queued, Verdict("dead", site.reason, DNS_FAILURE), mark)
        return leases.end(queued, Verdict("gave_up", site.reason))

    def _failed(self, queued: Queued, error: FetchError, means: Meaning, crawl: CrawlRules) -> Change:
        entry, reason, node = queued.entry, str(error), self._node
        ending = Verdict("gave_up", reason, error.status, entry.attempts + 1, self._now())
        exhausted = leases.exhausted(self._settings.dead.retry_after)
        match means:
            case Meaning.REFUSED:
                ending.outcome = "refused"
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
        if means is Meaning.FATAL_FAULT and node.state.marks.strike(entry.url, reason, self._settings.quarantine):
            ending.outcome = "quarantined"
            ending.reason = f"{self._settings.quarantine.failures} fatal failures, the last with: {reason}"
            return leases.end(queued, ending)
        if error.status and error.status >= 500:
            ending.outcome = "http_error"
        return after_stage_failure(node, self._pacing, "fetch", queued, error, ending, exhausted)

    def _answered(
        self, queued: Queued, exchange: Exchange, means: Meaning, crawl: CrawlRules, set_cookie: bool
    ) -> Step:
        entry, headers = queued.entry, exchange.headers
        content_type = headers.get("content-type")
        verdict = Verdict("fetched", None, exchange.status, entry.attempts + 1, self._now(), _kept(content_type))
        verdict.digest = payload_digest(exchange.raw_body)
        verdict.outcome, verdict.reason = _outcome(entry, exchange, means, verdict.digest)
        is_filtered = means is Meaning.PAGE and entry.role <= Role.LINK and not crawl.accepts_type(content_type)
        step = Step(queued, leases.NO_CHANGE, was_requested=True, crawl=crawl)

        if is_filtered:
            verdict.outcome, verdict.reason = "refused", "its content type is not wanted (--content-type)"
        else:
            try:
                step.record = verdict.warc = self._store(entry, exchange, verdict)
            except Exception as error:
                step.change = self.store_failed(queued, error)
                return step

        mark = leases.ALIVE
        if means is Meaning.REDIRECT:
            self._follow_redirect(step, exchange, verdict, crawl, set_cookie)
        elif means is Meaning.DEAD:
            mark = leases.dead(Mark(entry.url, f"HTTP {exchange.status}", self._now(), exchange.status))
        elif verdict.outcome == "http_error":
            mark = b""
        else:
            self._read_page(step, exchange, verdict, crawl)
        if step.change is leases.NO_CHANGE:
            is_handled = verdict.outcome == "fetched" and entry.role <= Role.REQUISITE
            step.change = leases.end(queued, verdict, mark, handle=is_handled)
        return step

    def _store(self, entry: Entry, exchange: Exchange, verdict: Verdict) -> WarcLocation:
        revisit = None
        if verdict.outcome == "not_modified" and entry.previous:
            revisit = Revisit(exchange.status == 304, entry.previous.at, entry.previous.digest)
        assert verdict.at is not None and verdict.digest is not None
        return self._node.warc.append(
            Capture(
                entry.url,
                verdict.at,
                exchange.request_head,
                exchange.response_head,
                exchange.raw_body,
                exchange.address,
                verdict.digest,
                revisit,
            )
        )

    def _read_page(self, step: Step, exchange: Exchange, verdict: Verdict, crawl: CrawlRules) -> None:
        entry, headers = step.queued.entry, exchange.headers
        verdict.etag, verdict.last_modified = _kept(headers.get("etag")), _kept(headers.get("last-modified"))
        if exchange.status == 304 and (previous := entry.previous):
            verdict.digest, verdict.content_type = previous.digest, previous.content_type
            verdict.etag, verdict.last_modified = (
                verdict.etag or previous.etag,
                verdict.last_modified or previous.last_modified,
            )
            verdict.links = entry.previous_links
            return
        try:
            found = self._discovery.from_page(entry, exchange, crawl)
        except (*REDIS_ERRORS, CrawlDeleted):
            raise
        except Exception as error:
            step.change = after_stage_failure(
                self._node, self._pacing, "links", step.queued, error, verdict, leases.ALIVE
            )
        else:
            step.found, verdict.links, verdict.reason = found.entries, found.links, verdict.reason or found.remark

    def _follow_redirect(
        self, step: Step, exchange: Exchange, verdict: Verdict, crawl: CrawlRules, set_cookie: bool
    ) -> None:
        redirect = self._discovery.from_redirect(step.queued.entry, exchange, crawl, set_cookie=set_cookie)
        step.is_urgent, verdict.redirect_to = True, redirect.target
        if redirect.again:
            redirect.again.attempts += 1
            step.change = leases.move_to_back(step.queued, redirect.again)
        elif redirect.problem:
            verdict.outcome, verdict.reason = "gave_up" if redirect.target else "http_error", redirect.problem

    def _body_filter(self, entry: Entry, crawl: CrawlRules) -> Callable[[int, dict[str, str]], bool]:
        """An unwanted type is not downloaded, unless its links lead on to wanted ones."""

        def wants_body(status: int, headers: dict[str, str]) -> bool:
            content_type = headers.get("content-type")
            if not 200 <= status < 300 or entry.role > Role.LINK or crawl.accepts_type(content_type):
                return True
            return media_type(content_type) in _LINKING_TYPES and self._discovery.reads_body(entry, crawl)

        return wants_body


def _outcome(entry: Entry, exchange: Exchange, means: Meaning, digest: str) -> tuple[Outcome, str | None]:
    match means:
        case Meaning.PAGE:
            return ("not_modified" if entry.previous and entry.previous.digest == digest else "fetched"), None
        case Meaning.NOT_MODIFIED if entry.previous:
            return "not_modified", None
        case Meaning.REDIRECT:
            return "redirected", None
        case _:
            return ("dead" if means is Meaning.DEAD else "http_error"), f"HTTP {exchange.status}"


def _validators(entry: Entry) -> dict[str, str]:
    assert entry.previous is not None
    pairs = (("If-None-Match", entry.previous.etag), ("If-Modified-Since", entry.previous.last_modified))
    return {name: value for name, value in pairs if value}


def _kept(header: str | None) -> str | None:
    """Results live in Redis, where a server must not be able to put a megabyte."""
    return header if header and len(header) <= _LONGEST_KEPT_HEADER else None
