"""What the pages say and what their buttons do, asked over HTTP with no browser."""

import csv
import io
import json
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests

from hostwise import Request
from hostwise._console import browsing
from hostwise._console.typed_urls import urls_in
from hostwise._core.frontier.entries import one_entry
from hostwise._model.records import Entry
from hostwise_backoff._inner import HostRule
from tests.monitor.serving import texts
from tests.support.fleet import finish
from tests.support.processes import eventually
from tests.support.web import Reply

MARKUP = """"'><img src=x onerror=alert(1)><b class=injected>{{ 7*7 }}&amp;"""


def follow(flower, page, selector):
    link = urlsplit(page.css_first(selector).attributes["href"])
    return flower.page(link.path, **dict(parse_qsl(link.query)))


def all_pages(flower, page, section):
    rows = texts(page, f"{section} tbody td:first-child")
    if page.css_first(f"{section} [rel=next]"):
        rows += all_pages(flower, follow(flower, page, f"{section} [rel=next]"), section)
    return rows


def test_every_page_has_our_tabs_and_the_banner(flower):
    for name in ("Crawls", "Hosts", "Failures", "Workers", "Tasks", "Broker"):
        page = flower.page(name.lower())
        assert texts(page, "head > title, .app-nav [aria-current=page], #hw-banner") == [f"{name} · Flower", name, ""]


def test_markup_in_a_query_stays_text(flower):
    for path in ("crawls", "hosts"):
        assert flower.page(path, search=MARKUP).css_first("[name=search]").attributes["value"] == MARKUP
    assert texts(flower.page("search", q=MARKUP), "h1") == [f"Search / {MARKUP}"]
    refused = flower.get("/failures", params={"host": MARKUP})
    assert ("not a host" in refused.text, "<img src=x" in refused.text) == (True, False)


def test_the_search_finds_ids_posts_parts_of_names_and_idle_hosts(fleet, flower, site):
    web, crawl, busy = site(), fleet.crawler.crawl("Sought after"), fleet.crawler.crawl("sought too")
    posts = [Request(web.url(path), method="POST", data=data) for path, data in (("/a", "1"), ("/b", "1"), ("/b", "2"))]
    crawl.enqueue(posts)
    crawl.wait(60)
    busy.pause()
    busy.enqueue(["http://www.idle.test/", f"http://{web.host}.test/", Request(web.url("/c"), method="PUT")])
    for text, heading in {
        crawl.result(posts[0]).id: f"POST {web.url('/a')}",
        web.url("/a").removeprefix("http://"): f"POST {web.url('/a')}",
        f"POST {web.url('/a')}": f"POST {web.url('/a')}",
        "sought too": "Crawls / sought too",
        "T AFTER": "Crawls / Sought after",
        f"{web.host}:{web.port}": f"Hosts / {web.host}",
        "never.test": "Hosts / never.test",
        "never.test/seen": "https://never.test/seen",
    }.items():
        assert texts(flower.page("search", q=text), "h1") == [heading]
    assert texts(flower.page("search", q="sought"), "#crawls a") == ["sought too", "Sought after"]
    assert texts(flower.page("search", q="idle.test"), "#hosts a") == ["idle.test", "www.idle.test"]
    assert texts(flower.page("search", q=web.url("/b")), "#others a") == [f"POST {web.url('/b')}"] * 2
    assert f"PUT {web.url('/c')} is waiting." in texts(flower.page("search", q=web.url("/c")), "#why p")
    busy.delete()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (
            " http://a.test/1, http://a.test/2\thttp://b.test \n\n",
            ["http://a.test/1", "http://a.test/2", "http://b.test"],
        ),
        ("example.org example.com/a", ["example.org", "example.com/a"]),
        ("http://a.test/Annual Report.pdf", ["http://a.test/Annual Report.pdf"]),
        ("http://a.test/John Smith.profile", ["http://a.test/John Smith.profile"]),
    ],
)
def test_a_typed_line_is_split_only_between_urls(typed, meant):
    assert list(urls_in(typed)) == meant


