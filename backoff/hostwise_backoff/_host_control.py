"""What an operator does to hosts: set rules, forget paces and lift blocks, so that each takes effect at once."""

import time
from collections.abc import Callable, Iterator

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import milliseconds
from hostwise_backoff._curve import Curve
from hostwise_backoff._gate import Gate, Gates
from hostwise_backoff._pace import Pacer
from hostwise_backoff._rules import RULES_CACHED_FOR, HostPatterns, HostRule, HostRules, is_glob
from hostwise_backoff._scripts import script

_FORGET_PACE = script("forget_pace")
_REBOOK = script("rebook_start")
_HOSTS_IN_A_TRIP = 500
# For a reader that has just looked at its copy of the rules, and has yet to book.
_BOOKING_TAKES = 0.1


class HostControl:
    def __init__(self, database: Database, configured_delay: Callable[[str], float]) -> None:
        """`configured_delay` gives a host's delay where no rule sets one."""
        self._database, self._configured_delay = database, configured_delay
        self._gates, self._rules = Gates(database), HostRules(database)

    def set(self, rule: HostRule, *, clear: bool = False, forget_pace: bool = False) -> list[str]:
        """Returns once every reader goes by the change, with the hosts whose next start may have moved.

        With `clear`, the pattern's earlier values go first.
        """
        before = self._rules.read()
        if forget_pace:
            self._forget_paces(self._hosts(rule.pattern))
        # Even an empty rule starts a revision, which makes turns in progress look at their gates.
        self._rules.write(rule, replace=clear)
        # Until its copy expires, a reader may still book a start under the old delay.
        time.sleep(RULES_CACHED_FOR + _BOOKING_TAKES)
        after = self._rules.read()
        hosts = self._hosts(rule.pattern)
        changed = [host for host in hosts if forget_pace or before.for_host(host).delay != after.for_host(host).delay]
        self._rebook(changed)
        return changed

    def unblock(self, host: str, curve: Curve) -> None:
        """End the block, forgive the level, and forget the pace that the incident taught."""
        gate = self._gates.read(host)
        if _is_after_incident(gate):
            self._forget_paces([host])
            self._rebook([host])
        self._gates.lift(host, curve)

    def _hosts(self, pattern: str) -> list[str]:
        """The matching hosts that have a pace, or a start booked far ahead."""
        if not is_glob(pattern):
            return [pattern]
        redis, patterns = self._database.redis, HostPatterns([pattern])
        keys = [prefix + name for prefix in self._database.prefixes for name in ("paced", "booked")]
        listed = {host.decode() for key in keys for host, _ in redis.zscan_iter(key, count=_HOSTS_IN_A_TRIP)}
        return sorted(filter(patterns.matching, listed))

    def _forget_paces(self, hosts: list[str]) -> None:
        for some in _trips(hosts):
            self._database.run_many([_FORGET_PACE(self._database.prefix_of(host), host=host) for host in some])

    def _rebook(self, hosts: list[str]) -> None:
        rules = self._rules.read()
        for some in _trips(hosts):
            calls = []
            for host, gate in zip(some, self._gates.read_many(some), strict=True):
                floor = max(rules.delay(host, self._configured_delay(host)), gate.crawl_delay)
                gap = Pacer(gate.pace, floor=floor, curve=Curve()).gap(gate.now)
                calls.append(_REBOOK(self._database.prefix_of(host), host=host, gap=milliseconds(gap)))
            self._database.run_many(calls)


def _trips(hosts: list[str]) -> Iterator[list[str]]:
    return (hosts[start : start + _HOSTS_IN_A_TRIP] for start in range(0, len(hosts), _HOSTS_IN_A_TRIP))


def _is_after_incident(gate: Gate) -> bool:
    """Whether the host itself caused the block. An operator's block has not changed the pace, so that is kept."""
    if gate.block is None:
        return False
    return gate.block.failing_since is not None or not gate.blocked_for or bool(gate.pace and gate.pace.refusal)
