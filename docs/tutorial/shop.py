"""A small shop to crawl, on this machine only. Start it with `python shop.py [PORT]`."""

import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TEAS = {"assam": "4.50", "oolong": "7.20", "sencha": "6.00"}

FRONT_PAGE = "<title>Tea shop</title>"
FRONT_PAGE += "".join(f'<a class="product" href="/tea/{name}">{name}</a>' for name in TEAS)
FRONT_PAGE += '<a href="/offers">Offers</a> <a href="/admin">Admin</a>'

PAGES = {"/": FRONT_PAGE, "/robots.txt": "User-agent: *\nDisallow: /admin\n"}
for name, price in TEAS.items():
    PAGES[f"/tea/{name}"] = f'<title>{name.title()}</title><h1>{name.title()}</h1><p class="price">{price}</p>'


class Shop(BaseHTTPRequestHandler):
    has_throttled = False

    def do_GET(self):
        if self.path == "/tea/sencha" and not Shop.has_throttled:
            Shop.has_throttled = True
            self.answer(429, "Too fast", {"Retry-After": "2"})
        elif self.path in PAGES:
            self.answer(200, PAGES[self.path])
        else:
            self.answer(404, "No such page")

    def answer(self, status, text, headers=None):
        body = f"{text}\n".encode()
        kind = "text/plain" if self.path == "/robots.txt" else "text/html; charset=utf-8"
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code="-", size="-"):
        print(time.strftime("%H:%M:%S"), code, self.path, flush=True)


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
    with ThreadingHTTPServer(("127.0.0.1", port), Shop) as server:
        print(f"The shop is at http://127.0.0.1:{port}/", flush=True)
        server.serve_forever()
