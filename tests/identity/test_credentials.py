"""Who a request is sent as, and that no other crawl, origin or scheme learns of it."""

import gzip
import subprocess
from urllib.parse import parse_qs

import pytest

from hostwise import Crawler, Request, UsageError
from tests.identity.conftest import WITH_AUTH, WITH_HEADER
from tests.support.fleet import QUICK, finish
from tests.support.web import Reply, page, redirect

LOGINS = "tests.identity.logins:"


def echo(header):
    return lambda hit: Reply(body=hit.headers[header] or "nobody")


def body_of(crawl, request, **options):
    return crawl.body(crawl.submit(request, **options).get(60)).decode()


def test_each_token_gets_its_own_page_and_so_does_none(fleet, site):
    url, crawl = site({"*": echo("Authorization")}).url(), fleet.crawl()
    crawl.pause()
    requests = [Request(url, headers={"Authorization": "ann"}), Request(url, headers={"authorization": "bob"}), url]
    tickets = [crawl.submit(request) for request in requests]
    assert crawl.enqueue([Request(url, headers={"AUTHORIZATION": "ann"})]).duplicates == 1
    crawl.resume()
    assert [crawl.body(ticket.get(60)) for ticket in tickets] == [b"ann", b"bob", b"nobody"]
    assert [crawl.body(request) for request in requests] == [b"ann", b"bob", b"nobody"]


def test_a_duplicate_under_one_key_leaves_the_stored_token_alone_and_a_retry_may_replace_it(fleet, site):
    url, crawl = site({"*": echo("Authorization")}).url(), fleet.crawl()
    first, second = (Request(url, key="report", headers={"Authorization": name}) for name in ("ann", "bob"))
    crawl.pause()
    ticket = crawl.submit(first)
    crawl.enqueue([second])
    crawl.resume()
    assert crawl.body(ticket.get(60)) == b"ann"
    crawl.retry(urls=[second])
    crawl.wait(60)
    assert crawl.body(first) == b"bob"


def test_signed_requests_do_not_meet_at_a_redirects_target(fleet, site):
    cdn = site({"*": lambda hit: Reply(body=f"{len(cdn.hits())} {hit.headers['Authorization']}")})
    web = site({"/": redirect("/me"), "/me": echo("Authorization"), "/file": redirect(cdn.url("/latest"))})
    crawl = fleet.crawl()
    for path, expected in (("/", ["ann", "bob"]), ("/file", ["1 None", "2 None"])):
        requests = [Request(web.url(path), headers={"Authorization": name}) for name in ("ann", "bob")]
        assert [body_of(crawl, request) for request in requests] == expected


def test_cookies_stay_in_their_crawl_and_go_with_it(fleet, site):
    web = site({"/login": Reply(headers={"Set-Cookie": "session=ann"}), "*": echo("Cookie")})
    own, other = fleet.crawl(), fleet.crawl()
    own.submit(Request(web.url("/login"), method="POST")).get(60)
    assert [body_of(crawl, web.url("/a")) for crawl in (own, other)] == ["session=ann", "nobody"]
    own.delete()
    assert body_of(fleet.crawler.crawl(own.name), web.url("/a")) == "nobody"


@pytest.mark.parametrize("header", ["Cookie", "Authorization", "X-Api-Key"])
def test_a_request_with_credentials_neither_reads_nor_writes_the_jar(fleet, site, header):
    def sets(cookie):
        return lambda hit: Reply(body=hit.headers["Cookie"] or "nobody", headers={"Set-Cookie": cookie})

    web, crawl = (
        site({"/crawl": sets("session=crawl"), "/own": sets("session=own"), "*": echo("Cookie")}),
        fleet.crawl(),
    )
    body_of(crawl, web.url("/crawl"))
    own = body_of(crawl, Request(web.url("/own"), headers={header: "who=me"}))
    assert own == ("who=me" if header == "Cookie" else "nobody")
    assert body_of(crawl, Request(web.url("/later"), headers={"Accept-Language": "de"})) == "session=crawl"


def test_credentials_go_with_seeds_links_and_redirects_at_their_origin_and_nowhere_else(fleet, site):
    other = site()
    same_host = site(address=(web := site()).address)
    web.routes |= {"/": page("/link", "/away", same_host.url(), other.url()), "/link": redirect("/target")}
    web.routes["/away"] = redirect(other.url("/target"))
    crawl = fleet.crawl(depth=1, scope="any")
    crawl.authorize(web.origin, headers={"Authorization": "ann"}, cookies={"team": "7"})
    crawl.enqueue([web.url()])
    finish(crawl)

    def shown(hits):
        return {(hit.headers["Authorization"], hit.headers["Cookie"]) for hit in hits}

    assert (len(web.hits()), shown(web.hits())) == (4, {("ann", "team=7")})
    assert (len(other.hits()), len(same_host.hits())) == (2, 1)
    assert shown([*web.hits("/robots.txt"), *other.log, *same_host.log]) == {(None, None)}


def test_new_or_forgotten_credentials_are_not_answered_from_the_old_ones_pages(fleet, site):
    web, crawl = site({"*": echo("Cookie")}), fleet.crawl()
    seen = []
    for given in ({"cookies": {"who": "ann"}}, {"headers": {"Cookie": "who=bob"}}, {}):
        crawl.authorize(web.origin, **given)
        seen.append(body_of(crawl, web.url()))
    assert seen == ["who=ann", "who=bob", "nobody"]


