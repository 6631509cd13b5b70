"""A change is what a person would see at the watched URL, and an index learns what has left a site."""

import io
import itertools
import json
from base64 import b64decode

import pytest
from celery import Celery

from hostwise import Request, UsageError
from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import Reply, page, redirect

PATIENCE = 60


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with fleet_of(tmp_path_factory.mktemp("fleet"), handlers={"shop": "tests.watch.handlers:shop"}) as fleet:
        yield fleet


def text(words, *links):
    """With a validator, so that a visit gets a 304 and reads no link."""
    body = f"<p>{words}</p>" + "".join(f'<a href="{link}"></a>' for link in links)
    etag = f'"{hash(body)}"'
    return lambda hit: (
        Reply(304, b"") if hit.headers["If-None-Match"] == etag else Reply(body=body, headers={"ETag": etag})
    )


def watched(fleet, url, **options):
    (crawl := fleet.crawl(**options)).watch([url], every="1h")
    finish(crawl)
    return crawl


def visit(crawl):
    """Return the changes that it finds."""
    cursor = ([None] + [change.cursor for change in crawl.changes()])[-1]
    crawl.refresh()
    crawl.wait(PATIENCE)
    return list(crawl.changes(after=cursor))


def texts(crawl, **filters):
    return sorted(item["text"] for item in crawl.items(**filters))


def handled(fleet, crawl):
    return (fleet.folder / f"{crawl.name}.handled").read_text().splitlines()


def test_each_move_of_a_redirect_is_a_change_of_the_watched_url(fleet, site):
    other = site({"/far": text("far")})
    web = site({"/in": text("in"), "/out": text("out"), "/via": redirect("/in"), "/lost": Reply(404), "/": text("own")})
    crawl, last = watched(fleet, web.url()), "own"
    refresh = Reply(body='<meta http-equiv="refresh" content="0;url=/out">')
    moves = [
        *((redirect("/in"), "in"), (redirect("/out"), "out"), (text("own"), "own"), (redirect("/out"), "out")),
        *((Reply(404), None), (redirect("/via"), "in"), (redirect("/in"), "in"), (redirect(other.url("/far")), "far")),
        *((redirect("/lost"), None), (refresh, "out"), (Reply(403), "out"), (text("own"), "own")),
    ]
    for web.routes["/"], seen in moves:
        changes = visit(crawl)
        kinds = [] if seen == last else ["gone" if not seen else "changed" if last else "new"]
        assert [(change.kind, change.result.url) for change in changes] == [(kind, web.url()) for kind in kinds], seen
        assert texts(crawl) == [seen] * bool(seen)
        for change in changes:
            assert (change.previous and crawl.page(change.previous).css("p")[0].text()) == last
            lines = crawl.diff(change).splitlines()[3:]
            assert lines == [f"{sign}<p>{words}</p>" for sign, words in zip("-+", (last, seen), strict=True) if words]
        assert visit(crawl) == []
        last = seen
    assert [crawl.body(change.result) for change in crawl.changes(url=web.url())][1:3] == [b"<p>in</p>", b"<p>out</p>"]


def test_the_same_bytes_under_a_new_signature_are_no_change(fleet, site):
    signatures, words = itertools.count(), ["first"]
    web = site(
        {"/": lambda hit: redirect(f"/file?sig={next(signatures)}"), "*": lambda hit: Reply(body=f"<p>{words[-1]}")}
    )
    (crawl := fleet.crawl()).watch([web.url()], every="100ms", meta={"mine": 1})
    eventually(lambda: len(web.hits("/")) > 5, PATIENCE)
    words.append("second")
    eventually(lambda: len(web.hits("/")) > 12 and texts(crawl, url=web.url()) == ["second"], PATIENCE)
    crawl.unwatch([web.url()])
    assert (crawl.wait(PATIENCE).done, len(handled(fleet, crawl)), texts(crawl)) == (2, 2, ["second"])
    first, second = crawl.changes()
    assert (first.kind, second.kind, second.result.meta, second.previous) == (
        "new",
        "changed",
        {"mine": 1},
        first.result,
    )


def test_a_url_that_redirected_before_it_was_watched_keeps_one_item(fleet, site):
    web = site({"/": redirect("/page"), "/page": text("one")})
    (crawl := fleet.crawl()).enqueue([web.url()])
    finish(crawl)
    crawl.watch([web.url()], every="100ms")
    eventually(lambda: len(web.hits("/page")) > 3, PATIENCE)
    crawl.unwatch([web.url()])
    crawl.wait(PATIENCE)
    assert (texts(crawl), [change.kind for change in crawl.changes()]) == (["one"], ["new"])


