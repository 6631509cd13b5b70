"""Tells a host whose name is gone from an outage of our own DNS, which must never bury good URLs."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Iterable
from enum import Enum, auto

from hostwise._net.failures import FetchError, LookupFailed, UnknownHost
from hostwise._net.resolver import Resolver
from hostwise._policy import Retry, StagePolicy
from hostwise._state.sites import Site, Sites
from hostwise._web.urls import is_ip

OUTAGE_REASON = "DNS fails here, even for names that worked; waiting for it to come back"

_NAMES_ASKED = 3
_LOOKUP_TIMEOUT = 10.0
_DEAD_FOR = 3600.0
_GIVEN_UP_FOR = 60.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 5.0, 900.0


class Evidence(Enum):
    OTHERS_RESOLVE = auto()
    OUTAGE = auto()  # names that worked fail too
    NONE = auto()


class Witnesses:
    """Other names, asked afresh, show whether DNS works right now."""

    def __init__(self, sites: Sites, resolver: Resolver, canaries: Iterable[str]) -> None:
        self._sites, self._resolver, self._canaries = sites, resolver, list(canaries)
        self._recent: deque[str] = deque(maxlen=_NAMES_ASKED)
        self._unpublished: str | None = None
        self._lock = threading.Lock()
        self._last: dict[bool, tuple[float, Evidence]] = {}
        resolver.on_resolved = self._note

    def publish(self) -> None:
        if name := self._unpublished:
            self._unpublished = None
            self._sites.add_witness(name)

    def ask(self, failed_host: str, *, beyond_caches: bool) -> Evidence:
        failed_at = time.monotonic()
        with self._lock:
            # Hosts that failed together share one inquiry, as long as it began after they failed.
            began, evidence = self._last.get(beyond_caches, (0.0, Evidence.NONE))
            if began < failed_at or evidence is Evidence.NONE:
                began, evidence = time.monotonic(), self._inquire(failed_host, beyond_caches)
                self._last[beyond_caches] = (began, evidence)
            return evidence

    def lookup_error(self, name: str) -> FetchError | None:
        try:
            self._resolver.resolve(name, fresh=True, timeout=_LOOKUP_TIMEOUT)
        except FetchError as error:
            return error
        return None

    def _inquire(self, failed_host: str, beyond_caches: bool) -> Evidence:
        worked = list(dict.fromkeys([*self._canaries, *reversed(self._recent), *self._sites.witnesses()]))
        # Early in a crawl nothing has resolved yet, but hosts that wait can still speak for DNS.
        untried = [host for host in self._sites.some_waiting_hosts() if _is_dns_name(host) and host not in worked]
        for names in (worked, untried):
            for name in [name for name in names if name != failed_host][:_NAMES_ASKED]:
                if self.lookup_error(name) is None and (not beyond_caches or self._answers_uncached(name)):
                    return Evidence.OTHERS_RESOLVE
        return Evidence.OUTAGE if worked else Evidence.NONE

    def _answers_uncached(self, name: str) -> bool:
        """A resolver that has lost its uplink still answers from its cache. No cache holds a random name."""
        error = self.lookup_error(f"hostwise-{secrets.token_hex(4)}.{name}")
        return error is None or isinstance(error, UnknownHost)

    def _note(self, name: str) -> None:
        if _is_dns_name(name) and not name.startswith("hostwise-") and name not in self._recent:
            self._recent.append(name)
            self._unpublished = name


def judge_name(
    host: str, error: FetchError, previous: Site | None, *, witnesses: Witnesses, policy: StagePolicy, now: float
) -> Site:
    """Decide what a failed look-up means for all of the host's URLs."""
    if previous and previous.state != "suspended":
        previous = None
    decision = policy.after_failure(error, previous.retry if previous else None, now)
    if isinstance(decision, Retry):
        try_again = Site("suspended", now, now + decision.wait, reason=str(error), retry=decision.state)
        if isinstance(error, LookupFailed) and not (previous and previous.since):
            return try_again
    else:
        try_again = Site("gave_up", now, now + _GIVEN_UP_FOR, reason=str(error))

    # Witnesses first, then the confirming look-up: an outage that ends in between cannot frame the host.
    evidence = witnesses.ask(host, beyond_caches=isinstance(error, LookupFailed))
    if evidence is Evidence.OUTAGE:
        since = previous.since if previous and previous.since else now
        pause = min(max((now - since) / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        return Site("suspended", now, now + pause, reason=OUTAGE_REASON, since=since)
    second = witnesses.lookup_error(host)
    is_confirmed = isinstance(second, UnknownHost) or (second is not None and not isinstance(decision, Retry))
    if not is_confirmed:
        return try_again
    if evidence is Evidence.NONE:
        reason = f"{second}; not marked dead, as no other name shows that DNS works here"
        return Site("gave_up", now, now + _GIVEN_UP_FOR, reason=reason)
    return Site("dead", now, now + _DEAD_FOR, reason=str(second))


def _is_dns_name(host: str) -> bool:
    """Addresses and local names resolve during any outage."""
    return "." in host and not is_ip(host) and not host.endswith((".localhost", ".local"))
