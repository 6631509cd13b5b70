"""Dead URLs, DNS failures and quarantine."""

import pytest

from hostwise._core.turn.dns_health import OUTAGE_REASON
from hostwise._model.records import Entry
from tests.support.dns import RESOLVER, SERVFAIL, lookups, set_zone
from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import Reply, page, redirect

ADDRESS = "127.0.206.1"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with fleet_of(folder, dns=RESOLVER, quarantine={"patterns": ["/logout"]}, http={"deadline": "1s"}) as fleet:
        set_zone(folder, {"good.test": ADDRESS, "*.good.test": ADDRESS, "servfail.test": SERVFAIL})
        yield fleet


def test_a_dead_url_is_rejected_from_callers_links_and_redirects(fleet, site):
    web = site({"/gone": Reply(404), "/links": page("/gone"), "/moves": redirect("/gone")})
    gone = web.url("/gone")
    fleet.run([gone])
    receipt = fleet.crawl().enqueue([gone])
    assert (receipt.accepted, receipt.error_urls) == (0, [gone])
    assert "dead" in receipt.rejected[0].reason
    for path in ("/links", "/moves"):
        assert fleet.run([web.url(path)], depth=1)[gone].outcome == "dead"
    assert len(web.hits("/gone")) == 1
    assert [(mark.url, mark.status) for mark in fleet.crawler.dead(web.host)] == [(gone, 404)]


def test_a_url_that_dies_or_is_quarantined_while_it_waits_is_not_fetched(fleet, site):
    web, waiting = site({"/0": Reply(410)}), fleet.crawl()
    waiting.pause()
    waiting.enqueue(web.urls(2))
    fleet.run([web.url("/0")])
    fleet.crawler.quarantine([web.url("/1")])
    waiting.resume()
    assert [finish(waiting)[url].outcome for url in web.urls(2)] == ["dead", "quarantined"]
    assert web.paths() == ["/0"]


def test_recheck_probes_a_dead_url_and_a_success_clears_the_mark(fleet, site):
    web, crawl = site({"/": [Reply(404), Reply()]}), fleet.crawl()
    crawl.enqueue([web.url()])
    finish(crawl)
    assert finish(fleet.crawler.crawl(crawl.name, recheck=True))[web.url()].outcome == "fetched"
    assert not list(fleet.crawler.dead(web.host))


def test_a_forgotten_dead_url_is_accepted_again(fleet, site):
    web = site({"/": [Reply(404), Reply()]})
    fleet.run([web.url()])
    crawl = fleet.crawl()
    assert crawl.enqueue([web.url()]).rejected
    assert fleet.crawler.forget_dead([web.url(), web.url("/never-dead")]) == 1
    assert crawl.enqueue([web.url()]).accepted == 1
    assert finish(crawl)[web.url()].outcome == "fetched"


def test_a_page_that_always_answers_500_is_quarantined_in_its_third_crawl(fleet, site):
    web = site({"/": Reply(500)})
    outcomes = [fleet.run([web.url()])[web.url()].outcome for _ in range(4)]
    assert outcomes == ["http_error", "http_error", "quarantined", "quarantined"]
    assert len(web.hits()) == 10
    assert fleet.state.marks.read([Entry(web.url())])[0].exhausted_until
    (mark,) = fleet.crawler.quarantined(web.host)
    assert round((mark.until - mark.since).total_seconds() / 86400) == 14

    assert fleet.crawler.release([web.url()]) == 1
    assert fleet.run([web.url()])[web.url()].outcome == "http_error"


def test_deadlines_count_towards_quarantine_and_throttle_signals_do_not(fleet, site):
    web = site({"/slow": [Reply(delay=3), Reply()], "/busy": [Reply(503), Reply()]})
    fleet.run(urls := [web.url("/slow"), web.url("/busy")])
    assert [marks.recent_failures for marks in fleet.state.marks.read([*map(Entry, urls)])] == [1, 0]


def test_the_static_list_is_checked_at_admission(fleet, site):
    web, crawl = site({"/": page("/logout")}), fleet.crawl(depth=1)
    assert "quarantine.patterns" in crawl.enqueue([web.url(), web.url("/logout?now")]).rejected[0].reason
    assert finish(crawl)[web.url("/logout")].outcome == "quarantined"
    assert web.paths() == ["/"]


def test_an_unknown_host_is_dead_after_one_confirming_lookup(fleet, site):
    good = site(address=ADDRESS, name="good.test")
    urls = [f"http://unknown.test/{n}" for n in range(30)] + ["https://unknown.test/"]
    results = fleet.run([*urls, good.url()])
    assert {(results[url].outcome, results[url].status) for url in urls} == {("dead", -1)}
    assert lookups(fleet.folder).count("unknown.test") == 2
    assert len(list(fleet.crawler.dead("unknown.test"))) == 31


def test_servfail_is_retried_and_becomes_dead_when_it_persists(fleet, site):
    fleet.run([site(address=ADDRESS, name="good.test").url()])
    results = fleet.run(f"http://servfail.test/{n}" for n in range(10))
    assert {(result.outcome, result.status) for result in results.values()} == {("dead", -1)}
    assert lookups(fleet.folder).count("servfail.test") == 4 + 1


def test_without_evidence_nothing_is_marked_and_an_outage_pauses(new_fleet, site):
    fleet = new_fleet(dns=RESOLVER)
    set_zone(fleet.folder, {})
    assert fleet.run(["http://alone.test/"])["http://alone.test/"].outcome == "gave_up"

    set_zone(fleet.folder, {"*": ADDRESS})
    fleet.run([site(address=ADDRESS, name="worked.test").url()])
    hosts = [site(address=ADDRESS, name=f"{name}.test") for name in ("nxdomain", "servfail", "uncached")]
    crawl = fleet.crawl()
    set_zone(fleet.folder, {"servfail.test": SERVFAIL})
    crawl.enqueue(web.url() for web in hosts[:2])
    eventually(lambda: [host.pause_reason for host in fleet.crawler.hosts(paused=True)] == [OUTAGE_REASON] * 2)
    assert OUTAGE_REASON in str(crawl.why(hosts[0].url()))

    # The resolver has lost its uplink, and answers only from its cache.
    set_zone(fleet.folder, {"worked.test": ADDRESS, "*": SERVFAIL})
    crawl.enqueue([hosts[2].url()])
    eventually(lambda: [host.pause_reason for host in fleet.crawler.hosts("uncached")] == [OUTAGE_REASON])

    set_zone(fleet.folder, {"*": ADDRESS})
    assert [result.outcome for result in finish(crawl).values()] == ["fetched"] * 3
    assert not list(fleet.crawler.dead())
