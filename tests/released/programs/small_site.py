"""A loopback site, a handler and an adapter, as a user of the release would write them."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from requests.adapters import HTTPAdapter

PAGES = {
    "/": (200, {"ETag": '"1"'}, '<a href="/old">a</a> <a href="/gone">b</a> <a href="/secret">c</a> caf\xe9'),
    "/old": (301, {"Location": "/new"}, ""),
    "/new": (200, {}, "new"),
    "/extra": (200, {}, "extra"),
    "/robots.txt": (200, {}, "User-agent: *\nDisallow: /secret\n"),
}
agents = set()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        agents.add(self.headers["User-Agent"])
        status, headers, text = PAGES.get(self.path, (404, {}, ""))
        if "ETag" in headers and self.headers["If-None-Match"] == headers["ETag"]:
            status, text = 304, ""
        self.send_response(status)
        for name, value in {
            "Content-Type": "text/html; charset=latin-1",
            "Content-Length": len(text),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode("latin-1"))

    def log_message(self, *arguments):
        pass


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def note(page):
    if page.text.endswith("caf\xe9") and page.headers["CONTENT-TYPE"].startswith("text/html") and page.meta:
        page.enqueue(["/extra"], meta={"from": page.crawl, "status": page.status})
    return "ignored"


def adapter():
    return HTTPAdapter()
