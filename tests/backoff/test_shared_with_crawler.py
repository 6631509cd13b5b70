"""Users' own clients beside a real crawl: each obeys the other."""

import statistics
import time
from itertools import pairwise

import pytest

from hostwise_backoff import HostBlocked, HostNotDue, SharedHosts
from tests.backoff.test_adapter import keeps_delay, polite_session
from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import Reply, gaps

DELAY = 0.2


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with fleet_of(tmp_path_factory.mktemp("fleet"), politeness={"delay": DELAY, "learn": True}) as fleet:
        yield fleet


def last_booked_start(redis, host):
    [gate] = redis.client.keys(f"*gate:{host}")
    return int(redis.client.hget(gate, "client_slot")) / 1000


def test_a_turn_and_a_client_together_keep_the_delay(fleet, site):
    web, session, crawl, since = site(), polite_session(fleet.redis.url, delay=DELAY), fleet.crawl(), time.time()
    crawl.enqueue(web.urls(18))
    booked = []
    for number in range(10):  # enough that a few late starts do not move a median
        # Each of ours comes right after one of the crawler's, when it would hurt most.
        eventually(lambda: web.hits() and web.paths()[-1] != "/ours", step=0.005)
        assert session.get(web.url("/ours")).ok, number
        booked.append(last_booked_start(fleet.redis, web.host))
    assert len(finish(crawl)) == 18
    assert keeps_delay(web.log, DELAY, since)
    ours = [index for index, hit in enumerate(web.log) if hit.path == "/ours"]
    assert statistics.median(gaps(web.log)[index - 1] for index in ours) > 0.9 * DELAY
    assert statistics.median(gaps(web.log)[index] for index in ours[:-1]) > 0.9 * DELAY
    # One of ours can go out late, but what follows it still keeps the delay from the start that it booked.
    followers = [later for earlier, later in pairwise(web.log) if earlier.path == "/ours"]
    assert min(hit.at - start for hit, start in zip(followers, booked, strict=False)) > DELAY - 0.005


def test_a_busy_client_does_not_starve_the_crawler_and_learns_its_crawl_delay_in_mid_turn(fleet, site):
    web = site({"/robots.txt": Reply(body="User-agent: *\nCrawl-delay: 0.3")})
    session, crawl, since = polite_session(fleet.redis.url, delay=0.01), fleet.crawl(), time.time()
    crawl.enqueue(web.urls(6))
    eventually(web.hits)
    for _ in range(30):
        if crawl.status().state != "finished":
            session.get(web.url("/ours"))
    assert crawl.status().state == "finished"
    assert keeps_delay(web.log, 0.3, since)


def test_the_crawler_obeys_a_clients_block(fleet, site):
    web = site({"/ours": Reply(429, headers={"Retry-After": "1"})})
    polite_session(fleet.redis.url, delay=0).get(web.url("/ours"))
    assert fleet.run([web.url()])[web.url()].outcome == "fetched"
    assert gaps(web.log)[0] >= 1


def test_the_crawler_obeys_a_pace_that_a_client_learned(fleet, site):
    web, since = site({"/ours": Reply(headers={"RateLimit-Policy": '"second";q=2;w=1'})}), time.time()
    polite_session(fleet.redis.url, delay=0).get(web.url("/ours"))
    assert len(fleet.run(web.urls(2))) == 2
    assert keeps_delay(web.log, 0.5, since)


def test_a_client_obeys_the_crawlers_block(fleet, site):
    web = site({"/": Reply(429, headers={"Retry-After": "3600"})})
    fleet.crawl().enqueue([web.url()])
    eventually(lambda: fleet.crawler.incidents(web.host))
    with pytest.raises(HostBlocked):
        polite_session(fleet.redis.url).get(web.url("/ours"))
    assert not web.hits("/ours")


@pytest.mark.parametrize(
    "routes",
    [
        {"/robots.txt": Reply(body="User-agent: *\nCrawl-delay: 60")},
        {"*": Reply(headers={"RateLimit-Policy": '"minute";q=1;w=60'})},
    ],
    ids=["Crawl-delay", "learned pace"],
)
def test_a_client_keeps_the_gap_that_the_crawler_found(fleet, site, routes):
    web, hosts = site(routes), SharedHosts(fleet.redis.url, delay=0)
    fleet.crawl().enqueue(web.urls(2))
    eventually(lambda: hosts.due_in(web.host) > 30)
    with pytest.raises(HostNotDue):
        hosts.wait(web.url())
    with hosts._pacing() as pacing:
        assert pacing.gap(web.host) >= 60


def test_a_host_whose_first_page_asked_for_ten_minutes_is_at_full_speed_after_unblock(fleet, site):
    web, crawl = site({"/first": [Reply(429, headers={"Retry-After": "600"}), Reply()]}), fleet.crawl()
    crawl.enqueue([web.url("/first"), *web.urls(4)])
    eventually(lambda: fleet.crawler.incidents(web.host))
    fleet.crawler.unblock(web.host)
    assert len(finish(crawl)) == 5
    assert fleet.state.gates.read(web.host).pace.limit is None


def test_a_pace_that_is_forgotten_in_mid_turn_stays_forgotten(fleet, site):
    web, crawl = site({"/first": Reply(headers={"RateLimit-Policy": "1;w=2"})}), fleet.crawl()
    crawl.enqueue([web.url("/first"), *web.urls(6)])
    eventually(lambda: len(web.hits()) >= 2)
    fleet.crawler.set_host(web.host, forget_pace=True)
    finish(crawl)
    eventually(lambda: not fleet.state.hosts.read([web.host])[0].is_active)
    assert fleet.state.gates.read(web.host).pace.stated is None
