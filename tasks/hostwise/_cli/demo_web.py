"""The demo's small web: several host names, one server on 127.0.0.1, and a resolver that knows only those names."""

import contextlib
import socket
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

ADDRESS = "127.0.0.1"
DOCS, BLOG, BUSY, FLAKY = HOSTS = ("docs.demo.test", "blog.demo.test", "busy.demo.test", "flaky.demo.test")
RETRY_AFTER = 3

_PAGES = {DOCS: 12, BLOG: 8, BUSY: 8, FLAKY: 4}
_REFUSED_REQUEST = 4
_ROBOTS_FAILURES = 2
_ROBOTS = {DOCS: "User-agent: *\nDisallow: /private\n", BLOG: "User-agent: *\nCrawl-delay: 0.5\n"}
_ODD_LINKS = {DOCS: ["/private", "/old", "/missing"]}


def resolve(host: str, port: int | None, *_: object) -> list[tuple[Any, ...]]:
    """Stands in for `socket.getaddrinfo`, so that the demo asks no DNS server."""
    if host not in HOSTS:
        raise socket.gaierror(socket.EAI_NONAME, "not a host of the demo")
    return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (ADDRESS, port or 0))]


@dataclass(frozen=True)
class _Answer:
    status: int
    body: str = ""
    headers: dict[str, str] = field(default_factory=dict)


class DemoWeb(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__((ADDRESS, 0), _Handler)
        self.log: list[tuple[str, str, int]] = []  # host, path, status
        self._requests: Counter[tuple[str, bool]] = Counter()

    def url(self, host: str, path: str = "/") -> str:
        return f"http://{host}:{self.server_address[1]}{path}"

    def answer(self, host: str, path: str) -> _Answer:
        kind = (host, path == "/robots.txt")
        self._requests[kind] += 1
        if path == "/robots.txt":
            if host == FLAKY and self._requests[kind] <= _ROBOTS_FAILURES:
                return _Answer(500)
            return _Answer(200, _ROBOTS[host], {"Content-Type": "text/plain"}) if host in _ROBOTS else _Answer(404)
        if host == BUSY and self._requests[kind] == _REFUSED_REQUEST:
            return _Answer(429, headers={"Retry-After": str(RETRY_AFTER)})
        pages = [f"/page/{number}" for number in range(1, _PAGES.get(host, 0) + 1)]
        if path == "/":
            return _page(host, [*pages, *_ODD_LINKS.get(host, ())])
        if path == "/old":
            return _Answer(301, headers={"Location": "/new"})
        return _page(host + path, ["/"]) if path in (*pages, "/new", "/private") else _Answer(404)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer would look up its own name

    def handle_error(self, request: object, client_address: object) -> None:
        """A worker that Ctrl-C stops hangs up, which is no reason for a traceback."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: DemoWeb

    def do_GET(self) -> None:
        host = self.headers.get("Host", "").partition(":")[0]
        answer = self.server.answer(host, self.path) if host in HOSTS else _Answer(404)
        self.server.log.append((host, self.path, answer.status))
        body = answer.body.encode()
        self.send_response(answer.status)
        for name, value in {"Content-Type": "text/html", "Content-Length": str(len(body)), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal belongs to the crawl's progress."""


def _page(title: str, links: list[str]) -> _Answer:
    anchors = "".join(f'<p><a href="{link}">{link}</a>\n' for link in links)
    return _Answer(200, f"<!doctype html>\n<title>{title}</title>\n<h1>{title}</h1>\n{anchors}")


@contextlib.contextmanager
def serving() -> Iterator[DemoWeb]:
    with DemoWeb() as web:
        threading.Thread(target=web.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield web
        finally:
            web.shutdown()
