"""Keeps a link check from waiting long for a host that is down, or that keeps asking us to stay away."""

from collections.abc import Sequence

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.state import State
from hostwise._model.records import Entry, Verdict
from hostwise._web.urls import host_of
from hostwise_backoff._inner import Gate

LONGEST_WAIT = 30.0


def long_block(gate: Gate) -> str | None:
    """The cause of a block that outlasts a check's patience. Short blocks add up, until a request succeeds."""
    block = gate.block
    if block and gate.blocked_for and block.until - (block.failing_since or block.started) > LONGEST_WAIT:
        return block.cause
    return None


def without_blocked(state: State, crawl: CrawlRules, entries: Sequence[Entry]) -> Sequence[Entry]:
    """Give the checks of blocked hosts their results now. In a queue, no turn would see them until the block ends."""
    if not crawl.options.check_links:
        return entries
    hosts = state.hosts.read(list({host_of(entry.url) for entry in entries if crawl.only_checks(entry)}))
    causes = {host.host: cause for host in hosts if (cause := long_block(host.gate))}
    others, unchecked = [], []
    for entry in entries:
        if crawl.only_checks(entry) and (cause := causes.get(host_of(entry.url))):
            unchecked.append((entry, Verdict("gave_up", f"not checked: its host is blocked ({cause})")))
        else:
            others.append(entry)
    state.frontier.set_aside(crawl.id, unchecked)
    return others