def test_spaces_neither_join_urls_nor_make_a_twin_of_a_crawl_or_a_pattern(fleet, flower):
    assert "several URLs" in flower.act("enqueue", 400, urls="http://a.test/ and http://b.test/", crawl="unmade")
    flower.api("GET", "crawls/unmade", expect=404)
    spaced, plain = fleet.crawler.crawl("spaced ", depth=7), fleet.crawler.crawl("spaced")
    assert "several URLs" in plain.enqueue(["http://a.test/\thttp://b.test/"]).rejected[0].reason
    assert (
        texts(follow(flower, flower.page("crawls", search="spaced"), "[data-crawl='spaced '] a"), "#options li")[0]
        == "depth 7"
    )
    spaced.delete()
    assert "only in its spaces" in flower.api("POST", "crawls/spaced /enqueue", expect=400, urls=[])["error"]
    assert (
        "matches no host" in flower.api("POST", "hosts/set", expect=400, pattern="*.a.test *.b.test", delay=1)["error"]
    )


def test_an_enqueue_that_changes_a_crawls_options_says_so(flower):
    assert "changed_options" not in flower.api("POST", "crawls/deep/enqueue", urls=[], options={"depth": 3})
    answer = flower.api("POST", "crawls/deep/enqueue", urls=[], options={"depth": 0, "scope": "host"})
    assert answer["changed_options"] == {"depth": {"old": 3, "new": 0}}
    assert flower.api("GET", "crawls/deep/options")["depth"] == 0


def test_a_host_that_robots_txt_shuts_out_says_so_and_is_asked_again(fleet, flower, site):
    closed = Reply(body="User-agent: *\nDisallow: /")
    web, crawl = site({"/robots.txt": [closed, closed, Reply(404)]}), fleet.crawl()
    fleet.state.rules.write(HostRule(f"{web.host}*", delay=0.001))
    crawl.enqueue([web.url()])
    finish(crawl)
    page = flower.page("host", name=web.host)
    facts = texts(page, "#host dd")
    assert (facts[:2], facts[3]) == (["shut out", "its robots.txt"], f"a delay of 0.001s for {web.host}*")
    assert texts(page, "#robots pre") == ["User-agent: * Disallow: /"]
    assert "  Disallow: /" in fleet.cli("robots", web.host).stdout.splitlines()
    assert "is in use until" in str(crawl.why(web.url()))

    assert web.host in flower.act("forget_robots", host=web.host)
    assert [copy["until"] for copy in flower.api("GET", "hosts/robots", host=web.host)] == [None]
    eventually(lambda: not fleet.crawler.hosts(web.host)[0].is_active)
    crawl.enqueue([web.url("/new")])
    assert (crawl.wait(60).outcomes, len(web.hits("/robots.txt"))) == ({"disallowed": 2}, 2)
    eventually(lambda: not fleet.crawler.hosts(web.host)[0].is_active)
    assert crawl.retry(outcome="disallowed") == 2
    assert (crawl.wait(60).outcomes, len(web.hits("/robots.txt"))) == ({"fetched": 2}, 3)
    assert texts(flower.page("host", name=web.host), "#host dd")[:2] == ["idle", "nothing"]
    fleet.state.rules.write(HostRule(f"{web.host}*"), replace=True)


def test_a_block_and_a_suspension_each_show_their_own_reason_and_end(fleet, flower, site):
    web, crawl = site({"/robots.txt": Reply(500)}), fleet.crawl()
    crawl.enqueue([web.url()])
    eventually(lambda: [host for host in fleet.crawler.hosts(web.host) if host.limited_by == "suspension"])
    assert "blocked until" in flower.act("block", host=web.host, duration="10m", reason="mine")
    page = flower.page("host", name=web.host)
    block, suspension = texts(page, ".hw-pause")
    assert block.startswith(("mine the block ends in 9m", "mine the block ends in 10m"))
    assert suspension.startswith("robots.txt is unreachable: HTTP 500 tried again in ")
    assert texts(page, "#host .hw-badge, #host [data-key=block]") == ["blocked", "suspended", "Unblock"]
    assert "suspended until" in flower.act("unblock", host=web.host)
    assert texts(flower.page("host", name=web.host), "#host .hw-badge, #host [data-key=block]") == [
        "suspended",
        "Block",
    ]
    crawl.delete()


