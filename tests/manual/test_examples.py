"""The pages' examples, run on one fleet. Their example.org hosts are one loopback site."""

import ast
import contextlib
import csv
import json
import re
import socket
import tomllib

import pytest

import hostwise
from hostwise._settings.sources import merge
from tests.manual.pages import ROOT, blocks
from tests.manual.terminal import Terminal
from tests.monitor.serving import flower_in
from tests.support.dns import RESOLVER, set_zone
from tests.support.fleet import QUICK, finish, fleet_of, read_results, write_settings
from tests.support.processes import eventually
from tests.support.web import Reply, Site, page

DATA, CUSTOMERS, REQUESTS = "docs/how-to/get-data.md", "docs/how-to/many-customers.md", "docs/reference/requests.md"
ROUTES = {
    "/": Reply(body='<a class="product" href="/lamp">Lamp</a> <a href="/gone">Gone</a>'),
    "/lamp": Reply(body="<title>A lamp</title><h1>Lamp</h1>"),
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
        """The page's Python blocks that are no files, in order, with the names that the pages take for granted."""
        urls = [self.local("https://example.org/lamp")]
        names = {"crawler": self.fleet.crawler, "urls": urls, "saved_cursor": None, "__name__": "example", **names}
        names = {"crawl": self.fleet.crawl(), "Request": hostwise.Request, **names}
        found = [block for block in blocks(name, "python") if not block.file]
        assert found, f"{name} has no example to run"
        for block in found:
            exec(compile(self.local(block.text), str(block), "exec"), names)
        return names

    def save_files(self, name, folder):
        for block in (block for block in blocks(name, "python") if block.file):
            (folder / block.file).parent.mkdir(exist_ok=True)
            (folder / block.file).write_text(self.local(block.text))


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """A fleet that is started as the README says, with the handlers and hooks of the other pages."""
    folder, settings = tmp_path_factory.mktemp("manual"), {"dns": RESOLVER, "handlers": {"shop": "products:shop"}}
    configured = (DATA, REQUESTS)
    for block in (block for name in configured for block in blocks(name, "toml")):
        settings = merge(settings, tomllib.loads(block.text))
    with contextlib.ExitStack() as stack:
        web = stack.enter_context(contextlib.closing(Site(ROUTES)))
        set_zone(folder, {"*": web.address})
        examples = Examples(stack.enter_context(fleet_of(folder, workers=0, **settings)), web)
        for name in ("README.md", *configured):
            examples.save_files(name, folder)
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


@pytest.mark.parametrize(("path", "printed"), [("", f"has {len(ROUTES['/'].body)} bytes"), ("gone", "is dead: ")])
def test_the_readmes_callbacks(examples, path, printed):
    examples.terminal.run(examples.local(readme_command("python -c").replace(".org/", f".org/{path}")))
    line = examples.local(f"https://example.org/{path} {printed}")
    eventually(lambda: line in examples.fleet.log.read_text(), timeout=90)


def test_crawling_a_site_and_a_list(examples, here):
    (here / "urls.csv").write_text(examples.local("title,url\nLamp,https://example.org/lamp\n"))
    examples.run(name := "docs/how-to/crawl-a-site.md")
    with contextlib.ExitStack() as stack:
        for block in blocks(name, "sh"):
            Terminal(stack, here).run(examples.local(block.text.strip().replace("\n", " && ")))
    assert (here / "site.wacz").exists()
    assert [row["meta"] for row in read_results(here / "download").values()] == [{"title": "Lamp"}]
    assert [path.read_text() for path in here.glob("pages/*/*")] == [ROUTES["/lamp"].body]
    [broken] = csv.DictReader((here / "broken.csv").read_text().splitlines())
    assert broken["url"].endswith("/gone")
    assert examples.local("https://example.org/") in broken["linked_from"]


def test_the_handlers_and_their_items(examples, here, capsys):
    crawl, front = examples.fleet.crawl(), examples.local("https://shop.example.org/")
    crawl.enqueue([front])
    finish(crawl)
    assert f"{front}lamp 200 {len(ROUTES['/lamp'].body)}" in (examples.fleet.folder / "index.txt").read_text()
    examples.run(DATA, crawl=crawl)
    assert capsys.readouterr().out.startswith(f"Lamp {front}lamp ")
    assert [item["category"] for item in crawl.items()] == [front]


def test_the_search_index(examples):
    index = examples.run("docs/how-to/search-index.md")["index"]
    assert "# Lamp" in index[examples.local("https://example.org/lamp")]


def test_the_users_tests(examples, tmp_path):
    for name in (DATA, "docs/how-to/test-your-code.md"):
        for block in (block for block in blocks(name, "python") if block.file):
            (tmp_path / block.file).write_text(block.text)
    with contextlib.ExitStack() as stack:
        assert "2 passed" in Terminal(stack, tmp_path).run("python -m pytest -q test_shop.py")


# What the page on Django takes for granted.
DJANGO_PROJECT = {
    "proj/settings.py": """
SECRET_KEY, INSTALLED_APPS, CELERY_BROKER_URL = "x", ["bookmarks"], "redis://localhost:6379/0"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
""",
    "bookmarks/models.py": """
from django.db import models

class Bookmark(models.Model):
    owner_id, url, title, problem = models.IntegerField(), models.TextField(), models.TextField(), models.TextField()
""",
    "program.py": """
import time, django, proj.celery
django.setup()
from bookmarks.tasks import Bookmark, fetch
django.core.management.call_command("migrate", run_syncdb=True, verbosity=0)
for owner, url in enumerate(["https://example.org/lamp", "https://example.org/gone"]):
    fetch(Bookmark.objects.create(owner_id=owner, url=url))
while Bookmark.objects.filter(title="", problem="").exists():
    time.sleep(0.1)
print(list(Bookmark.objects.values_list("title", "problem")))
""",
}


def test_the_django_project(examples, new_fleet):
    ours = Examples(fleet := new_fleet(workers=0, dns=RESOLVER), examples.web)
    ours.save_files(CUSTOMERS, fleet.folder)
    for name, text in {**DJANGO_PROJECT, "proj/__init__.py": "", "bookmarks/__init__.py": ""}.items():
        (fleet.folder / name).write_text(ours.local(text))
    set_zone(fleet.folder, {"*": examples.web.address})
    fleet.start_worker("-A", "proj", "--celery", "-P solo --without-mingle --without-gossip")
    with contextlib.ExitStack() as stack:
        assert "[('A lamp', ''), ('', 'HTTP 404')]" in Terminal(stack, fleet.folder).run(
            "timeout 120 python program.py"
        )


def test_the_classifier_and_the_login(examples):
    urls = [examples.local("https://shop.example.org/sold"), examples.local("https://api.example.org/account")]
    results = examples.fleet.run(urls, handlers=[])
    assert [(results[url].outcome, results[url].status) for url in urls] == [("dead", 200), ("fetched", 200)]


def test_keeping_and_erasing(examples, capsys, monkeypatch, tmp_path):
    examples.save_files(CUSTOMERS, tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = examples.run(CUSTOMERS)
    assert min(map(int, capsys.readouterr().out.split())) > 0
    assert list(examples.fleet.out.rglob(f"*{names['crawl'].id}*")) == []


def test_the_post(examples, here):
    examples.run(REQUESTS)
    assert {"q": "lamps"} in [json.loads(hit.body) for hit in examples.web.hits("/search") if hit.method == "POST"]


def test_the_peers(examples, new_fleet, here, monkeypatch):
    receiving, sending = (tomllib.loads(block.text) for block in blocks("docs/reference/http-api.md", "toml"))
    receiver, gone = examples.fleet, examples.local("https://example.org/gone")
    receiver.run([gone], handlers=[])
    write_settings(here, merge(tomllib.loads(receiver.config.read_text()), receiving))
    with flower_in(here) as flower, contextlib.ExitStack() as stack:
        sending["peers"]["archive"]["url"] = flower.url
        sender = Examples(new_fleet(workers=0, **sending), examples.web)
        monkeypatch.chdir(sender.fleet.folder)

        (sender.fleet.folder / "urls.csv").write_text(sender.local("url\nhttps://example.org/sold\n"))
        command = blocks("docs/reference/http-api.md", "sh")[-1]
        assert json.loads(Terminal(stack, sender.fleet.folder).run(sender.local(command.text)))["accepted"] == 2

        names = sender.run("docs/reference/http-api.md", urls=[new := sender.local("https://example.org/new"), gone])
        names["crawler"].close()
        assert (names["receipt"].accepted, names["receipt"].error_urls) == (1, [gone])
    assert finish(receiver.crawler.crawl("docs"))[new].meta == {"source": "feed"}


# What docs/reference/tickets.md takes for granted. Each task's end is noted in a file.
USERS_APP = """
import json
from types import SimpleNamespace
import hostwise
from celery import Celery, chain, chord, group, signals

app = Celery("proj", broker="redis://localhost:6379/0", backend="redis://localhost:6379/0")
url, urls = "https://example.org/lamp", ["https://example.org/", "https://example.org/gone"]
user = SimpleNamespace(id=7)

def do_nothing(*arguments):
    pass

report, note_failure, summarise, parse = (
    app.task(do_nothing, name=f"proj.{name}") for name in ("report", "note_failure", "summarise", "parse")
)

@app.task
def find_next_page():
    return "https://example.org/sold"

@signals.task_postrun.connect
def note(task, args, state, **_):
    if task.name.startswith("proj."):
        with open("calls.jsonl", "a") as file:
            print(json.dumps([task.name.removeprefix("proj."), state, args]), file=file)
"""


def test_the_tickets(examples, new_fleet):
    """The page's app and tasks go into a module, which the workers import too. The rest is a program."""
    ours = Examples(fleet := new_fleet(workers=0, dns=RESOLVER), examples.web)
    module, program = [USERS_APP], ["from proj import *", "crawl = crawler.crawl('reports')"]
    for statement in ast.parse("".join(block.text for block in blocks("docs/reference/tickets.md", "python"))).body:
        text = ast.unparse(statement)
        (module if isinstance(statement, ast.FunctionDef) or ".install(" in text else program).append(text)
    (fleet.folder / "proj.py").write_text(ours.local("\n".join(module)))
    (fleet.folder / "program.py").write_text(ours.local("\n".join([*program, "print(body)"])))
    (notes := fleet.folder / "calls.jsonl").touch()
    set_zone(fleet.folder, {"*": examples.web.address})
    fleet.start_worker("-A", "proj", "--celery", "-P solo --without-mingle --without-gossip")
    with contextlib.ExitStack() as stack:
        assert "b'ok'" in Terminal(stack, fleet.folder).run("python program.py")

    def calls():
        return {name: call for name, *call in map(json.loads, notes.read_text().split("\n")[:-1])}

    eventually(lambda: calls().keys() >= {"store_title", "report", "summarise", "parse"}, timeout=90)
    assert {state for state, _ in calls().values()} == {"SUCCESS"}
    arguments = {name: arguments for name, (_, arguments) in calls().items()}
    assert (arguments["store_title"][0]["outcome"], arguments["store_title"][1]) == ("fetched", 7)
    assert [result["outcome"] for result in arguments["summarise"][0]] == ["fetched", "dead"]
    assert arguments["parse"][0]["url"].endswith("/sold")


def test_the_price_watch(examples):
    crawl = examples.run("docs/how-to/watch-prices.md")["crawl"]
    eventually(lambda: [change.kind for change in crawl.changes()] == ["new"])
    assert examples.run("docs/how-to/watch-prices.md")["saved_cursor"]


def test_the_contributors_example(new_fleet, site):
    names = {}
    exec(blocks("docs/contributing.md", "python")[0].text, names)
    names["test_links_are_followed"](new_fleet, site)
