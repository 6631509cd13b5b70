"""Three real workers must look like one well-mannered client, judged from the servers' logs."""

import threading
import time
from email.utils import formatdate

import pytest

from hostwise._model.records import Entry
from tests.support.dns import RESOLVER, set_zone
from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import HANG_UP, Reply, gaps, redirect

DELAY = 0.3
# Only Linux stamps the requests in the kernel. Elsewhere the server's threads do, and can be late.
SLACK = 0.1
HOSTS = {
    "127.0.201.*": {"politeness": {"delay": DELAY}},
    "127.0.202.*": {"politeness": {"connections": 3}},
    "127.0.203.1": {"backoff": {"on_exceptions": True}},
    "127.0.203.2": {"backoff": {"give_up_after": "500ms", "url_retries": 100}},
    "127.0.203.3": {"backoff": {"url_retries": 2, "base": "50ms"}},
    "127.0.203.4": {"backoff": {"max_retry_after": "1h"}},
    "127.0.203.5": {"politeness": {"learn": True}},
    "127.0.203.6": {"politeness": {"delay": "3.5s"}},
    "*.one-domain.test": {"politeness": {"group_by": "domain", "delay": DELAY}},
    "*.by-ip": {"politeness": {"group_by": "ip", "delay": DELAY}},
}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with fleet_of(folder, workers=3, hosts=HOSTS, dns=RESOLVER, turn={"slice": "700ms"}) as fleet:
        set_zone(folder, {"*": "127.0.204.1"})
        yield fleet


def most_at_once(hits):
    return max(sum(other.at <= hit.at < other.ended for other in hits) for hit in hits)


def test_the_delay_holds_across_workers_crawls_and_origins_robots_txt_included(fleet, site):
    origins = [site(address="127.0.201.1"), site(address="127.0.201.1")]
    crawls = [fleet.crawl(), fleet.crawl()]
    for crawl, origin in zip(crawls, origins, strict=True):
        crawl.enqueue(origin.urls(4))
    for crawl in crawls:
        finish(crawl)
    log = sorted((hit for origin in origins for hit in origin.log), key=lambda hit: hit.at)
    assert len(log) == 10
    assert min(gaps(log)) >= DELAY - SLACK


def test_a_delay_too_long_to_sleep_through_holds_across_turns(fleet, site):
    web = site(address="127.0.203.6")
    fleet.run([web.url()])
    assert gaps(web.log)[0] >= 3.5 - SLACK


def test_crawl_delay_counts_only_when_it_is_the_longer(fleet, site):
    short = site({"/robots.txt": Reply(body="User-agent: *\nCrawl-delay: 0.01")}, address="127.0.201.2")
    long = site({"/robots.txt": Reply(body="User-agent: *\nCrawl-delay: 0.5")})
    fleet.run(short.urls(3) + long.urls(3))
    assert min(gaps(short.log)) >= DELAY - SLACK
    assert min(gaps(long.log)) >= 0.5 - SLACK
    (host,) = (host for host in fleet.crawler.hosts(long.host) if host.host == long.host)
    assert (host.pace, host.pace_source) == (0.5, "Crawl-delay")


def test_one_connection_by_default(fleet, site):
    web = site({"*": Reply(delay=0.05)})
    fleet.run(web.urls(30))
    assert most_at_once(web.log) == 1


def test_connections_are_used_but_never_exceeded(fleet, site):
    together = threading.Barrier(3)

    def meet(hit):
        together.wait(20)
        return Reply()

    web = site({"/0": meet, "/1": meet, "/2": meet, "*": Reply(delay=0.03)}, address="127.0.202.1")
    web.routes["/robots.txt"] = Reply(404)
    fleet.run([web.url("/warm-up")])
    fleet.run(web.urls(60))
    assert most_at_once(web.log) == 3
    assert len(web.hits()) == 61


@pytest.mark.parametrize("names", [("a.one-domain.test", "b.one-domain.test"), ("a.by-ip", "b.by-ip")])
def test_grouped_hosts_share_one_pace(fleet, site, names):
    hosts = [site(address="127.0.204.1", name=name) for name in names]
    fleet.run(url for host in hosts for url in host.urls(3))
    log = sorted((hit for host in hosts for hit in host.log), key=lambda hit: hit.at)
    assert len(log) == 8
    assert min(gaps(log)) >= DELAY - SLACK


def test_a_long_crawl_delay_does_not_starve_the_rest_of_a_group(fleet, site):
    robots = {"/robots.txt": Reply(body="User-agent: *\nCrawl-delay: 60")}
    slow = site(robots, address="127.0.204.1", name="slow.one-domain.test")
    quick, waiting = site(address="127.0.204.1", name="quick.one-domain.test"), fleet.crawl()
    waiting.enqueue(slow.urls(3))
    eventually(lambda: slow.log)
    fleet.run(quick.urls(2))
    assert not slow.hits()
    assert min(gaps([*slow.log, *quick.log])) >= DELAY - SLACK
    assert "It takes turns with the other hosts of its domain." in waiting.why(slow.url("/0")).lines
    waiting.cancel()


