"""A crawl's life, with no feature beyond the core. test_slices.py runs this without each slice."""

import json

from tests.support.fleet import finish
from tests.support.web import Reply, page, redirect


def test_a_crawl_is_fetched_refreshed_read_and_deleted(new_fleet, site):
    web, fleet = site({"/": page("/moved", "/gone"), "/moved": redirect("/a"), "/gone": Reply(404)}), new_fleet()
    web.routes["/a"] = Reply(body="the same")
    crawl = fleet.crawl(depth=1)
    crawl.enqueue([web.url()])
    outcomes = {url.removeprefix(web.origin): result.outcome for url, result in finish(crawl).items()}
    assert outcomes == {"/": "fetched", "/moved": "redirected", "/a": "fetched", "/gone": "dead"}
    assert crawl.compact() == crawl.refresh() == 4
    assert finish(crawl)[web.url("/a")].outcome == "not_modified"
    assert crawl.body(web.url("/moved")) == b"the same"
    assert crawl.why(web.url("/gone")).state == "dead"
    assert json.loads(fleet.cli("status", "--name", crawl.name, "--json").stdout)["done"] == 4
    assert crawl.export(fleet.folder / "pages", format="files") == 2
    crawl.delete()
    assert (fleet.crawler.crawls(), fleet.redis.client.keys(f"*{crawl.id}*")) == ([], [])
