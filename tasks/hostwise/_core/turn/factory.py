"""Builds each turn from the parts that a worker's turns share, and those that are its own."""

import sys
from collections.abc import Callable
from functools import partial

from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.discovery import Discovery
from hostwise._core.frontier.redirects import Redirects
from hostwise._core.frontier.rules_cache import cached_rules
from hostwise._core.policy import StagePolicy
from hostwise._core.slices import overriding, signer
from hostwise._core.state.leases import Lease
from hostwise._core.state.state import State
from hostwise._core.state.tally import Tally
from hostwise._core.turn.blocking import Blocker
from hostwise._core.turn.classify import Classifier
from hostwise._core.turn.clients import Clients
from hostwise._core.turn.committer import Committer
from hostwise._core.turn.dns_health import DnsHealth, Witnesses
from hostwise._core.turn.ending import Ending, WorkerSignals
from hostwise._core.turn.groups import join_group
from hostwise._core.turn.host_secrets import HostSecrets
from hostwise._core.turn.identity import Identities
from hostwise._core.turn.login import LoginTools
from hostwise._core.turn.mishaps import Mishaps
from hostwise._core.turn.other_hosts import OtherHosts
from hostwise._core.turn.own_trouble import OwnTrouble
from hostwise._core.turn.pacing import Pacing
from hostwise._core.turn.recording import Recorder
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._core.turn.requester import Requester
from hostwise._core.turn.robots_cache import RobotsCache
from hostwise._core.turn.site import SiteCheck
from hostwise._core.turn.stage_failures import StageFailures
from hostwise._core.turn.store import WarcStore
from hostwise._core.turn.traffic import Traffic
from hostwise._core.turn.turn import Turn
from hostwise._core.turn.visit import Visitor
from hostwise._http.exchange import Exchange
from hostwise._http.resolver import Resolver
from hostwise._settings.model import TURN_STAGES, Settings
from hostwise._settings.per_host import PerHost
from hostwise._settings.secrets import Scrubber
from hostwise._settings.values import import_object
from hostwise_backoff._inner import RuleSet


class TurnFactory:
    def __init__(
        self,
        state: State,
        settings: Settings,
        per_host: PerHost,
        store: WarcStore,
        retry: RedisRetry,
        worker: WorkerSignals,
        *,
        on_due: Callable[[set[int]], None],
        on_answer: Callable[[str], None],
    ) -> None:
        """`on_due` is told the partitions in which a host needs a wake-up. `on_answer` is told a host."""
        self._state, self._settings, self._per_host = state, settings, per_host
        self._store, self._retry, self._worker = store, retry, worker
        self._on_answer = on_answer
        self._scrub, self._admission = Scrubber(settings), Admission(state, settings, on_due)
        self._policies = {stage: StagePolicy(stage, settings.policy_of(stage)) for stage in TURN_STAGES}
        self._traffic, self._trouble = Traffic(state.fleet, state.meters), OwnTrouble(state.trouble)
        self._robots, self._rules_of = RobotsCache(state.sites), cached_rules(state.crawls)
        self._judges = overriding(state.slices, "judge_request")

        own_resolver = settings.dns.resolver
        self._resolver = Resolver(import_object(own_resolver, "dns.resolver") if own_resolver else None)
        self._clients = Clients(self._resolver, signer(state))
        self._witnesses = Witnesses(state.sites, self._resolver, settings.dns.canaries)
        reports_outages = sys.platform == "linux" and not own_resolver
        self._dns = DnsHealth(
            self._witnesses,
            self._policies["fetch"],
            reports_outages=reports_outages,
            dead_for=settings.dead.recheck_after,
        )

    def new(self, lease: Lease, rules: RuleSet) -> Turn:
        """`rules` are those from before the lease was taken."""
        state, settings, retry, name = self._state, self._settings, self._retry, lease.host
        host = self._per_host(name)
        tally = Tally()
        other_hosts = OtherHosts(state, self._per_host, self._clients, tally)
        ending = Ending(self._worker, settings.turn.slice)
        pacing = Pacing(state, retry, lease, host, rules, self._worker, ending)
        blocker = Blocker(state, retry, lease, host, ending)
        failures = StageFailures(state, retry, self._policies, self._scrub, ending)
        client, classifier = self._clients.take(name, host.options), Classifier(host, settings.dead.statuses)
        put_away = partial(self._clients.put_away, name, client)
        requester = Requester(client, classifier, pacing, blocker, tally, partial(self._note_response, name), put_away)
        host_secrets = HostSecrets(state.sessions, self._per_host)
        discovery = Discovery(
            state, self._admission, host.token, host.http.max_redirects, obeys_nofollow=settings.robots.obey
        )
        redirects = Redirects(state, self._admission, host.http.max_redirects)
        recorder = Recorder(
            self._store, retry, discovery, redirects, failures, state.slices, tally, verifies=host.http.verify
        )
        site = SiteCheck(
            lease,
            host,
            settings.robots,
            shared=state.sites,
            retry=retry,
            cache=self._robots,
            dns=self._dns,
            pacing=pacing,
            requester=requester,
            other_hosts=other_hosts,
            host_secrets=host_secrets,
            archive=recorder.keep_as_evidence,
            slices=self._judges,
        )
        login_tools = LoginTools(
            name,
            host,
            self._policies["fetch"],
            self._scrub,
            pacing,
            ending,
            blocker,
            requester,
            other_hosts,
            host_secrets,
        )
        visitor = Visitor(
            state,
            settings,
            host,
            admission=self._admission,
            site=site,
            lease=lease,
            identities=Identities(state, retry, login_tools),
            requester=requester,
            blocker=blocker,
            discovery=discovery,
            redirects=redirects,
            failures=failures,
            rules_of=self._rules_of,
        )
        committer = Committer(state, lease, recorder, retry, tally, self._traffic, self._admission, self._rules_of)
        mishaps = Mishaps(name, ending, pacing, retry, self._trouble, self._scrub)
        join = partial(join_group, state, settings, self._resolver, lease, host, pacing, ending)
        return Turn(lease, self._worker, pacing, ending, blocker, visitor, committer, mishaps, retry, join)

    def publish(self) -> None:
        """Share what is gathered in memory to spare Redis a write for each page."""
        self._witnesses.publish()
        self._traffic.publish()
        self._trouble.publish()

    def _note_response(self, host: str, exchange: Exchange) -> None:
        self._traffic.note(exchange.raw_body.size, exchange.latency)
        self._on_answer(host)
