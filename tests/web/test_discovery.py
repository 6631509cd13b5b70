from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from hostwise._core.frontier.discovery import Discovery
from hostwise._core.frontier.rules import CrawlRules
from hostwise._model.records import Entry, LinkCounts, Role, Verdict
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._web.links import Links


def test_a_page_that_is_read_again_after_an_outage_loses_no_link():
    admission = Mock(**{"within_scope.side_effect": [ConnectionError, [True]]})
    crawl = CrawlRules(SimpleNamespace(id="crawl", crawl_options=lambda: CrawlOptions(depth=1)))
    exchange = SimpleNamespace(headers={"content-type": "text/html"}, chunks=lambda: [b"<a href=//other.test>"])
    discovery, page = (
        Discovery(None, admission, "FooBot", 10, obeys_nofollow=True),
        (Entry("http://h.test/"), crawl, exchange, Verdict("fetched")),
    )
    with pytest.raises(ConnectionError):
        discovery.read(*page)
    discovery.read(*page)
    discovery.admit_found()
    assert [entry.url for entry in admission.offer.call_args.args[1]] == ["http://other.test/"]


def test_every_page_has_all_its_links_though_each_is_judged_and_offered_once():
    admission = Mock(**{"within_scope.side_effect": lambda _, urls, home: [home in url for url in urls]})
    crawl = CrawlRules(SimpleNamespace(id="crawl", crawl_options=lambda: CrawlOptions(depth=2, exclude="/no")))
    discovery = Discovery(None, admission, "FooBot", 10, obeys_nofollow=True)
    links = Links(["http://h.test/a", "http://h.test/no", "http://other.test/"], [])
    for path in "xy":
        own = discovery.gather(Entry(f"http://h.test/{path}", Role.LINK, 1), crawl, links)
        assert (own.inside, own.counts) == (["http://h.test/a"], LinkCounts(inside=1, out_of_scope=1, excluded=1))
    discovery.admit_found()
    assert admission.within_scope.call_count == 1
    assert [entry.url for entry in admission.offer.call_args.args[1]] == ["http://h.test/a"]