def test_a_selector_compares_content_and_links_and_one_empty_answer_is_no_change(fleet, site):
    web = site({"/": Reply(body='<div id=x><b>10</b> <a href="/buy">buy</a></div><meta name=v content=1>')})
    crawl = watched(fleet, web.url(), fingerprint="#x, meta[name=v]")
    same = '<div class="new" id="x">\n  <i>10</i>\n  <a href=buy rel=x>buy</a>\n</div><meta content="1" name="v">'
    for body, diff in [
        (same, None),
        ("", None),
        (same, None),
        (same.replace("href=buy", "href=pay"), [f"-<{web.url('/buy')}>", f"+<{web.url('/pay')}>"]),
        (same.replace("href=buy", "href=pay").replace('"1"', '"2"'), ["-1", "+2"]),
        ("<p>a", None),
        ("<p>b", ["-10 buy", f"-<{web.url('/pay')}>", "-2"]),
        ("<p>c", None),
    ]:
        web.routes["/"] = Reply(body=body)
        found = [[line for line in crawl.diff(c).splitlines()[3:] if line[0] in "+-"] for c in visit(crawl)]
        assert found == [diff] * bool(diff), body


def test_a_new_fingerprint_is_no_change(fleet, site):
    tokens = itertools.count()
    crawl = watched(fleet, site({"/": lambda hit: Reply(body=f"<p>10</p>{next(tokens)}")}).url())
    fleet.crawler.crawl(crawl.name, fingerprint="p")
    assert visit(crawl) == []


def test_on_change_gets_each_change_as_json(fleet, site):
    app = Celery(broker=fleet.redis.url, set_as_current=False, changes={"task_default_queue": "alerts"})
    web = site({"/": [text("10"), text("12")]})
    with pytest.raises(UsageError, match="on_change takes Celery signatures"):
        fleet.crawl(on_change="alert")
    crawl = watched(fleet, web.url(), on_change=app.signature("alert"))
    visit(crawl)
    eventually(lambda: fleet.redis.client.llen("alerts") >= 2, PATIENCE)
    calls = [json.loads(b64decode(json.loads(m)["body"]))[0][0] for m in fleet.redis.client.lrange("alerts", 0, -1)]
    new, changed = sorted(calls, key=lambda change: change["at"])
    assert [new["cursor"], changed["cursor"]] == [change.cursor for change in crawl.changes()]
    assert (new["previous"], crawl.diff(changed).splitlines()[3:]) == (None, ["-<p>10</p>", "+<p>12</p>"])


def test_what_has_left_a_site_is_gone_and_may_come_back(fleet, site):
    home = ["/stays", "/moves", "/dies", "/hub"]
    routes = {path: text(path[1:]) for path in (*home, "/new", "/deep")}
    routes |= {"/stays": text("stays", "/deep"), "/hub": text("hub", "/ring"), "/ring": text("ring", "/hub", "/deep")}
    web = site(routes | {"/": text("home", *home)})
    (crawl := fleet.crawl(depth=5)).enqueue([web.url()])
    finish(crawl)
    assert visit(crawl) == []

    web.routes |= {"/": text("home", *home[:3]), "/moves": redirect("/new"), "/dies": Reply(410)}
    found = {change.result.url.removeprefix(web.origin): change.kind for change in visit(crawl)}
    assert found == {"/": "changed", "/new": "new"} | dict.fromkeys(["/moves", "/dies", "/hub", "/ring"], "gone")
    assert "nothing links to it" in str(crawl.why(web.url("/ring")))
    web.routes["/dies"] = Reply(403)
    assert visit(crawl) == []
    assert crawl.reprocess() == 4
    crawl.wait(PATIENCE)
    crawl.compact()
    assert (
        texts(crawl) == sorted(found.css("p")[0].text() for found in crawl.pages()) == ["deep", "home", "new", "stays"]
    )
    assert sorted(item["text"] for item in crawl.items(gone=True) if item["_gone"]) == ["dies", "hub", "moves", "ring"]
    assert [crawl.export(io.BytesIO(), items=True, gone=gone) for gone in (False, True)] == [4, 8]

    web.routes |= routes | {"/": text("home", *home)}
    assert sorted(change.kind for change in visit(crawl)) == ["changed", "gone", *["new"] * 4]
    assert texts(crawl) == ["deep", "dies", "home", "hub", "moves", "ring", "stays"]

    web.routes["/"] = Reply(404)
    assert [change.result.url for change in visit(crawl)] == [web.url()]


def test_a_page_leaves_with_its_sitemap_entry_but_not_with_a_feeds(fleet, site):
    def listing(form, item, *paths):
        return Reply(
            body=form.format("".join(item.format(web.url(p)) for p in paths)), headers={"Content-Type": "text/xml"}
        )

    web = site({"*": page()})
    sitemap, feed = (
        ("<urlset>{}</urlset>", "<url><loc>{}</loc></url>"),
        ("<rss>{}</rss>", "<item><link>{}</link></item>"),
    )
    web.routes["/map"] = [listing(*sitemap, "/a", "/b"), listing(*sitemap, "/a")]
    web.routes["/feed"] = [listing(*feed, "/c", "/d"), listing(*feed, "/c")]
    (crawl := fleet.crawl()).enqueue_sitemaps([web.url("/map"), web.url("/feed")])
    finish(crawl)
    assert [change.result.url for change in visit(crawl) if change.kind == "gone"] == [web.url("/b")]


