"""One decision for each response drives block, retry, marks and outcome."""

import pytest

from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import Reply, gaps, page

STEPPED, SLOW = "127.0.201.1", "127.0.202.*"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    settings = {
        "http": {"classify": "tests.crawling.hooks:by_text"},
        "robots": {"defer_delay": "5m"},
        "hosts": {
            STEPPED: {"backoff": {"wait": "tests.crawling.hooks:slow_steps", "jitter": 0}},
            SLOW: {"backoff": {"base": "1m"}},
        },
    }
    with fleet_of(tmp_path_factory.mktemp("fleet"), **settings) as fleet:
        yield fleet


def test_a_200_that_says_slow_down_blocks_the_host_and_is_sent_again(fleet, site):
    web = site({"/": [Reply(body="slow down"), Reply(body="slow down"), Reply()]})
    result = fleet.run([web.url()])[web.url()]
    assert (result.outcome, result.attempts) == ("fetched", 3)
    assert [(one.level, "http.classify" in one.cause) for one in fleet.crawler.incidents(web.host)] == [
        (2, True),
        (1, True),
    ]
    assert all(gap >= block for gap, block in zip(gaps(web.hits()), (0.3, 0.6), strict=True))


def test_throttles_that_the_classifier_finds_together_fold_into_one_incident(new_fleet, site):
    settings = {"http": {"classify": "tests.crawling.hooks:by_text"}, "backoff": {"base": "1h"}}
    fleet, web = new_fleet(politeness={"connections": 3}, **settings), site()

    def when_all_have_come(hit):
        eventually(lambda: len(web.hits()) == 3)
        return Reply(body="slow down")

    web.routes["*"] = when_all_have_come
    fleet.crawl().enqueue(web.urls(3))
    eventually(lambda: [(one.level, one.folded) for one in fleet.crawler.incidents()] == [(1, 2)])


@pytest.mark.parametrize(
    ("reply", "outcome", "reason", "requests"),
    [
        (Reply(body="no such product"), "dead", "soft 404", 1),
        (Reply(body="are you human?"), "denied", "captcha", 1),
        (Reply(body="try again"), "gave_up", "the shop is restocking", 4),
        (Reply(404, "really a page"), "fetched", None, 1),
        (Reply(body="crash"), "gave_up", "RuntimeError: a bug in the classifier", 4),
        (Reply(410, "crash"), "dead", "HTTP 410", 1),
        (Reply(body="nonsense"), "gave_up", "TypeError: http.classify must return a Decision or None, not str", 4),
        (Reply(403), "http_error", "HTTP 403", 1),
        (Reply(408), "http_error", "HTTP 408", 4),
        (Reply(headers={"cf-ray": "1"}), "fetched", None, 1),
        (Reply(403, headers={"cf-mitigated": "challenge"}), "denied", "cf-mitigated: challenge", 1),
        (Reply(202, b"", {"x-amzn-waf-action": "challenge"}), "denied", "x-amzn-waf-action: challenge", 1),
        (Reply(999), "denied", "HTTP 999", 1),
    ],
)
def test_how_a_url_ends(fleet, site, reply, outcome, reason, requests):
    web = site({"/": reply})
    result = fleet.run([web.url()])[web.url()]
    assert (result.outcome, len(web.hits())) == (outcome, requests)
    assert result.reason == reason or reason in result.reason
    assert [mark.url for mark in fleet.crawler.dead(web.host)] == [web.url()] * (outcome == "dead")
    assert not fleet.crawler.incidents(web.host)


def test_a_classifiers_exception_is_logged_with_its_traceback(fleet, site):
    fleet.run([site({"/": Reply(body="crash")}).url()])
    assert ", in by_text\n" in fleet.log.read_text()


@pytest.mark.parametrize(
    "throttle",
    [
        Reply(403, headers={"Retry-After": 1}),
        Reply(403, headers={"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1}),
        Reply(430, headers={"Retry-After": 1}),
        Reply(429, "crash", {"Retry-After": 1}),
    ],
)
def test_other_throttles_block_and_lose_nothing(fleet, site, throttle):
    web = site({"*": [throttle, Reply()]})
    assert {result.outcome for result in fleet.run(web.urls(3)).values()} == {"fetched"}
    assert gaps(web.hits())[0] >= 1


def test_a_408_for_robots_txt_allows_nothing_yet(fleet, site):
    web = site({"/robots.txt": Reply(408)})
    fleet.crawl().enqueue([web.url()])
    eventually(
        lambda: [host.pause_reason for host in fleet.crawler.hosts(web.host, paused=True) if host.host == web.host]
    )
    assert not web.hits()


def test_walls_in_a_row_block_the_host(fleet, site):
    wall = Reply(403, headers={"cf-mitigated": "challenge"})
    web, crawl = site({"*": wall, "/robots.txt": wall}, address="127.0.202.1"), fleet.crawl()
    crawl.enqueue(web.urls(20))
    eventually(lambda: crawl.status().outcomes == {"denied": 5})
    (incident,) = fleet.crawler.incidents(web.host)
    assert (incident.level, "a wall against robots" in incident.cause, len(web.hits())) == (1, True, 5)


def test_a_wait_strategy_replaces_the_curve_with_the_level_as_its_attempt(fleet, site):
    web = site({"/": Reply(429)}, address=STEPPED)
    fleet.crawl().enqueue([web.url()])
    (incident,) = eventually(lambda: fleet.crawler.incidents(web.host))
    assert (incident.end - incident.start).total_seconds() == pytest.approx(100, abs=0.01)


def test_a_link_check_reports_hosts_that_are_down_and_does_not_wait_for_them(fleet, site):
    refusing, failing = (
        site(address="127.0.202.2"),
        site({"*": Reply(503), "/robots.txt": Reply(503)}, address="127.0.202.3"),
    )
    only_pages_fail = site({"*": Reply(503)}, address="127.0.202.4")
    refusing.close()
    links = [url for outside in (refusing, failing, only_pages_fail) for url in outside.urls(3)]
    crawl = fleet.crawl(check_links=True)
    crawl.enqueue([site({"/": page(*links)}).url()])
    results = finish(crawl)
    assert [results[url].reason.startswith("unreachable: ") for url in links] == [True] * 9
    assert len(only_pages_fail.hits()) == 1
