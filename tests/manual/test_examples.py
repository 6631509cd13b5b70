"""The pages' examples, run on one fleet. Their example.org hosts are one loopback site."""

import contextlib
import csv
import json
import re
import socket
import tomllib

import pytest

import hostwise
from hostwise._settings.sources import merge
from tests.manual.pages import PAGES, ROOT, blocks
from tests.manual.terminal import Terminal
from tests.support.dns import RESOLVER, set_zone
from tests.support.fleet import QUICK, finish, fleet_of, read_results, write_settings
from tests.support.processes import eventually
from tests.support.web import Reply, Site, page

# Tests of their own run these pages, or the examples that have these words.
RUN_ELSEWHERE = {"README.md", "docs/tutorial.md", "docs/your-celery-app.md"}
FRAGMENTS = ("crawler.send(", "store_title.s(", "summarise.s(")

ROUTES = {
    "/": Reply(body='<a class="product" href="/lamp">Lamp</a> <a href="/gone">Gone</a>'),
    "/lamp": Reply(body="<h1>Lamp</h1>"),
    "/gone": Reply(404),
    "/search": Reply(body="[]"),
    "/sold": Reply(body="No such product"),
    "/token": lambda hit: Reply(body='{"token": "t1"}') if b"sesame" in hit.body else Reply(403),
    "/account": lambda hit: page() if hit.headers["Authorization"] == "Bearer t1" else Reply(401),
}


class Examples:
    def __init__(self, fleet, web):
        self.fleet, self.web = fleet, web

    def local(self, text):
        text = text.replace("redis://localhost:6379/0", self.fleet.redis.url)
        return re.sub(r"https://((\w+\.)?example\.org)", rf"http://\1:{self.web.port}", text)

    def run(self, name, **names):
        """The page's Python blocks in order, with the names that the pages take for granted."""
        urls = [self.local("https://example.org/lamp")]
        names = {"crawler": self.fleet.crawler, "urls": urls, "saved_cursor": None, "__name__": "example", **names}
        names = {"crawl": self.fleet.crawl(), "Request": hostwise.Request, **names}
        for block in blocks(name, "python"):
            if not any(words in block.text for words in FRAGMENTS):
                exec(compile(self.local(block.text), str(block), "exec"), names)
        return names


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """A fleet that is started as the README says, with the handlers and hooks of the other pages."""
    folder, settings = tmp_path_factory.mktemp("manual"), {"dns": RESOLVER, "handlers": {"shop": "products:shop"}}
    configured = ("docs/handlers.md", "docs/requests.md")
    for block in (block for name in configured for block in blocks(name, "toml")):
        settings = merge(settings, tomllib.loads(block.text))
    with contextlib.ExitStack() as stack:
        web = stack.enter_context(contextlib.closing(Site(ROUTES)))
        set_zone(folder, {"*": web.address})
        examples = Examples(stack.enter_context(fleet_of(folder, workers=0, **settings)), web)
        for block in (
            block for name in ("README.md", "docs/items.md", *configured) for block in blocks(name, "python")
        ):
            if block.file:
                (folder / block.file).write_text(examples.local(block.text))
        examples.terminal = Terminal(stack, folder, API_PASSWORD="sesame", PYTHONUNBUFFERED="1")
        examples.terminal.start(f"{readme_command('hostwise worker').removesuffix('&')} > workers.log 2>&1")
        yield examples


@pytest.fixture
def here(examples, tmp_path, monkeypatch):
    """An empty folder to work in, from which every name leads to the site."""
    set_zone(tmp_path, {"*": examples.web.address})
    write_settings(tmp_path, {**QUICK, "dns": RESOLVER})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    resolve = socket.getaddrinfo

    def resolve_to_site(host, *arguments, **options):
        return resolve(host if host == "127.0.0.1" else examples.web.address, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_to_site)
    return tmp_path


def readme_command(start):
    lines = [line for block in blocks("README.md", "sh") for line in block.text.splitlines()]
    [command] = [line.partition("    #")[0] for line in lines if line.startswith(start)]
    return command


def test_the_readmes_first_command(examples, here):
    with contextlib.ExitStack() as stack:
        Terminal(stack, here).run(examples.local(readme_command("./bootstrap hostwise")).removeprefix("./bootstrap "))
    assert sorted(row["outcome"] for row in read_results(here / "out").values()) == ["dead", "fetched", "fetched"]
    assert list(here.glob("out/warc/*.warc.gz"))


def test_the_readmes_callback(examples):
    examples.terminal.run(examples.local(readme_command("python -c")))
    printed = examples.local(f"https://example.org/ has {len(ROUTES['/'].body)} bytes")
    eventually(lambda: printed in examples.fleet.log.read_text(), timeout=90)


def test_the_recipes(examples, here):
    (here / "urls.csv").write_text(examples.local("title,url\nLamp,https://example.org/lamp\n"))
    assert examples.run("docs/recipes.md")["changed"] == []
    assert [row["meta"] for row in read_results(here / "download").values()] == [{"title": "Lamp"}]
    assert [path.read_text() for path in here.glob("pages/*/*")] == [ROUTES["/lamp"].body]
    [broken] = csv.DictReader((here / "broken.csv").read_text().splitlines())
    assert broken["url"].endswith("/gone")
    assert examples.local("https://example.org/") in broken["linked_from"]


def test_the_handlers_and_their_items(examples, here, capsys):
    crawl, front = examples.fleet.crawl(), examples.local("https://shop.example.org/")
    crawl.enqueue([front])
    assert finish(crawl)[f"{front}about"].meta == {"found_by": "index"}
    assert f"{front}lamp 200 13" in (examples.fleet.folder / "index.txt").read_text()
    examples.run("docs/items.md", crawl=crawl)
    assert capsys.readouterr().out.startswith(f"Lamp {front}lamp ")
    assert [item["category"] for item in crawl.items()] == [front]


def test_the_classifier_and_the_login(examples):
    urls = [examples.local("https://shop.example.org/sold"), examples.local("https://api.example.org/account")]
    results = examples.fleet.run(urls, handlers=[])
    assert [(results[url].outcome, results[url].status) for url in urls] == [("dead", 200), ("fetched", 200)]


def test_the_post(examples, here):
    examples.run("docs/requests.md")
    assert {"q": "lamps"} in [json.loads(hit.body) for hit in examples.web.hits("/search") if hit.method == "POST"]


RUN_ABOVE = {"docs/recipes.md", "docs/items.md", "docs/requests.md"}


@pytest.mark.parametrize(
    "name", [name for name in PAGES if blocks(name, "python") if name not in RUN_ELSEWHERE | RUN_ABOVE]
)
def test_a_pages_examples_run(examples, here, name):
    examples.run(name)
