"""A real Redis Cluster of three primaries, on loopback."""

import contextlib

from tests.support.processes import eventually, free_port
from tests.support.redis_server import redis_server

_SLOTS = 16_384


@contextlib.contextmanager
def redis_cluster(folder, *options):
    """Yields the three servers. The URL of any of them names the cluster."""
    with contextlib.ExitStack() as stack:
        nodes = []
        for number in range(3):
            bus = free_port()
            own = ("--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1")
            node = stack.enter_context(redis_server(folder / f"node{number}", *own, *options))
            run = node.client.execute_command
            run("CLUSTER", "ADDSLOTS", *range(_SLOTS * number // 3, _SLOTS * (number + 1) // 3))
            run("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            for other in nodes:
                other.client.execute_command("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
            nodes.append(node)
        eventually(lambda: all(b"cluster_state:ok" in n.client.execute_command("CLUSTER", "INFO") for n in nodes))
        yield nodes
