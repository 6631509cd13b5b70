"""Hosts, in the terms that an operator thinks in."""

from hostwise._errors import UsageError
from hostwise._model.reports import Host, Incident, moment
from hostwise._runtime.deployment import Deployment
from hostwise._service.arguments import DurationLike, seconds_of
from hostwise._settings.per_host import HostSettings, PerHost, normalize_host
from hostwise._state.hosts import HostState

BLOCK_REASON = "blocked by an operator"


class HostService:
    def __init__(self, deployment: Deployment) -> None:
        self._state = deployment.state
        self.per_host = PerHost(deployment.settings)

    def page(self, search: str = "", *, paused: bool = False, offset: int = 0, limit: int) -> tuple[list[Host], int]:
        """One page, and the number of hosts that match."""
        if offset < 0 or limit < 1:
            raise UsageError("offset must be at least 0, and limit at least 1")
        states, matches = self._state.hosts.page(search=search.lower(), only_paused=paused, offset=offset, limit=limit)
        return [describe_host(state, self.per_host(state.host)) for state in states], matches

    def one(self, host: str) -> Host:
        name = normalize_host(host)
        return describe_host(self._state.hosts.read([name])[0], self.per_host(name))

    def incidents(self, host: str | None, limit: int) -> list[Incident]:
        found = self._state.hosts.incidents(host and normalize_host(host), max(limit, 1))
        return [Incident(name, moment(b.started), moment(b.until), b.level, b.cause, b.folded) for name, b in found]

    def block(self, host: str, duration: DurationLike, reason: str) -> Host:
        name, seconds = normalize_host(host), seconds_of(duration, "duration")
        self._state.gates.impose(name, seconds, cause=reason[:200], curve=self.per_host(name).curve)
        return self._rescheduled(name)

    def unblock(self, host: str) -> Host:
        name = normalize_host(host)
        self._state.gates.lift(name, self.per_host(name).curve)
        return self._rescheduled(name)

    def _rescheduled(self, host: str) -> Host:
        self._state.frontier.reschedule_host(host)
        return self.one(host)


def describe_host(state: HostState, settings: HostSettings) -> Host:
    gate, block = state.gate, state.gate.block
    paces = [(settings.politeness.delay, "politeness.delay"), (gate.crawl_delay, "Crawl-delay")]
    if gate.pace and settings.politeness.learn:
        paces.append((gate.pace.interval, gate.pace.source))
    pace, source = max(paces, key=lambda pair: pair[0])

    pauses = [(site.until, site.reason) for site in state.sites.values() if site.state == "suspended"]
    until, reason = max([*pauses, (block.until, block.cause) if block else (0.0, "")], key=lambda pair: pair[0])
    is_paused = until > gate.now
    return Host(
        host=state.host,
        backlog=state.backlog,
        is_active=state.is_active,
        pace=pace,
        pace_source=source,
        paused_until=moment(until) if is_paused else None,
        pause_reason=reason if is_paused else None,
        level=block.level if block and gate.now < block.until + settings.backoff.decay else 0,
    )
