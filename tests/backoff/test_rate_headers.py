import math
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise_backoff._rate_headers import RATE_HEADERS, RateLimits, parse_rate_headers

NOW = 1_800_000_000.0  # 2027-01-15T08:00:00Z


def policies(headers):
    assert not RATE_HEADERS.isdisjoint(headers)
    return [(policy.limit, policy.window) for policy in parse_rate_headers(headers, now=NOW).policies]


def quotas(headers, now=NOW):
    assert not RATE_HEADERS.isdisjoint(headers)
    return [(quota.remaining, quota.reset, quota.limit) for quota in parse_rate_headers(headers, now=now).quotas]


@pytest.mark.parametrize(
    "headers",
    [
        {"ratelimit-policy": "100;w=60"},
        {"ratelimit-policy": '100; w=60; comment="fixed, w=1; or so"'},
        {"ratelimit-policy": '"default";q=100;w=60'},
        {"ratelimit-policy": 'default;q=100;qu="requests";w=60;pk=:YWJj==:'},
        {"ratelimit-policy": 'junk;;=, "a";q=100;w=60, "b";q=5000;w=1;qu="content-bytes"'},
        {"ratelimit-limit": "100, 100;w=60"},
        {"x-ratelimit-limit": "100, 100;window=60"},
        {"x-ratelimit-limit-minute": "100"},
    ],
)
def test_a_policy_is_read_in_every_syntax(headers):
    assert policies(headers) == [(100, 60)]


def test_every_policy_of_a_list_is_read():
    assert policies({"ratelimit-policy": "10;w=1, 1000;w=3600"}) == [(10, 1), (1000, 3600)]


@pytest.mark.parametrize(
    "headers",
    [
        {"ratelimit": "limit=100, remaining=5, reset=30"},
        {"ratelimit": '"a";r=5;t=30', "ratelimit-policy": '"b";q=7;w=1, "a";q=100;w=60'},
        {"ratelimit": '"a";r=5;t=30, "b";r=0;t=9', "ratelimit-policy": '"a";q=100, "b";q=9;qu="content-bytes"'},
        *(
            {f"{prefix}-limit": "100", f"{prefix}-remaining": "5", f"{prefix}-reset": "30"}
            for prefix in ("ratelimit", "x-ratelimit", "x-rate-limit")
        ),
        {"x-ratelimit-limit": "100", "x-ratelimit-remaining": "5.0", "x-ratelimit-reset-after": "30"},
    ],
)
def test_a_quota_is_read_in_every_syntax(headers):
    assert quotas(headers) == [(5, 30, 100)]


@pytest.mark.parametrize(
    "reset",
    ["90", "1800000090", "1800000090000", "1m30s", "90000ms", "2027-01-15T08:01:30Z", "Fri, 15 Jan 2027 08:01:30 GMT"],
)
@pytest.mark.parametrize("skew", [0, -3600, 3600])
def test_a_reset_is_a_duration_or_a_time_on_the_servers_clock(reset, skew):
    headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset, "date": formatdate(NOW, usegmt=True)}
    assert quotas(headers, now=NOW + skew) == [(0, 90, None)]


def test_our_clock_refines_a_date_that_it_agrees_with():
    headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1800000001", "date": formatdate(NOW, usegmt=True)}
    assert quotas(headers, now=NOW + 0.75) == [(0, 0.25, None)]


def test_a_cached_response_keeps_its_policy_and_loses_its_count():
    headers = {"ratelimit-policy": "100;w=60", "ratelimit": '"a";r=0;t=30', "age": "500"}
    assert (policies(headers), quotas(headers)) == ([(100, 60)], [])


@pytest.mark.parametrize(
    "headers",
    [
        *({"ratelimit-policy": value} for value in ("", "0;w=60", "10;w=0", "-1;w=1", "nan;w=1", "10", '"open')),
        {"ratelimit-policy": "1;w=1," * 1000},
        {"ratelimit": '"a";r=5'},
        {"x-ratelimit-remaining": "-1", "x-ratelimit-reset": "30"},
        *({"x-ratelimit-remaining": "0", "x-ratelimit-reset": value} for value in ("", "soon", "-5", "1700000000")),
    ],
)
def test_a_senseless_value_says_nothing(headers):
    assert parse_rate_headers(headers, now=NOW) == RateLimits()


WORDS = [*'0159.,;="- ', "9" * 400, ";w=", ";q=", ";r=", ";t=", "remaining=", "reset=", "ms", "h"]
NAMES = [*sorted(RATE_HEADERS), "ratelimit-reset", "x-ratelimit-reset", "date"]


@given(st.dictionaries(st.sampled_from(NAMES), st.text() | st.lists(st.sampled_from(WORDS)).map("".join)))
def test_any_text_gives_finite_numbers(headers):
    limits = parse_rate_headers(headers, now=NOW)
    assert all(0 < policy.limit < math.inf and 0 < policy.window < math.inf for policy in limits.policies)
    assert all(0 <= quota.remaining < math.inf and 0 <= quota.reset < math.inf for quota in limits.quotas)
