"""Our own shortages never become a block, a pace, a mark or an outcome."""

import os
import resource
import signal
import threading
from collections import Counter

import pytest

from tests.crawling import crowd
from tests.support.dns import RESOLVER, lookups, set_zone
from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import Reply, Site, page

UNSIGNED = {"http": {"before_request": "tests.crawling.hooks:broken_signer"}}


@pytest.fixture
def web():
    with crowd.crowd() as web:
        yield web


@pytest.fixture(scope="module")
def proxy():
    with Site({"*": Reply(407)}) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def shared_fleet(tmp_path_factory, proxy):
    quick = {"http": {"timeout": crowd.LAME_SECONDS / 2}}
    hosts = {
        "shop.test": {"http": {"proxy": proxy.origin}},
        "unsigned.test": UNSIGNED,
        "lame-*": quick,
        "well-*": quick,
    }
    with fleet_of(tmp_path_factory.mktemp("fleet"), dns=crowd.RESOLVER, hosts=hosts) as fleet:
        yield fleet


@pytest.fixture
def fleet(shared_fleet):
    """Each test has hosts of its own."""
    yield shared_fleet
    for crawl in shared_fleet.crawler.crawls():
        crawl.delete()


def assert_no_blame(fleet):
    blamed = [*fleet.crawler.incidents(), *fleet.crawler.dead(), *fleet.crawler.hosts(paused=True)]
    assert [one for one in blamed if "lame-" not in repr(one)] == []


def assert_a_hook_that_raises_is_no_evidence(fleet, web):
    results = fleet.run(web.urls(8)).values()
    assert {(result.outcome, "http.before_request" in result.reason) for result in results} == {("gave_up", True)}
    assert ", in broken_signer\n" in fleet.log.read_text()
    assert_no_blame(fleet)


def test_an_outage_that_is_reported_as_no_such_name_buries_nothing(new_fleet, site):
    fleet = new_fleet(dns=RESOLVER)
    set_zone(fleet.folder, {"cached.test": "127.0.0.1"})
    fleet.run([site(address="127.0.0.1", name="cached.test").url()])
    urls, crawl = [site(address="127.0.0.1", name=f"good{number}.test").url() for number in range(5)], fleet.crawl()
    crawl.enqueue(urls)
    eventually(lambda: min(Counter(lookups(fleet.folder))[f"good{number}.test"] for number in range(5)) >= 8)
    assert crawl.status().done == 0

    set_zone(fleet.folder, {"*": "127.0.0.1"})
    assert [result.outcome for result in finish(crawl).values()] == ["fetched"] * 5
    assert not list(fleet.crawler.dead())


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_running_out_of_descriptors_suspends_no_host_and_halts_nothing(fleet, web):
    fleet.run(web.urls("warm", 20))
    (worker,) = fleet.worker_pids()
    limits = resource.prlimit(worker, resource.RLIMIT_NOFILE)
    resource.prlimit(worker, resource.RLIMIT_NOFILE, (len(os.listdir(f"/proc/{worker}/fd")) + 8, limits[1]))
    crawl = fleet.crawl()
    crawl.enqueue(web.urls("silent", 20) + web.urls("good", 40))
    eventually(lambda: "too many open files. No host" in fleet.log.read_text())
    assert_no_blame(fleet)

    resource.prlimit(worker, resource.RLIMIT_NOFILE, limits)
    eventually(lambda: crawl.status().outcomes == {"fetched": 40})
    assert {result.attempts for result in crawl.results()} == {1}


def test_a_page_that_could_not_be_read_for_want_of_a_descriptor_keeps_its_links_and_its_fingerprint(new_fleet, site):
    fleet, web = new_fleet(dns={"resolver": "tests.crawling.no_descriptors:getaddrinfo"}), site({"/": page("/a")})
    results = fleet.run([web.url()], depth=1)
    assert {url: (result.reason, result.attempts) for url, result in results.items()} == {
        web.url(): (None, 1),
        web.url("/a"): (None, 1),
    }
    assert "too many open files. No host" in fleet.log.read_text()

    web = site()
    (result,) = fleet.run([web.url()], fingerprint="tests.crawling.no_descriptors:fingerprint").values()
    assert (result.outcome, result.reason, result.attempts) == ("fetched", None, 1)
    assert web.paths() == ["/", "/"]  # the first answer met the shortage


