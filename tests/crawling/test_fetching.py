"""Real workers against real servers: what each kind of answer leads to."""

import gzip
import socket
import subprocess
import sys

import pytest

from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import HANG_UP, Reply, gaps, page, redirect

KEYED_HOST = "127.0.200.1"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    http = {"max_body": "1MiB", "deadline": "2s", "max_redirects": 4}
    hosts = {KEYED_HOST: {"http": {"headers": {"X-Api-Key": "very-secret-key"}, "auth": "user:very-secret-word"}}}
    with fleet_of(tmp_path_factory.mktemp("fleet"), http=http, hosts=hosts) as fleet:
        yield fleet


def outcomes(site, results):
    return {url.removeprefix(site.origin): result.outcome for url, result in results.items()}


def test_each_kind_of_answer_has_its_outcome(fleet, site):
    web = site(
        {
            "/robots.txt": Reply(body="User-agent: *\nDisallow: /private"),
            "/gone": Reply(410),
            "/forbidden": Reply(403),
            "/moved": redirect("/new", 301),
            "/nowhere": Reply(302),
            "/huge": Reply(body=b"x" * (2**20 + 1)),
        }
    )
    results = fleet.run(map(web.url, ["/ok", "/gone", "/forbidden", "/moved", "/nowhere", "/huge", "/private"]))
    assert outcomes(web, results) == {
        "/ok": "fetched",
        "/gone": "dead",
        "/forbidden": "http_error",
        "/moved": "redirected",
        "/new": "fetched",
        "/nowhere": "http_error",
        "/huge": "refused",
        "/private": "disallowed",
    }
    assert "http.max_body" in results[web.url("/huge")].reason
    assert not web.hits("/private")
    assert fleet.crawler.incidents(web.host) == []


def test_a_turn_keeps_its_connection_and_asks_for_robots_txt_once(fleet, site):
    web = site()
    crawl = fleet.crawl()
    crawl.pause()
    crawl.enqueue(web.urls(30))
    crawl.resume()
    finish(crawl)
    assert len({hit.connection for hit in web.log}) == 1
    fleet.run([web.url("/another-crawl")])
    assert len(web.hits("/robots.txt")) == 1


def test_stored_bodies_come_back_decoded_and_pass_warcio_check(fleet, site):
    web = site({"/": Reply(body=gzip.compress(b"<p>packed"), headers={"Content-Encoding": "gzip"})})
    crawl = fleet.crawl()
    crawl.enqueue([web.url()], meta={"source": "feed"})
    result = finish(crawl)[web.url()]
    assert (result.status, result.attempts, result.meta) == (200, 1, {"source": "feed"})
    assert crawl.body(web.url()) == b"<p>packed"
    subprocess.run([sys.executable, "-m", "warcio.cli", "check", fleet.out / result.warc.file], check=True)


def test_higher_priority_goes_first(fleet, site):
    web, crawl = site(), fleet.crawl()
    crawl.pause()
    for path, priority in [("/low", -1), ("/plain", 0), ("/high", 5)]:
        crawl.enqueue([web.url(path)], priority=priority)
    crawl.resume()
    finish(crawl)
    assert web.paths() == ["/high", "/plain", "/low"]


def test_a_server_error_is_retried_with_doubling_waits(fleet, site):
    web = site({"/broken": Reply(500), "/flaky": [Reply(502), HANG_UP, HANG_UP, Reply()]})
    results = fleet.run([web.url("/broken"), web.url("/flaky")])
    broken = results[web.url("/broken")]
    assert (broken.outcome, broken.status, broken.attempts) == ("http_error", 500, 4)
    assert all(gap >= least for gap, least in zip(gaps(web.hits("/broken")), (0.05, 0.1, 0.2), strict=True))
    assert results[web.url("/flaky")].outcome == "fetched"


