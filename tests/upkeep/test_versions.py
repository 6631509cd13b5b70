"""A result gives the version that its fetch found."""

import random

import msgspec
import pytest

from hostwise import HostwiseError
from tests.support.fleet import finish
from tests.support.web import Reply, redirect
from tests.upkeep.conftest import files_of


def visit(crawl, web, body, **reply):
    web.routes["/"] = Reply(body=body, **reply)
    if not crawl.watch([web.url()], every="1h").accepted:
        crawl.refresh()
    return finish(crawl)[web.url()]


def test_each_change_has_its_own_price(fleet, site):
    web, crawl = site(), fleet.crawl()
    results = [visit(crawl, web, f"<h1>Hat</h1><b>{price}</b>") for price in (10, 12, 12, 15)]
    assert [crawl.page(change.result).css("b")[0].text() for change in crawl.changes()] == ["10", "12", "15"]
    assert results[2].outcome == "not_modified"
    for given in (results, [msgspec.to_builtins(result) for result in results]):
        assert [crawl.body(result)[-6:-4] for result in given] == [b"10", b"12", b"12", b"15"]
    assert crawl.page(results[0]).fetched_at == results[0].fetched_at
    assert (crawl.page(web.url()).markdown.split(), crawl.body(results[0].id)[-6:-4]) == (["#", "Hat", "**15**"], b"15")


def test_a_version_whose_record_is_gone_has_expired_and_a_failure_has_no_body(fleet, site):
    web, crawl = site(), fleet.crawl()
    first, failed = visit(crawl, web, "first"), visit(crawl, web, "oops", status=500)
    assert crawl.body(failed) == b"first"  # the last good copy, while this is the latest result
    for name in files_of(fleet, crawl):
        fleet.state.roots.own.delete(name)
    fleet.crawler.release([web.url()])
    visit(crawl, web, "second")
    with pytest.raises(HostwiseError, match="has expired"):
        crawl.body(first)
    with pytest.raises(HostwiseError, match="no body is stored"):
        crawl.body(failed)


def test_a_forged_result_reads_nothing_of_another_crawl(fleet, site):
    web, mine, theirs = site(), fleet.crawl(), fleet.crawl()
    visit(mine, web, "public")
    assert mine.body(msgspec.to_builtins(visit(theirs, web, "private"))) == b"public"


def test_a_page_follows_a_redirect(fleet, site):
    web, crawl = site({"/old": redirect("/new"), "/new": Reply(body="<p>here")}), fleet.crawl()
    crawl.enqueue([web.url("/old")])
    page = crawl.page(finish(crawl)[web.url("/old")])
    assert (page.url, page.css("p")[0].text(), page.crawl) == (web.url("/new"), "here", crawl.name)


def test_an_unchanged_fingerprint_costs_no_whole_record(fleet, site):
    web, crawl = site(), fleet.crawl(fingerprint="b")
    noise = random.Random(0).randbytes
    first, same, changed = (visit(crawl, web, f"<b>{price}</b>{noise(5000).hex()}") for price in (10, 10, 12))
    assert [result.outcome for result in (first, same, changed)] == ["fetched", "not_modified", "fetched"]
    assert (same.digest, crawl.body(same)) == (first.digest, crawl.body(first))
    assert same.warc.length < first.warc.length / 2
