"""The pure decisions: retry policies, meanings, and what robots.txt answers lead to."""

import socket
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise import UsageError
from hostwise._core.policy import CarryOn, Halt, Retry, StagePolicy
from hostwise._core.turn import classify, robots_states
from hostwise._core.turn.dns_health import DnsHealth, Witnesses
from hostwise._http import failures
from hostwise._http.resolver import Resolver
from hostwise._model.decision import Kind
from hostwise._settings.model import Backoff, Policy, RobotsSettings, Settings


def waits_of(policy, error=None):
    waits, state, now = [], None, 1000.0
    while isinstance(decision := policy.after_failure(error or OSError(), state, now), Retry):
        waits.append(decision.wait)
        state, now = decision.state, now + decision.wait
    return waits, decision


def test_fetch_ships_with_three_retries_that_double_and_then_carries_on():
    assert waits_of(StagePolicy("fetch", Settings().policy_of("fetch"))) == ([5, 10, 20], CarryOn())


def test_a_stage_without_a_policy_halts_at_once():
    assert waits_of(StagePolicy("store", Settings().policy_of("store"))) == ([], Halt())


@given(st.integers(0, 1100), st.floats(0.001, 100), st.floats(0, 1000))
def test_waits_never_shrink_or_pass_the_cap_however_many_there_are(retries, delay, cap):
    waits, _ = waits_of(StagePolicy("x", Policy(max_retries=retries, delay=delay, max_delay=cap)))
    assert len(waits) == retries
    assert waits == sorted(waits)
    assert max(waits, default=0) <= cap


def test_a_users_policy_decides_by_exception_and_by_elapsed_time():
    policy = StagePolicy("x", Policy.model_validate({"class": "tests.crawling.user_code:for_a_second", "delay": 0.25}))
    assert waits_of(policy, ValueError()) == ([0.25] * 4, Halt())
    assert waits_of(policy, KeyError()) == ([], Halt())


def test_one_stages_failures_do_not_use_up_anothers_retries():
    state = StagePolicy("fetch", Policy(max_retries=1)).after_failure(OSError(), None, 0).state
    assert isinstance(StagePolicy("store", Policy(max_retries=1)).after_failure(OSError(), state, 1), Retry)


@pytest.mark.parametrize("factory", ["builtins:str", "builtins:len", "no_such_module:policy"])
def test_a_factory_that_gives_no_policy_is_refused(factory):
    with pytest.raises(UsageError, match=r"policy\.x\.class"):
        StagePolicy("x", Policy.model_validate({"class": factory}))


@pytest.mark.parametrize(
    ("status", "headers", "kind"),
    [
        (204, {}, "PAGE"),
        (300, {}, "ERROR"),
        (308, {}, "REDIRECT"),
        (403, {}, "ERROR"),
        (403, {"retry-after": "60"}, "THROTTLED"),
        (404, {}, "DEAD"),
        (405, {"x-amzn-waf-action": "captcha"}, "DENIED"),
        (408, {}, "RETRY_LATER"),
        (429, {}, "THROTTLED"),
        (429, {"x-vercel-mitigated": "challenge"}, "DENIED"),
        (429, {"cf-mitigated": "challenge", "retry-after": "5"}, "THROTTLED"),
        (500, {}, "SERVER_ERROR"),
        (503, {}, "UNAVAILABLE"),
        (999, {}, "DENIED"),
    ],
)
def test_what_a_head_means_by_default(status, headers, kind):
    assert classify.of_head(status, headers, Backoff(), (404, 410), now=0).kind is Kind[kind]


def test_settings_that_name_status_999_keep_their_meaning():
    assert classify.of_head(999, {}, Backoff(), (999,), now=0).kind is Kind.DEAD
    assert classify.of_head(999, {}, Backoff(status_codes=[999]), (), now=0).kind is Kind.UNAVAILABLE


def test_a_throttle_status_counts_even_with_a_broken_body():
    assert classify.of_failure(failures.BrokenResponse(status=429), Backoff(), now=0).kind is Kind.THROTTLED


@pytest.mark.parametrize(
    ("reports_outages", "zone", "state", "after"),
    [
        (True, {"other.test"}, "dead", 0),
        (False, {"other.test", "*.other.test"}, "dead", 0),
        (False, {"other.test"}, "gave_up", 35),
    ],
)
def test_no_such_name_is_believed_only_beside_an_answer_that_no_cache_could_give(reports_outages, zone, state, after):
    def getaddrinfo(host, *_):
        if zone.isdisjoint({host, f"*.{host.partition('.')[2]}"}):
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", 0))]

    witnesses = Witnesses(
        SimpleNamespace(witnesses=list, some_waiting_hosts=list), Resolver(getaddrinfo), ["other.test"]
    )
    health = DnsHealth(
        witnesses, StagePolicy("fetch", Settings().policy_of("fetch")), reports_outages=reports_outages, dead_for=3600
    )
    site = health.judge("gone.test", failures.UnknownHost(), None, 0.0)
    while site.state == "suspended":
        site = health.judge("gone.test", failures.UnknownHost(), site, site.until)
    assert (site.state, site.at) == (state, after)


def test_robots_txt_is_tried_at_0_5_10_and_15_minutes_even_through_redirects():
    site, now, tries = None, 0.0, []
    while site is None or site.state == "suspended":
        tries.append(now / 60)
        site = robots_states.after_redirect(site, "http://a.test/robots.txt", "/moved", now, RobotsSettings())
        site = robots_states.after_failure(site, "HTTP 500", None, now, RobotsSettings())
        now = site.until
    assert (tries, site.state) == ([0, 5, 10, 15], "gave_up")
