"""The connection to the shared state: one Redis or a cluster, its format version, and its partitions."""

import re
import time
import zlib
from collections.abc import Sequence
from typing import Any, cast
from urllib.parse import quote

import hiredis
from redis import BlockingConnectionPool, Redis, RedisCluster
from redis.backoff import ExponentialBackoff
from redis.exceptions import NoScriptError, RedisClusterException, RedisError, ResponseError
from redis.retry import Retry

from hostwise_backoff._clock import RedisClock
from hostwise_backoff._scripts import Call, load_script

FORMAT_VERSION = 1
DEFAULT_PARTITIONS = 16
# The one key without a version in its name, so that any release can find it.
FORMAT_KEY = "hostwise:format"
REDIS_ERRORS = (RedisError, RedisClusterException)
# redis-py reports a bad URL, option or certificate file with built-in exceptions.
CONNECT_ERRORS = (*REDIS_ERRORS, ValueError, TypeError, OSError)

_CLAIM_FORMAT = load_script("claim_format")
_SECRET = re.compile(r"(?<=://)[^?]*(?=@)|(?<=password=)[^&]*")
_SOUND_UP_TO_A_QUERY = re.compile(r"\w+://(?:[^/?#]*@)?(?:[\w.-]*|\[[\w:.]+\])(?::\d+)?(?:/[^?@#]*)?(?=\?\w+=)")
_USERINFO = re.compile(r"(?<=://)([^/?#:\[]*):(.*)(?=@)")


class StateError(Exception):
    """The shared state cannot be reached, or is not one that this release can use."""


class PartitionMismatch(StateError):
    """The partition count is part of the state: with another, hosts would be looked for in the wrong place."""


def hide_password(url: str) -> str:
    return _SECRET.sub("***", escape_password(url))


def escape_password(url: str) -> str:
    """A pasted password may hold / ? # or ;. A URL parser would take part of it for the port, and print it."""
    sound = _SOUND_UP_TO_A_QUERY.match(url)
    end = sound.end() if sound else len(url)
    return _USERINFO.sub(lambda found: ":".join(quote(part, "%") for part in found.groups()), url[:end], 1) + url[end:]


class Database:
    """Keys of one partition share a prefix with a hash tag, and a script touches one partition."""

    def __init__(self, url: str, partitions: int | None = None) -> None:
        """With `partitions=None`, adopt the stored count."""
        self.clock = RedisClock()
        self.address = hide_password(url)
        try:
            self.redis, self.is_cluster = connect(url)
            asked_at = time.monotonic()
            claim = _CLAIM_FORMAT(FORMAT_KEY, FORMAT_VERSION, partitions or DEFAULT_PARTITIONS)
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
        self.prefixes = [f"hw{FORMAT_VERSION}:{{{partition}}}:" for partition in range(stored)]
        self.meta = f"hw{FORMAT_VERSION}:{{meta}}:"

    def partition_of(self, host: str) -> int:
        return zlib.crc32(host.encode()) % self.partitions

    def prefix_of(self, host: str) -> str:
        return self.prefixes[zlib.crc32(host.encode()) % self.partitions]

    def run(self, call: Call) -> Any:
        return self.run_many([call])[0]

    def run_many(self, calls: Sequence[Call]) -> list[Any]:
        """Run scripts in one round trip. They must not depend on each other's order."""
        return _unwrap(self.submit(calls)) if calls else []

    def submit(self, calls: Sequence[Call]) -> list[Any]:
        """Return a reply or an exception for each call. Workers override this to share round trips."""
        return self._execute(calls)

    def close(self) -> None:
        self.redis.close()

    def _execute(self, calls: Sequence[Call]) -> list[Any]:
        replies = self._pipeline([call.command for call in calls])
        unknown = [index for index, reply in enumerate(replies) if isinstance(reply, NoScriptError)]
        if unknown:
            # EVAL also teaches the script to the node that needs it.
            commands = [("EVAL", calls[index].script.source, *calls[index].command[2:]) for index in unknown]
            for index, reply in zip(unknown, self._pipeline(commands), strict=True):
                replies[index] = reply
        return replies

    def _pipeline(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        if not self.is_cluster:
            return _round_trip(self.redis.connection_pool, commands)
        pipeline = self.redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return cast(list[Any], pipeline.execute(raise_on_error=False))


def _round_trip(pool: Any, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
    """What redis-py's pipeline does, without its Python code for every argument, which cost more than the scripts."""
    packed, connection = [b"".join(map(hiredis.pack_command, commands))], pool.get_connection()

    def next_reply() -> Any:
        try:
            return connection.read_response()
        except ResponseError as error:
            return error

    def exchange() -> list[Any]:
        connection.send_packed_command(packed)
        return [next_reply() for _ in commands]

    try:
        return cast(list[Any], connection.retry.call_with_retry(exchange, lambda _: connection.disconnect()))
    except BaseException:
        connection.disconnect()  # unread replies must not reach the next caller
        raise
    finally:
        pool.release(connection)


def _unwrap(replies: list[Any]) -> list[Any]:
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies


def connect(url: str) -> tuple[Any, bool]:
    """Return a client, and whether it is a cluster's. Nothing is written."""
    url = escape_password(url)
    options: dict[str, Any] = {"protocol": 2, "socket_timeout": 10, "socket_connect_timeout": 5}
    retry = Retry(ExponentialBackoff(cap=0.2, base=0.02), retries=2)
    single = Redis.from_pool(BlockingConnectionPool.from_url(url, max_connections=32, retry=retry, **options))
    if not single.info("cluster").get("cluster_enabled"):
        return single, False
    single.close()
    return RedisCluster.from_url(url, max_connections=10_000, **options), True
