"""Real HTTP servers on loopback. Each site is a host of its own, and keeps a log to judge a crawler by."""

import contextlib
import itertools
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from ssl import SSLSocket

from tests.support.arrivals import next_arrival, stamp_arrivals

_host_numbers = itertools.count(1)


@dataclass
class Reply:
    status: int = 200
    body: bytes | str = b"ok"
    headers: dict = field(default_factory=dict)
    delay: float = 0


@dataclass
class Hit:
    at: float
    path: str
    headers: object
    connection: int
    status: int | None = None
    ended: float | None = None
    method: str = "GET"
    body: bytes = b""


HANG_UP = Reply(status=0)


def page(*links, **headers):
    return Reply(body="".join(f'<a href="{link}">link</a>' for link in links) or "<p>leaf", headers=headers)


def redirect(location, status=302, **headers):
    return Reply(status, b"", {"Location": location, **headers})


class Site:
    """`routes` maps a path, or "*", to a Reply, to a list of them (the last repeats), or to a function of the Hit.

    Without a route, robots.txt is 404 and anything else is 200.
    """

    def __init__(self, routes=None, *, address=None, name=None, tls=None):
        number = next(_host_numbers)
        self.address = address or f"127.0.{1 + number // 250}.{1 + number % 250}"
        self.host = name or self.address
        self.routes, self.log = dict(routes or {}), []
        self._server = _Server((self.address, 0), _Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.port = self._server.server_address[1]
        self.origin = f"{'https' if tls else 'http'}://{self.host}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, path="/"):
        return self.origin + path

    def urls(self, count):
        return [self.url(f"/{number}") for number in range(count)]

    def hits(self, path=None):
        """The requests for one path, or for everything but robots.txt."""
        return [hit for hit in self.log if (hit.path == path if path else hit.path != "/robots.txt")]

    def paths(self):
        return [hit.path for hit in self.hits()]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def reply_to(self, hit):
        default = Reply(404) if hit.path == "/robots.txt" else self.routes.get("*", Reply())
        route = self.routes.get(hit.path, default)
        if isinstance(route, list):
            route = route.pop(0) if len(route) > 1 else route[0]
        return route(hit) if callable(route) else route


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self):
        TCPServer.server_bind(self)  # HTTPServer would look up its own name
        stamp_arrivals(self.socket)

    def handle_error(self, request, client_address):
        """Clients that hang up are part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_one_request(self):
        self.arrived = None if isinstance(self.connection, SSLSocket) else next_arrival(self.connection)
        super().handle_one_request()

    def do_GET(self):
        hit = Hit(self.arrived or time.time(), self.path, self.headers, self.client_address[1], method=self.command)
        hit.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.site.log.append(hit)
        reply = self.server.site.reply_to(hit)
        time.sleep(reply.delay)
        hit.status, hit.ended = reply.status, time.time()
        if not reply.status:
            self.close_connection = True
            return
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        headers = {name.replace("_", "-"): value for name, value in reply.headers.items()}
        self.send_response(reply.status)
        for name, value in {"Content-Type": "text/html", "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def sites():
    """Yields a function that starts a Site. All are stopped at the end."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(contextlib.closing(Site(*args, **options)))


def gaps(hits):
    return [later.at - earlier.at for earlier, later in itertools.pairwise(hits)]
