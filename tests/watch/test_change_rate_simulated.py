from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise._watch.change_rate import after_visit, first_estimate, next_interval
from tests.watch.simulation import CASES, DAY, HOUR, MINUTE, Adaptive, compare


@pytest.mark.parametrize("case", list(CASES.values())[1:3])
def test_changes_are_found_30_percent_sooner_than_under_either_rival_and_no_page_starves(case):
    web, shortest, longest = case
    ours, *rivals = compare(replace(web, pages=80), shortest, longest)
    for rival in rivals:
        assert ours.fetches <= rival.fetches
        assert ours.mean_delay <= 0.7 * rival.mean_delay
    assert ours.longest_delay <= longest


def visits_until(page, interval, *, changed):
    for visits in range(1000):
        if page.interval == interval:
            return visits
        page.visited(changed)
    raise AssertionError(f"the interval is still {page.interval}")


def test_a_page_that_falls_asleep_and_wakes_up_goes_to_both_ends_of_its_range():
    page = Adaptive(5 * MINUTE, 7 * DAY)
    assert visits_until(page, 7 * DAY, changed=False) < 250
    assert visits_until(page, 5 * MINUTE, changed=True) < 60


def test_lastmod_is_a_hint_unless_it_contradicts_the_visit():
    assert next_interval(first_estimate(HOUR, age=100 * HOUR), HOUR, DAY) == pytest.approx(10 * HOUR)
    rate = first_estimate(HOUR, age=9 * HOUR)

    def after(changed, age):
        return next_interval(after_visit(rate, elapsed=3 * HOUR, changed=changed, age=age), HOUR, DAY)

    assert after(True, MINUTE) < after(True, None) == after(True, DAY) == after(True, -5)
    assert after(False, MINUTE) == after(False, None)


SECONDS = st.floats(-10, 1e10)


@given(st.floats(0.001, 1e6), st.lists(st.tuples(SECONDS, st.booleans(), st.none() | SECONDS)))
def test_any_history_gives_an_interval_within_the_range(shortest, visits):
    rate = first_estimate(shortest)
    for elapsed, changed, age in visits:
        rate = after_visit(rate, elapsed=elapsed, changed=changed, age=age)
        assert shortest <= next_interval(rate, shortest, 100 * shortest) <= 100 * shortest
