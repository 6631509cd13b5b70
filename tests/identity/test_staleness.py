"""For how long, and for whom, a stored answer stands in for a new one."""

import math
import time

import pytest

from hostwise import Request
from hostwise._core.frontier.marking import dead_mark
from hostwise._model.records import Entry, Verdict
from tests.support.dns import RESOLVER, set_zone
from tests.support.processes import eventually
from tests.support.web import Reply, page, redirect

HOUR, DAY = 3600, 86400


def outcome_of(crawl, request, **options):
    return crawl.submit(request, **options).get(60).outcome


def holds(times):
    mark = None
    for at in times:
        mark = dead_mark(Entry("http://a.test/"), Verdict("dead"), at(mark) if callable(at) else at, mark, HOUR)
        yield mark.holds_for


def test_a_mark_grows_fourfold_with_each_confirmation_up_to_90_days():
    as_it_ends = [1.0, *[lambda mark: mark.at + mark.holds_for] * 7]
    assert list(holds(as_it_ends)) == [HOUR * 4**n for n in range(6)] + [90 * DAY] * 2


def test_many_confirmations_within_one_outage_do_not_bury_a_url_for_long():
    assert max(holds(range(1, 600, 5))) < 5 * HOUR


def test_a_404_or_a_lost_name_is_asked_about_again_once_its_mark_has_run_out(new_fleet, site):
    fleet = new_fleet(workers=0, dead={"recheck_after": 1}, dns=RESOLVER)
    web, named = site({"/": [Reply(404), Reply()]}), site(name="back.test")
    set_zone(fleet.folder, {"witness.test": web.address, "*.witness.test": web.address})
    fleet.start_worker()
    fleet.run([f"http://witness.test:{web.port}/other"])
    urls = [web.url(), named.url()]
    assert [result.outcome for result in fleet.run(urls).values()] == ["dead"] * 2
    marks = list(fleet.crawler.dead())
    assert [round((mark.until - mark.since).total_seconds()) for mark in marks] == [1, 1]

    set_zone(fleet.folder, {"back.test": named.address})
    eventually(lambda: time.time() > max(mark.until for mark in marks).timestamp())
    for_peers = fleet.crawl().runs.take_in([Entry(url) for url in urls], "peer")
    assert sorted(for_peers.error_urls) == sorted(urls)
    assert [result.outcome for result in fleet.run(urls).values()] == ["fetched"] * 2
    assert list(fleet.crawler.dead()) == []


def test_only_a_request_that_anyone_could_have_sent_leaves_or_obeys_a_dead_mark(fleet, site):
    def private(hit):
        return Reply(200 if "ann" in (hit.headers["Authorization"], (hit.headers["Cookie"] or "")[2:]) else 404)

    web = site({"/login": Reply(headers={"Set-Cookie": "s=ann"}), "/open": Reply(), "*": private})
    assert outcome_of(fleet.crawl(), web.url()) == "dead"
    authorized, logged_in = fleet.crawl(), fleet.crawl()
    authorized.authorize(web.origin, headers={"Authorization": "ann"})
    assert outcome_of(authorized, web.url()) == "fetched"
    assert outcome_of(fleet.crawl(), Request(web.url(), headers={"Authorization": "ann"})) == "fetched"
    assert fleet.crawl().enqueue([web.url()]).error_urls == [web.url()]
    outcome_of(logged_in, web.url("/login"))
    assert outcome_of(logged_in, web.url()) == "fetched"

    authorized.authorize(web.origin, headers={"Authorization": "expired"})
    assert outcome_of(authorized, web.url("/other")) == "dead"
    assert outcome_of(fleet.crawl(), Request(web.url("/keyed"), key="today")) == "dead"
    assert outcome_of(fleet.crawl(), Request(web.url("/open"), key="today")) == "fetched"
    assert list(fleet.crawler.dead(web.host)) == []


def test_a_crawls_own_failures_quarantine_a_url_for_it_alone_and_an_operator_does_so_for_all(fleet, site):
    web = site({"*": lambda hit: Reply(500 if hit.headers["Authorization"] else 200)})
    signed = fleet.crawl()
    signed.authorize(web.origin, headers={"Authorization": "ann"})
    eventually(lambda: outcome_of(signed, web.url()) == "quarantined")
    sent = len(web.hits())
    assert (outcome_of(signed, web.url()), len(web.hits())) == ("quarantined", sent)
    assert outcome_of(fleet.crawl(), web.url()) == "fetched"
    assert fleet.crawler.release([web.url()]) == 1

    fleet.crawler.quarantine([web.url("/forbidden")])
    assert outcome_of(signed, web.url("/forbidden")) == "quarantined"


@pytest.mark.parametrize("path", ["/", "/moved"])
@pytest.mark.parametrize("max_age", [{}, {"max_age": math.inf}])
def test_submit_reuses_a_page_and_never_a_failure(fleet, site, path, max_age):
    web, crawl = site({"/": [Reply(403), Reply()], "/moved": redirect("/")}), fleet.crawl()
    assert [outcome_of(crawl, web.url(path), **max_age) for _ in range(3)] == ["http_error", "fetched", "fetched"]
    assert len(web.hits("/")) == 2


def test_a_page_is_reused_for_an_hour(fleet, site, monkeypatch):
    web, crawl = site(), fleet.crawl()
    outcome_of(crawl, web.url())
    now = fleet.state.now
    for later, options, requests in ((3500, {}, 1), (3700, {"max_age": math.inf}, 1), (3700, {}, 2)):
        monkeypatch.setattr(fleet.state, "now", lambda later=later: now() + later)
        outcome_of(crawl, web.url(), **options)
        assert len(web.hits()) == requests


def test_a_refusal_for_a_private_address_is_not_reused(new_fleet, site):
    fleet, url = new_fleet(workers=0), site().url()
    strict, crawl = fleet.start_worker("--set", "allow_private=false"), fleet.crawl()
    assert outcome_of(crawl, url) == "refused"
    strict.terminate()
    strict.wait()
    fleet.start_worker()
    assert outcome_of(crawl, url) == "fetched"


@pytest.mark.filterwarnings("ignore:crawl .* is cancelled")
def test_only_resume_lifts_a_cancellation(fleet, site):
    web, crawl = site({"/": page("/a")}), fleet.crawl()
    outcome_of(crawl, web.url())
    crawl.pause()
    crawl.enqueue([web.url("/late")])
    crawl.cancel()
    with pytest.warns(UserWarning, match="is cancelled, so nothing is queued"):
        assert (crawl.retry(outcome="expired"), crawl.retry(urls=[web.url()]), crawl.refresh()) == (0, 0, 0)
    for options in ({"depth": 1}, {"time_limit": "1h"}, {"recheck": True}):
        fleet.crawler.crawl(crawl.name, **options).enqueue([web.url("/later")])
    assert "resume it first" in fleet.cli("retry", "--name", crawl.name, "--outcome", "expired").stderr
    assert (crawl.status().is_cancelled, crawl.status().waiting, web.paths()) == (True, 0, ["/"])

    crawl.resume()
    assert crawl.wait(60).outcomes == {"fetched": 4}
