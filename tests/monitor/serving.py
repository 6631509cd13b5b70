"""A real `hostwise flower` on a free loopback port, and a real browser to look at it."""

import contextlib
import re
import shutil

import requests
from prometheus_client.parser import text_string_to_metric_families
from selectolax.lexbor import LexborHTMLParser

from tests.support.fleet import ENVIRONMENT, HOSTWISE
from tests.support.processes import eventually, free_port, is_listening, running

_QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
_QUIET += ["--disable-background-networking", "--disable-component-update"]
_QUIET += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*, EXCLUDE localhost"]


class Flower:
    def __init__(self, port, auth=None, prefix=""):
        self.port, self.url, self.auth = port, f"http://127.0.0.1:{port}{prefix}", auth
        self.process = self.log = self.token = None

    @property
    def link(self):
        return f"{self.url}/crawls?token={self.token}"

    def read_token(self, printed):
        found = re.search(rf"{self.url}/crawls\?token=(\w+)$", printed, re.MULTILINE)
        self.token = found and found[1]

    def request(self, method, path, *, anonymous=False, **options):
        with requests.Session() as session:
            session.trust_env = False
            if self.token and not anonymous:
                session.headers["Authorization"] = f"Bearer {self.token}"
            return session.request(method, self.url + path, **{"auth": self.auth, "timeout": 60, **options})

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def api(self, method, route, expect=200, **fields):
        options = {"params" if method == "GET" else "json": fields}
        response = self.request(method, f"/api/hostwise/{route}", **options)
        assert response.status_code == expect, response.text
        return response.json()

    def act(self, action, expect=200, **fields):
        """What a button sends. Returns the words that the page would show."""
        response = self.request("POST", f"/console/{action}", json=fields)
        assert response.status_code == expect, response.text
        return response.json()["text" if response.ok else "error"]

    def page(self, path, **query):
        """A page as the server draws it, which costs a small part of what a browser's visit does."""
        response = self.get(f"/{path}", params=query)
        assert response.ok, response.text
        return LexborHTMLParser(response.text)

    def metrics(self):
        """By name, or by name and label values."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return {(s.name, *s.labels.values()) if s.labels else s.name: s.value for s in samples}

    def tasks(self):
        """The rows of the Tasks page."""
        query = {"draw": 1, "start": 0, "length": 1000, "order[0][column]": 0, "columns[0][data]": "received"}
        return self.get("/tasks/datatable", params=query).json()["data"]


@contextlib.contextmanager
def flower_in(folder, *arguments, auth=None, prefix="", command=(*HOSTWISE, "flower")):
    flower = Flower(free_port(), auth, prefix)
    flower.log = folder / f"flower-{flower.port}.log"
    command = [*command, "--address=127.0.0.1", f"--port={flower.port}", *arguments]
    with flower.log.open("wb") as log, running(command, cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log) as process:
        flower.process = process
        eventually(lambda: process.poll() is not None or (is_listening(flower.port) and _is_up(flower)), timeout=90)
        assert process.poll() is None, flower.log.read_text()
        flower.read_token(flower.log.read_text())
        yield flower


def _is_up(flower):
    with contextlib.suppress(requests.ConnectionError):
        return flower.get("/healthcheck").ok


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium")
    assert path, "chromium is not on PATH"
    with sync_playwright() as driver, driver.chromium.launch(executable_path=path, args=_QUIET) as browser:
        yield browser


def click(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def toast(tab):
    return tab.locator(".hw-toast")


def texts(page, selector):
    return [" ".join(node.text(separator=" ").split()) for node in page.css(selector)]
