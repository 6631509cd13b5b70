from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from hostwise._core.frontier.discovery import Discovery
from hostwise._core.frontier.rules import CrawlRules
from hostwise._model.records import Entry, Verdict
from hostwise._settings.crawl_options import CrawlOptions


def test_a_page_that_is_read_again_after_an_outage_loses_no_link():
    admission = Mock(**{"within_scope.side_effect": [ConnectionError, [True]]})
    crawl = CrawlRules(SimpleNamespace(id="crawl", crawl_options=lambda: CrawlOptions(depth=1)))
    exchange = SimpleNamespace(headers={"content-type": "text/html"}, chunks=lambda: [b"<a href=//other.test>"])
    discovery, page = (
        Discovery(None, admission, "FooBot", 10),
        (Entry("http://h.test/"), crawl, exchange, Verdict("fetched")),
    )
    with pytest.raises(ConnectionError):
        discovery.read(*page)
    discovery.read(*page)
    discovery.admit_found()
    assert [entry.url for entry in admission.offer.call_args.args[1]] == ["http://other.test/"]
