"""Thousands of hosts on one loopback server, told apart by name, and a resolver that knows them.

The first label says how a host behaves: `silent-1.test` never answers, `big-1.test` serves 30,000 links, each
page of `broad-1.test` has 100 new ones, and `lame-1.test` has dead name servers. Any other serves a small page.
"""

import asyncio
import contextlib
import itertools
import random
import resource
import socket
import threading
import time
from collections import defaultdict

RESOLVER = {"resolver": "tests.crawling.crowd:getaddrinfo"}
LAME_SECONDS = 10
BIG_LINKS = 30_000
BROAD_HOSTS = 2000


def getaddrinfo(host, port, *arguments, **options):
    """Waits in gevent's thread pool, as the real one does."""
    import gevent.monkey

    is_lame = host.startswith("lame-")
    sleep = gevent.monkey.get_original("time", "sleep")
    gevent.get_hub().threadpool.apply(sleep, (LAME_SECONDS if is_lame else 0.002,))
    if is_lame:
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
    return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port or 0))]


class Crowd:
    def __init__(self):
        self.port, self._numbers = None, itertools.count()
        self.hits = defaultdict(list)  # by (host, path): the times
        self._big = "".join(
            f'<p><a href="/item/{number}">item {number} of a list that goes on and on and on and on</a>\n'
            for number in range(BIG_LINKS)
        ).encode()

    def urls(self, kind, hosts, pages=1):
        return [f"http://{kind}-{host}.test:{self.port}/{page}" for page in range(pages) for host in range(hosts)]

    def times(self, kind):
        """When each page of such hosts was asked for."""
        return {
            key: times for key, times in list(self.hits.items()) if key[0].startswith(kind) and key[1][1:].isdigit()
        }

    def _new_links(self):
        """A tenth lead to other hosts."""
        origins = [f"http://broad-{random.randrange(BROAD_HOSTS)}.test:{self.port}" for _ in range(10)] + [""] * 90
        return "".join(
            f'<a href="{o}/articles/{next(self._numbers)}/a-title-in-a-few-words">' for o in origins
        ).encode()

    async def serve(self, reader, writer):
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError), contextlib.closing(writer):
            while True:
                lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n")
                path = lines[0].split()[1]
                host = next(line[6:].partition(":")[0] for line in lines if line.startswith("host: "))
                self.hits[host, path].append(time.time())
                if host.startswith("silent-"):
                    await reader.read()
                    return
                body = self._big if host.startswith("big-") and path == "/0" else b"<p>small"
                body = self._new_links() if host.startswith("broad-") and path != "/robots.txt" else body
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n" % len(body))
                writer.write(body)
                await writer.drain()


@contextlib.contextmanager
def crowd():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65_536) if hard > 0 else 8192, hard))
    web, is_up, stop = Crowd(), threading.Event(), threading.Event()

    async def run():
        server = await asyncio.start_server(web.serve, "127.0.0.1", 0, backlog=4096)
        web.port = server.sockets[0].getsockname()[1]
        is_up.set()
        await asyncio.to_thread(stop.wait)
        server.close()

    thread = threading.Thread(target=asyncio.run, args=(run(),), daemon=True)
    thread.start()
    is_up.wait()
    try:
        yield web
    finally:
        stop.set()
        thread.join(10)
