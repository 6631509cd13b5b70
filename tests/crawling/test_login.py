"""`http.login` on two workers: a GraphQL API whose token expires, and a form whose session does."""

import gzip
import json
import ssl
from urllib.parse import parse_qs

import pytest
import trustme

from hostwise import Request
from tests.crawling.hooks import PASSWORD
from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import Reply, gaps, redirect

HOOKS = "tests.crawling.hooks:"
API, FORM, SLOW_FORM, LOCKED, USELESS, SECURE = (f"127.0.203.{number}" for number in range(1, 7))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    form = {"classify": HOOKS + "form_classify", "login": HOOKS + "form_login"}
    hosts = {
        API: {"http": {"classify": HOOKS + "api_classify", "login": HOOKS + "api_login"}},
        SECURE: {"http": {"login": HOOKS + "api_login", "verify": False}},
        FORM: {"http": form, "politeness": {"connections": 4, "delay": "50ms"}},
        SLOW_FORM: {"http": form, "politeness": {"delay": "3.1s"}},
        LOCKED: {"http": form, "backoff": {"base": "1h"}},
        USELESS: {"http": form, "backoff": {"base": "1h"}},
    }
    settings = {"hosts": hosts, "handlers": {"next": HOOKS + "next_page"}, "turn": {"slice": "200ms"}}
    with fleet_of(tmp_path_factory.mktemp("fleet"), workers=2, robots={"obey": False}, **settings) as fleet:
        yield fleet


class Sessions:
    """Each is good for so many requests."""

    def __init__(self, uses):
        self.uses, self.left = uses, {}

    def open(self):
        self.left[name := f"secret-session-{len(self.left)}"] = self.uses
        return name

    def use(self, header):
        name = next((name for name in self.left if name in (header or "")), None)
        if name:
            self.left[name] -= 1
        return bool(name) and self.left[name] >= 0


def form_site(site, address, sessions, password=PASSWORD):
    def login(hit):
        if hit.method == "GET":
            return Reply(body='<input name="csrf" value="abc">', headers={"Set-Cookie": "csrf=abc"})
        if parse_qs(hit.body.decode()) != {"csrf": ["abc"], "password": [password]} or hit.headers["Cookie"] is None:
            return Reply(403)
        return Reply(headers={"Set-Cookie": f"session={sessions.open()}; Path=/"})

    def guarded(hit):
        return Reply(body=hit.path) if sessions.use(hit.headers["Cookie"]) else redirect("/login")

    return site({"/login": login, "*": guarded}, address=address)


def assert_no_secret_is_kept(fleet, crawl):
    archive = b"".join(gzip.decompress(path.read_bytes()) for path in fleet.out.glob("warc/*")).decode("latin-1")
    everything = archive + fleet.log.read_text() + repr(list(crawl.results()))
    assert [secret for secret in (PASSWORD, "secret-session", "/login", "/token") if secret in everything] == []


def test_a_paginated_api_is_read_to_its_end_through_expiring_tokens(fleet, site):
    tokens = Sessions(uses=4)

    def graphql(hit):
        if not tokens.use(hit.headers["Authorization"]):
            return Reply(body=json.dumps({"errors": [{"message": "token expired"}]}))
        after = json.loads(hit.body)["after"]
        return Reply(body=json.dumps({"data": {"next": after + 1 if after < 9 else None}}))

    web = site({"/graphql": graphql, "/token": lambda _: Reply(body=json.dumps({"token": tokens.open()}))}, address=API)
    crawl = fleet.crawl()
    crawl.enqueue([Request(web.url("/graphql"), method="POST", json={"after": 0})])
    assert crawl.wait(90).outcomes == {"fetched": 10}
    assert (web.paths()[0], len(web.hits("/token")), len(web.hits("/graphql"))) == ("/token", 3, 12)
    assert not fleet.crawler.incidents(API)
    assert_no_secret_is_kept(fleet, crawl)


def test_a_form_login_is_paced_and_made_once_for_all_turns_and_connections(fleet, site):
    sessions = Sessions(uses=12)
    web, crawl = form_site(site, FORM, sessions), fleet.crawl(handlers=[])
    crawl.enqueue(web.urls(30))
    assert {result.outcome for result in finish(crawl).values()} == {"fetched"}
    assert len(sessions.left) == 3
    assert web.log[-1].at - web.log[0].at >= 0.05 * (len(web.log) - 2)
    assert_no_secret_is_kept(fleet, crawl)


def test_a_login_outlasts_gaps_that_would_end_a_turn(fleet, site):
    web = form_site(site, SLOW_FORM, Sessions(uses=9))
    assert fleet.run([web.url()], handlers=[])[web.url()].outcome == "fetched"
    assert web.paths() == ["/login", "/login", "/"]
    assert min(gaps(web.log)) > 2


def blocked_for_long(fleet, host):
    return eventually(lambda: [one for one in fleet.crawler.incidents(host) if one.level])[0]


def test_a_login_that_keeps_failing_pauses_the_host_says_why_and_costs_no_url(fleet, site):
    sessions = Sessions(uses=9)
    web, crawl = form_site(site, LOCKED, sessions, password="changed"), fleet.crawl(handlers=[])
    crawl.enqueue(web.urls(3))
    assert blocked_for_long(fleet, LOCKED).cause.startswith("http.login failed: HTTPError: 403")
    assert "http.login failed" in str(crawl.why(web.url("/0")))
    assert (web.paths(), crawl.status().waiting) == (["/login"] * 8, 3)

    web.routes |= form_site(site, LOCKED, sessions).routes
    fleet.crawler.unblock(LOCKED)
    assert {(result.outcome, result.attempts) for result in finish(crawl).values()} == {("fetched", 1)}


def test_a_login_that_opens_no_page_is_not_repeated_for_ever(fleet, site):
    web = form_site(site, USELESS, sessions := Sessions(uses=0))
    fleet.crawl(handlers=[]).enqueue(web.urls(10))
    assert "still say that we are logged out" in blocked_for_long(fleet, USELESS).cause
    assert len(sessions.left) == 4


def test_a_login_that_was_made_over_https_is_never_sent_over_http(fleet, site):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert(SECURE).configure_cert(context)
    routes = {"*": Reply(body='{"token": "secret-session"}')}
    secure, plain = site(routes, address=SECURE, tls=context), site(routes, address=SECURE)
    for web in (secure, plain):
        fleet.run([web.url()], handlers=[])
    assert [hit.headers["Authorization"] for hit in secure.hits("/")] == ["Bearer secret-session"]
    assert [(hit.path, hit.headers["Authorization"]) for hit in plain.hits()] == [("/", None)]
