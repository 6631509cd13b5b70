"""Puts a host's state into the terms that an operator thinks in."""

from hostwise._model.reports import Host, moment
from hostwise._settings.per_host import HostSettings
from hostwise._state.hosts import HostState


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