def test_a_proxys_407_is_not_the_sites_answer(fleet, proxy):
    crawl = fleet.crawl()
    crawl.enqueue(["http://shop.test/open", "http://shop.test/private"])
    eventually(lambda: "407" in str(crawl.why("http://shop.test/open")))
    assert crawl.status().done == 0
    assert_no_blame(fleet)

    proxy.routes = {"http://shop.test/robots.txt": Reply(body="User-agent: *\nDisallow: /private")}
    assert {url: (result.outcome, result.attempts) for url, result in finish(crawl).items()} == {
        "http://shop.test/open": ("fetched", 1),
        "http://shop.test/private": ("disallowed", 0),
    }


def test_a_hook_that_raises_is_no_evidence_about_the_host(fleet, site):
    assert_a_hook_that_raises_is_no_evidence(fleet, site(address="127.0.0.1", name="unsigned.test"))


def test_hosts_with_dead_name_servers_cost_the_healthy_ones_nothing(fleet, web):
    crawl = fleet.crawl()
    crawl.enqueue(web.urls("lame", 150) + web.urls("well", 150))
    eventually(lambda: crawl.status().outcomes.get("fetched") == 150, timeout=90)
    assert {result.attempts for result in crawl.results(outcome="fetched")} == {1}
    assert not [mark for mark in fleet.crawler.dead() if "well-" in mark.url]


def test_hosts_that_have_been_answering_keep_room_beside_silent_ones(new_fleet, web):
    fleet = new_fleet(dns=crowd.RESOLVER, stage={"fetch": {"concurrency": 20}}, http={"timeout": "2m"}, partitions=1)
    fleet.run(web.urls("good", 5))
    fleet.crawl().enqueue(web.urls("silent", 300))
    eventually(lambda: sum(host.startswith("silent") for host, _ in list(web.hits)) >= 16)
    assert len(fleet.run(web.urls("good", 5, pages=3))) == 15
    assert sum(host.startswith("silent") for host, _ in list(web.hits)) == 16


def test_a_lost_lease_is_logged_and_counted(new_fleet, site):
    fleet, web = new_fleet(workers=2, turn={"lease": "1s"}, politeness={"delay": "300ms"}), site()
    crawl, workers = fleet.crawl(), fleet.worker_pids()
    crawl.enqueue(web.urls(30))
    for frozen in workers:  # one of the two has the host
        eventually(lambda: fleet.crawler.hosts()[0].is_active)
        os.kill(frozen, signal.SIGSTOP)
        try:
            seen = len(web.hits())
            eventually(lambda seen=seen: len(web.hits()) > seen + 6)
        finally:
            os.kill(frozen, signal.SIGCONT)
    eventually(lambda: fleet.state.fleet.measure().totals["leases_lost"])
    assert f"the lease on {web.host} was lost" in fleet.log.read_text()


@pytest.fixture(scope="module")
def laborious_fleet(tmp_path_factory):
    """It reads no robots.txt, so a page is a host's first request."""
    hosts = {"unsigned.test": UNSIGNED, "good-*": {"http": {"classify": "tests.crawling.hooks:laborious"}}}
    settings = {"hosts": hosts, "turn": {"lease": "3s"}, "dns": crowd.RESOLVER, "robots": {"obey": False}}
    with fleet_of(tmp_path_factory.mktemp("fleet"), **settings) as fleet:
        yield fleet


def test_a_hook_that_raises_on_a_page_is_no_evidence_either(laborious_fleet, site):
    assert_a_hook_that_raises_is_no_evidence(laborious_fleet, site(address="127.0.0.1", name="unsigned.test"))


def test_many_pages_that_each_need_a_little_cpu_cost_no_lease(laborious_fleet, site):
    fleet, together = laborious_fleet, threading.Barrier(150, timeout=60)

    def when_all_have_come(hit):
        if len(web.hits()) <= 150:
            together.wait()
        return Reply()

    web = site({"*": when_all_have_come}, address="127.0.0.1")
    results = fleet.run(f"http://good-{number}.test:{web.port}/" for number in range(150))
    assert (len(results), len(web.hits()), fleet.state.fleet.measure().totals["leases_lost"]) == (150, 150, 0)
