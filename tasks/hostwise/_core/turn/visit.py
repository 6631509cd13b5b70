"""The fetch stage of one URL: marks, robots.txt, the request, and what follows from its decision."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import msgspec

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._core.frontier import link_checks
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.discovery import Discovery
from hostwise._core.frontier.redirects import Redirects
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state import leases
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.leases import Disposition, Lease, LeaseLost, Queued
from hostwise._core.state.sites import Site
from hostwise._core.state.state import State
from hostwise._core.turn.blocking import Blocker
from hostwise._core.turn.classify import is_no_answer, says_unprocessed
from hostwise._core.turn.ending import GiveWay, HandBack
from hostwise._core.turn.identity import Identities, Identity
from hostwise._core.turn.login import LoginFailed
from hostwise._core.turn.marks import MarkContext, TurnMarks
from hostwise._core.turn.outgoing import outgoing_for
from hostwise._core.turn.requester import Requester
from hostwise._core.turn.site import SiteCheck
from hostwise._core.turn.stage_failures import MAY_HAVE_ARRIVED, StageFailures
from hostwise._http.exchange import Exchange
from hostwise._http.failures import AddressRefused, DeadlineExceeded, FetchError, HeldOpen, TimedOut
from hostwise._model.decision import Decision, Kind
from hostwise._model.records import Entry, Role, Verdict
from hostwise._settings.model import DNS_FAILURE, Settings
from hostwise._settings.per_host import HostSettings
from hostwise._settings.units import describe_duration
from hostwise._trouble import own_cause
from hostwise._web.charset import HTML_TYPES, media_type
from hostwise._web.limits import MAX_SITEMAP_BYTES
from hostwise._web.urls import origin_of, target_of

log = logging.getLogger("hostwise")

_FINAL = frozenset({Kind.PAGE, Kind.NOT_MODIFIED, Kind.REDIRECT, Kind.ERROR, Kind.DEAD, Kind.DENIED})
_LINKING_TYPES = (*HTML_TYPES, "text/css", "")  # a page without a type is sniffed
_STREAM_TYPES = ("audio/", "video/", "text/event-stream", "multipart/x-mixed-replace", "application/ogg")


@dataclass(slots=True)
class Fetched:
    """A final response, held by the turn until its next commit. Until then Redis knows nothing of it."""

    queued: Queued
    crawl: CrawlRules
    exchange: Exchange
    decision: Decision
    has_new_cookie: bool
    mark: bytes


class Visitor:
    def __init__(
        self,
        state: State,
        settings: Settings,
        host: HostSettings,
        *,
        admission: Admission,
        site: SiteCheck,
        lease: Lease,
        identities: Identities,
        requester: Requester,
        blocker: Blocker,
        discovery: Discovery,
        redirects: Redirects,
        failures: StageFailures,
        rules_of: Callable[[str, int], CrawlRules],
    ) -> None:
        self._state, self._settings, self._host, self._admission = state, settings, host, admission
        self._site, self._lease, self._identities, self._requester = site, lease, identities, requester
        self._marks = TurnMarks(state, settings, identities)
        self._blocker, self._discovery, self._failures = blocker, discovery, failures
        self._redirects, self._rules_of, self._was_link_check = redirects, rules_of, False
        self._configured_headers = {name.lower() for name in host.http.headers}

    def visit(self, queued: Queued) -> Fetched | Disposition:
        """Return the final response, to be recorded, or else what becomes of the URL."""
        try:
            return self._visit(queued, self._rules_of(queued.crawl_id, queued.revision))
        except (GiveWay, HandBack, LeaseLost, CrawlDeleted, *REDIS_ERRORS):
            raise
        except Exception as error:
            if own_cause(error):
                raise
            # A fault of ours, or of a user's hook, must not keep this URL at the head of the queue for ever.
            log.exception("fetching %s raised", queued.entry.url)
            verdict = Verdict("gave_up", attempts=queued.entry.attempts + 1)
            return self._failures.apply_policy("fetch", queued, error, verdict)

    def _visit(self, queued: Queued, crawl: CrawlRules) -> Fetched | Disposition:
        self._was_link_check = crawl.only_checks(queued.entry)
        if queued.may_have_arrived:
            reason = f"its worker stopped before the answer was stored; {MAY_HAVE_ARRIVED}"
            self._failures.note(queued, reason)
            verdict = Verdict("gave_up", reason, attempts=queued.entry.attempts + 1, at=self._state.now())
            return leases.end(queued, verdict)
        if isinstance(context := self._marks.look_up(queued, crawl), Verdict):
            return leases.end(queued, context)
        if change := self._barred(queued, crawl) or self._held_by_site(queued, crawl, context):
            return change
        try:
            identity = self._identities.of(queued.entry, crawl)
        except LoginFailed as failure:
            if failure.wait is None:
                return leases.end(queued, Verdict("gave_up", str(failure), attempts=queued.entry.attempts))
            return leases.defer(queued, msgspec.structs.replace(queued.entry, last_failure=str(failure)), failure.wait)
        if identity.cookie:  # the cookie may be newer than the look-up of the marks
            context = context._replace(owner=crawl.id)
        if (copy := queued.entry.previous) and (queued.entry.losses or self._state.warcs.is_lost(copy.body)):
            queued.lost_copy, queued.entry.previous = copy, None
        return self._request(queued, crawl, context, identity)

    def close(self) -> None:
        self._requester.close()

    def is_clearing_out(self) -> bool:
        """URLs that end without a request, as those of an origin just given up do, need not wait out a block."""
        if self._blocker.signal is None:
            return False
        return self._site.has_given_up or (self._was_link_check and self._long_block() is not None)

    def _request(
        self, queued: Queued, crawl: CrawlRules, context: MarkContext, identity: Identity
    ) -> Fetched | Disposition:
        entry, queued.was_requested = queued.entry, True
        may_skip_body = crawl.options.content_types or entry.role == Role.CHECKED
        answer, decision = self._requester.page(
            outgoing_for(entry, identity, self._configured_headers),
            crawl.id,
            max_body=self._max_body(entry),
            wants_body=partial(self._wants_body, entry, crawl) if may_skip_body else None,
            note_sending=partial(self._lease.note_sending, queued) if entry.is_sent_once else None,
            gives_way=queued.gives_way,
        )
        if isinstance(answer, Exchange):
            self._site.name_resolved()
            has_new_cookie = bool(answer.set_cookies) and self._identities.keep_cookies(
                identity, entry.url, answer.set_cookies
            )
            decision = _tell_login(identity, entry, answer, decision)
        if queued.may_have_arrived and says_unprocessed(decision, answer.status):
            queued.may_have_arrived = False
        if isinstance(answer, FetchError):
            if is_no_answer(answer) and not queued.may_have_arrived and self._may_try_http(entry, crawl):
                return self._redirects.try_http(queued, crawl, decision.reason)
            return self._failed(queued, crawl, context, answer, decision)

        if decision.kind in _FINAL and decision.kind is not Kind.DENIED:
            self._blocker.succeeded()
        elif decision.kind is Kind.DENIED:
            self._blocker.failed(queued.id, decision.reason)
        elif queued.may_have_arrived:  # this is the only answer that it will get, so it is stored
            self._blocker.failed(queued.id, decision.reason)
            decision = Decision(Kind.ERROR, f"{decision.reason}; {MAY_HAVE_ARRIVED}")
            self._failures.note(queued, decision.reason)
        else:
            answer.close()
            error = FetchError(decision.reason, status=answer.status, headers=answer.headers)
            return self._failed(queued, crawl, context, error, decision, can_log_in=identity.login is not None)
        if decision.kind is Kind.DEAD:
            mark = self._marks.dead(context, Verdict("dead", decision.reason, answer.status), answer.started_at)
        else:
            mark = self._marks.alive(entry, crawl)
        return Fetched(queued, crawl, answer, decision, has_new_cookie, mark)

    def _barred(self, queued: Queued, crawl: CrawlRules) -> Disposition | None:
        if crawl.only_checks(queued.entry) and (cause := self._long_block()):
            return self._unchecked(queued, Verdict("gave_up"), cause)
        verdict = self._admission.static_quarantine(queued.entry.url)
        return leases.end(queued, verdict) if verdict else None

    def _held_by_site(self, queued: Queued, crawl: CrawlRules, context: MarkContext) -> Disposition | None:
        entry, rules = queued.entry, self._settings.robots
        try:
            robots = self._site.consult(origin_of(entry.url), crawl)
        except AddressRefused as error:
            return leases.end(queued, Verdict("refused", str(error), barrier="address"))
        if isinstance(robots, Site):
            if robots.had_no_answer and self._may_try_http(entry, crawl):
                return self._redirects.try_http(queued, crawl, robots.reason)
            return self._obstructed(queued, crawl, context, robots)
        if crawl.options.sitemaps and entry.role == Role.SEED:
            self._discovery.find_sitemaps(entry, robots if rules.obey else None, crawl)
        if not robots.allows(target_of(entry.url)):
            return leases.end(queued, Verdict("disallowed", "disallowed by robots.txt"))
        if robots.crawl_delay and robots.crawl_delay > rules.max_crawl_delay:
            asked, limit = describe_duration(robots.crawl_delay), describe_duration(rules.max_crawl_delay)
            reason = f"robots.txt asks for a Crawl-delay of {asked}, above robots.max_crawl_delay ({limit})"
            return leases.end(queued, Verdict("disallowed", reason))
        if isinstance(judged := self._site.judge(queued, crawl, robots), Site):
            return self._obstructed(queued, crawl, context, judged)
        return leases.end(queued, judged) if judged else None

    def _obstructed(self, queued: Queued, crawl: CrawlRules, context: MarkContext, site: Site) -> Disposition:
        now = self._state.now()
        if site.state == "suspended":
            is_down = site.failures > 0 and site.until - now > link_checks.LONGEST_WAIT
            if is_down and crawl.only_checks(queued.entry):
                return self._unchecked(queued, Verdict("gave_up"), site.reason)
            return leases.defer(queued, queued.entry, max(0.0, site.until - now))
        if site.state == "dead" and DNS_FAILURE in self._settings.dead.statuses:
            verdict = Verdict("dead", site.reason, DNS_FAILURE)
            return leases.end(queued, verdict, self._marks.dead(context, verdict, site.at))
        return leases.end(queued, Verdict("gave_up", site.reason))

    def _failed(
        self,
        queued: Queued,
        crawl: CrawlRules,
        context: MarkContext,
        error: FetchError,
        decision: Decision,
        can_log_in: bool = False,
    ) -> Disposition:
        entry, kind, reason = queued.entry, decision.kind, decision.reason
        verdict = Verdict("gave_up", reason, error.status, entry.attempts + 1, self._state.now())
        verdict.is_unprocessed = entry.is_sent_once and not queued.may_have_arrived
        match kind:
            case _ if isinstance(error, HeldOpen):
                return leases.end(queued, verdict)
            case Kind.ADDRESS_REFUSED:
                verdict.outcome, verdict.barrier = "refused", "address"
                return leases.end(queued, verdict)
            case Kind.TOO_LARGE:
                verdict.outcome, verdict.barrier, verdict.size_limit = "refused", "size", self._max_body(entry)
                return leases.end(queued, verdict)
            case Kind.OWN_FAULT:
                return self._failures.apply_policy("fetch", queued, error, verdict)
            case Kind.LOOKUP_FAILED:
                return self._obstructed(queued, crawl, context, self._site.name_failed(error, crawl))
            case Kind.THROTTLED | Kind.UNAVAILABLE if queued.may_have_arrived:
                return self._failures.apply_policy("fetch", queued, error, verdict)
            case Kind.THROTTLED | Kind.UNAVAILABLE:
                return self._sent_back(queued, crawl, context, verdict)
            case Kind.LOGGED_OUT if can_log_in:
                return self._sent_back(queued, crawl, context, verdict)
            case Kind.LOGGED_OUT:
                error = FetchError("logged out, and there is no login for it", status=error.status)
            case Kind.SERVER_ERROR | Kind.RETRY_LATER:
                verdict.outcome = "http_error"
        self._blocker.failed(queued.id, str(error))
        # A link check does not wait a second time.
        if isinstance(error, TimedOut | DeadlineExceeded) and crawl.only_checks(entry):
            return self._unchecked(queued, verdict, reason)
        rules = self._settings.quarantine
        is_fatal = kind in (Kind.SERVER_ERROR, Kind.OVERDUE) and entry.role != Role.SUBREQUEST
        if is_fatal and not queued.may_have_arrived and self._marks.strike(context, reason):
            verdict.outcome, verdict.reason = "quarantined", f"{rules.failures} fatal failures, the last with: {reason}"
            return leases.end(queued, verdict)
        return self._failures.apply_policy("fetch", queued, error, verdict, self._marks.exhausted(context))

    def _sent_back(self, queued: Queued, crawl: CrawlRules, context: MarkContext, verdict: Verdict) -> Disposition:
        """The host was at fault and not the URL, which goes to the back of its queue."""
        entry = queued.entry
        if crawl.only_checks(entry) and (cause := self._long_block()):
            return self._unchecked(queued, verdict, cause)
        if entry.throttles < self._host.backoff.url_retries or self._blocker.given_up:
            counts = {"attempts": entry.attempts + 1, "throttles": entry.throttles + 1}
            return leases.move_to_back(queued, msgspec.structs.replace(entry, last_failure=verdict.reason, **counts))
        verdict.reason = f"{verdict.reason}, {entry.throttles + 1} times (backoff.url_retries)"
        return leases.end(queued, verdict, self._marks.exhausted(context))

    def _unchecked(self, queued: Queued, verdict: Verdict, cause: str) -> Disposition:
        """End a link check without an answer.

        If the host only limits our rate, the link is not reported as unreachable.
        """
        is_limited = self._blocker.signal is not None and self._blocker.signal.is_rate_limit
        verdict.reason = f"{'not checked' if is_limited else 'unreachable'}: {cause}"
        return leases.end(queued, verdict)

    def _long_block(self) -> str | None:
        """The cause, if this turn has blocked its host for longer than a link check waits."""
        return link_checks.long_block(self._state.gates.read(self._lease.host)) if self._blocker.signal else None

    def _may_try_http(self, entry: Entry, crawl: CrawlRules) -> bool:
        """Not if the request has secrets: they would be withheld over http, which makes it another request."""
        return entry.scheme_guessed and not (self._host.has_secrets or self._identities.is_authorized(entry.url, crawl))

    def _max_body(self, entry: Entry) -> int:
        return max(self._host.http.max_body, MAX_SITEMAP_BYTES) if entry.is_sitemap else self._host.http.max_body

    def _wants_body(self, entry: Entry, crawl: CrawlRules, status: int, headers: dict[str, str]) -> bool:
        """An unwanted type is not downloaded, unless it may lead on to wanted ones. Nor is a checked stream."""
        if entry.is_sitemap or not self._requester.may_be_page(status, headers):
            return True
        kind = media_type(content_type := headers.get("content-type"))
        if entry.role > Role.LINK:
            is_stream = kind.startswith(_STREAM_TYPES) and not headers.get("content-length")
            return not (is_stream and entry.role == Role.CHECKED)
        may_refresh = entry.role == Role.SEED and kind in HTML_TYPES  # as "your download starts shortly" does
        leads_on = may_refresh or (kind in _LINKING_TYPES and self._discovery.reads_body(entry, crawl))
        return leads_on or crawl.accepts_type(content_type)


def _tell_login(identity: Identity, entry: Entry, answer: Exchange, decision: Decision) -> Decision:
    """Let the request's login know whether it still works. Return the decision, which may be that it does not."""
    if not (identity.keeper and identity.login):
        return decision
    if decision.kind in (Kind.REDIRECT, Kind.ERROR) and identity.keeper.is_over(identity.login, entry, answer):
        decision = Decision.logged_out()
    if decision.kind is Kind.LOGGED_OUT:
        identity.keeper.rejected(identity.login)
    elif decision.kind in (Kind.PAGE, Kind.NOT_MODIFIED):
        identity.keeper.accepted(identity.login)
    return decision
