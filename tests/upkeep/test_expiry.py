"""With `keep`, whatever was last fetched longer ago goes, and what a visit has confirmed stays."""

import contextlib
import itertools
import time

import pytest

from hostwise import Crawler, HostwiseError, UsageError
from tests.support.fleet import finish
from tests.support.processes import eventually
from tests.support.web import Reply
from tests.upkeep.conftest import all_bytes, files_of

KEEP = 4


def validated(hit):
    return (
        Reply(304, b"")
        if hit.headers["If-None-Match"]
        else Reply(body=f"the page of {hit.path}", headers={"ETag": '"1"'})
    )


def keys_of(fleet, crawl):
    return {key.decode().partition("}:")[2].partition(":")[0] for key in fleet.redis.client.keys(f"*{crawl.id}*")}


def is_nowhere(fleet, word):
    with contextlib.suppress(HostwiseError, EOFError):  # a file went, or grew, while it was read
        return word not in all_bytes(fleet)
    return False


@pytest.mark.parametrize("is_compacted", [False, True])
def test_results_pages_items_and_changes_go(fleet, site, is_compacted):
    web, crawl = site({"*": validated}), fleet.crawl(max_pages=100)
    web.routes["/robots.txt"] = Reply(body="User-agent: *\nDisallow: /perishable/private")
    urls = [web.url(f"/perishable/{name}") for name in (*range(20), "private")]
    crawl.watch(urls, every="1h")  # so that changes are logged
    crawl.unwatch(urls)
    result = finish(crawl)[urls[0]]
    assert (len(list(crawl.items())), len(list(crawl.changes()))) == (20, 20)
    if is_compacted:
        crawl.compact()
    fleet.crawler.crawl(crawl.name, keep="1s")

    eventually(lambda: not files_of(fleet, crawl) and not crawl.status().done, 60)
    assert [list(rows) for rows in (crawl.results(), crawl.items(), crawl.changes(), crawl.pages())] == [[]] * 4
    counters = {"crawl", "meter", "old_changes", "budget_counts"}
    eventually(lambda: keys_of(fleet, crawl) <= counters and not crawl.status().bytes_stored)
    eventually(lambda: is_nowhere(fleet, b"the page of /perishable"))
    with pytest.raises(HostwiseError, match="has expired"):
        crawl.body(result)
    assert crawl.enqueue(urls).accepted == len(urls)
    crawl.delete(erase=True)


def test_a_page_that_visits_confirm_outlives_its_file_and_is_never_fetched_in_full_again(fleet, site):
    web, crawl = site({"*": validated}), fleet.crawl(keep=10)
    crawl.watch(urls := web.urls(5), every="500ms")
    eventually(lambda: len(list(crawl.changes())) == 5)
    first_files = {change.result.warc.file for change in crawl.changes()}
    # A visit that is queued at the very moment of the copying may fetch its page in full, so none is.
    eventually(lambda: time.time() > web.hits()[0].at + 8)
    crawl.pause()

    def is_gone_and_all_is_readable():
        assert [crawl.body(url).decode() for url in urls] == [f"the page of /{number}" for number in range(5)]
        return first_files.isdisjoint(files_of(fleet, crawl))

    eventually(is_gone_and_all_is_readable, 60, step=0.2)
    earlier = len(web.hits())
    crawl.resume()
    eventually(lambda: len({hit.path for hit in web.hits()[earlier:]}) == 5 and not list(crawl.changes()))
    assert sum(hit.status == 200 for hit in web.hits()) == 5
    assert (is_gone_and_all_is_readable(), len(list(crawl.items()))) == (True, 5)
    assert crawl.export(fleet.folder / "kept.wacz", format="wacz") == 5
    fleet.crawler.crawl(crawl.name, keep="1s")
    crawl.unwatch(urls)
    eventually(lambda: not files_of(fleet, crawl), 60)


def test_a_watch_that_is_rarer_than_keep_loses_its_page_and_goes_on(fleet, site):
    web, crawl = site({"*": validated}), fleet.crawl(keep="500ms")
    crawl.watch([url := web.url()], every="5s")
    eventually(lambda: crawl.status().outcomes == {"expired": 1})
    assert (crawl.result(url).warc, list(crawl.items()), crawl.status().watched) == (None, [], 1)
    eventually(lambda: [hit.status for hit in web.hits()][:2] == [200, 200])
    crawl.delete(erase=True)


def test_the_last_good_copy_goes_when_only_failures_are_younger(fleet, site):
    web, crawl = site({"/": Reply(body="last good copy")}), fleet.crawl(keep=KEEP)
    crawl.watch([url := web.url()], every="300ms")
    eventually(lambda: list(crawl.items()))
    web.routes["/"] = Reply(403)
    eventually(lambda: not list(crawl.pages()) and not list(crawl.items()), 60)
    eventually(lambda: is_nowhere(fleet, b"last good copy"), 60)
    assert crawl.result(url).status == 403
    crawl.delete(erase=True)


def test_a_stream_of_tickets_leaves_nothing_behind_one_old_row(fleet, site):
    web, crawl, numbers = site(), fleet.crawl(keep="1s", handlers=[]), itertools.count()
    crawl.watch([watched := web.url("/watched")], every="200ms")
    tickets = [crawl.submit(web.url(f"/{next(numbers)}")) for _ in range(60)]
    tickets[-1].get(30)
    eventually(lambda: [result.url for result in crawl.results()] == [watched], 60)
    client = fleet.redis.client
    eventually(lambda: sum(map(client.llen, client.keys(f"*log:{crawl.id}"))) <= 1)
    with pytest.raises(UsageError, match="may have expired"):
        eventually(lambda: not crawl.ticket(tickets[0].id))
    assert crawl.submit(web.url("/0")).get(30).outcome == "fetched"
    crawl.delete(erase=True)


def test_compact_expires_with_no_worker(site, tmp_path):
    web, settings = site({"*": validated}), {"allow_private": True, "politeness": {"delay": 0}}
    with Crawler.local(tmp_path, **settings) as crawler:
        (crawl := crawler.crawl()).enqueue(urls := web.urls(4))
        crawl.wait(60)
    old, began = set(tmp_path.glob("warc/*")), time.time()
    time.sleep(KEEP)
    with Crawler.local(tmp_path, **settings) as crawler:
        (crawl := crawler.crawl()).refresh(urls=urls[:1])
        crawl.wait(60)
    with Crawler(out=tmp_path) as crawler:
        (crawl := crawler.crawl(keep=time.time() - began - 0.1)).compact()
        assert ([result.url for result in crawl.results()], crawl.body(urls[0])) == (urls[:1], b"the page of /0")
        assert old.isdisjoint(files := set(tmp_path.glob("warc/*")))
        assert crawl.status().bytes_stored == sum(f.stat().st_size for f in files | set(tmp_path.glob("results/*/*")))


@pytest.mark.parametrize("keep", [0, -1, "soon"])
def test_a_bad_keep_is_named(fleet, keep):
    with pytest.raises(UsageError, match="keep"):
        fleet.crawl(keep=keep)
