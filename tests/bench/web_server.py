"""Serves a `Web`, one loopback address a host, until its standard input closes or its lifetime is over.

It prints its port, and then a `Seen` for each line that it reads. Bodies are sent without a content coding.
"""

import asyncio
import dataclasses
import json
import math
import os
import resource
import socket
import ssl
import sys
import time
from email.utils import formatdate
from pathlib import Path

from tests.bench.pages import ROBOTS, page, path_of
from tests.bench.web import BURST, Seen, Web, address_of, rate_of

_HTML = b"Content-Type: text/html; charset=utf-8\r\nCache-Control: max-age=600\r\n"
_TEXT = b"Content-Type: text/plain\r\n"
_STATUS = {200: b"200 OK", 404: b"404 Not Found", 429: b"429 Too Many Requests"}


class Limiter:
    """A token bucket. By thirds, hosts send Retry-After, a bare 429, or Retry-After and RateLimit-Policy."""

    def __init__(self, host):
        self._rate, self._tokens, self._at = rate_of(host), float(BURST), 0.0
        self._says_when = host % 3 != 1
        self.policy = b'RateLimit-Policy: "default";q=%d;w=1\r\n' % self._rate if host % 3 == 2 else b""

    def take(self, now):
        """Return the status and the Retry-After, if any."""
        self._tokens, self._at = min(BURST, self._tokens + (now - self._at) * self._rate), now
        if self._tokens >= 1:
            self._tokens -= 1
            return 200, None
        return 429, math.ceil((1 - self._tokens) / self._rate) if self._says_when else None


class Sites:
    def __init__(self, web):
        self.web, self.connections = web, 0
        self._numbers = {path_of(number).encode(): number for number in range(web.pages)}
        self._limiters = [Limiter(host) for host in range(web.hosts)] if web.throttled else None
        self._served, self._robots, self._log = set(), set(), []
        self._answers = self._strays = 0
        self._began, self._last_page_at = None, 0.0
        self._common = b"Server: bench\r\nDate: %s\r\n" % formatdate(usegmt=True).encode()

    def answer(self, host, path):
        """`host` is None if the request named another host than the one it came to."""
        self._began = self._began or time.monotonic()
        now = time.monotonic() - self._began
        if host is not None and path == b"/robots.txt":
            self._robots.add(host)
            return self._response(200, _TEXT, ROBOTS)
        if host is None or (number := self._numbers.get(path)) is None:
            self._strays += 1
            return self._response(404, _TEXT, b"Not found\n")
        headers = b""
        if self._limiters:
            status, retry_after = self._limiters[host].take(now)
            self._log.append((now, host, status, retry_after))
            headers = self._limiters[host].policy + (b"Retry-After: %d\r\n" % retry_after if retry_after else b"")
            if status == 429:
                return self._response(429, _TEXT + headers, b"Too many requests\n")
        self._served.add(host * self.web.pages + number)
        self._answers, self._last_page_at = self._answers + 1, now
        headers += b'ETag: "%08x-%08x"\r\n' % (host, number)
        return self._response(200, _HTML + headers, page(host, number, self.web.pages))

    def seen(self):
        pages, robots = len(self._served), len(self._robots)
        return Seen(pages, self._answers - pages, robots, self._strays, self.connections, self._last_page_at, self._log)

    def _response(self, status, headers, body):
        fields = (_STATUS[status], self._common, headers, len(body), body)
        return b"HTTP/1.1 %s\r\n%s%sContent-Length: %d\r\n\r\n%s" % fields


class Connection(asyncio.Protocol):
    def __init__(self, sites, host):
        self._sites, self._host, self._pending = sites, host, b""

    def connection_made(self, transport):
        self._transport = transport
        self._host_header = "\r\nhost: {}:{}".format(*transport.get_extra_info("sockname")).encode()
        self._sites.connections += 1

    def data_received(self, data):
        *heads, self._pending = (self._pending + data).split(b"\r\n\r\n")
        for head in heads:
            host = self._host if self._host_header in head.lower() else None
            response = self._sites.answer(host, head.partition(b" ")[2].partition(b" ")[0])
            if latency := self._sites.web.latency:
                asyncio.get_running_loop().call_later(latency, self._send, response)
            else:
                self._send(response)

    def _send(self, response):
        if not self._transport.is_closing():
            self._transport.write(response)


def tls_contexts(web, folder):
    """A certificate for each host, as on the real web."""
    import trustme

    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for host in range(web.hosts):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(address_of(host)).configure_cert(context)
        yield context


async def serve(web, folder, lifetime):
    loop, sites, port, servers = asyncio.get_running_loop(), Sites(web), 0, []
    for host, context in enumerate(tls_contexts(web, folder) if web.tls else [None] * web.hosts):
        listener = socket.create_server((address_of(host), port))
        port = listener.getsockname()[1]
        servers.append(await loop.create_server(lambda h=host: Connection(sites, h), sock=listener, ssl=context))
    page(0, 0, web.pages)  # builds the text now, and not while a crawler waits
    print(port, flush=True)

    def obey():
        if not os.read(0, 1):
            os._exit(0)
        print(json.dumps(dataclasses.asdict(sites.seen())), flush=True)

    loop.add_reader(0, obey)
    await asyncio.sleep(lifetime)


def main(plan, folder, lifetime):
    try:
        from uvloop import run
    except ImportError:
        from asyncio import run
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    run(serve(Web(**json.loads(plan)), Path(folder), float(lifetime)))


if __name__ == "__main__":
    main(*sys.argv[1:])