def test_hosts_are_paged_and_filtered(fleet, flower):
    crawl = fleet.crawl()
    crawl.pause()
    crawl.enqueue(f"http://paged{number}.test/" for number in range(60))
    fleet.crawler.block("paged7.test", "1h")
    names = all_pages(flower, flower.page("hosts", search="PAGED"), "#hosts")
    assert (names[0], len(names), len(set(names))) == ("paged7.test", 60, 60)
    assert texts(flower.page("hosts", search="paged", paused="true"), "#hosts tbody a") == ["paged7.test"]
    crawl.delete()


def test_items_and_changes_are_paged_and_a_paused_watch_names_no_visit(fleet, flower, site):
    webs = [site({"*": lambda hit: Reply(body=f"<h1>{hit.path}</h1>" * (12 if hit.path == "/0" else 1))}) for _ in "ab"]
    urls, crawl = [url for web in webs for url in web.urls(12)], fleet.crawl()
    route = f"crawls/{crawl.name}"
    assert flower.api("POST", f"{route}/watch", urls=urls, every="1h")["accepted"] == 24
    crawl.wait(60)
    page = flower.page("crawl", name=crawl.name)
    assert texts(page, "#crawl .hw-badge") == ["watching"]
    assert sorted(all_pages(flower, page, "#changes")) == sorted(urls)
    assert len(all_pages(flower, page, "#items")) == 46
    assert len(all_pages(flower, flower.page("crawl", name=crawl.name, host=webs[0].host), "#items")) == 23
    assert all_pages(flower, flower.page("url", url=urls[0]), "#items") == ['{"title": "/0"}'] * 12
    assert [item["title"] for item in flower.api("GET", f"{route}/items", url=urls[1])] == ["/1"]
    cursor = flower.api("GET", f"{route}/changes", limit=23)["cursor"]
    rest = flower.api("GET", f"{route}/changes", after=cursor)
    assert (len(rest["changes"]), flower.api("GET", f"{route}/changes", after=rest["cursor"])) == (
        1,
        rest | {"changes": []},
    )

    assert "next visit" in str(crawl.why(urls[0]))
    crawl.pause()
    assert "gets no visit while the crawl is paused" in str(crawl.why(urls[0]))
    ids = [crawl.result(url).id for url in urls[:2]]
    assert flower.act("unwatch", crawl=crawl.name, ids=ids) == f"Crawl {crawl.name} no longer watches 2 URLs."
    assert flower.api("POST", f"{route}/unwatch", urls=urls) == {"unwatched": 22}
    assert flower.api("POST", f"{route}/refresh", older_than="1h") == {"queued": 0}
    items = flower.get(f"/api/hostwise/{route}/export", params={"items": "true", "host": webs[1].host}).text
    assert [json.loads(line)["_handler"] for line in items.splitlines()] == ["titles"] * 23


def test_a_retry_leaves_what_is_in_quarantine_and_a_release_fetches_it(fleet, flower, site):
    web, crawl = site(), fleet.crawl()
    own = Request(web.url("/own"), headers={"X-Key": "k"})
    fleet.crawler.quarantine([web.url()], reason="it is huge")
    fleet.state.marks.quarantine(one_entry(own), "it hung", 3600, crawl.id, binds_all=True)
    crawl.enqueue([web.url(), own])
    before = finish(crawl)
    assert before[web.url()].reason == "in quarantine: it is huge"
    assert "Release and fetch" in texts(flower.page("url", url=crawl.result(own).id), "#why button")

    said = flower.act("retry", crawl=crawl.name, outcome="quarantined")
    assert said.startswith(f"Nothing was queued in crawl {crawl.name}. 2 URLs in quarantine were left out")
    assert flower.api("POST", f"crawls/{crawl.name}/retry", host=web.host) == {"queued": 0, "quarantined": 2}
    with pytest.warns(UserWarning, match="1 URL in quarantine was left out"):
        assert crawl.retry(urls=[own]) == 0
    assert finish(crawl) == before
    assert flower.act("retry", crawl=crawl.name, outcome="quarantined", release=True).startswith("Queued 2 URLs")
    assert crawl.wait(60).outcomes == {"fetched": 2}


