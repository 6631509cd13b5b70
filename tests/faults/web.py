"""The fault run's web: many loopback hosts in one process, which logs every request as the kernel received it."""

import asyncio
import contextlib
import json
import math
import random
import socket
import subprocess
import sys
from collections import Counter
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

from hostwise.testing._arrivals import next_arrival, stamp_arrivals
from tests.support.processes import running

DELAY, LONG_DELAY = 0.15, 0.25  # pages are committed in batches at the first, and singly at the second
_THROTTLED_SHARE = 0.04
# A page's part is given by the last digit of its number.
_HUB, _LINKED, _REDIRECT, _TARGET, _MISSING = 0, (1, 2), 3, 4, 5


class Request(NamedTuple):
    at: float
    host: str
    path: str
    status: int
    worker: str


@dataclass(frozen=True)
class Web:
    host_count: int
    pages: int  # of each host; a multiple of ten
    port: int
    seed: int

    @classmethod
    def of_size(cls, urls, port, seed):
        host_count = max(24, urls // 400)
        return cls(host_count, math.ceil(urls / host_count / 10) * 10, port, seed)

    def hosts(self):
        return [self.host(number) for number in range(self.host_count)]

    def host(self, number):
        number %= self.host_count
        return f"127.77.{number // 250}.{1 + number % 250}"

    def delays(self):
        return {host: LONG_DELAY if number % 12 == 0 else DELAY for number, host in enumerate(self.hosts())}

    def url(self, host, page):
        return f"http://{host}:{self.port}/{page}"

    def seeds(self, pages):
        """The other pages can be reached only by a link or a redirect."""
        return [self.url(host, page) for page in pages if page % 10 not in (*_LINKED, _TARGET) for host in self.hosts()]

    def outcomes(self):
        special = {_REDIRECT: "redirected", _MISSING: "dead"}
        return {
            self.url(h, page): special.get(page % 10, "fetched") for h in self.hosts() for page in range(self.pages)
        }

    def callback_for(self, url):
        """The task that a submitter of this URL should hear from, and the URL at the end of its redirects."""
        origin, _, page = url.rpartition("/")
        part = int(page) % 10
        return "link_error" if part == _MISSING else "link", f"{origin}/{int(page) + (part == _REDIRECT)}"

    def body(self, number, page):
        links = [f"/{page + 1}", self.url(self.host(number + 1), page + 2)] if page % 10 == _HUB else []
        anchors = "".join(f'<a href="{link}">on</a>' for link in links)
        return (anchors + f"<p>page {page} of host {number}" * 40).encode()

    def answer(self, number, path, earlier_tries):
        if path == "/robots.txt":
            return 200, "", b"User-agent: *\nDisallow: /private"
        page = int(path[1:])
        may_throttle = number % 6 in (1, 2) and earlier_tries < 2
        if may_throttle and random.Random(f"{self.seed} {number} {page} {earlier_tries}").random() < _THROTTLED_SHARE:
            return (429, "Retry-After: 1\r\n", b"") if number % 6 == 1 else (503, "", b"")
        if page % 10 == _REDIRECT:
            return 302, f"Location: /{page + 1}\r\n", b""
        return (404, "", b"") if page % 10 == _MISSING else (200, "", self.body(number, page))


def read_log(path, last_bytes=math.inf):
    with path.open("rb") as file:
        start = file.seek(max(0, path.stat().st_size - last_bytes))
        whole_lines = file.read().split(b"\n")[bool(start) : -1]
    return sorted(Request(*json.loads(line)) for line in whole_lines)


@contextlib.contextmanager
def serving(web, log_file):
    command = [sys.executable, "-m", "tests.faults.web", log_file, *astuple(web)]
    with running(command, cwd=Path(__file__).parents[2], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"listening\n"
        yield


class _Server:
    def __init__(self, web, log):
        self._web, self._log, self._tries = web, log, Counter()
        self._loop = asyncio.new_event_loop()

    def serve(self):
        for number, host in enumerate(self._web.hosts()):
            listener = socket.create_server((host, self._web.port))
            stamp_arrivals(listener)
            self._loop.add_reader(listener, self._accept, listener, number)
        self._loop.add_reader(sys.stdin, self._loop.stop)
        print("listening", flush=True)
        self._loop.run_forever()

    def _accept(self, listener, number):
        connection = listener.accept()[0]
        self._loop.add_reader(connection, self._read, connection, number)

    def _read(self, connection, number):
        """A request is one small write, and its answer fits the socket's buffer."""
        try:
            at, head = next_arrival(connection), connection.recv(65536)
            if not head:
                raise ConnectionResetError
            connection.sendall(self._answer(head.decode(), number, at))
        except OSError:
            self._loop.remove_reader(connection)
            connection.close()

    def _answer(self, head, number, at):
        path, worker = head.split(" ", 2)[1], head.partition("User-Agent: hostwise ")[2].partition("\r")[0]
        status, headers, body = self._web.answer(number, path, self._tries[number, path])
        self._tries[number, path] += 1
        print(json.dumps(Request(at, self._web.host(number), path, status, worker)), file=self._log)
        headers += f"Content-Type: text/html\r\nContent-Length: {len(body)}\r\n"
        return f"HTTP/1.1 {status} X\r\n{headers}\r\n".encode() + body


if __name__ == "__main__":
    with open(sys.argv[1], "w", buffering=1) as log_file:
        _Server(Web(*map(int, sys.argv[2:])), log_file).serve()
