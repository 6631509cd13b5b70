"""A real HTTP server on loopback, which answers from a script and keeps a log."""

import itertools
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from ssl import SSLContext, SSLSocket
from typing import Any, Self

from hostwise.testing._arrivals import next_arrival, stamp_arrivals

_host_numbers = itertools.count(1)


@dataclass
class Reply:
    """What a `Site` answers.

    Attributes:
        status: The HTTP status.
        body: Text is sent as UTF-8.
        headers: Content-Type is `text/html` unless it is among them.
        delay: The seconds to wait first.
    """

    status: int = 200
    body: bytes | str = b"ok"
    headers: Mapping[str, object] = field(default_factory=dict)
    delay: float = 0


@dataclass
class Hit:
    """A request that a `Site` got.

    Attributes:
        at: When it arrived, in epoch seconds.
        path: Its path, with the query.
        headers: Its headers. Names ignore case.
        connection: The client's port, which tells connections apart.
        status: The status that it was answered with.
        ended: When it was answered.
        method: Its method.
        body: Its body.
    """

    at: float
    path: str
    headers: Message
    connection: int
    status: int | None = None
    ended: float | None = None
    method: str = "GET"
    body: bytes = b""


HANG_UP = Reply(status=0)

Answer = Reply | str | Callable[[Hit], Reply | str]
Routes = Mapping[str, Answer | list[Answer]]


def redirect(location: str, status: int = 302) -> Reply:
    """A reply that leads to another URL."""
    return Reply(status, b"", {"Location": location})


class Site:
    """A scripted web site, on a free loopback port. On Linux each has its own address, so each is a host of its own.

    `routes` maps a path with its query, or "*", to one of these. It can be changed while the site runs.

    - HTML, as a string.
    - A `Reply`, or `HANG_UP`, which closes the connection without an answer.
    - A function that gets the `Hit` and returns one of those. What it raises is kept in `errors`.
    - A list of them, which are used in turn. The last one repeats.

    Any other path is a 404, and so is robots.txt unless it has a route of its own.
    """

    def __init__(
        self,
        routes: Routes | None = None,
        *,
        address: str | None = None,
        name: str | None = None,
        tls: SSLContext | None = None,
    ) -> None:
        number = next(_host_numbers)
        own_address = f"127.0.{1 + number // 250}.{1 + number % 250}" if sys.platform == "linux" else "127.0.0.1"
        self.address = address or own_address
        self.host = name or self.address
        # Lists get used up, and a script may serve several tests.
        self.routes = {path: [*route] if isinstance(route, list) else route for path, route in (routes or {}).items()}
        self.log: list[Hit] = []
        self.errors: list[Exception] = []
        self._server = _Server(self, tls)
        self.port: int = self._server.server_address[1]
        self.origin = f"{'https' if tls else 'http'}://{self.host}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def url(self, path: str = "/") -> str:
        """The URL of a path."""
        return self.origin + path

    def hits(self, path: str | None = None) -> list[Hit]:
        """The requests for one path, or for everything but robots.txt, in order."""
        return [hit for hit in self.log if (hit.path == path if path else hit.path != "/robots.txt")]

    def paths(self) -> list[str]:
        """The paths that were asked for, in order, without robots.txt."""
        return [hit.path for hit in self.hits()]

    def close(self) -> None:
        """Stop the server."""
        self._server.shutdown()
        self._server.server_close()

    def reply_to(self, hit: Hit) -> Reply:
        """What the script says to a request."""
        missing = Reply(404)
        route = self.routes.get(hit.path, missing if hit.path == "/robots.txt" else self.routes.get("*", missing))
        if isinstance(route, list):
            route = route.pop(0) if len(route) > 1 else route[0]
        answer: object = route(hit) if callable(route) else route
        if isinstance(answer, str):
            return Reply(body=answer, headers={"Content-Type": "text/html; charset=utf-8"})
        if not isinstance(answer, Reply):
            raise TypeError(f"the route for {hit.path} gave a {type(answer).__name__}, not a Reply or a string")
        return answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, site: Site, tls: SSLContext | None) -> None:
        super().__init__((site.address, 0), _Handler)
        self.site = site
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer would look up its own name
        stamp_arrivals(self.socket)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients may hang up."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_one_request(self) -> None:
        self.arrived = None if isinstance(self.connection, SSLSocket) else next_arrival(self.connection)
        super().handle_one_request()

    def do_GET(self) -> None:
        site = self.server.site
        hit = Hit(self.arrived or time.time(), self.path, self.headers, self.client_address[1], method=self.command)
        hit.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        site.log.append(hit)
        try:
            reply = site.reply_to(hit)
        except Exception as error:
            site.errors.append(error)
            reply = HANG_UP
        time.sleep(reply.delay)
        hit.status, hit.ended = reply.status, time.time()
        if not reply.status:
            self.close_connection = True
            return
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        given = {name.lower() for name in reply.headers}
        usual = {"Content-Type": "text/html", "Content-Length": len(body)}
        self.send_response(reply.status)
        for name, value in [*(pair for pair in usual.items() if pair[0].lower() not in given), *reply.headers.items()]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET  # noqa: N815

    def log_message(self, format: str, *arguments: Any) -> None:
        pass
