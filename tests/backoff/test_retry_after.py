import math
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise_backoff._retry_after import parse_retry_after

NOW = 784111777.0  # Sun, 06 Nov 1994 08:49:37 GMT


def parse(value, date=None):
    return parse_retry_after(value, date=date, now=NOW)


@pytest.mark.parametrize(("value", "seconds"), [("120", 120), (" 7\t", 7), ("007", 7), ("0.503", 1), ("1.2", 2)])
def test_seconds_are_read_and_rounded_up(value, seconds):
    assert parse(value) == seconds


@pytest.mark.parametrize(
    "value", ["Sun, 06 Nov 1994 08:51:37 GMT", "Sunday, 06-Nov-94 08:51:37 GMT", "Sun Nov  6 08:51:37 1994"]
)
def test_all_three_date_formats_are_read(value):
    assert parse(value) == 120


@pytest.mark.parametrize("skew", [-3600, 3600])
def test_a_date_is_measured_against_the_servers_clock(skew):
    assert parse(formatdate(NOW + skew + 30, usegmt=True), formatdate(NOW + skew, usegmt=True)) == 30


def test_a_malformed_date_header_leaves_our_clock():
    assert parse(formatdate(NOW + 30, usegmt=True), "yesterday") == 30


@pytest.mark.parametrize(
    "value",
    [
        *(None, "", " ", "0", "0.0", "-1", "+5", "1m0s", "nan", "inf", "1e3", "1_0", "٣", "²", "5,", "soon"),
        "Sun, 06 Nov 1994 08:49:37 GMT",
        "Thu, 01 Jan 1970 00:00:00 GMT",
        "Sun, 99 Nov 1994 08:49:37 GMT",
        "Sun, 06 Nov 99999999999999999999 08:49:37 GMT",
    ],
)
def test_a_missing_zero_past_or_malformed_value_is_as_if_absent(value):
    assert parse(value) is None


def test_of_a_repeated_header_the_longest_counts():
    assert parse("5, 30") == 30


@pytest.mark.parametrize("digits", [10, 400, 10_000])
def test_absurd_digits_give_a_finite_number_beyond_any_cap(digits):
    assert 9_999_999_999 <= parse("9" * digits) < math.inf


@given(st.text() | st.text("0123456789 ,.:-+GMTNov"), st.none() | st.text())
def test_any_text_gives_positive_seconds_or_none(value, date):
    seconds = parse(value, date)
    assert seconds is None or 0 < seconds < math.inf
