"""Tells a host whose name is gone from an outage of our own DNS, which must never bury good URLs."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Iterable
from enum import Enum, auto

from hostwise._core.policy import Retry, StagePolicy
from hostwise._core.state.sites import Site, Sites
from hostwise._http.failures import FetchError, LookupFailed, UnknownHost
from hostwise._http.resolver import Resolver
from hostwise._model.records import RetryState
from hostwise._web.urls import is_ip

OUTAGE_REASON = "DNS fails here, even for names that worked; waiting for it to come back"

_NAMES_ASKED = 3
_LOOKUP_TIMEOUT = 10.0
_LONGEST_DEAD = 3600.0
_GIVEN_UP_FOR = 60.0
_SHORTEST_DOUBT = 30.0  # for how long a name is tried again while an outage cannot be ruled out
_SHORTEST_PAUSE, _LONGEST_PAUSE = 5.0, 900.0


class Evidence(Enum):
    DNS_WORKS = auto()  # it gave an answer that no cache could
    MAYBE_CACHED = auto()  # other names resolve, but a cache may hold them
    OUTAGE = auto()  # names that worked fail too
    NONE = auto()


class Witnesses:
    """Other names, asked afresh, show whether DNS works right now."""

    def __init__(self, sites: Sites, resolver: Resolver, canaries: Iterable[str]) -> None:
        self._sites, self._resolver, self._canaries = sites, resolver, list(canaries)
        self._recent: deque[str] = deque(maxlen=_NAMES_ASKED)
        self._unpublished: str | None = None
        self._wildcards: deque[str] = deque(maxlen=1)
        self._lock = threading.Lock()
        self._last: dict[bool, tuple[float, Evidence]] = {}
        resolver.on_resolved = self._note

    def publish(self) -> None:
        if name := self._unpublished:
            self._unpublished = None
            self._sites.add_witness(name)

    def ask(self, failed_host: str, *, trusts_no_such_name: bool) -> Evidence:
        failed_at = time.monotonic()
        with self._lock:
            # Hosts that failed together share one inquiry, as long as it began after they failed.
            began, evidence = self._last.get(trusts_no_such_name, (0.0, Evidence.NONE))
            if began < failed_at or evidence is Evidence.NONE:
                began, evidence = time.monotonic(), self._inquire(failed_host, trusts_no_such_name)
                self._last[trusts_no_such_name] = (began, evidence)
            return evidence

    def lookup_error(self, name: str) -> FetchError | None:
        try:
            self._resolver.resolve(name, fresh=True, timeout=_LOOKUP_TIMEOUT)
        except FetchError as error:
            return error
        return None

    def _inquire(self, failed_host: str, trusts_no_such_name: bool) -> Evidence:
        known = [*self._wildcards, *self._canaries, *reversed(self._recent), *self._sites.witnesses()]
        worked = list(dict.fromkeys(known))
        # Early in a crawl nothing has resolved yet, but hosts that wait can still speak for DNS.
        untried = [host for host in self._sites.some_waiting_hosts() if _is_dns_name(host) and host not in worked]
        may_be_cached = False
        for names in (worked, untried):
            for name in [name for name in names if name != failed_host][:_NAMES_ASKED]:
                if self.lookup_error(name) is not None:
                    continue
                # A resolver that has lost its uplink still answers from its cache. No cache holds a random name.
                error = self.lookup_error(f"hostwise-{secrets.token_hex(4)}.{name}")
                if error is None:
                    self._wildcards.append(name)
                if error is None or (trusts_no_such_name and isinstance(error, UnknownHost)):
                    return Evidence.DNS_WORKS
                may_be_cached |= isinstance(error, UnknownHost)
        return Evidence.MAYBE_CACHED if may_be_cached else Evidence.OUTAGE if worked else Evidence.NONE

    def _note(self, name: str) -> None:
        if _is_dns_name(name) and not name.startswith("hostwise-") and name not in self._recent:
            self._recent.append(name)
            self._unpublished = name


class DnsHealth:
    def __init__(self, witnesses: Witnesses, policy: StagePolicy, *, reports_outages: bool, dead_for: float) -> None:
        """`reports_outages`: the resolver never says "no such name" when it got no answer. macOS's does."""
        self._witnesses, self._policy, self._reports_outages = witnesses, policy, reports_outages
        self._dead_for = min(dead_for, _LONGEST_DEAD)

    def judge(self, host: str, error: FetchError, previous: Site | None, now: float) -> Site:
        """Decide what a failed look-up means for all of the host's URLs."""
        if previous and previous.state != "suspended":
            previous = None
        retry = previous.retry if previous else None
        step = self._policy.after_failure(error, retry, now)
        if isinstance(step, Retry):
            try_again = Site("suspended", now, now + step.wait, reason=str(error), retry=step.state)
            if isinstance(error, LookupFailed) and not (previous and previous.since):
                return try_again
        else:
            try_again = Site("gave_up", now, now + _GIVEN_UP_FOR, reason=str(error))

        # Witnesses first, then the confirming look-up: an outage that ends in between cannot frame the host.
        is_trusted = self._reports_outages or isinstance(error, LookupFailed)
        evidence = self._witnesses.ask(host, trusts_no_such_name=is_trusted)
        if evidence is Evidence.OUTAGE:
            since = previous.since if previous and previous.since else now
            pause = min(max((now - since) / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            return Site("suspended", now, now + pause, reason=OUTAGE_REASON, since=since)
        second = self._witnesses.lookup_error(host)
        if second is None:
            return try_again if isinstance(step, Retry) else Site("suspended", now, now + 1, reason=str(error))
        if isinstance(step, Retry) and (evidence is Evidence.MAYBE_CACHED or not isinstance(second, UnknownHost)):
            return try_again
        if evidence is Evidence.DNS_WORKS:
            return Site("dead", now, now + self._dead_for, reason=str(second))
        retry = retry or RetryState("fetch", 0, now, 0.0)
        if evidence is Evidence.MAYBE_CACHED and now < retry.started + _SHORTEST_DOUBT:
            return Site("suspended", now, now + _SHORTEST_PAUSE, reason=str(second), retry=retry)
        reason = f"{second}; not marked dead, as no other name shows that DNS works here"
        return Site("gave_up", now, now + _GIVEN_UP_FOR, reason=reason)


def _is_dns_name(host: str) -> bool:
    """Addresses and local names resolve during any outage."""
    return "." in host and not is_ip(host) and not host.endswith((".localhost", ".local"))
