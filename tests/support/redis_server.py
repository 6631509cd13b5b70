"""A real Redis server on a free loopback port."""

import contextlib
import subprocess

import redis

from hostwise._worker.embedded import find_server
from tests.support.processes import eventually, free_port


class RedisServer:
    def __init__(self, folder, *options):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis("127.0.0.1", self.port, protocol=2)
        self._command = [find_server(), "--bind", "127.0.0.1", "--port", self.port, "--dir", folder, "--save", ""]
        self._command += options

    def start(self):
        self.process = subprocess.Popen([str(word) for word in self._command], stdout=subprocess.DEVNULL)
        eventually(self._answers, step=0.01)

    def stop(self):
        self.client.close()
        self.process.terminate()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, "redis-server ended at start"
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False


@contextlib.contextmanager
def redis_server(folder, *options):
    server = RedisServer(folder, *options)
    server.start()
    try:
        yield server
    finally:
        server.stop()


def restricted_url(*servers):
    """Make a user who may run no dangerous command, as managed services do. Returns the first server's URL."""
    rules = ("on", ">crawler-password", "~*", "&*", "+@all", "-@dangerous")
    for server in servers:
        server.client.execute_command("ACL", "SETUSER", "crawler", *rules)
    return servers[0].url.replace("://", "://crawler:crawler-password@")
