"""The pure decisions: retry policies, meanings, and what robots.txt answers lead to."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise import UsageError
from hostwise._net import failures
from hostwise._policy import CarryOn, Halt, Retry, StagePolicy
from hostwise._settings.model import Backoff, Policy, Robots, Settings
from hostwise._turn import classify as meaning
from hostwise._turn import robots_states
from hostwise._turn.classify import Meaning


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
    ("status", "means"),
    [
        (204, "PAGE"),
        (300, "ERROR"),
        (308, "REDIRECT"),
        (403, "ERROR"),
        (404, "DEAD"),
        (429, "THROTTLE"),
        (500, "FATAL_FAULT"),
        (503, "THROTTLE"),
        (999, "ERROR"),
    ],
)
def test_what_a_status_means_by_default(status, means):
    assert meaning.of_status(status, Backoff(), (404, 410)) is Meaning[means]


def test_a_throttle_status_counts_even_with_a_broken_body():
    assert meaning.of_error(failures.BrokenResponse(status=429), Backoff(), has_proxy=False) is Meaning.THROTTLE


def test_a_failed_lookup_behind_a_proxy_says_nothing_about_the_host():
    assert meaning.of_error(failures.UnknownHost(), Backoff(), has_proxy=False) is Meaning.NAME_FAULT
    assert meaning.of_error(failures.UnknownHost(), Backoff(), has_proxy=True) is Meaning.FAULT


def test_robots_txt_is_tried_at_0_5_10_and_15_minutes_even_through_redirects():
    site, now, tries = None, 0.0, []
    while site is None or site.state == "suspended":
        tries.append(now / 60)
        site = robots_states.after_answer(site, "http://a.test/robots.txt", 301, "/moved", now, Robots())
        site = robots_states.after_failure(site, "HTTP 500", None, now, Robots())
        now = site.until
    assert (tries, site.state) == ([0, 5, 10, 15], "gave_up")
