"""Before a page is requested: does the host's name resolve, and what does the origin's robots.txt say?"""

import logging
from collections.abc import Callable

import msgspec
from gevent.lock import Semaphore

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.leases import Lease
from hostwise._core.state.sites import NAME_FIELD, Site, Sites, decode_site
from hostwise._core.turn import robots_states
from hostwise._core.turn.classify import asked_wait, is_no_answer
from hostwise._core.turn.dns_health import DnsHealth
from hostwise._core.turn.host_secrets import HostSecrets
from hostwise._core.turn.other_hosts import OtherHostNotDue, OtherHosts
from hostwise._core.turn.pacing import Pacing
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._core.turn.requester import Requester
from hostwise._core.turn.robots_cache import RobotsCache
from hostwise._http.exchange import Exchange, Outgoing
from hostwise._http.failures import FetchError
from hostwise._model.decision import Decision, Kind
from hostwise._settings.model import RobotsSettings
from hostwise._settings.per_host import HostSettings
from hostwise._web.limits import MAX_ROBOTS_BYTES
from hostwise._web.robots import ALLOW_ALL, Robots
from hostwise._web.urls import host_of

log = logging.getLogger("hostwise")


class SiteCheck:
    """A `Site` that these methods return is an obstacle: suspended, given up or dead."""

    def __init__(
        self,
        lease: Lease,
        host: HostSettings,
        rules: RobotsSettings,
        *,
        shared: Sites,
        retry: RedisRetry,
        cache: RobotsCache,
        dns: DnsHealth,
        pacing: Pacing,
        requester: Requester,
        other_hosts: OtherHosts,
        host_secrets: HostSecrets,
        archive: Callable[[Exchange, CrawlRules], None],
    ) -> None:
        self._name, self._host, self._rules, self._now = lease.host, host, rules, pacing.now
        self._shared, self._retry, self._cache, self._dns = shared, retry, cache, dns
        self._pacing, self._requester, self._other_hosts, self._archive = pacing, requester, other_hosts, archive
        self._sites = {field.decode(): decode_site(record) for field, record in lease.sites.items()}
        self._host_secrets, self.has_given_up = host_secrets, False
        self._robots: dict[str, Robots] = {}
        self._one_at_a_time = Semaphore()
        self._obey_crawl_delay()

    def consult(self, origin: str, crawl: CrawlRules) -> Robots | Site:
        """Raises `AddressRefused` if the origin may not be contacted at all, and the error of a hook or an adapter."""
        if NAME_FIELD in self._sites and (obstacle := self._obstacle(NAME_FIELD, crawl)):
            return obstacle
        if not self._rules.obey:
            return ALLOW_ALL
        if robots := self._robots.get(origin):
            return robots
        with self._one_at_a_time:
            while not (
                found := self._obstacle(NAME_FIELD, crawl) or self._obstacle(origin, crawl) or self._known(origin)
            ):
                try:
                    self._ask(origin, crawl)
                except OtherHostNotDue as other:
                    return Site("suspended", self._now(), self._now() + other.wait)
            return found

    def name_failed(self, error: FetchError, crawl: CrawlRules) -> Site:
        with self._one_at_a_time:
            return self._obstacle(NAME_FIELD, crawl) or self._judge_name(error)

    def name_resolved(self) -> None:
        if (site := self._sites.get(NAME_FIELD)) and site.state != "known":
            self._save(NAME_FIELD, Site("known", self._now(), self._now()))

    def _obstacle(self, field: str, crawl: CrawlRules) -> Site | None:
        site = self._sites.get(field)
        if site is None or site.state in ("known", "redirected") or site.until <= self._now():
            return None
        return site if site.state == "suspended" or site.at >= crawl.spec.renewed_at else None

    def _known(self, origin: str) -> Robots | None:
        site = self._sites.get(origin)
        if origin in self._robots or site is None or site.state != "known" or site.until <= self._now():
            return self._robots.get(origin)
        if robots := self._cache.get(origin, site, self._host.token):
            self._robots[origin] = robots
        return robots

    def _ask(self, origin: str, crawl: CrawlRules) -> None:
        """Make one request, and store what it shows."""
        previous = self._sites.get(origin)
        url = (previous and previous.next_url) or f"{origin}/robots.txt"
        is_own = host_of(url) == self._name
        # The rules hold for every crawl, so they are asked for with no crawl's cookies or credentials.
        outgoing = Outgoing(url, is_anonymous=self._host_secrets.are_withheld(url, crawl.id))
        if is_own:
            block_for = min(self._host.curve.base, self._rules.defer_delay)
            answer, decision = self._requester.robots_txt(outgoing, crawl.id, block_for=block_for)
        else:
            answer, decision = self._other_hosts.send(outgoing, crawl.id, max_body=MAX_ROBOTS_BYTES + 1, truncate=True)
        if isinstance(answer, Exchange):
            self.name_resolved()
            self._read(origin, answer, decision)
            self._archive(answer, crawl)
        elif decision.kind is Kind.OWN_FAULT or (is_own and decision.kind is Kind.ADDRESS_REFUSED):
            raise answer
        elif decision.kind is Kind.ADDRESS_REFUSED:
            self._learn(origin, robots_states.unavailable(self._now(), self._rules))
        elif is_own and decision.kind is Kind.LOOKUP_FAILED:
            self._judge_name(answer)
        else:
            self._suspend(origin, str(answer), answer.headers, had_no_answer=is_own and is_no_answer(answer))

    def _read(self, origin: str, exchange: Exchange, decision: Decision) -> None:
        now, rules = self._now(), self._rules
        if robots_states.is_unreachable(decision):
            self._suspend(origin, f"HTTP {exchange.status}", exchange.headers)
        elif decision.kind is Kind.PAGE and (body := exchange.content()):
            robots = self._cache.parse(origin, now, self._host.token, body)
            site = Site("known", now, now + rules.cache, has_rules=True, crawl_delay=robots.crawl_delay or 0.0)
            self._learn(origin, site, robots, body)
        elif decision.kind is Kind.REDIRECT:
            previous, location = self._sites.get(origin), exchange.headers.get("location")
            self._learn(origin, robots_states.after_redirect(previous, exchange.url, location, now, rules))
        elif decision.kind is Kind.DENIED:
            self._learn(origin, robots_states.behind_wall(now, rules))
        else:
            self._learn(origin, robots_states.unavailable(now, rules))

    def _learn(self, origin: str, site: Site, robots: Robots = ALLOW_ALL, body: bytes = b"") -> None:
        if site.state == "known":
            # Rules that went stale before the next request may start would be fetched for ever.
            gap = max(self._pacing.gap, min(site.crawl_delay, self._rules.max_crawl_delay))
            site = msgspec.structs.replace(site, until=max(site.until, site.at + 3 * gap))
        self._save(origin, site, body)
        if site.state == "known":
            self._robots[origin] = robots
            self._obey_crawl_delay()

    def _suspend(self, origin: str, reason: str, headers: dict[str, str], *, had_no_answer: bool = False) -> None:
        now = self._now()
        asked = min(asked_wait(headers, now) or 0, self._host.backoff.max_retry_after)
        site = robots_states.after_failure(self._sites.get(origin), reason, asked, now, self._rules)
        log.info("%s: %s", origin, site.reason)
        self.has_given_up |= site.state == "gave_up"
        self._save(origin, msgspec.structs.replace(site, had_no_answer=had_no_answer))

    def _judge_name(self, error: FetchError) -> Site:
        site = self._dns.judge(self._name, error, self._sites.get(NAME_FIELD), self._now())
        log.info("%s: %s", self._name, site.reason)
        # Look-ups can take many seconds, which must not eat up the wait.
        site = msgspec.structs.replace(site, until=self._now() + site.until - site.at)
        self._save(NAME_FIELD, site)
        return site

    def _save(self, field: str, site: Site, body: bytes = b"") -> None:
        self._sites[field] = site
        self._retry(lambda: self._shared.save(self._name, field, site, body))

    def _obey_crawl_delay(self) -> None:
        if self._rules.obey:
            delays = (site.crawl_delay for site in self._sites.values())
            self._pacing.obey_crawl_delay(max((d for d in delays if d <= self._rules.max_crawl_delay), default=0.0))
