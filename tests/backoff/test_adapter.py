"""The requests adapter, against real servers and a real Redis."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from types import SimpleNamespace

import pytest
import requests

from hostwise import Crawler
from hostwise_backoff import HostBlocked, HostNotDue, PoliteAdapter, SharedHosts
from tests.backoff.examples import run_examples
from tests.support.processes import eventually
from tests.support.web import Reply, redirect


def polite_session(redis_url, **options):
    session = requests.Session()
    session.mount("http://", PoliteAdapter(SharedHosts(redis_url, **options)))
    return session


def keeps_delay(hits, delay, since):
    """Whether any n gaps in a row took n delays, from `since` or from any request.

    A client may start 100 ms late, and a busy machine can hold one request back until the next ones overtake it.
    """
    times = list(enumerate(sorted(hit.at for hit in hits)))
    is_never_early = all(at - since >= number * delay - 0.005 for number, at in times)
    return is_never_early and all(
        end - start >= (j - i - 1) * delay - 0.1 for (i, start), (j, end) in combinations(times, 2)
    )


@pytest.mark.parametrize(
    ("times", "is_kept"),
    [
        ([0, 1, 2, 3], True),
        ([0, 1.9, 2, 3], True),
        ([0, 0.5, 2, 3], False),
        ([0, 9, 9, 9], False),
        ([9, 9.7, 10.4, 11.1, 11.8], False),
    ],
)
def test_a_pause_earns_no_burst_in_the_measure_of_delay(times, is_kept):
    assert keeps_delay([SimpleNamespace(at=at) for at in times], 1, since=0) is is_kept


@pytest.fixture
def crawler(redis):
    with Crawler(redis.url) as crawler:
        yield crawler


def test_the_example_paces_every_hop_of_a_redirect(redis, site, monkeypatch):
    web, session = site({"/a": redirect("/b"), "/b": redirect("/c")}), run_examples(redis.url, monkeypatch)["session"]
    since = time.time()
    assert session.get(web.url("/a")).text == "ok"
    assert web.paths() == ["/a", "/b", "/c"]
    assert keeps_delay(web.hits(), 0.5, since)


def test_separate_clients_keep_one_delay(redis, site):
    web, since = site(), time.time()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda url: polite_session(redis.url, delay=0.1).get(url), web.urls(8)))
    assert len(web.hits()) == 8
    assert keeps_delay(web.hits(), 0.1, since)


def test_clients_that_oversleep_together_do_not_send_together(redis, site, monkeypatch):
    web, since, hosts = site(), time.time(), SharedHosts(redis.url, delay=0.3)
    all_booked, overslept = threading.Barrier(4), set()

    def sleep_as_a_paused_process_does(seconds):
        if threading.get_ident() not in overslept:
            overslept.add(threading.get_ident())
            all_booked.wait(60)
            seconds = hosts.due_in(web.host) + 0.1
        time.sleep(seconds)

    clock = SimpleNamespace(sleep=sleep_as_a_paused_process_does, monotonic=time.monotonic)
    monkeypatch.setattr("hostwise_backoff._client_pacing.time", clock)
    SharedHosts(redis.url, delay=1.5).wait(web.url())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda url: polite_session(redis.url, delay=0.3).get(url), web.urls(4)))
    assert len(web.hits()) == 4
    assert keeps_delay(web.hits(), 0.3, since)


def test_a_throttle_response_is_returned_and_blocks_the_next_request(redis, site, crawler):
    web = site({"/": Reply(429, headers={"Retry-After": "3600"})})
    assert polite_session(redis.url).get(web.url()).status_code == 429
    with pytest.raises(HostBlocked, match="HTTP 429 with Retry-After") as refusal:
        polite_session(redis.url).get(web.url("/other"))
    assert refusal.value.until == pytest.approx(crawler.incidents(web.host)[0].end.timestamp())
    assert web.paths() == ["/"]


def test_retry_after_on_another_status_is_ignored(redis, site, crawler):
    web, session = site({"*": Reply(404, headers={"Retry-After": "3600"})}), polite_session(redis.url, delay=0)
    assert [session.get(url).status_code for url in web.urls(2)] == [404, 404]
    assert crawler.incidents() == []


def test_a_redirect_does_not_reach_a_blocked_host(redis, site, crawler):
    target = site()
    crawler.block(target.host, "1h")
    with pytest.raises(HostBlocked, match=target.host):
        polite_session(redis.url).get(site({"/": redirect(target.url())}).url())
    assert not target.log


def test_a_block_that_comes_during_the_wait_is_obeyed(redis, site, crawler):
    web, session = site(), polite_session(redis.url, delay=1.5)
    session.get(web.url())
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(session.get, web.url())
        eventually(lambda: SharedHosts(redis.url).due_in(web.host) > 1.6, step=0.01)
        crawler.block(web.host, "1h")
        assert isinstance(second.exception(), HostBlocked)
    assert len(web.hits()) == 1


def test_a_short_block_is_slept_through_and_a_success_ends_the_run_of_failures(redis, site, crawler):
    web, session = site({"/": [Reply(503), Reply()]}), polite_session(redis.url, delay=0, base=0.3, learn=False)
    assert [session.get(web.url()).status_code for _ in range(2)] == [503, 200]
    assert web.log[1].at - web.log[0].at >= 0.3
    assert crawler._deployment.state.gates.read(web.host).block.failing_since is None


def test_a_stated_limit_sets_everyones_pace_from_the_next_request(redis, site, crawler):
    web = site({"*": Reply(headers={"RateLimit-Policy": '"minute";q=2;w=60'})})
    polite_session(redis.url, delay=0).get(web.url())
    with pytest.raises(HostNotDue) as refusal:
        polite_session(redis.url, delay=0).get(web.url())
    assert 20 < refusal.value.wait < 32
    assert crawler.hosts(web.host)[0].pace == pytest.approx(30, rel=0.05)


def test_a_spent_quota_is_waited_out_once(redis, site):
    spent = Reply(headers={"RateLimit": '"hour";r=0;t=1'})
    web, hosts = site({"/": [spent, Reply()]}), SharedHosts(redis.url, delay=0)
    hosts.report(requests.get(web.url()))
    hosts.wait(web.url())
    assert time.time() - web.log[0].at >= 0.99
    assert hosts.due_in(web.url()) == 0
