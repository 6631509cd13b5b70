"""Values that users build, and handlers that they call."""

import contextlib
import subprocess
import sys
from dataclasses import dataclass
from datetime import date

import pytest
import requests

from hostwise import Change, Page, Request, Result
from hostwise.testing import Reply, Site, as_json, run_handler
from tests.testing import shop

URL = "https://shop.test/list"


def test_a_result_and_a_change_need_only_a_url():
    change = as_json(Change(result=Result(URL)))
    assert (change["kind"], change["result"]["outcome"], change["result"]["status"]) == ("changed", "fetched", 200)
    assert change["result"]["fetched_at"].endswith("Z")
    assert [Result(URL, outcome).status for outcome in ("dead", "disallowed")] == [404, None]
    assert Result(URL, "http_error", status=500).status == 500
    assert Result(URL).id != Result(URL, method="POST").id


@dataclass
class Offer:
    until: date


async def coroutine(page):
    yield Offer(date(2030, 1, 2))
    page.enqueue("/next")


class WithResource(contextlib.AbstractContextManager):
    def __init__(self, options):
        self.events = options["events"]

    def __exit__(self, *error):
        self.events.append("closed")

    def __call__(self, page):
        self.events.append(page.url)


def test_a_handler_of_any_kind_gives_what_a_crawl_would_keep():
    page = Page(url=URL, body='<a href="lamp"></a><a href="/lamp"></a><a href="mailto:a@b.test"></a>')
    handled = run_handler("tests.testing.shop:products", page)
    assert handled.requests == [Request("https://shop.test/lamp", label="detail")]
    assert (len(handled.rejected), page.enqueued) == (1, [])
    detail = Page(url=URL, label="detail", body="<h1>Lamp</h1>")
    assert run_handler(shop.products, detail, {"currency": "EUR"}).items == [{"name": "Lamp", "currency": "EUR"}]
    handled = run_handler(coroutine, page)
    assert (handled.items, handled.requests) == ([{"until": "2030-01-02"}], [Request("https://shop.test/next")])
    run_handler(WithResource, page, {"events": (events := [])})
    assert events == [URL, "closed"]
    with pytest.raises(TypeError, match="not str"):
        run_handler(lambda page: (yield "/a-plain-url"), page)


def test_a_script_can_serve_twice_and_a_path_without_a_route_is_missing():
    routes = {"/": [Reply(500), "Füße"], "/data": Reply(body="[]", headers={"content-type": "application/json"})}
    for _ in range(2):
        with Site(routes) as site:
            answers = [requests.get(site.url(path)) for path in ("/", "/", "/typo", "/data")]
        assert [answer.status_code for answer in answers] == [500, 200, 404, 200]
        assert (answers[1].text, answers[3].headers["Content-Type"]) == ("Füße", "application/json")


def test_the_plugin_imports_nothing_that_pytest_has_not():
    program = "import sys, pytest; had = {*sys.modules}; import hostwise.testing._plugin; print(*{*sys.modules} - had)"
    added = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert sorted(added.split()) == ["hostwise", "hostwise.testing", "hostwise.testing._plugin"]
