"""With `politeness.group_by`, the hosts of one domain or one address take turns under a second lease."""

from _hostwise_redis.scripts import Call
from hostwise._core.state.leases import GroupLease, Lease
from hostwise._core.state.state import State
from hostwise._core.turn.ending import Ending
from hostwise._core.turn.pacing import Pacing
from hostwise._http.failures import FetchError
from hostwise._http.resolver import Resolver
from hostwise._settings.model import Settings
from hostwise._settings.per_host import HostSettings
from hostwise._web.urls import registered_domain


def join_group(
    state: State,
    settings: Settings,
    resolver: Resolver,
    lease: Lease,
    host: HostSettings,
    pacing: Pacing,
    ending: Ending,
) -> GroupLease | None:
    """Return the group's lease if the host has a group. If it must wait in line for that, end the turn."""
    if (name := _group_of(lease.host, host, resolver)) is None:
        return None
    group = GroupLease(state.database, name, lease, settings.turn.lease, pacing.delay)
    if (wait := group.acquire()) is None:
        ending.end(f"waiting for {name}")
        return None
    pacing.hold_off(wait)
    return group


def leave_group(group: GroupLease, pacing: Pacing) -> Call:
    return group.release(pacing.delay_left())


def _group_of(name: str, host: HostSettings, resolver: Resolver) -> str | None:
    match host.politeness.group_by:
        case "domain":
            return registered_domain(name)
        case "ip":
            try:
                return min(resolver.resolve(name, timeout=host.http.timeout))
            except FetchError:
                return None  # the visit will find out what is wrong
        case _:
            return None
