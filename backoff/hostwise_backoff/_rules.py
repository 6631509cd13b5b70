"""Rules that an operator sets for hosts while the fleet runs. They win over each process's own settings."""

import re
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from fnmatch import translate

from _hostwise_redis.database import Database
from hostwise_backoff._scripts import script

# The seconds for which a reader goes by its copy of the rules.
RULES_CACHED_FOR = 0.5

_READ = script("read_rules")
_WRITE = script("write_rule")


@dataclass(frozen=True, slots=True)
class HostRule:
    """What is set for a host name or a glob. None leaves a value to less specific rules, and then to the settings."""

    pattern: str
    delay: float | None = None
    connections: int | None = None


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


class HostPatterns:
    """Host names and globs. Longer globs win over shorter ones, and an exact name over all."""

    def __init__(self, patterns: Iterable[str]) -> None:
        ordered = sorted(patterns, key=len)
        self._globs = [(pattern, re.compile(translate(pattern))) for pattern in ordered if is_glob(pattern)]
        self._names = frozenset(ordered)

    def matching(self, host: str) -> tuple[str, ...]:
        """The patterns that apply to a host, with the winner last."""
        globs = tuple(pattern for pattern, glob in self._globs if glob.match(host))
        return (*globs, host) if host in self._names else globs


class RuleSet:
    """The rules of one revision."""

    def __init__(self, revision: int = 0, rules: Iterable[HostRule] = ()) -> None:
        self.revision = revision
        # Sorted, so that all readers agree on which of two equally long globs wins.
        self.by_pattern = {rule.pattern: rule for rule in sorted(rules, key=lambda rule: rule.pattern)}
        self._patterns = HostPatterns(self.by_pattern)

    def matching(self, host: str) -> list[HostRule]:
        """The rules that apply to a host, with the winner last."""
        return [self.by_pattern[pattern] for pattern in self._patterns.matching(host)]

    def for_host(self, host: str) -> HostRule:
        """All the rules that match a host, as one."""
        delay = connections = None
        for rule in self.matching(host):
            delay = delay if rule.delay is None else rule.delay
            connections = connections if rule.connections is None else rule.connections
        return HostRule(host, delay, connections)

    def delay(self, host: str, default: float) -> float:
        delay = self.for_host(host).delay
        return default if delay is None else delay


class HostRules:
    """The rules in Redis. One instance may be shared by threads and greenlets."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._copy, self._copy_expires = RuleSet(), float("-inf")

    def current(self) -> RuleSet:
        """The rules as they were at most `RULES_CACHED_FOR` seconds ago."""
        return self._copy if time.monotonic() < self._copy_expires else self.read()

    def read(self) -> RuleSet:
        """The rules as they are now."""
        copy, asked_at = self._copy, time.monotonic()
        reply = self._database.run(_READ(self._database.meta, known_revision=copy.revision))
        if reply != b"unchanged":
            revision, rules = reply
            copy = RuleSet(revision, _decode(rules))
        self._copy, self._copy_expires = copy, asked_at + RULES_CACHED_FOR
        return copy

    def write(self, rule: HostRule, *, replace: bool = False) -> None:
        """Start a new revision. Without `replace`, values that `rule` leaves out stay as they were."""
        self._database.run(_WRITE(self._database.meta, **asdict(rule), replace=replace))


def _decode(flat: list[bytes]) -> list[HostRule]:
    rules = []
    for pattern, values in zip(flat[::2], flat[1::2], strict=True):
        delay, connections = values.split(b",")
        rules.append(
            HostRule(pattern.decode(), float(delay) if delay else None, int(connections) if connections else None)
        )
    return rules
