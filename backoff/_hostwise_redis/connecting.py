"""Clients for one Redis, for Sentinel and for a cluster, which find the new primary after a failover."""

import pkgutil
import time
from collections.abc import Sequence
from typing import Any, cast
from urllib.parse import parse_qsl, urlencode

import hiredis
import redis
from redis import BlockingConnectionPool, Redis, RedisCluster, SSLConnection
from redis.backoff import ExponentialBackoff, NoBackoff
from redis.connection import parse_url
from redis.exceptions import NoPermissionError, ReadOnlyError, RedisClusterException, RedisError, ResponseError
from redis.retry import Retry
from redis.sentinel import Sentinel, SentinelConnectionPool, SentinelManagedConnection

from _hostwise_redis.urls import Sentinels, escape_password, sentinels_in, tls_options

REDIS_ERRORS = (RedisError, RedisClusterException)
# redis-py reports a bad URL, option or certificate file with built-in exceptions.
CONNECT_ERRORS = (*REDIS_ERRORS, ValueError, TypeError, OSError)

_TIMEOUT = 10
_REPLICA_PATIENCE_MS = 1000
# Shorter than the timeout. So by the time that one connection has timed out, all that were idle with it count as too
# old.
_LONGEST_IDLE = _TIMEOUT - 1
_OPTIONS: dict[str, Any] = {"protocol": 2, "socket_timeout": _TIMEOUT, "socket_connect_timeout": 5}
_COMMAND_NAME = () if redis.VERSION >= (5, 3) else ("",)  # required before, and deprecated since


class _Pool(BlockingConnectionPool):
    """Opens a connection anew if it has lain idle. It may lead to a server that is gone, or a replica by now."""

    _distrusted_before = 0.0

    def get_connection(self, *_: Any, **__: Any) -> Any:
        connection = super().get_connection(*_COMMAND_NAME)  # type: ignore[no-untyped-call]
        now = time.monotonic()
        if getattr(connection, "idle_since", now) < max(now - _LONGEST_IDLE, self._distrusted_before):
            try:
                connection.disconnect()
                connection.connect()
            except BaseException:
                self.release(connection)
                raise
        return connection

    def release(self, connection: Any) -> None:
        connection.idle_since = time.monotonic()
        super().release(connection)  # type: ignore[no-untyped-call]

    def disconnect(self, inuse_connections: bool = True) -> None:
        self._distrusted_before = time.monotonic()
        if inuse_connections:
            super().disconnect()


class _SentinelPool(SentinelConnectionPool, _Pool):
    pass


class _SentinelConnection(SentinelManagedConnection):
    def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        """A retry would go back to the same address. `connect` asks the sentinels, unless it is connected."""
        self.connect()  # type: ignore[no-untyped-call]
        super().send_packed_command(command, check_health)  # type: ignore[no-untyped-call]


class _SecureSentinelConnection(_SentinelConnection, SSLConnection):
    pass


def connect(url: str) -> tuple[Any, bool]:
    """Return a client, and whether it is a cluster's. Nothing is written."""
    # Each retry is on a new connection, which a name or a proxy may lead to a new primary.
    retry = Retry(ExponentialBackoff(cap=0.2, base=0.02), retries=2)
    options = _OPTIONS | {"max_connections": 32, "retry": retry}
    options["retry_on_error"] = [redis.ConnectionError, redis.TimeoutError, ReadOnlyError]
    if sentinels := sentinels_in(url):
        return Redis.from_pool(_sentinel_pool(sentinels, options)), False
    url, given = _without_celerys_options(escape_password(url))
    single = Redis.from_pool(_Pool.from_url(url, **options, **given))
    if not is_cluster_node(single):
        return single, False
    single.close()
    return RedisCluster.from_url(url, max_connections=10_000, **_OPTIONS, **given), True


