"""Before a page is requested: does the host's name resolve, and what do the origin's robots.txt and its like say?"""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import msgspec
from gevent.lock import Semaphore

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import Slice
from hostwise._core.state.leases import Lease, Queued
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
from hostwise._http.failures import AddressRefused, FetchError
from hostwise._model.decision import Decision, Kind
from hostwise._model.records import Verdict
from hostwise._settings.model import RobotsSettings
from hostwise._settings.per_host import HostSettings
from hostwise._web.limits import MAX_ROBOTS_BYTES
from hostwise._web.robots import ALLOW_ALL, ROBOTS_TXT, Robots
from hostwise._web.site_file import Parsed, SiteFile
from hostwise._web.urls import host_of, origin_of

log = logging.getLogger("hostwise")


class _Obstructed(Exception):
    """Raised through a slice when the file that it has asked for cannot be had."""

    def __init__(self, site: Site) -> None:
        self.site = site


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
        slices: Sequence[Slice],
    ) -> None:
        self._name, self._host, self._rules, self._now = lease.host, host, rules, pacing.now
        self._shared, self._retry, self._cache, self._dns = shared, retry, cache, dns
        self._pacing, self._requester, self._other_hosts, self._archive = pacing, requester, other_hosts, archive
        self._sites = {field.decode(): decode_site(record) for field, record in lease.sites.items()}
        self._host_secrets, self._slices, self.has_given_up = host_secrets, slices, False
        self._parsed: dict[str, Any] = {}  # by field
        self._one_at_a_time = Semaphore()
        self._obey_crawl_delay()

    def consult(self, origin: str, crawl: CrawlRules) -> Robots | Site:
        """Raises `AddressRefused` if the origin may not be contacted at all, and the error of a hook or an adapter."""
        if NAME_FIELD in self._sites and (obstacle := self._obstacle(NAME_FIELD, crawl)):
            return obstacle
        if self._rules.obey:
            return self._consult(ROBOTS_TXT, origin, crawl)
        if not crawl.options.purpose:
            return ALLOW_ALL
        found = self._consult(ROBOTS_TXT, origin, crawl)
        return found if isinstance(found, Site) else Robots(usage=found.usage)

    def judge(self, queued: Queued, crawl: CrawlRules, robots: Robots) -> Verdict | Site | None:
        """Ask the slices about a request that robots.txt allows."""
        read = partial(self._file_for_slice, queued.entry.url, crawl)
        try:
            for feature in self._slices:
                if verdict := feature.judge_request(crawl, queued, robots, read):
                    return verdict
        except _Obstructed as obstructed:
            return obstructed.site
        except AddressRefused as error:
            return Verdict("refused", str(error), barrier="address")
        return None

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

    def _file_for_slice(self, url: str, crawl: CrawlRules, file: SiteFile[Parsed]) -> Parsed:
        if isinstance(found := self._consult(file, origin_of(url), crawl), Site):
            raise _Obstructed(found)
        return found

    def _consult(self, file: SiteFile[Parsed], origin: str, crawl: CrawlRules) -> Parsed | Site:
        field = origin if file is ROBOTS_TXT else origin + file.path
        if field in self._parsed:
            return cast(Parsed, self._parsed[field])
        with self._one_at_a_time:
            while not (obstacle := self._obstacle(NAME_FIELD, crawl) or self._obstacle(field, crawl)):
                if (parsed := self._known(file, field)) is not None:
                    return parsed
                try:
                    self._ask(file, field, origin + file.path, crawl)
                except OtherHostNotDue as other:
                    return Site("suspended", self._now(), self._now() + other.wait)
            return obstacle

    def _known(self, file: SiteFile[Parsed], field: str) -> Parsed | None:
        site = self._sites.get(field)
        if field in self._parsed or site is None or site.state != "known" or site.until <= self._now():
            return self._parsed.get(field)
        if (parsed := self._cache.get(file, field, site, self._host.token)) is not None:
            self._parsed[field] = parsed
        return parsed

    def _ask(self, file: SiteFile[Any], field: str, url: str, crawl: CrawlRules) -> None:
        """Make one request, and store what it shows."""
        previous = self._sites.get(field)
        url = (previous and previous.next_url) or url
        is_own = host_of(url) == self._name
        # The rules hold for every crawl, so they are asked for with no crawl's cookies or credentials.
        outgoing = Outgoing(url, is_anonymous=self._host_secrets.are_withheld(url, crawl.id))
        if is_own:
            block_for = min(self._host.curve.base, self._rules.defer_delay)
            answer, decision = self._requester.site_file(outgoing, crawl.id, name=file.name, block_for=block_for)
        else:
            answer, decision = self._other_hosts.send(outgoing, crawl.id, max_body=MAX_ROBOTS_BYTES + 1, truncate=True)
        if isinstance(answer, Exchange):
            self.name_resolved()
            self._read(file, field, answer, decision)
            self._archive(answer, crawl)
        elif decision.kind is Kind.OWN_FAULT or (is_own and decision.kind is Kind.ADDRESS_REFUSED):
            raise answer
        elif decision.kind is Kind.ADDRESS_REFUSED:
            self._learn(field, robots_states.unavailable(self._now(), self._rules), file.missing)
        elif is_own and decision.kind is Kind.LOOKUP_FAILED:
            self._judge_name(answer)
        else:
            self._suspend(file, field, str(answer), answer.headers, had_no_answer=is_own and is_no_answer(answer))

    def _read(self, file: SiteFile[Any], field: str, exchange: Exchange, decision: Decision) -> None:
        now, rules = self._now(), self._rules
        # Some applications answer 500 for any path that they do not know.
        if decision.kind is Kind.DENIED or (decision.kind is Kind.SERVER_ERROR and file is not ROBOTS_TXT):
            self._learn(field, robots_states.missing_for_now(now, rules), file.missing)
        elif robots_states.is_unreachable(decision):
            self._suspend(file, field, f"HTTP {exchange.status}", exchange.headers)
        elif decision.kind is Kind.REDIRECT:
            previous, location = self._sites.get(field), exchange.headers.get("location")
            self._learn(field, robots_states.after_redirect(previous, exchange.url, location, now, rules), file.missing)
        else:
            body = exchange.content() if decision.kind is Kind.PAGE else b""
            parsed = self._cache.parse(file, field, now, self._host.token, body) if body else file.missing
            if parsed is file.missing:
                self._learn(field, robots_states.unavailable(now, rules), parsed)
            else:
                robots = parsed if isinstance(parsed, Robots) else Robots()
                delay = robots.crawl_delay or 0.0
                shuts_out = robots.allows_nothing or delay > rules.max_crawl_delay
                site = Site("known", now, now + rules.cache, has_rules=True, crawl_delay=delay, shuts_out=shuts_out)
                self._learn(field, site, parsed, body)

    def _learn(self, field: str, site: Site, parsed: object, body: bytes = b"") -> None:
        if site.state == "known":
            # The rules must outlast the wait for the page's request, or robots.txt would be fetched again and again
            # instead.
            gap = max(self._pacing.gap, min(site.crawl_delay, self._rules.max_crawl_delay))
            site = msgspec.structs.replace(site, until=max(site.until, site.at + 3 * gap))
        self._save(field, site, body)
        if site.state == "known":
            self._parsed[field] = parsed
            self._obey_crawl_delay()

    def _suspend(
        self, file: SiteFile[Any], field: str, cause: str, headers: dict[str, str], *, had_no_answer: bool = False
    ) -> None:
        now, reason = self._now(), f"{file.name} is unreachable: {cause}"
        asked = min(asked_wait(headers, now) or 0, self._host.backoff.max_retry_after)
        site = robots_states.after_failure(self._sites.get(field), reason, asked, now, self._rules)
        log.info("%s: %s", origin_of(f"{field}/"), site.reason)
        if site.state == "gave_up" and file is not ROBOTS_TXT:  # only robots.txt is a must
            self._learn(field, Site("known", now, site.until), file.missing)
        else:
            self.has_given_up |= site.state == "gave_up"
            self._save(field, msgspec.structs.replace(site, had_no_answer=had_no_answer))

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
