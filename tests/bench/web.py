"""A benchmark's web: its shape, its server process, and what the server saw."""

import contextlib
import dataclasses
import json
import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path

from tests.bench.pages import page, path_of

ROOT = Path(__file__).parents[2]
# A developer's own settings and proxies must not reach a measured process.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("HOSTWISE_", "SCRAPY_")) and not name.lower().endswith("_proxy")
} | {
    "PYTHONPATH": str(ROOT),
    # An installed package has its bytecode. A checkout may lack it, and would be compiled at every start.
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(Path(__file__).with_name("__pycache__") / "measured"),
}

RATES = (4, 6, 8, 10)
BURST = 5
MOST_HOSTS = 60_000


class InvalidRun(Exception):
    """The work was not really done, so the run gives no figure."""


def require(condition, problem):
    if not condition:
        raise InvalidRun(problem)


def address_of(host):
    require(0 <= host < MOST_HOSTS, f"a web has at most {MOST_HOSTS} hosts")
    return str(IPv4Address("127.77.0.1") + host)


def rate_of(host):
    return RATES[host % len(RATES)]


def resolve_to_first_host(name, port, *_):
    """For `dns.resolver`: a made-up host that is asked by mistake lands on our server, which counts a stray."""
    return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address_of(0), port or 0))]


@dataclass(frozen=True)
class Web:
    hosts: int
    pages: int
    tls: bool = False
    latency: float = 0.0
    throttled: bool = False

    @property
    def size(self):
        return self.hosts * self.pages

    def path(self, host, number):
        return path_of(number)

    def page(self, host, number):
        return page(host, number, self.pages)

    def serving(self, folder, lifetime=3600):
        return serving(self, folder, lifetime)


@dataclass(frozen=True)
class Seen:
    """The server's account. Times are seconds after its first request."""

    pages: int  # different ones, answered with 200
    repeats: int
    robots: int  # hosts that were asked for robots.txt
    strays: int  # requests for a host or path that is not on the web
    connections: int
    last_page_at: float
    log: list  # throttled webs only: (time, host, status, Retry-After)


class Server:
    """`seen` is a function that gives the server's account so far."""

    def __init__(self, web, folder, port, seen):
        self.web, self.port, self.seen = web, port, seen
        self.ca_file = folder / "ca.pem"

    def url(self, host, number):
        return f"{'https' if self.web.tls else 'http'}://{address_of(host)}:{self.port}{self.web.path(host, number)}"

    def urls(self, pages=None):
        """Hosts take turns, which is the order that Scrapy does best with."""
        return (self.url(host, number) for number in range(pages or self.web.pages) for host in range(self.web.hosts))

    def check_all_fetched(self):
        seen, web = self.seen(), self.web
        require(seen.pages == web.size, f"the server gave out {seen.pages} of {web.size} pages")
        require(seen.robots == web.hosts, f"{seen.robots} of {web.hosts} hosts were asked for robots.txt")
        require(not seen.strays, f"{seen.strays} requests were for no page of the web")
        require(not seen.repeats, f"{seen.repeats} pages were fetched again")
        return seen


@contextlib.contextmanager
def serving(web, folder, lifetime=3600):
    plan = json.dumps(dataclasses.asdict(web))
    command = [sys.executable, "-m", "tests.bench.web_server", plan, folder, str(lifetime)]
    # Leaving the block closes the server's standard input, which ends it.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT, start_new_session=True
    ) as process:

        def read():
            require(line := process.stdout.readline(), "the web server has ended")
            return json.loads(line)

        def seen():
            process.stdin.write(b"\n")
            process.stdin.flush()
            return Seen(**read())

        yield Server(web, folder, read(), seen)