def test_a_429_blocks_the_host_and_sends_its_url_to_the_back(fleet, site):
    web = site({"/0": [Reply(429), Reply(503), Reply()]})
    results = fleet.run(web.urls(4))
    assert web.paths() == ["/0", "/1", "/2", "/3", "/0", "/0"]
    assert (results[web.url("/0")].outcome, results[web.url("/0")].attempts) == ("fetched", 3)
    second, first = fleet.crawler.incidents(web.host)
    assert [(first.level, first.cause), (second.level, second.cause)] == [(1, "HTTP 429"), (2, "HTTP 503")]
    assert 0.599 <= (second.end - second.start).total_seconds() <= 0.661
    assert web.hits()[1].at >= first.end.timestamp()
    assert web.hits()[5].at >= second.end.timestamp()


@pytest.mark.parametrize("value", ["1", lambda: formatdate(time.time() + 3, usegmt=True)], ids=["seconds", "date"])
def test_retry_after_sets_the_block_and_leaves_the_level(fleet, site, value):
    web = site({"/": [lambda hit: Reply(429, headers={"Retry-After": value() if callable(value) else value}), Reply()]})
    fleet.run([web.url()])
    assert gaps(web.hits())[0] >= 1
    assert [incident.level for incident in fleet.crawler.incidents(web.host)] == [0]


def test_a_blocked_host_gets_nothing_and_holds_up_no_other(fleet, site):
    blocked, free = site({"*": Reply(429, headers={"Retry-After": "9999999999"})}, address="127.0.203.4"), site()
    crawl = fleet.crawl()
    crawl.enqueue(blocked.urls(50))
    (incident,) = eventually(lambda: fleet.crawler.incidents(blocked.host))
    assert 3600 <= (incident.end - incident.start).total_seconds() <= 3960
    crawl.enqueue([blocked.url("/more"), *free.urls(20)])
    eventually(lambda: crawl.status().done == 20)
    assert len(blocked.hits()) == 1

    blocked.routes["*"] = Reply()
    fleet.crawler.unblock(blocked.host)
    assert len(finish(crawl)) == 71


def test_signals_on_parallel_connections_are_one_incident(fleet, site):
    together = threading.Barrier(3)

    def refuse_together(hit):
        together.wait(20)
        return Reply(429, headers={"Retry-After": "2"})

    web = site({"*": [Reply(), *[refuse_together] * 3, Reply()]}, address="127.0.202.2")
    fleet.run([web.url("/warm-up")])
    fleet.run(web.urls(3))
    assert [incident.folded for incident in fleet.crawler.incidents(web.host)] == [2]


def test_pages_in_flight_together_all_get_through_a_cookie_redirect(fleet, site):
    together = threading.Barrier(3)

    def guarded(hit):
        if hit.headers.get("Cookie"):
            return Reply()
        together.wait(20)
        return redirect(hit.path, Set_Cookie="consent=yes")

    web = site({"*": guarded}, address="127.0.202.3")
    assert {result.outcome for result in fleet.run(web.urls(3)).values()} == {"fetched"}


def test_a_url_that_always_draws_a_signal_has_a_budget_of_its_own(fleet, site):
    web = site({"/0": Reply(429)}, address="127.0.203.3")
    results = fleet.run(web.urls(2))
    assert (results[web.url("/0")].outcome, results[web.url("/0")].attempts) == ("gave_up", 3)
    assert results[web.url("/1")].outcome == "fetched"


def test_a_host_without_success_is_given_up_and_its_urls_get_no_mark(fleet, site):
    web = site({"*": Reply(503)}, address="127.0.203.2")
    results = fleet.run(web.urls(40))
    assert {(result.outcome, "give_up_after" in result.reason) for result in results.values()} == {("gave_up", True)}
    assert len(web.hits()) <= 3
    assert not any(marks.dead or marks.exhausted_until for marks in fleet.state.marks.read([*map(Entry, web.urls(40))]))


def test_a_single_connection_error_blocks_only_with_on_exceptions(fleet, site):
    routes = {"/": [HANG_UP, HANG_UP, Reply()]}
    lenient, strict = site({"/": list(routes["/"])}), site(routes, address="127.0.203.1")
    fleet.run([lenient.url(), strict.url()])
    assert not fleet.crawler.incidents(lenient.host)
    assert fleet.crawler.incidents(strict.host)


def test_an_operators_block_stops_a_turn_that_is_under_way(fleet, site):
    web = site(address="127.0.201.3")
    crawl = fleet.crawl()
    crawl.enqueue(web.urls(4))
    eventually(web.hits)
    fleet.crawler.block(web.host, "1.5s")
    blocked_at = time.time()
    finish(crawl)
    (incident,) = fleet.crawler.incidents(web.host)
    assert not [hit for hit in web.log if blocked_at + 0.1 + SLACK < hit.at < incident.end.timestamp()]


def test_a_stated_limit_sets_a_pace_that_the_fleet_shares_and_shows(fleet, site):
    web = site({"*": Reply(headers={"RateLimit-Policy": "5;w=1"})}, address="127.0.203.5")
    crawl = fleet.crawl()
    crawl.enqueue(web.urls(10))
    finish(crawl)
    assert web.hits()[-1].at - web.hits()[0].at >= 1
    eventually(lambda: "RateLimit" in fleet.crawler.hosts(web.host)[0].pace_source)
    assert "RateLimit" in str(crawl.why(web.url("/0")))