def _without_celerys_options(url: str) -> tuple[str, dict[str, Any]]:
    """Return the URL without the options that Celery spells in its own way, and those as redis-py's arguments."""
    place, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    given = tls_options(options) if url.startswith("rediss") else {}
    if path := options.get("credential_provider"):
        try:
            given["credential_provider"] = pkgutil.resolve_name(path)()
        except (ImportError, AttributeError) as error:
            raise ValueError(f"cannot import the credential_provider {path}: {error}") from error
    return f"{place}?{urlencode({name: value for name, value in options.items() if name not in given})}", given


def is_cluster_node(client: Any) -> bool:
    """INFO is among the commands that `-@dangerous` forbids, and some proxies lack HELLO."""
    try:
        return bool(client.info("cluster").get("cluster_enabled"))
    except NoPermissionError:
        return greeting_of(client)["mode"] == "cluster"


def greeting_of(client: Any) -> dict[str, str]:
    """What a server tells every user: its `version`, `mode` and `role`."""
    reply = client.execute_command("HELLO")
    pairs = reply.items() if isinstance(reply, dict) else zip(reply[::2], reply[1::2], strict=True)
    return {name.decode(): value.decode() for name, value in pairs if isinstance(value, bytes)}


def count_replicas(client: Any, key: str) -> int:
    """Of the server that holds the key. An ACL may forbid the question."""
    role = round_trip(_pool_of(client, key), [("ROLE",)])[0]
    return len(role[2]) if isinstance(role, list) and role[0] == b"master" else 0


def await_replicas(client: Any, key: str, count: int) -> None:
    """WAIT covers only its own connection's writes. So this makes one more write, which reaches the replicas last."""
    round_trip(_pool_of(client, key), [("SET", key, 1, "PX", 1000), ("WAIT", count, _REPLICA_PATIENCE_MS)])


def _pool_of(client: Any, key: str) -> Any:
    is_cluster = isinstance(client, RedisCluster)
    server = client.get_redis_connection(client.get_node_from_key(key)) if is_cluster else client
    return server.connection_pool


def round_trip(pool: Any, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
    """What redis-py's pipeline does, without its Python code for every argument, which cost more than the scripts.

    If the connection fails, all the commands are sent again, although some may have run.
    """
    packed, connection = [b"".join(map(hiredis.pack_command, commands))], pool.get_connection(*_COMMAND_NAME)

    def next_reply() -> Any:
        try:
            return connection.read_response()
        except ResponseError as error:
            return error

    def exchange() -> list[Any]:
        connection.send_packed_command(packed)
        return [next_reply() for _ in commands]

    def start_afresh(_: object = None) -> None:
        connection.disconnect()
        pool.disconnect(inuse_connections=False)

    try:
        replies = cast(list[Any], connection.retry.call_with_retry(exchange, start_afresh))
        if any(map(is_from_replica, replies)):
            start_afresh()
        return replies
    except BaseException:
        connection.disconnect()  # unread replies must not reach the next caller
        raise
    finally:
        pool.release(connection)


def is_from_replica(reply: object) -> bool:
    """Redis 6.2 wraps what a script's command said in an error of its own."""
    return isinstance(reply, ResponseError) and (isinstance(reply, ReadOnlyError) or "-READONLY " in str(reply))


def _sentinel_pool(sentinels: Sentinels, options: dict[str, Any]) -> _SentinelPool:
    url, given = _without_celerys_options(sentinels.primary_url)
    primary = dict(parse_url(url)) | given  # type: ignore[no-untyped-call]
    del primary["host"]
    primary["connection_class"] = _SecureSentinelConnection if "connection_class" in primary else _SentinelConnection
    manager = Sentinel(
        sentinels.addresses, sentinel_kwargs=_OPTIONS | sentinels.options | {"retry": Retry(NoBackoff(), 0)}
    )
    return _SentinelPool(sentinels.service, manager, **(options | primary))  # type: ignore[no-untyped-call]