def test_a_failed_record_shows_its_traceback_until_it_has_got_through(fleet, flower, site):
    web, crawl = site({"/": Reply(body="halt"), "/broken": Reply(500)}), fleet.crawl()
    crawl.enqueue([web.url(), web.url("/broken")])
    [halt] = eventually(lambda: crawl.status().halts)
    skip = {"crawl": crawl.name, "stage": "titles", "skip": True}
    assert "Nothing was done" in flower.act("clear_halt", 409, id=f"{web.host}:{'0' * 24}", **skip)
    flower.act("clear_halt", id=halt.id, **skip)
    assert crawl.wait(60).failures == 2
    [traceback] = texts(flower.page("url", url=web.url()), ".hw-traceback pre")
    assert traceback.endswith('in titles raise ValueError("told to halt") ValueError: told to halt')
    assert traceback.count('File "') == 1

    web.routes.clear()
    crawl.retry(urls=[web.url()])
    assert crawl.submit(web.url("/broken")).get(60).outcome == "fetched"
    assert crawl.wait(60).failures == 0


def test_a_forgotten_url_that_no_crawl_has_leads_on_to_being_enqueued(fleet, flower):
    fleet.state.marks.mark_dead([Entry("http://told.test/")], "a peer said so", 3600)
    [mark] = fleet.crawler.dead("told.test")
    notice = flower.request("POST", "/console/forget", json={"url": mark.id}).json()
    assert "Enqueue it" in texts(flower.page(notice["link"][1]), "#why button")


def test_many_results_are_browsed_and_downloaded_with_none_left_out(fleet, flower, monkeypatch):
    crawl, later = fleet.crawl(), timedelta(hours=1)
    urls = [f"http://host{number % 7}.test/{number}" for number in range(700)]
    crawl.enqueue(Request(url, not_before=later, meta={"filler": "x" * 1000}) for url in urls)
    crawl.cancel()
    monkeypatch.setattr(browsing, "RESULTS_READ", 30)
    for host, wanted in ((None, urls), ("host3.test", urls[3::7])):
        seen, cursor = [], (0, 0, 0)
        while cursor:
            stretch = browsing.read_stretch(crawl, {"expired"}, host, cursor)
            seen, cursor = seen + [result.url for result in stretch.results], stretch.next
        assert sorted(seen) == sorted(wanted)

    route = f"/api/hostwise/crawls/{crawl.name}/export"
    streamed = flower.get(route, params={"format": "csv"})
    assert streamed.headers["Transfer-Encoding"] == "chunked"
    assert sorted(row["url"] for row in csv.DictReader(io.StringIO(streamed.text))) == sorted(urls)
    refused = flower.get(route, params={"outcome": "gone"})
    assert (refused.status_code, "Content-Disposition" in refused.headers) == (400, False)

    crawl.compact()
    last_partition = max(map(fleet.state.database.partition_of, (f"host{number}.test" for number in range(7))))
    [segment] = fleet.state.results.segments(crawl.id, last_partition)
    (fleet.out / json.loads(segment)["file"]).unlink()
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        flower.get(route)
    crawl.delete()


def test_a_watched_urls_page_links_to_its_landing(fleet, flower, site):
    web = site({"/": Reply(302, b"", {"Location": "/there"}), "/there": Reply(body="landed")})
    (crawl := fleet.crawl()).watch([web.url()], every="1h")
    crawl.wait(60)
    links = flower.page("url", url=web.url(), crawl=crawl.name).css("a")
    [link] = [link for link in links if link.text() == web.url("/there")]
    assert "landed" in flower.get("/" + link.attributes["href"]).text
