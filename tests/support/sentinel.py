"""A real primary, its replica and three sentinels, on loopback."""

import contextlib
from dataclasses import dataclass

import redis

from hostwise._worker.embedded import find_server
from tests.support.processes import eventually, free_port, is_listening, running
from tests.support.redis_server import RedisServer, redis_server

# Logs are searched for the part before the slash, so it must be no word.
PASSWORD, SENTINEL_PASSWORD = "k7qzx/Secret?", "secondSecret"


@dataclass(frozen=True)
class Watched:
    url: str
    primary: RedisServer
    replica: RedisServer


def replicate(replica, primary):
    primary.client.config_set("repl-diskless-sync-delay", 0)
    replica.client.replicaof("127.0.0.1", primary.port)
    eventually(lambda: replica.client.info("replication")["master_link_status"] == "up")


@contextlib.contextmanager
def watched_by_sentinels(folder):
    with contextlib.ExitStack() as stack:
        login = ("--requirepass", PASSWORD, "--masterauth", PASSWORD)
        primary, replica = (stack.enter_context(redis_server(folder / name, *login)) for name in "ab")
        for server in (primary, replica):
            server.client = redis.Redis("127.0.0.1", server.port, password=PASSWORD, protocol=2)
        replicate(replica, primary)
        ports = [free_port() for _ in range(3)]
        for port in ports:
            (config := folder / f"sentinel{port}.conf").write_text(
                f"bind 127.0.0.1\nport {port}\ndir {folder}\nlogfile sentinel{port}.log\n"
                f"requirepass {SENTINEL_PASSWORD}\n"
                f"sentinel monitor crawl 127.0.0.1 {primary.port} 2\n"
                f"sentinel auth-pass crawl {PASSWORD}\n"
                "sentinel down-after-milliseconds crawl 2000\n"
                "sentinel failover-timeout crawl 5000\n"
            )
            stack.enter_context(running([find_server(), config, "--sentinel"]))
        for port in ports:
            eventually(lambda port=port: is_listening(port) and _knows_everyone(port))
        # The first sentinel in the URL is one that is down.
        hosts = ",".join(f"127.0.0.1:{port}" for port in (free_port(), *ports))
        url = f"redis+sentinel://:{PASSWORD}@{hosts}/crawl/1?sentinel_password={SENTINEL_PASSWORD}"
        yield Watched(url, primary, replica)


def _knows_everyone(port):
    with redis.Redis("127.0.0.1", port, password=SENTINEL_PASSWORD, protocol=2) as sentinel:
        state = sentinel.sentinel_masters()["crawl"]
    return (state["num-slaves"], state["num-other-sentinels"]) == (1, 2)