@pytest.mark.parametrize(
    ("origin", "given", "cause"),
    [
        ("https://example.org/wiki", {"headers": {"A": "hush"}}, "one whole origin"),
        ("ftp://example.org", {}, "bad origin"),
        ("https://example.org", {"headers": {"A": "hush\nB: 1"}}, "one line"),
        ("https://example.org", {"cookies": {"a": "hush; b=1"}}, "no semicolon"),
        ("https://example.org", {"login": print}, "module:function"),
        ("https://example.org", {"secrets": {"password": "hush"}}, "give login too"),
        ("https://example.org", {"login": "a:b", "secrets": {"pin": 1234}}, "must be text"),
    ],
)
def test_bad_credentials_are_refused_without_being_quoted(fleet, origin, given, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        fleet.crawl().authorize(origin, **given)
    assert "hush" not in str(raised.value)


def wiki(site, password):
    def login(hit):
        is_right = parse_qs(hit.body.decode()).get("password") == [password]
        return Reply(headers={"Set-Cookie": "session=open"} if is_right else {})

    return site({"/login": login, "*": lambda hit: Reply() if hit.headers["Cookie"] else redirect("/login?next=1")})


@pytest.mark.parametrize(("login", "cause"), [("form", "still say"), ("careless", "*** was not"), ("lost", "import")])
def test_a_login_that_fails_ends_its_urls_with_the_cause_and_holds_up_no_other_crawl(fleet, site, login, cause):
    web, wrong, right = wiki(site, "right-horse"), fleet.crawl(), fleet.crawl()
    wrong.authorize(web.origin, login=LOGINS + login, secrets={"password": "wrong-horse"})
    right.authorize(web.origin, login=LOGINS + "form", secrets={"password": "right-horse"})
    for crawl in (wrong, right):
        crawl.enqueue(web.urls(20))
    assert {(result.outcome, cause in result.reason) for result in finish(wrong).values()} == {("gave_up", True)}
    assert right.wait(60).outcomes == {"fetched": 20}
    assert sum(b"wrong" in hit.body for hit in web.log) <= 4
    assert not fleet.crawler.incidents(web.host)
    archive = b"".join(gzip.decompress(path.read_bytes()) for path in fleet.out.glob("warc/*")).decode("latin-1")
    assert "-horse" not in archive + fleet.log.read_text() + repr(list(wrong.results()))

    wrong.authorize(web.origin, login=LOGINS + "form", secrets={"password": "right-horse"})
    assert wrong.retry(outcome="gave_up") == 20
    assert wrong.wait(60).outcomes == {"fetched": 20}


@pytest.mark.parametrize(("address", "header"), [(WITH_AUTH, "Authorization"), (WITH_HEADER, "X-Api-Key")])
def test_the_settings_secrets_go_over_http_only_to_an_origin_that_the_user_named(fleet, site, tls, address, header):
    plain = site({"/named": page("/from-named")}, address=address)
    routes = {"/": page(plain.url("/link"), "/down"), "/down": redirect(plain.url("/target"))}
    secure = site(routes | {"/robots.txt": redirect(plain.url("/rules"))}, address=address, tls=tls)
    fleet.run([secure.url()], depth=1)
    assert all(hit.headers[header] for hit in secure.log)
    assert {hit.path: hit.headers[header] for hit in plain.log} == dict.fromkeys(
        ("/rules", "/robots.txt", "/link", "/target")
    )
    assert address == WITH_AUTH or plain.hits("/link")[0].headers["Accept-Language"] == "de"

    fleet.run([plain.url("/named")], depth=1)
    assert [bool(plain.hits(path)[0].headers[header]) for path in ("/named", "/from-named")] == [True, True]


def test_deleting_a_crawl_takes_its_secrets_off_the_disk(tmp_path, site):
    web = site({"/": Reply(headers={"Set-Cookie": "session=hush-of-the-site"})})

    def files_with_secrets():
        return subprocess.run(["grep", "-rlD", "skip", "hush-", tmp_path], capture_output=True).stdout

    with Crawler.local(tmp_path, **QUICK) as crawler:
        crawl = crawler.crawl("private")
        crawl.authorize(web.origin, headers={"X-Key": "hush-header"}, cookies={"a": "hush-cookie"})
        crawl.authorize("https://other.test", login="a:b", secrets={"password": "hush-password"})
        own = Request(web.url("/own"), method="POST", headers={"X-Key": "hush-own"}, data={"password": "hush-form"})
        crawl.submit(own).get(60)
        crawl.submit(web.url()).get(60)
        assert files_with_secrets()
        crawl.delete()
        assert not files_with_secrets()
        with pytest.raises(UsageError, match="no crawl is called 'private'"):
            crawler.crawl("private", create=False)
        assert crawler.crawls() == []


def test_a_password_that_is_set_for_all_hosts_goes_only_to_those_that_the_user_named(new_fleet, site, tls):
    cdn = site(tls=tls)
    web = site({"/": Reply(body=f'<img src="{cdn.url("/logo")}"><a href="/a">')}, tls=tls)
    fleet = new_fleet(http={"auth": "user:secret"}, hosts={"127.*": {"http": {"verify": False}}})
    fleet.run([web.url()], depth=1, requisites=True)
    assert [[bool(hit.headers["Authorization"]) for hit in one.log] for one in (web, cdn)] == [[True] * 3, [False] * 2]