@pytest.mark.parametrize("whole", [False, True])
def test_a_newer_list_page_gives_its_detail_pages_new_meta(fleet, site, whole):
    def listing(price):
        links = (("/lamp", price), ("/lamp", "ignored"), ("/old", price))
        return Reply(body="".join(f'<a class=product href="{path}">{words}</a>' for path, words in links))

    web = site({"/": listing(10), "/lamp": text("lamp"), "/old": redirect("/desk"), "/desk": text("desk")})
    (crawl := fleet.crawl()).enqueue([web.url()])
    for price in (10, 99, 10):
        web.routes["/"] = listing(price)
        crawl.refresh(urls=None if whole else [web.url()])
        crawl.wait(PATIENCE)
        assert [item["price"] for item in crawl.items() if item["text"]] == [str(price)] * 2
    assert handled(fleet, crawl).count(web.url("/lamp")) == 3


def test_a_redirect_that_fails_does_not_unlink_its_target(fleet, site):
    web = site({"/": text("home", "/docs"), "/docs": [redirect("/docs/"), Reply(400)], "/docs/": text("docs", "/a")})
    (crawl := fleet.crawl(depth=5)).enqueue([web.url()])
    finish(crawl)
    assert visit(crawl) == []


def test_a_ticket_leaves_a_watch_its_meta_and_label(fleet, site):
    web = site({"/": [text("10"), text("12"), text("15")]})
    crawl = watched(fleet, Request(web.url(), label="lamp", meta={"sku": 7}))
    assert crawl.submit(web.url(), max_age=0, meta={"user": 1}).get(PATIENCE).meta == {"user": 1}
    visit(crawl)
    assert [(change.result.label, change.result.meta) for change in crawl.changes()] == [("lamp", {"sku": 7})] * 3


def test_a_retry_fetches_a_hop_only_while_the_watched_url_leads_there(fleet, site):
    web = site({"/": redirect("/old"), "/old": [Reply(400), Reply(400), text("old")]})
    crawl = watched(fleet, web.url())
    assert crawl.retry(outcome="http_error") == 1
    crawl.wait(PATIENCE)
    web.routes["/"] = text("own")
    visit(crawl)
    crawl.retry(outcome="http_error")
    crawl.wait(PATIENCE)
    assert (texts(crawl), [change.kind for change in crawl.changes()]) == (["own"], ["new"])


@pytest.mark.parametrize("first", [text("own"), redirect("/in")])
def test_a_refresh_is_a_visit_of_a_known_url_that_has_just_been_watched(fleet, site, first):
    web = site({"/": [first, redirect("/out")], "/in": text("in"), "/out": text("out")})
    (crawl := fleet.crawl()).enqueue([web.url()])
    finish(crawl)
    crawl.watch([web.url()], every="1h")
    crawl.refresh(urls=[web.url()])
    crawl.wait(PATIENCE)
    *_, last = crawl.changes()
    assert (last.kind, last.result.url, texts(crawl)) == ("changed", web.url(), ["out"])


@pytest.mark.parametrize("is_signed", [False, True])
def test_new_meta_is_handed_on_and_may_come_from_wherever_the_list_leads(fleet, site, is_signed):
    lists = [Reply(body=f"<a class=product href=/lamp>{price}</a>") for price in (10, 99)]
    web = site({"/lamp": Reply(body="<p>lamp</p><a class=more href=/specs></a>"), "/specs": text("specs")})
    web.routes |= {"/": [redirect("/l?sig=1"), redirect("/l?sig=2")], "*": lists} if is_signed else {"/": lists}
    visit(crawl := watched(fleet, web.url()))
    assert [item["price"] for item in crawl.items() if item["text"]] == ["99", "99"]


def test_a_page_that_now_redirects_to_a_failure_is_gone_until_that_mends(fleet, site):
    web = site({"/": [text("own"), redirect("/wall")], "/wall": [Reply(403), Reply(403), text("open")]})
    crawl = watched(fleet, web.url())
    seen = [([change.kind for change in visit(crawl)], texts(crawl)) for _ in range(3)]
    assert seen == [(["gone"], []), ([], []), (["new"], ["open"])]


def test_a_link_that_was_enqueued_too_stays_when_nothing_links_to_it(fleet, site):
    web = site({"/": [text("home", "/a"), text("home")]})
    (crawl := fleet.crawl(depth=5)).enqueue([web.url()])
    finish(crawl)
    assert crawl.enqueue([web.url("/a")]).duplicates == 1
    assert [change.kind for change in visit(crawl)] == ["changed"]
