"""robots.txt as a fleet fetches it, and what a time limit stops."""

import threading

import pytest

from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import HANG_UP, Reply, gaps, page, redirect

RULES = Reply(body="User-agent: *\nDisallow: /0")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with fleet_of(tmp_path_factory.mktemp("fleet"), workers=2) as fleet:
        yield fleet


def outcomes(results):
    return [result.outcome for _, result in sorted(results.items())]


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_4xx_allows_everything(fleet, site, status):
    web = site({"/robots.txt": Reply(status, "User-agent: *\nDisallow: /")})
    assert outcomes(fleet.run(web.urls(2))) == ["fetched", "fetched"]


@pytest.mark.parametrize(("hops", "first"), [(5, "disallowed"), (6, "fetched")])
def test_five_redirects_are_followed(fleet, site, hops, first):
    routes = {f"/hop{n}": redirect(f"/hop{n + 1}") for n in range(1, hops)}
    web = site({"/robots.txt": redirect("/hop1"), **routes, f"/hop{hops}": RULES})
    assert outcomes(fleet.run(web.urls(2))) == [first, "fetched"]


def test_rules_are_per_origin(fleet, site):
    strict = site({"/robots.txt": RULES})
    lenient = site(address=strict.address)
    results = fleet.run([strict.url("/0"), lenient.url("/0")])
    assert (results[strict.url("/0")].outcome, results[lenient.url("/0")].outcome) == ("disallowed", "fetched")


@pytest.mark.parametrize("failure", [Reply(500), Reply(503), Reply(429), HANG_UP], ids=["500", "503", "429", "network"])
def test_an_unreachable_robots_txt_gets_four_attempts_and_no_page_is_fetched(fleet, site, failure):
    web = site({"/robots.txt": failure})
    results = fleet.run(web.urls(300))
    assert {(result.outcome, result.attempts) for result in results.values()} == {("gave_up", 0)}
    assert "robots.txt" in results[web.url("/0")].reason
    assert [hit.path for hit in web.log] == ["/robots.txt"] * 4
    assert min(gaps(web.log)) >= 0.3


def test_a_suspended_origin_goes_on_when_robots_txt_is_back_and_obeys_retry_after(fleet, site):
    web = site({"/robots.txt": [Reply(500, headers={"Retry-After": "1"}), RULES]})
    assert outcomes(fleet.run(web.urls(2))) == ["disallowed", "fetched"]
    assert gaps(web.log)[0] >= 1


def test_a_new_crawl_tries_an_origin_that_was_given_up(fleet, site):
    web = site({"/robots.txt": [Reply(500)] * 4 + [Reply(404)]})
    assert outcomes(fleet.run([web.url()])) == ["gave_up"]
    assert outcomes(fleet.run([web.url()])) == ["fetched"]


def test_too_long_a_crawl_delay_disallows_with_that_reason(fleet, site):
    web = site({"/robots.txt": Reply(body="User-agent: *\nCrawl-delay: 3600")})
    results = fleet.run(web.urls(3))
    assert {(result.outcome, "Crawl-delay" in result.reason) for result in results.values()} == {("disallowed", True)}


def test_a_huge_robots_txt_is_obeyed_up_to_the_limit(fleet, site):
    rules = "".join(f"Disallow: /*section{n}/*.html$\n" for n in range(16_000))
    web = site({"/robots.txt": Reply(body=f"User-agent: *\n{rules}Disallow: /0\n" + "# filler\n" * 200_000)})
    assert outcomes(fleet.run(web.urls(2))) == ["disallowed", "fetched"]


def test_without_defer_the_urls_end_at_once_and_the_cache_expires(new_fleet, site):
    fleet = new_fleet(robots={"defer": False, "cache": "200ms"})
    failing, changing = site({"/robots.txt": Reply(500)}), site({"/robots.txt": [RULES, Reply(404)]})
    assert outcomes(fleet.run(failing.urls(2))) == ["gave_up", "gave_up"]
    assert len(failing.log) == 1
    assert outcomes(fleet.run(changing.urls(1))) == ["disallowed"]
    eventually(lambda: outcomes(fleet.run(changing.urls(1))) == ["fetched"])


def test_an_origin_that_is_given_up_ends_all_its_urls_in_spite_of_its_block(new_fleet, site):
    web = site({"/robots.txt": Reply(503, headers={"Retry-After": "3600"})})
    assert outcomes(new_fleet(robots={"defer": False}).run(web.urls(300))) == ["gave_up"] * 300
    assert len(web.log) == 1


def test_a_cache_shorter_than_the_delay_still_lets_pages_through(new_fleet, site):
    web = site({"/robots.txt": Reply(body="User-agent: *\nCrawl-delay: 3.2")})
    assert outcomes(new_fleet(robots={"cache": "1s"}).run(web.urls(1))) == ["fetched"]
    assert len(web.log) == 2


def test_robots_txt_can_be_ignored_and_still_names_sitemaps(new_fleet, site):
    web = site({"/robots.txt": Reply(body="User-agent: *\nDisallow: /\nSitemap: /map.txt")})
    web.routes["/map.txt"] = Reply(body=web.url("/listed"))
    fleet = new_fleet(robots={"obey": False})
    fleet.run([web.url()])
    assert [hit.path for hit in web.log] == ["/"]
    assert fleet.run([web.url()], sitemaps=True)[web.url("/listed")].outcome == "fetched"


def test_after_the_time_limit_nothing_is_queued_even_by_a_late_answer(fleet, site):
    past_the_limit = threading.Event()

    def late(reply):
        return lambda hit: past_the_limit.wait(30) and reply

    linking = site({"/": late(page("/link"))})
    moving = site({"/": late(redirect("/target"))})
    failing = site({"/": [late(Reply(500)), Reply()]})
    deferring = site({"/robots.txt": [late(Reply(500)), Reply(404)]})
    blocked = site()
    fleet.crawler.block(blocked.host, "1d")
    slow = [linking, moving, failing, deferring]

    crawl = fleet.crawl(depth=1)
    crawl.enqueue(web.url() for web in [*slow, blocked])
    eventually(lambda: all(web.hits() for web in slow[:3]) and deferring.log)
    fleet.crawler.crawl(crawl.name, time_limit="10ms")
    eventually(lambda: crawl.result(blocked.url()))
    past_the_limit.set()

    results = {url: result.outcome for url, result in finish(crawl).items()}
    assert results.pop(linking.url()) == "fetched"
    assert results.pop(moving.url()) == "redirected"
    expired = [linking.url("/link"), moving.url("/target"), failing.url(), deferring.url(), blocked.url()]
    assert results == dict.fromkeys(expired, "expired")
    assert [len(web.log) for web in slow] == [2, 2, 2, 1]

    fleet.crawler.unblock(blocked.host)
    crawl.resume()
    assert {finish(crawl)[url].outcome for url in expired} == {"fetched"}
