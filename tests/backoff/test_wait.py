"""The tenacity strategy, against real servers and a real Redis."""

import pytest
import requests
from tenacity import RetryError, Retrying, retry_if_result, stop_after_attempt, wait_fixed

from hostwise import Crawler
from hostwise_backoff import SharedHosts, wait_for_host
from tests.backoff.examples import run_examples
from tests.backoff.test_adapter import polite_session
from tests.support.web import HANG_UP, Reply


def first_wait(hosts, attempt, **options):
    """What tenacity would sleep after the first failure."""
    waits = []
    strategy = wait_for_host(hosts, otherwise=wait_fixed(7))
    with pytest.raises(RetryError):
        Retrying(wait=strategy, stop=stop_after_attempt(2), sleep=waits.append, **options)(attempt)
    return waits[0]


def test_the_example_waits_out_retry_after_and_shares_the_incident(redis, site, monkeypatch):
    web = site({"/": [Reply(429, headers={"Retry-After": "1"}), Reply(body="at last")]})
    assert run_examples(redis.url, monkeypatch)["fetch"](web.url()) == "at last"
    assert web.log[1].at - web.log[0].at >= 1
    with Crawler(redis.url) as crawler:
        assert [incident.cause for incident in crawler.incidents(web.host)] == ["HTTP 429 with Retry-After"]


def test_a_returned_response_is_reported_too(redis, site):
    web, hosts = site({"/": Reply(503)}), SharedHosts(redis.url, base=600, jitter=0)
    assert 500 < first_wait(hosts, lambda: requests.get(web.url()), retry=retry_if_result(lambda r: not r.ok)) <= 600


@pytest.mark.parametrize("reply", [HANG_UP, Reply(500)])
def test_another_failure_waits_for_the_longer_of_its_own_wait_and_the_block(redis, site, reply):
    web, hosts = site({"/": reply}), SharedHosts(redis.url, learn=False)

    def attempt():
        requests.get(web.url()).raise_for_status()

    assert first_wait(hosts, attempt) == 7
    with Crawler(redis.url) as crawler:
        crawler.block(web.host, 600)
    assert 500 < first_wait(hosts, attempt) <= 600


def test_a_failure_that_names_no_host_waits_as_otherwise_says(redis):
    assert first_wait(SharedHosts(redis.url), lambda: 1 / 0) == 7


def test_with_the_adapter_a_signal_counts_once_and_a_refusal_gives_the_wait(redis, site):
    web, session, hosts = site({"/": Reply(429)}), polite_session(redis.url), SharedHosts(redis.url)
    for _ in range(2):
        assert 30 < first_wait(hosts, lambda: session.get(web.url()).raise_for_status()) <= 66
    with Crawler(redis.url) as crawler:
        assert [incident.folded for incident in crawler.incidents(web.host)] == [0]
    assert len(web.log) == 1
