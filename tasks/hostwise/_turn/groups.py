"""With `politeness.group_by`, the hosts of one domain or one address take turns under a second lease."""

import random

from hostwise._net.failures import FetchError
from hostwise._settings.per_host import HostSettings
from hostwise._state.leases import GroupLease, Lease
from hostwise._turn.node import Node
from hostwise._turn.pacing import Pacing
from hostwise._web.urls import registered_domain
from hostwise_backoff._inner import Call

_SHORTEST_WAIT = 0.2


def join_group(node: Node, lease: Lease, host: HostSettings, pacing: Pacing) -> GroupLease | None:
    """Return the group's lease if the host has a group. If another host holds it, end the turn."""
    if (name := _group_of(lease.host, host, node)) is None:
        return None
    group = GroupLease(node.state.database, name, lease.token, node.settings.turn.lease, host.politeness.delay)
    is_ours, number = group.acquire()
    if is_ours:
        pacing.hold_off(number / 1000)
        return group
    # Spread out, so that one of those in line is back soon after the group is free.
    spread = min(number * max(pacing.gap, _SHORTEST_WAIT), node.settings.turn.slice)
    pacing.hold_off(_SHORTEST_WAIT + random.uniform(0, spread))
    pacing.end(f"waiting for {name}")
    return None


def leave_group(group: GroupLease, pacing: Pacing) -> Call:
    """A host that has had its turn comes back a little late, or it could win every race for the next."""
    if pacing.has_started():
        pacing.hold_off(pacing.wait_left() + _SHORTEST_WAIT)
    return group.release(pacing.delay_left())


def _group_of(name: str, host: HostSettings, node: Node) -> str | None:
    match host.politeness.group_by:
        case "domain":
            return registered_domain(name)
        case "ip":
            try:
                return min(node.resolver.resolve(name, timeout=host.http.timeout))
            except FetchError:
                return None  # the visit will find out what is wrong
        case _:
            return None
