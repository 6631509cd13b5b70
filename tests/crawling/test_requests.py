"""Any request, on a real fleet: what is sent, what is archived, and what a redirect makes of it."""

import gzip
import time
from datetime import timedelta

import pytest

from hostwise import Request
from tests.crawling import hooks
from tests.support.fleet import finish, fleet_of
from tests.support.web import Reply, page, redirect

SIGNED = "127.0.200.1"
SECRET = "Bearer kept-out-of-every-file"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    hosts = {SIGNED: {"http": {"before_request": "tests.crawling.hooks:sign"}}}
    with fleet_of(tmp_path_factory.mktemp("fleet"), hosts=hosts) as fleet:
        yield fleet


def send(fleet, *requests, **options):
    crawl = fleet.crawl(**options)
    assert not crawl.enqueue(requests).rejected
    crawl.wait(90)
    return crawl


def test_requests_are_told_apart_by_method_url_and_body_or_by_their_key(fleet, site):
    web = site({"*": lambda hit: Reply(body=f"{hit.method} {hit.path} ".encode() + hit.body)})
    distinct = {
        b"GET /a ": web.url("/a"),
        b"GET /a?q=x+y&n=1 ": Request(web.url("/a"), params={"q": "x y", "n": 1}),
        b"POST /a n=1": Request(web.url("/a"), method="post", data={"n": 1}),
        b'POST /a {"n": 2}': Request(web.url("/a"), method="POST", json={"n": 2}),
        b"PUT /a \xff": Request(web.url("/a"), method="PUT", data=b"\xff"),
        b"GET /b ": Request(web.url("/b"), key="mine"),
    }
    same = [Request(web.url("/a"), label="other"), Request(web.url("/c"), key="mine")]
    crawl = fleet.crawl()
    receipt = crawl.enqueue([*distinct.values(), *same])
    crawl.wait(90)

    assert (receipt.accepted, receipt.duplicates, crawl.status().outcomes) == (6, 2, {"fetched": 6})
    assert {crawl.body(request): request for request in distinct.values()} == distinct
    assert {hit.body: hit.headers["Content-Type"] for hit in web.hits() if hit.method == "POST"} == {
        b"n=1": "application/x-www-form-urlencoded",
        b'{"n": 2}': "application/json",
    }


def test_a_dead_post_does_not_bury_the_get(fleet, site):
    web = site({"/a": lambda hit: Reply(404 if hit.method == "POST" else 200)})
    post = Request(web.url("/a"), method="POST")
    assert send(fleet, post).result(post).outcome == "dead"
    assert fleet.run([web.url("/a")])[web.url("/a")].outcome == "fetched"
    assert fleet.crawl().enqueue([post]).error_urls == [web.url("/a")]


def test_a_404_for_one_callers_token_does_not_bury_the_url_for_others(fleet, site):
    url = site({"/a": [Reply(404), Reply()]}).url("/a")
    expired = Request(url, headers={"Authorization": "Bearer expired"})
    assert send(fleet, expired).result(expired).outcome == "dead"
    assert fleet.run([url])[url].outcome == "fetched"


@pytest.mark.parametrize(
    ("method", "status", "then"),
    [
        ("POST", 301, "GET"),
        ("POST", 302, "GET"),
        ("POST", 303, "GET"),
        ("POST", 307, "POST"),
        ("POST", 308, "POST"),
        ("PUT", 302, "PUT"),
        ("PUT", 303, "GET"),
    ],
)
def test_a_redirect_keeps_method_and_body_as_rfc_9110_says(fleet, site, method, status, then):
    web = site({"/from": redirect("/to", status), "/to": Reply(body="there")})
    request = Request(web.url("/from"), method=method, data={"n": 1}, label="form")
    crawl = send(fleet, request)
    (hit,) = web.hits("/to")
    assert (hit.method, hit.body, "Content-Type" in hit.headers) == (then, b"n=1" * (then != "GET"), then != "GET")
    assert crawl.body(request) == b"there"
    assert {result.label for result in crawl.results()} == {"form"}


