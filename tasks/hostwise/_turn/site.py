"""Before a page is requested: does the host's name resolve, and what does the origin's robots.txt say?"""

import logging
import time
from contextlib import closing

import msgspec
from gevent.lock import Semaphore

from hostwise._frontier.rules import CrawlRules
from hostwise._net.client import HostClient
from hostwise._net.exchange import Exchange
from hostwise._net.failures import AddressRefused, FetchError
from hostwise._settings.per_host import HostSettings
from hostwise._state.leases import Lease
from hostwise._state.sites import NAME_FIELD, Site, decode_site
from hostwise._turn import classify as meaning
from hostwise._turn import robots_states
from hostwise._turn.dns_health import judge_name
from hostwise._turn.node import Node
from hostwise._turn.pacing import LONGEST_SLEEP, Pacing
from hostwise._turn.requester import Requester, retry_after
from hostwise._web.limits import MAX_ROBOTS_BYTES
from hostwise._web.robots import ALLOW_ALL, Robots
from hostwise._web.urls import host_of

log = logging.getLogger("hostwise")


class _OtherHostNotDue(Exception):
    def __init__(self, wait: float) -> None:
        self.wait = wait


class SiteCheck:
    """A `Site` that these methods return is an obstacle: suspended, given up or dead."""

    def __init__(self, node: Node, lease: Lease, host: HostSettings, pacing: Pacing, requester: Requester) -> None:
        self._node, self._name, self._host, self._pacing, self._requester = node, lease.host, host, pacing, requester
        self._rules, self._now = node.settings.robots, node.state.now
        self._sites = {field.decode(): decode_site(record) for field, record in lease.sites.items()}
        self.has_given_up = False
        self._robots: dict[str, Robots] = {}
        self._one_at_a_time = Semaphore()
        self._obey_crawl_delay()

    def consult(self, origin: str, crawl: CrawlRules) -> Robots | Site:
        """Raises `AddressRefused` if the origin may not be contacted at all."""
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
                except _OtherHostNotDue as other:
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
        if robots := self._node.robots.get(origin, site, self._host.token):
            self._robots[origin] = robots
        return robots

    def _ask(self, origin: str, crawl: CrawlRules) -> None:
        """Make one request, and store what it shows."""
        previous = self._sites.get(origin)
        url = (previous and previous.next_url) or f"{origin}/robots.txt"
        is_own = host_of(url) == self._name
        try:
            if is_own:
                exchange = self._requester.get(url, crawl.id, max_body=MAX_ROBOTS_BYTES + 1, is_robots_txt=True)
            else:
                exchange = self._get_from_other_host(url)
        except AddressRefused:
            if is_own:
                raise
            self._learn(origin, robots_states.unavailable(self._now(), self._rules))
        except FetchError as error:
            means = meaning.of_error(error, self._host.backoff, has_proxy=bool(self._host.http.proxy))
            if is_own and means is meaning.Meaning.NAME_FAULT:
                self._judge_name(error)
            else:
                self._suspend(origin, str(error), error.headers)
        else:
            self.name_resolved()
            self._read(origin, exchange)

    def _read(self, origin: str, exchange: Exchange) -> None:
        now, status, rules = self._now(), exchange.status, self._rules
        if 200 <= status < 300 and exchange.body:
            robots = self._node.robots.parse(origin, now, self._host.token, exchange.body)
            site = Site("known", now, now + rules.cache, has_rules=True, crawl_delay=robots.crawl_delay or 0.0)
            self._learn(origin, site, robots, exchange.body)
        elif robots_states.is_unreachable(status, self._host.backoff.status_codes):
            self._suspend(origin, f"HTTP {status}", exchange.headers)
        else:
            location = exchange.headers.get("location")
            site = robots_states.after_answer(self._sites.get(origin), exchange.url, status, location, now, rules)
            self._learn(origin, site)

    def _learn(self, origin: str, site: Site, robots: Robots = ALLOW_ALL, body: bytes = b"") -> None:
        if site.state == "known":
            # Rules that went stale before the next request may start would be fetched for ever.
            gap = max(self._pacing.gap, min(site.crawl_delay, self._rules.max_crawl_delay))
            site = msgspec.structs.replace(site, until=max(site.until, site.at + 3 * gap))
        self._save(origin, site, body)
        if site.state == "known":
            self._robots[origin] = robots
            self._obey_crawl_delay()

    def _suspend(self, origin: str, reason: str, headers: dict[str, str]) -> None:
        now = self._now()
        asked = min(retry_after(headers, now) or 0, self._host.backoff.max_retry_after)
        site = robots_states.after_failure(self._sites.get(origin), reason, asked, now, self._rules)
        log.info("%s: %s", origin, site.reason)
        self.has_given_up |= site.state == "gave_up"
        self._save(origin, site)

    def _judge_name(self, error: FetchError) -> Site:
        node, previous = self._node, self._sites.get(NAME_FIELD)
        policy = node.policies["fetch"]
        site = judge_name(self._name, error, previous, witnesses=node.witnesses, policy=policy, now=self._now())
        log.info("%s: %s", self._name, site.reason)
        # Look-ups can take many seconds, which must not eat up the wait.
        site = msgspec.structs.replace(site, until=self._now() + site.until - site.at)
        self._save(NAME_FIELD, site)
        return site

    def _get_from_other_host(self, url: str) -> Exchange:
        """A redirect of robots.txt books its start with the other host, and sends that host's headers."""
        name, gates = host_of(url), self._node.state.gates
        other, gate = self._node.per_host(name), gates.read(name)
        gap = max(other.politeness.delay, gate.crawl_delay, gate.pace.interval if gate.pace else 0)

        def before_send() -> None:
            booking = gates.reserve(name, gap=gap, patience=max(LONGEST_SLEEP, min(gap, 60.0) + 1))
            if not booking.granted:
                raise _OtherHostNotDue(booking.wait)
            time.sleep(booking.wait)
            if blocked_for := gates.read(name).blocked_for:
                raise _OtherHostNotDue(blocked_for)

        if gate.blocked_for:
            raise _OtherHostNotDue(gate.blocked_for)
        with closing(HostClient(other.options, self._node.resolver)) as client:
            exchange = client.get(url, max_body=MAX_ROBOTS_BYTES + 1, before_send=before_send, truncate=True)
        if exchange.status in other.backoff.status_codes:
            asked = retry_after(exchange.headers, self._now())
            gates.signal(name, cause=f"HTTP {exchange.status} for robots.txt", retry_after=asked, curve=other.curve)
        return exchange

    def _save(self, field: str, site: Site, body: bytes = b"") -> None:
        self._sites[field] = site
        self._node.patiently(lambda: self._node.state.sites.save(self._name, field, site, body))

    def _obey_crawl_delay(self) -> None:
        if self._rules.obey:
            delays = (site.crawl_delay for site in self._sites.values())
            self._pacing.obey_crawl_delay(max((d for d in delays if d <= self._rules.max_crawl_delay), default=0.0))
