"""A loopback shop, with a handler and a classifier, as a user of 9dbf881 would write them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from hostwise import Decision, Page, Request

PAGES = {
    "/": '<a class="product" href="/lamp">lamp</a> <a class="product" href="/desk">desk</a>',
    "/lamp": '<h1>Lamp</h1><main><p class="price">5</p></main>',
    "/desk": '<h1>Desk</h1><main><p class="price">90</p></main>',
    "/sold": "No such product",
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/old":
            self.answer(301, "", Location="/lamp")
        else:
            self.answer(200 if self.path in PAGES else 404, PAGES.get(self.path, ""))

    def do_POST(self):
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer(200, json.dumps({"found": query["q"], "path": self.path, "token": self.headers["X-Token"]}))

    def answer(self, status, text, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "text/html", "Content-Length": len(text), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def products(page: Page):
    if page.label == "detail":
        yield {"name": page.css("h1")[0].text(), "category": page.meta["category"]}
    elif page.label == "search":
        yield page.json()
    else:
        for link in page.css("a.product"):
            yield Request(link.attributes["href"], label="detail", meta={"category": page.url})


def classify(response):
    return Decision.dead("soft 404") if "No such product" in response.text else None
