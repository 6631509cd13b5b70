"""Hosts, in the terms that an operator thinks in."""

from collections.abc import Sequence

from hostwise._api.arguments import DurationLike, optional_seconds, seconds_of
from hostwise._api.workers_settings import WorkersSettings
from hostwise._core.state.hosts import HostState
from hostwise._core.state.state import State
from hostwise._errors import UsageError
from hostwise._model.reports import Host, Incident, Limit, moment
from hostwise._settings.model import Politeness
from hostwise._settings.per_host import HostSettings, normalize_host, normalize_pattern
from hostwise._settings.sources import validate
from hostwise_backoff._inner import HostControl, HostRule, is_glob

BLOCK_REASON = "blocked by an operator"
# A wake-up reaches a free worker well within this.
_OVERDUE_AFTER = 2.0


class HostService:
    def __init__(self, state: State, workers: WorkersSettings) -> None:
        self._state, self._workers = state, workers

    def settings_of(self, host: str) -> HostSettings:
        return self._workers.read().per_host(host)

    def page(self, search: str = "", *, paused: bool = False, offset: int = 0, limit: int) -> tuple[list[Host], int]:
        """One page, and the number of hosts that match."""
        if offset < 0 or limit < 1:
            raise UsageError("offset must be at least 0, and limit at least 1")
        states, matches = self._state.hosts.page(search=search.lower(), only_paused=paused, offset=offset, limit=limit)
        return self.describe(states), matches

    def one(self, host: str) -> Host:
        return self.describe(self._state.hosts.read([normalize_host(host)]))[0]

    def describe(self, states: Sequence[HostState]) -> list[Host]:
        (_, per_host, is_known), rules = self._workers.read(), self._state.rules.read()
        source = "politeness.delay" if is_known else "the default; no worker has run yet"
        return [_describe(state, per_host(state.host), source, rules.for_host(state.host)) for state in states]

    def incidents(self, host: str | None, limit: int) -> list[Incident]:
        found = self._state.hosts.incidents(host and normalize_host(host), max(limit, 1))
        return [Incident(name, moment(b.started), moment(b.until), b.level, b.cause, b.folded) for name, b in found]

    def block(self, host: str, duration: DurationLike, reason: str) -> Host:
        name, seconds = normalize_host(host), seconds_of(duration, "duration")
        self._state.gates.impose(name, seconds, cause=reason[:200], curve=self.settings_of(name).curve)
        self._state.frontier.reschedule_host(name)
        return self.one(name)

    def unblock(self, host: str) -> Host:
        name = normalize_host(host)
        self._control().unblock(name, self.settings_of(name).curve)
        self._state.frontier.reschedule_host(name)
        return self.one(name)

    def rules(self) -> list[HostRule]:
        return list(self._state.rules.read().by_pattern.values())

    def set(
        self, pattern: str, *, delay: DurationLike | None, connections: int | None, forget_pace: bool, clear: bool
    ) -> HostRule:
        if delay is None and connections is None and not (forget_pace or clear):
            raise UsageError("say what to set: a delay or connections, or to forget the pace or clear the rule")
        if connections is not None:
            connections = validate(Politeness, {"connections": connections}, "argument").connections
        pattern = normalize_pattern(pattern) if is_glob(pattern) and "://" not in pattern else normalize_host(pattern)
        rule = HostRule(pattern, optional_seconds(delay, "delay"), connections)
        for host in self._control().set(rule, clear=clear, forget_pace=forget_pace):
            self._state.frontier.reschedule_host(host)
        return self._state.rules.read().by_pattern.get(pattern, HostRule(pattern))

    def _control(self) -> HostControl:
        per_host = self._workers.read().per_host
        return HostControl(self._state.database, lambda host: per_host(host).politeness.delay)


def _describe(state: HostState, settings: HostSettings, delay_source: str, rule: HostRule) -> Host:
    gate, block, politeness = state.gate, state.gate.block, settings.politeness
    paces: list[tuple[float, str, Limit]] = [
        (politeness.delay, delay_source, "delay") if rule.delay is None else (rule.delay, "set-host", "delay"),
        (gate.crawl_delay, "Crawl-delay", "crawl_delay"),
    ]
    if gate.pace and politeness.learn:
        paces.append((gate.pace.interval, gate.pace.source, "learned_pace"))
    pace, source, limit = max(paces, key=lambda pace: pace[0])
    connections = rule.connections or politeness.connections
    latency = gate.pace.observed_latency() if gate.pace else None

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
        connections=connections,
        rate=gate.pace.observed_rate(gate.now) if gate.pace else 0.0,
        latency=latency,
        limited_by=_hold_up(state, is_paused)
        or ("latency" if latency and latency / connections > pace else limit if pace else None),
    )


def _hold_up(state: HostState, is_paused: bool) -> Limit | None:
    """What keeps a host from being fetched at all just now, besides its pace."""
    gate = state.gate
    if is_paused:
        return "block" if gate.block and gate.block.until > gate.now else "suspension"
    if state.is_active or not state.backlog:
        return None
    if state.waits_for_group:
        return "group"
    if state.due_at is None:
        return "crawl"
    if state.due_at < gate.now - _OVERDUE_AFTER:
        return "workers"
    return "not_before" if state.due_at > max(gate.now, gate.next_start) + _OVERDUE_AFTER else None
