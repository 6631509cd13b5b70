"""Hosts, in the terms that an operator thinks in."""

import contextlib
import re
from collections.abc import Sequence

from hostwise._api.arguments import DurationLike, optional_seconds, seconds_of
from hostwise._api.robots import RobotsCopy, copies_of, expire_copies
from hostwise._api.workers_settings import WorkersSettings
from hostwise._core.state.hosts import HostState
from hostwise._core.state.sites import NAME_FIELD
from hostwise._core.state.state import State
from hostwise._errors import UsageError
from hostwise._model.reports import Host, Incident, Limit, Pause, moment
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
        states, matches = self._state.hosts.page(
            search=name_part(search), only_paused=paused, offset=offset, limit=limit
        )
        return self.describe(states), matches

    def one(self, host: str) -> Host:
        return self.describe(self._state.hosts.read([normalize_host(host)]))[0]

    def is_known(self, name: str) -> bool:
        """Whether the host has work, or has been asked for something lately."""
        found = self._state.hosts.read([name])[0]
        return bool(found.backlog or found.sites or found.gate.block or found.gate.pace)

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

    def robots(self, host: str) -> list[RobotsCopy]:
        return copies_of(self._state, normalize_host(host))

    def forget_robots(self, host: str) -> int:
        """Return how many of its origins had a copy in use."""
        return expire_copies(self._state, {copy.origin for copy in self.robots(host)})

    def rules_for(self, host: str) -> list[HostRule]:
        """Its own rule and the globs that match it, with the winner first. A glob has only its own."""
        rules = self._state.rules.read()
        if is_glob(host):
            return [rule for rule in rules.by_pattern.values() if rule.pattern == host]
        return rules.matching(host)[::-1]

    def rules(self) -> list[HostRule]:
        return list(self._state.rules.read().by_pattern.values())

    def set(
        self, pattern: str, *, delay: DurationLike | None, connections: int | None, forget_pace: bool, clear: bool
    ) -> HostRule:
        if delay is None and connections is None and not (forget_pace or clear):
            raise UsageError("say what to set: a delay or connections, or to forget the pace or clear the rule")
        if connections is not None:
            connections = validate(Politeness, {"connections": connections}, "argument").connections
        is_removal = clear and delay is None and connections is None
        if not (is_removal and pattern in self._state.rules.read().by_pattern):  # whatever is listed can be removed
            is_pattern = is_glob(pattern) and "://" not in pattern
            pattern = normalize_pattern(pattern) if is_pattern else normalize_host(pattern)
        rule = HostRule(pattern, optional_seconds(delay, "delay"), connections)
        for host in self._control().set(rule, clear=clear, forget_pace=forget_pace):
            self._state.frontier.reschedule_host(host)
        return self._state.rules.read().by_pattern.get(pattern, HostRule(pattern))

    def _control(self) -> HostControl:
        per_host = self._workers.read().per_host
        return HostControl(self._state.database, lambda host: per_host(host).politeness.delay)


def name_part(text: str) -> str:
    """What to look for in hosts' names. A URL, a name with a port or one in another script stands for its host."""
    text = text.strip().lower()
    with contextlib.suppress(UsageError):
        if "/" in text or not text.isascii() or re.fullmatch(r"[^:]*\.[^:]*:\d+", text):
            return normalize_host(text)
    return text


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

    if latency and latency / connections > pace:
        limit = "latency"

    pauses = _pauses(state)
    last = max(pauses, key=lambda pause: pause.until, default=None)
    return Host(
        host=state.host,
        backlog=state.backlog,
        is_active=state.is_active,
        pace=pace,
        pace_source=source,
        paused_until=last.until if last else None,
        pause_reason=last.reason if last else None,
        level=block.level if block and gate.now < block.until + settings.backoff.decay else 0,
        connections=connections,
        rate=gate.pace.observed_rate(gate.now) if gate.pace else 0.0,
        latency=latency,
        limited_by=last.kind if last else _hold_up(state, limit if pace or latency else None),
        pauses=pauses,
    )


def _pauses(state: HostState) -> tuple[Pause, ...]:
    """Of several origins' suspensions, the longest."""
    now, block = state.gate.now, state.gate.block
    pauses = [Pause("block", moment(block.until), block.cause)] if block and block.until > now else []
    if suspended := [site for site in state.sites.values() if site.state == "suspended" and site.until > now]:
        longest = max(suspended, key=lambda site: site.until)
        pauses.append(Pause("suspension", moment(longest.until), longest.reason))
    return tuple(pauses)


def _shut_out_by(state: HostState) -> Limit | None:
    """What would end a URL of an idle host without a request."""
    current = {field: site for field, site in state.sites.items() if site.until > state.gate.now}
    if (name := current.pop(NAME_FIELD, None)) and name.state in ("dead", "gave_up"):
        return "dns"
    return "robots" if current and all(site.shuts_out or site.state == "gave_up" for site in current.values()) else None


def _hold_up(state: HostState, pace: Limit | None) -> Limit | None:
    """For a host that is not paused. `pace` is what limits it while it is being fetched."""
    gate = state.gate
    if not state.backlog:
        return _shut_out_by(state)
    if state.is_active:
        return pace
    if state.waits_for_group:
        return "group"
    if state.due_at is None:
        return "crawl"
    if state.due_at < gate.now - _OVERDUE_AFTER:
        return "workers"
    return "not_before" if state.due_at > max(gate.now, gate.next_start) + _OVERDUE_AFTER else pace