def test_half_a_compressed_body_is_never_fetched(fleet, site):
    whole = gzip.compress(bytes(range(256)) * 50)
    web = site({"/": Reply(body=whole[: len(whole) // 2], headers={"Content-Encoding": "gzip"})})
    result = fleet.run([web.url()])[web.url()]
    assert (result.outcome, result.attempts, result.warc) == ("gave_up", 4, None)


def test_five_different_urls_failing_in_a_row_block_the_host(fleet, site):
    web = site({"*": [Reply(500)] * 5 + [Reply()]})
    results = fleet.run(web.urls(20))
    assert {result.outcome for result in results.values()} == {"fetched"}
    (incident,) = fleet.crawler.incidents(web.host)
    assert "5 URLs failed in a row" in incident.cause
    assert web.hits()[5].at >= incident.end.timestamp()


def test_one_url_failing_again_and_again_does_not_block_the_host(fleet, site):
    web = site({"*": Reply(500)})
    fleet.run(web.urls(2))
    assert len(web.hits()) == 8
    assert fleet.crawler.incidents(web.host) == []


def test_a_slow_host_holds_up_no_other(fleet, site):
    quick = site()

    def wait_for_the_other(hit):
        return Reply() if eventually(lambda: len(quick.hits()) == 10) else HANG_UP

    slow = site({"/": wait_for_the_other})
    crawl = fleet.crawl()
    crawl.enqueue([slow.url()])
    eventually(slow.hits)
    crawl.enqueue(quick.urls(10))
    assert {result.outcome for result in finish(crawl).values()} == {"fetched"}


def test_a_refused_connection_ends_only_its_own_urls(fleet, site):
    web = site()
    with socket.socket() as closed:
        closed.bind(("127.0.200.2", 0))
        unreachable = f"http://127.0.200.2:{closed.getsockname()[1]}/"
        results = fleet.run([unreachable, web.url()])
    assert results[unreachable].outcome == "gave_up"
    assert results[web.url()].outcome == "fetched"


def test_redirects_stop_with_a_reason(fleet, site):
    routes = {"/a": redirect("/b"), "/b": redirect("/a"), "/self": redirect("/self"), "/bad": redirect("http://[bad")}
    web = site(routes | {f"/{n}": redirect(f"/{n + 1}") for n in range(9)})
    results = fleet.run(map(web.url, ["/a", "/self", "/bad", "/0"]))
    assert results[web.url("/b")].reason == results[web.url("/self")].reason == "redirect loop"
    assert "bad Location" in results[web.url("/bad")].reason
    assert "http.max_redirects" in results[web.url("/4")].reason
    assert len(web.hits()) == 2 + 1 + 1 + 5


def test_a_location_in_latin_1_is_requested_byte_for_byte(fleet, site):
    web = site({"/": redirect("/caf\xe9")})
    fleet.run([web.url()])
    assert web.paths() == ["/", "/caf%E9"]


def test_a_redirect_obeys_the_robots_txt_of_its_target(fleet, site):
    other = site({"/robots.txt": Reply(body="User-agent: *\nDisallow: /")})
    web = site({"/": redirect(other.url())})
    assert fleet.run([web.url()])[other.url()].outcome == "disallowed"
    assert not other.hits()


def test_a_hosts_secrets_reach_neither_another_host_nor_any_file(fleet, site):
    other = site()
    web = site({"/": redirect(other.url()), "/robots.txt": redirect(other.url("/rules"))}, address=KEYED_HOST)
    results = fleet.run([web.url()])
    assert web.hits()[0].headers["X-Api-Key"] == "very-secret-key"
    assert web.hits()[0].headers["Authorization"].startswith("Basic ")
    assert sorted(other.paths()) == ["/", "/rules"]
    assert not any("X-Api-Key" in hit.headers or "Authorization" in hit.headers for hit in other.log)
    warc = gzip.decompress((fleet.out / results[web.url()].warc.file).read_bytes())
    assert b"very-secret" not in warc + fleet.log.read_bytes() + repr(results).encode()
    assert web.hits()[0].headers["Authorization"].encode() not in warc


def test_a_consent_redirect_gets_through_with_its_cookie(fleet, site):
    def guarded(hit):
        return page() if "consent=yes" in hit.headers.get("Cookie", "") else redirect(f"/consent?next={hit.path}")

    routes = {f"/consent?next=/{n}": redirect(f"/{n}", Set_Cookie="consent=yes; Path=/") for n in range(5)}
    web = site(routes | {"*": guarded})
    (crawl := fleet.crawl()).enqueue(web.urls(5))
    results = finish(crawl)
    assert {results[url].outcome for url in web.urls(5)} == {"fetched"}
    assert len(web.hits()) == 5 + 2
    assert crawl.submit(web.url("/later")).get(60).outcome == "fetched"


def test_a_redirect_to_itself_gets_through_with_its_cookie(fleet, site):
    web = site({"/": lambda hit: page() if hit.headers.get("Cookie") else redirect("/", Set_Cookie="session=1")})
    result = fleet.run([web.url()])[web.url()]
    assert (result.outcome, result.attempts) == ("fetched", 2)


def test_ever_new_cookies_do_not_make_a_loop_endless(fleet, site):
    web = site({"/": lambda hit: redirect("/", Set_Cookie=f"stamp={hit.at}")})
    assert fleet.run([web.url()])[web.url()].reason == "redirect loop"
    assert len(web.hits()) == 3


def test_a_download_is_resumed_after_its_turns_time_is_up(new_fleet, site):
    whole, headers = bytes(range(256)) * 40, {"ETag": '"v1"', "Accept-Ranges": "bytes", "Connection": "close"}
    first = Reply(body=whole[:4000], headers={**headers, "Content-Length": len(whole)}, delay=1.5)
    rest = Reply(206, whole[4000:], {**headers, "Content-Range": f"bytes 4000-{len(whole) - 1}/{len(whole)}"})
    web, crawl = site({"/": [first, rest]}), new_fleet(turn={"slice": "1s"}).crawl()
    crawl.enqueue([web.url()])
    assert (finish(crawl)[web.url()].attempts, crawl.body(web.url())) == (1, whole)
    assert [(hit.headers["Range"], hit.headers["If-Range"]) for hit in web.hits()][1:] == [("bytes=4000-", '"v1"')]
