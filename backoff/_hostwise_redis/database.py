"""The connection to the shared state: one Redis or a cluster, its format version, and its partitions."""

import time
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from redis.exceptions import ClusterError, NoScriptError, TryAgainError

from _hostwise_redis.clock import RedisClock
from _hostwise_redis.connecting import (
    CONNECT_ERRORS,
    await_replicas,
    connect,
    count_replicas,
    is_from_replica,
    round_trip,
)
from _hostwise_redis.scripts import Call, load_script
from _hostwise_redis.urls import hide_password

FORMAT_VERSION = 3
DEFAULT_PARTITIONS = 16
# The one key without a version in its name, so that any release can find it.
FORMAT_KEY = "hostwise:format"

_KEY_PREFIX = "hw1"  # in every format: a migration keeps the names of keys
_CLAIM_FORMAT = load_script("claim_format")
_CLUSTER_PATIENCE = 20.0
_COUNT_REPLICAS_EVERY = 10.0


class StateError(Exception):
    """The shared state cannot be reached, or is not one that this release can use."""


class PartitionMismatch(StateError):
    """The partition count is part of the state: with another, hosts would be looked for in the wrong place."""


class Database:
    """Keys of one partition share a prefix with a hash tag, and a script touches one partition."""

    def __init__(self, url: str, partitions: int | None = None) -> None:
        """With `partitions=None`, adopt the stored count."""
        self.clock = RedisClock()
        self._replicas: dict[str, int] = {}
        self._replicas_known_until = 0.0
        self.address = hide_password(url)
        try:
            self.redis, self.is_cluster = connect(url)
            asked_at = time.monotonic()
            claim = _CLAIM_FORMAT(FORMAT_KEY, version=FORMAT_VERSION, partitions=partitions or DEFAULT_PARTITIONS)
            now, version, stored = _unwrap(self._execute([claim]))[0]
        except CONNECT_ERRORS as error:
            raise StateError(f"cannot use Redis at {self.address}: {error}") from None
        self.clock.observe(now, asked_at)
        if version > FORMAT_VERSION:
            raise StateError(
                f"the state at {self.address} has format version {version}, and this release reads only up to "
                f"{FORMAT_VERSION}: upgrade hostwise"
            )
        if partitions not in (None, stored):
            raise PartitionMismatch(
                f"the state at {self.address} has {stored} partitions, but the setting is {partitions}: "
                f"set partitions = {stored}"
            )
        self.partitions: int = stored
        self.prefixes = [f"{_KEY_PREFIX}:{{{partition}}}:" for partition in range(stored)]
        self.meta = f"{_KEY_PREFIX}:{{meta}}:"

    def partition_of(self, host: str) -> int:
        return zlib.crc32(host.encode()) % self.partitions

    def prefix_of(self, host: str) -> str:
        return self.prefixes[zlib.crc32(host.encode()) % self.partitions]

    def pattern(self, glob: str) -> str:
        """Matches such keys of every partition, and of the deployment."""
        return f"{_KEY_PREFIX}:{{*}}:{glob}"

    def run(self, call: Call) -> Any:
        return self.run_many([call])[0]

    def run_many(self, calls: Sequence[Call]) -> list[Any]:
        """Run scripts in one round trip. They must not depend on each other's order."""
        return _unwrap(self.submit(calls)) if calls else []

    def submit(self, calls: Sequence[Call]) -> list[Any]:
        """Return a reply or an exception for each call. Workers override this to share round trips."""
        return self._execute(calls)

    def await_replicas(self) -> None:
        """Give what has been written a moment to reach the replicas, so that a failover does not lose it."""
        if time.monotonic() > self._replicas_known_until:
            self._replicas_known_until = time.monotonic() + _COUNT_REPLICAS_EVERY
            self._replicas = {prefix: count_replicas(self.redis, prefix) for prefix in self._one_prefix_a_server()}
        for prefix, count in self._replicas.items():
            if count:
                await_replicas(self.redis, f"{prefix}synced", count)

    def close(self) -> None:
        self.redis.close()

    def _one_prefix_a_server(self) -> list[str]:
        if not self.is_cluster:
            return [self.meta]
        return list({self.redis.get_node_from_key(key).name: key for key in (*self.prefixes, self.meta)}.values())

    def _execute(self, calls: Sequence[Call]) -> list[Any]:
        replies = self._pipeline([call.command for call in calls])
        # A script that was refused has written nothing, so it is sent again by itself. In a failover the old primary
        # may refuse it twice: as unknown, and then as a write.
        for _ in range(2):
            refused = [
                i for i, reply in enumerate(replies) if isinstance(reply, NoScriptError) or is_from_replica(reply)
            ]
            if not refused:
                break
            again = self._pipeline(list(_teaching([calls[i] for i in refused])))
            for index, reply in zip(refused, again, strict=True):
                replies[index] = reply
        return replies

    def _pipeline(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        if self.is_cluster:
            return _cluster_trip(self.redis, [_for_whole_slot(*command) for command in commands])
        return round_trip(self.redis.connection_pool, commands)


def _teaching(calls: Sequence[Call]) -> Iterator[tuple[Any, ...]]:
    """EVAL also teaches a script to the node that runs it, so a partition's later calls need not carry the source."""
    taught = set()
    for call in calls:
        _, sha, key_count, prefix, *arguments = call.command
        yield call.command if (sha, prefix) in taught else ("EVAL", call.script.source, key_count, prefix, *arguments)
        taught.add((sha, prefix))


def _for_whole_slot(verb: str, script: str, key_count: int, key: str, *arguments: Any) -> tuple[Any, ...]:
    """Keep a script off a slot that is moving, where it would see only some of the keys that it derives.

    The node that the slot leaves redirects a command whose keys it lacks, and the one that takes it refuses a
    command with several keys, of which it lacks any. Neither a prefix nor the key that we add ever exists.
    """
    keys = (key,) if key == FORMAT_KEY else (key, f"{key}-")
    return (verb, script, len(keys), *keys, *arguments)


def _cluster_trip(cluster: Any, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Wait for a slot that is moving, or whose node is being replaced."""
    replies: list[Any] = [None] * len(commands)
    waiting, gives_up_at = list(range(len(commands))), time.monotonic() + _CLUSTER_PATIENCE
    while True:
        pipeline = cluster.pipeline(transaction=False)
        for index in waiting:
            pipeline.execute_command(*commands[index])
        for index, reply in zip(waiting, pipeline.execute(raise_on_error=False), strict=True):
            replies[index] = reply
        waiting = [index for index in waiting if isinstance(replies[index], ClusterError | TryAgainError)]
        if not waiting or time.monotonic() > gives_up_at:
            break
        time.sleep(0.1)
    for index in waiting:
        replies[index] = ClusterError(
            f"a slot of the cluster is moving or down; run `hostwise doctor` ({replies[index]})"
        )
    return replies


def _unwrap(replies: list[Any]) -> list[Any]:
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies
