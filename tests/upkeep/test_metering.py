"""What a crawl has used, and what counts against its budget."""

import json

import pytest

from tests.support.fleet import finish
from tests.support.web import Reply, page, redirect
from tests.upkeep.conftest import files_of


def test_each_crawl_on_a_host_has_its_own_count(fleet, site):
    failures = iter([Reply(500, "x" * 7)])
    web = site({"/flaky": lambda hit: next(failures, Reply(body="x" * 300)), "*": Reply(body="x" * 100)})
    web.routes["/robots.txt"] = Reply(body="#")
    first, second = fleet.crawl(), fleet.crawl()
    first.enqueue([*web.urls(10), web.url("/flaky")])
    first.wait(60)
    second.enqueue(web.urls(2))
    second.wait(60)
    assert [(c.status().requests, c.status().bytes_fetched) for c in (first, second)] == [(13, 1308), (2, 200)]
    for crawl in (first, second):
        assert crawl.status().bytes_stored == sum(files_of(fleet, crawl).values())
    first.compact()
    assert first.status().bytes_stored == sum(files_of(fleet, first).values())
    assert "13 requests, 1.3 KiB fetched" in fleet.cli("status", "--name", first.name).stdout
    assert json.loads(fleet.cli("status", "--name", second.name, "--json").stdout)["requests"] == 2


@pytest.mark.parametrize("option", ["max_pages", "max_pages_per_host"])
@pytest.mark.parametrize("redirects", [False, True])
def test_a_site_that_renames_its_pages_stays_within_its_budget(fleet, site, option, redirects):
    web, crawl = site({"/": page("/a", "/b")}), fleet.crawl(depth=1, handlers=[], **{option: 3})
    crawl.enqueue([web.url()])
    finish(crawl)
    for old, new in (("ab", "cd"), ("cd", "ef")):
        web.routes["/"] = page(*(f"/{name}" for name in new))
        for gone, came in zip(old, new, strict=True):
            web.routes[f"/{gone}"] = redirect(f"/{came}") if redirects else Reply(404)
        crawl.refresh()
        has_page = {url for url, result in finish(crawl).items() if result.outcome in ("fetched", "not_modified")}
        assert has_page == {web.url(f"/{name}") for name in ("", *new)}
    assert crawl.enqueue([web.url("/one-too-many")]).accepted == 0
