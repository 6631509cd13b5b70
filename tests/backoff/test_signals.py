"""Which answers are throttles, and the curves that users bring."""

from contextlib import closing

import pytest
import requests
from tenacity import wait_chain, wait_fixed, wait_incrementing

from hostwise_backoff import HostBlocked, SharedHosts
from hostwise_backoff._curve import Curve, after_signal
from hostwise_backoff._signals import THROTTLE_STATUSES, Signal, throttle_signal
from tests.support.web import Reply

NOW = 1_800_000_000.0
SPENT = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(NOW) + 90)}


@pytest.mark.parametrize(
    ("status", "headers", "expected"),
    [
        (429, {}, Signal("HTTP 429", None, True)),
        (430, {}, Signal("HTTP 430", None, True)),
        (503, {"retry-after": "7"}, Signal("HTTP 503 with Retry-After", 7, False)),
        (503, SPENT, Signal("HTTP 503 with a spent quota", 90, True)),
        (403, {"retry-after": "60"}, Signal("HTTP 403 with Retry-After", 60, True)),
        (403, SPENT, Signal("HTTP 403 with a spent quota", 90, True)),
        (403, SPENT | {"retry-after": "5"}, Signal("HTTP 403 with Retry-After", 5, True)),
        (403, {"ratelimit": '"default";a=0;w=30'}, Signal("HTTP 403 with a spent quota", 30, True)),
        (403, {"ratelimit": '"s";r=0;t=0, "d";r=9;t=500'}, Signal("HTTP 403 with a spent quota", 1, True)),
        (418, {"retry-after": "120"}, Signal("HTTP 418 with Retry-After", 120, True)),
        (403, {}, None),
        (403, {"retry-after": "soon"}, None),
        (403, {"x-ratelimit-remaining": "0"}, None),
        (403, SPENT | {"x-ratelimit-remaining": "1"}, None),
        (200, SPENT, None),
        (404, SPENT, None),
        (301, {"retry-after": "5"}, None),
    ],
)
def test_what_is_a_throttle(status, headers, expected):
    assert throttle_signal(status, headers, status_codes=THROTTLE_STATUSES, now=NOW) == expected


def test_a_user_who_ignores_429_ignores_its_stand_ins():
    assert throttle_signal(403, SPENT, status_codes=[503], now=NOW) is None
    assert throttle_signal(403, {}, status_codes=[403], now=NOW).cause == "HTTP 403"


def block_lengths(curve, count):
    block, lengths = None, []
    for _ in range(count):
        now = block.until if block else 0.0
        block = after_signal(block, now=now, cause="", retry_after=None, curve=curve, random=lambda: 1)
        lengths.append(round(block.until - now, 6))
    return lengths


def test_a_wait_strategy_gets_the_level_and_keeps_the_cap_and_the_jitter():
    assert block_lengths(Curve(wait=wait_incrementing(10, 20), max=60), 4) == [11, 33, 55, 66]
    assert block_lengths(Curve(wait=wait_chain(wait_fixed(5), wait_fixed(1)), jitter=0), 3) == [5, 1, 1]


@pytest.mark.parametrize("wait", [lambda _: 1 / 0, lambda _: None, lambda _: -1, lambda _: float("nan"), lambda _: "5"])
def test_a_broken_wait_strategy_is_logged_and_the_built_in_curve_is_used(wait, caplog):
    assert block_lengths(Curve(wait=wait, jitter=0), 2) == [60, 120]
    assert "failed at level 2" in caplog.text


def test_shared_hosts_take_the_same_throttles_and_a_wait_strategy(redis, site):
    web = site({"/final": Reply(403), "/shop": Reply(430), "/api": Reply(403, headers={"Retry-After": "5000"})})
    with closing(SharedHosts(redis.url, delay=0, learn=False, jitter=0, wait=wait_fixed(700))) as hosts:
        assert not hosts.report(requests.get(web.url("/final")))
        assert hosts.report(requests.get(web.url("/shop")))
        assert 600 < hosts.due_in(web.url()) <= 700.01
        assert hosts.report(requests.get(web.url("/api")))
        with pytest.raises(HostBlocked) as blocked:
            hosts.wait(web.url())
        assert blocked.value.wait > 4900