def test_requests_with_keys_of_their_own_do_not_meet_at_a_redirects_target(fleet, site):
    web = site({"/": redirect("/home"), "/home": lambda hit: Reply(body=hit.headers["Accept-Language"])})
    requests = [Request(web.url(), key=tag, headers={"Accept-Language": tag}) for tag in ("de", "fr")]
    crawl = send(fleet, *requests)
    assert [crawl.body(request) for request in requests] == [b"de", b"fr"]


def test_own_headers_stay_with_their_origin_and_out_of_everything_that_is_stored(fleet, site):
    other = site()
    web = site({"/a": redirect("/b", 307), "/b": redirect(other.url("/c"), 307)})
    request = Request(web.url("/a"), method="POST", data="the body", headers={"X-Api-Key": SECRET})
    crawl = send(fleet, request)
    assert [hit.headers["X-Api-Key"] for hit in (*web.hits(), *other.hits())] == [SECRET, SECRET, None]

    crawl.compact()
    assert crawl.retry(urls=[request]) == 1
    crawl.wait(90)
    assert web.hits("/a")[-1].headers["X-Api-Key"] == SECRET
    archive = b"".join(gzip.decompress(path.read_bytes()) for path in fleet.out.glob("warc/*"))
    assert b"POST /a HTTP/1.1\r\n" in archive
    assert b"\r\n\r\nthe body\r\n" in archive
    stored = repr([*crawl.results(), *fleet.state.results.stream(fleet.state.crawls.find(crawl.name).id)])
    assert SECRET not in archive.decode("latin-1") + stored + fleet.log.read_text()


def test_a_request_waits_for_its_time_and_holds_up_no_other(fleet, site):
    web, began = site(), time.time()
    send(fleet, Request(web.url("/late"), not_before=timedelta(seconds=2), priority=5), web.url("/now"))
    assert web.hits("/late")[0].at >= began + 1.99
    assert sorted(web.paths()) == ["/late", "/now"]


def test_before_request_signs_what_is_sent_and_the_archive_hides_it(fleet, site):
    def check(hit):
        return Reply(200 if hit.headers["X-Signature"] == hooks.signature(hit.method, hit.path, hit.body) else 401)

    web = site({"*": check}, address=SIGNED)
    crawl = send(fleet, web.url("/a?b=1"), Request(web.url("/a"), method="POST", json=[1]))
    assert crawl.status().outcomes == {"fetched": 2}
    archive = b"".join(gzip.decompress(path.read_bytes()) for path in fleet.out.glob("warc/*"))
    assert not any(hit.headers["X-Signature"].encode() in archive for hit in web.hits())


def test_a_bad_request_is_rejected_with_its_cause_and_stops_no_other(fleet, site):
    url = site().url()
    bad = {
        "method": Request(url, method="GET /"),
        "one line": Request(url, headers={"X-Key": f"{SECRET}\r\nHost: other"}),
        "not both": Request(url, data="a", json="b"),
        "json cannot be encoded": Request(url, json={1, 2}),
        "the limit is": Request(url, method="PUT", data=bytes(2**20 + 1)),
        "not_before": Request(url, not_before="soon"),
        "params": Request(url, params=[1]),
    }
    crawl = fleet.crawl()
    receipt = crawl.enqueue([*bad.values(), url])
    assert [cause in reason for cause, (_, reason) in zip(bad, receipt.rejected, strict=True)] == [True] * len(bad)
    assert SECRET not in repr(receipt)
    assert list(finish(crawl)) == [url]


def test_what_a_page_names_is_asked_for_with_the_referer_that_a_browser_would_send(fleet, site):
    other = site()
    web = site({"/p?q": Reply(body=f'<img src="/own.png"><img src="{other.url("/far.png")}">'), "/": page()})
    send(fleet, web.url("/p?q"), requisites=True)
    assert [hit.headers["Referer"] for hit in (*web.hits(), *other.hits())] == [None, web.url("/p?q"), web.url("/")]


def test_robots_txt_is_archived(fleet, site):
    web = site({"/robots.txt": Reply(body="User-agent: *\nDisallow: /evidence")})
    assert send(fleet, web.url("/evidence")).status().outcomes == {"disallowed": 1}
    archive = b"".join(gzip.decompress(path.read_bytes()) for path in fleet.out.glob("warc/*"))
    assert b"Disallow: /evidence" in archive
