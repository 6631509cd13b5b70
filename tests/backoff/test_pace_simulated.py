from statistics import mean

import pytest

from tests.backoff.simulation import (
    ALL_LIMITERS,
    DAY,
    DEFAULT,
    LIMITERS,
    NGINX_HOSTS,
    QUICK,
    Client,
    Host,
    crawl,
    crawl_for,
    crawl_short,
    crawl_small_web,
)


@pytest.mark.parametrize("client", [Client(), Client(latency=(0.001, 0.003)), Client(turn=0)])
def test_a_web_of_token_buckets_is_crawled_near_its_limits_with_few_429s(client):
    for seed in range(5):
        web = crawl_small_web(seed, client)
        assert web.refused_per_100 <= 1.5
        assert 1 <= web.slowdown <= 1.2
        assert max(web.refusals.values()) <= 2


@pytest.mark.parametrize("host", NGINX_HOSTS)
@pytest.mark.parametrize("speedup", [1, 10])
def test_a_short_crawl_settles_near_nginxs_limit(host, speedup):
    outcomes = [crawl_short(host, speedup, seed) for seed in range(10)]
    assert mean(outcome.slowdown for outcome in outcomes) <= 1.6
    for outcome in outcomes:
        assert outcome.refusals.total() <= 2
        assert outcome.settled_gap * host.rate * speedup == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("kind", ALL_LIMITERS)
@pytest.mark.parametrize(("per_minute", "burst"), [(20, 1), (20, 10), (30, 30)])
def test_a_short_crawl_draws_few_refusals_from_any_kind_of_limiter(kind, per_minute, burst):
    outcomes = [crawl_short(Host(kind, per_minute / 60, burst), seed=seed) for seed in range(5)]
    assert max(outcome.refused_per_100 for outcome in outcomes) <= 2
    assert mean(outcome.slowdown for outcome in outcomes) < 2.1


def test_a_search_waits_for_a_level_that_is_about_to_be_forgiven():
    client = Client(latency=(0.001, 0.003))
    assert max(crawl(Host("token bucket", 4, 5), client, 120, seed).top_level() for seed in range(20)) == 2


@pytest.mark.parametrize("kind", LIMITERS)
@pytest.mark.parametrize(("rate", "burst"), [(1 / 60, 1), (1, 60), (5, 5), (100, 100)])
@pytest.mark.parametrize("says", ["nothing", "Retry-After"])
def test_a_limit_is_learned_whatever_its_kind_and_rate(kind, rate, burst, says):
    outcome = crawl_for(Host(kind, rate, burst, says), QUICK, 100)
    assert outcome.slowdown < 1.5
    assert outcome.refused_per_100 < 3


@pytest.mark.parametrize("kind", LIMITERS)
@pytest.mark.parametrize(("rate", "burst"), [(1 / 60, 1), (1, 60), (5, 5)])
@pytest.mark.parametrize("says", ["RateLimit-Policy", "X-RateLimit"])
def test_a_stated_limit_draws_no_429(kind, rate, burst, says):
    outcome = crawl(Host(kind, rate, burst, says), Client(), 600)
    assert not outcome.refusals
    assert outcome.slowdown < 1.3


@pytest.mark.parametrize("kind", LIMITERS)
@pytest.mark.parametrize(("first", "then"), [(2, 10), (10, 2)])
def test_the_pace_follows_a_limit_that_changes(kind, first, then):
    outcome = crawl(Host(kind, first, 10, changes=((100, then),)), Client(), 3000)
    assert outcome.slowdown < 1.6
    assert outcome.refused_per_100 < 2


@pytest.mark.parametrize("kind", LIMITERS)
@pytest.mark.parametrize(("rate", "burst"), [(1 / 60, 1), (0.25, 15)])
@pytest.mark.parametrize("status", [429, 503])
def test_probing_does_not_ratchet_the_level_over_a_day(kind, rate, burst, status):
    day = crawl_for(Host(kind, rate, burst, status=status), DEFAULT, DAY)
    assert day.top_level() <= 4
    assert 1 <= day.top_level(after=2 * 3600) <= 2
    assert day.slowdown < 1.2


@pytest.mark.parametrize("flaky", [0.01, 0.1])
def test_a_host_that_fails_at_any_pace_is_not_slowed_without_end(flaky):
    host = Host("token bucket", 1000, 1000, "Retry-After", status=503, flaky=flaky)
    assert crawl(host, Client(floor=1), 5000).slowdown < 3
