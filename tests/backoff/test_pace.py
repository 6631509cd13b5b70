from random import Random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise_backoff._curve import Curve, after_signal
from hostwise_backoff._pace import Pace, Pacer
from hostwise_backoff._signals import Answer, Signal, answer_of

START = 1_800_000_000.0
CURVE = Curve()


class Visitor:
    """Sends one request at a time, each as soon as the pace and the block allow."""

    def __init__(self, floor=0.0):
        self.floor = floor
        self.pacer = Pacer(None, floor=floor, curve=CURVE)
        self.now = self.started = START
        self.block = None

    @property
    def gap(self):
        return self.pacer.gap(self.now)

    @property
    def source(self):
        return self.pacer.snapshot().source

    def get(self, count=1, *, status=200, latency=0.02, headers=None):
        for _ in range(count):
            self._send(latency)
            self.pacer.answered(
                started=self.started, now=self.now, answer=answer_of(status), latency=latency, headers=headers or {}
            )
        return self

    def refused(self, status=429, *, retry_after=None, headers=None):
        self._send(0.02)
        signal = Signal(f"HTTP {status}", retry_after, is_rate_limit=status == 429)
        self.block = after_signal(
            self.block, now=self.now, cause=signal.cause, retry_after=retry_after, curve=CURVE, random=lambda: 0
        )
        self.pacer.throttled(
            started=self.started, now=self.now, signal=signal, headers=headers or {}, block=self.block, is_new=True
        )
        return self

    def restart(self):
        stored = msgspec.json.encode(self.pacer.snapshot())
        self.pacer = Pacer(msgspec.json.decode(stored, type=Pace | None), floor=self.floor, curve=CURVE)
        return self

    def seconds_to_full_speed(self):
        began = self.block.until
        while self.gap > max(self.floor, 0.02) and self.now < began + 86400:
            self.get()
        return self.now - began

    def _send(self, latency):
        self.started = max(self.now, self.started + self.gap, self.block.until if self.block else 0)
        self.now = self.started + latency


def quota(remaining, reset, limit=100):
    return {"ratelimit": f"limit={limit}, remaining={remaining}, reset={reset}"}


def test_an_unknown_host_gets_the_floor_and_no_record():
    visitor = Visitor(floor=1.5)
    assert (visitor.gap, visitor.pacer.snapshot()) == (1.5, None)


def test_a_healthy_host_is_not_slowed():
    pace = Visitor().get(500).pacer.snapshot()
    assert (pace.interval, pace.source) == (0, "")


def test_an_incident_sets_the_pace_from_what_was_accepted_and_it_outlives_a_restart():
    visitor = Visitor().get(30).refused().restart()
    assert visitor.gap == pytest.approx(2, rel=0.02)
    assert visitor.source == "learned from HTTP 429"


def test_answers_in_flight_at_the_refusal_count_as_accepted():
    visitor = Visitor().refused()
    assert visitor.gap == 0
    for _ in range(6):
        visitor.pacer.answered(started=START, now=START + 0.5, answer=Answer.PAGE, latency=0.5, headers={})
    assert visitor.gap == pytest.approx(10, rel=0.02)


def test_a_lull_of_our_own_is_not_taken_for_the_hosts_pace():
    visitor = Visitor().get(3)
    visitor.now += 3600
    assert visitor.refused().gap == 0


def test_no_header_or_lesson_beats_the_floor():
    assert Visitor(floor=5).get(headers={"ratelimit-policy": "100;w=1"}).gap == 5
    assert Visitor(floor=5).get(10).refused(retry_after=1).get(100).gap == 5


@pytest.mark.parametrize("status", [404, 500])
def test_error_pages_do_not_raise_a_learned_pace(status):
    visitor = Visitor().get(30).refused()
    learned = visitor.gap
    assert visitor.get(500, status=status, latency=0.001).gap == learned
    assert visitor.get(30).gap < learned


@pytest.mark.parametrize("floor", [0, 1])
@pytest.mark.parametrize("pages", [0, 1, 20, 5000])
def test_a_stray_503_is_forgotten_within_minutes(pages, floor):
    assert Visitor(floor).get(pages).refused(503).seconds_to_full_speed() < 300


def test_a_maintenance_window_slows_a_host_no_more_than_a_stray_503():
    silent = Visitor().get(50)
    for _ in range(8):
        silent.refused(503)
    announced = Visitor().get(50).refused(503, retry_after=4 * 3600)
    assert silent.seconds_to_full_speed() < 120
    assert announced.seconds_to_full_speed() < 120


def test_a_long_retry_after_on_the_first_page_teaches_no_slow_pace():
    assert Visitor(floor=1).get().refused(retry_after=600).seconds_to_full_speed() < 60


def test_a_lesson_is_dropped_once_the_host_has_recovered():
    assert Visitor(floor=1).get(10).refused().get(300).source == ""


def test_the_strictest_policy_sets_the_pace_before_any_429():
    visitor = Visitor().get(headers={"ratelimit-policy": "10;w=1, 120;w=60"})
    assert 0.5 < visitor.gap < 0.55
    assert visitor.source == "RateLimit-Policy header"


def test_a_policy_named_only_in_the_refusal_replaces_the_guess_for_an_hour():
    visitor = Visitor().get(5).refused(headers={"ratelimit-policy": "2;w=1"}).get(100)
    assert 0.5 < visitor.gap < 0.55
    assert visitor.pacer.gap(visitor.now + 3600) == 0


def test_a_host_that_refuses_within_its_own_policy_is_learned_from():
    headers = {"ratelimit-policy": "10;w=1"}
    assert Visitor().get(5, headers=headers).refused(headers=headers).gap > 10


def test_a_lapsed_policy_does_not_hide_a_refusal():
    visitor = Visitor().get(headers={"ratelimit-policy": "3;w=1"})
    visitor.now += 3601
    assert visitor.get(30).refused().source == "learned from HTTP 429"


def test_half_a_quota_is_spent_freely_and_the_rest_is_spread():
    assert Visitor().get(headers=quota(51, 60)).gap == 0
    assert Visitor().get(headers=quota(19, 60)).gap == 3


def test_a_daily_budget_that_the_host_counts_does_not_slow_a_small_crawl():
    assert Visitor().get(headers={"ratelimit-policy": '"d";q=1000;w=86400', "ratelimit": '"d";r=990;t=80000'}).gap == 0


def test_a_spent_quota_waits_for_its_reset_and_no_longer():
    visitor = Visitor().get(headers=quota(0, 3000)).restart()
    assert visitor.started + visitor.gap == pytest.approx(visitor.now + 3000, abs=0.001)
    assert visitor.pacer.gap(visitor.now + 3000) == 0


def test_an_answer_that_was_overtaken_does_not_refill_the_quota():
    visitor = Visitor().get(headers=quota(0, 50))
    visitor.pacer.answered(started=START - 1, now=visitor.now, answer=Answer.PAGE, latency=1, headers=quota(60, 50))
    assert visitor.gap > 49


def test_an_error_pages_headers_do_not_raise_the_pace():
    visitor = Visitor().get(headers={"ratelimit-policy": "1;w=1"})
    assert visitor.get(status=502, headers={"ratelimit-policy": "100;w=1"}).gap > 1
    assert Visitor().get(headers=quota(19, 60)).get(status=502, headers=quota(99, 60)).gap == 3


def test_absurd_headers_are_capped():
    assert Visitor().get(headers={"ratelimit-policy": "1;w=" + "9" * 400}).gap == 300
    assert Visitor().get(headers=quota(0, "9" * 400)).gap == pytest.approx(CURVE.max_retry_after, abs=1)


def test_climbing_latency_eases_the_pace_until_it_falls_again():
    visitor = Visitor().get(10, latency=0.1).get(8, latency=2)
    assert visitor.gap > 2
    assert visitor.source == "rising latency"
    assert visitor.get(50, status=500, latency=0.001).gap > 2
    assert visitor.get(10, latency=0.1).gap == 0


def test_our_own_event_loop_lag_costs_nothing():
    visitor, random = Visitor().get(300, latency=0.001), Random(0)
    for latency in [0.3] * 100 + [random.uniform(0.001, 0.3) for _ in range(1000)]:
        assert visitor.get(latency=latency).gap == 0


def test_one_slow_download_is_no_trend():
    assert Visitor().get(50).get(latency=60).gap == 0


def test_a_host_that_is_always_slow_or_stays_slow_is_not_eased():
    assert Visitor().get().get(10, latency=3).gap == 0
    assert Visitor().get(50).get(300, latency=3).gap == 0


@pytest.mark.parametrize("floor", [0.25, 40])
def test_the_observed_rate_leaves_out_a_block_and_falls_to_nothing_after_the_last_request(floor):
    visitor = Visitor(floor).get(20, latency=0.1)
    visitor.now += 600
    pace = visitor.get(6, latency=0.1).restart().pacer.snapshot()
    assert pace.observed_rate(visitor.now) == pytest.approx(1 / floor)
    assert pace.observed_latency() == pytest.approx(0.1)
    assert pace.observed_rate(visitor.now + 600) == 0


def test_a_few_quick_requests_give_no_observed_rate_and_many_do():
    visitor = Visitor(0.01)
    assert visitor.get(2, latency=0.001).pacer.snapshot().observed_rate(visitor.now) == 0
    assert visitor.get(20, latency=0.001).pacer.snapshot().observed_rate(visitor.now) == pytest.approx(100, rel=0.01)


def test_a_pacer_that_does_not_learn_still_observes():
    visitor = Visitor(0.5)
    visitor.pacer = Pacer(None, floor=0.5, curve=CURVE, learns=False)
    pace = visitor.get(5, headers={"ratelimit-policy": "1;w=60"}).refused().pacer.snapshot()
    assert (visitor.gap, pace.interval, pace.refusal, pace.stated) == (0.5, 0, None, None)
    assert pace.observed_rate(visitor.now) == pytest.approx(2)


STEPS = st.tuples(
    st.sampled_from([200, 200, 200, 304, 404, 500, 429]),
    st.integers(1, 12),
    st.floats(0, 200),
    st.sampled_from([{}, {}, {}, {"ratelimit-policy": "3;w=1"}, quota(0, 5), quota(3, 1), quota(9, 10**20)]),
)


@given(st.sampled_from([0, 0.5, 400]), st.lists(STEPS, max_size=30))
def test_a_pacer_rebuilt_for_every_request_agrees_with_one_that_is_kept(floor, steps):
    kept, rebuilt = Visitor(floor), Visitor(floor)
    for status, count, latency, headers in steps:
        for _ in range(count):
            for visitor in (kept, rebuilt):
                if status == 429:
                    visitor.refused(headers=headers)
                else:
                    visitor.get(status=status, latency=latency, headers=headers)
            assert floor <= rebuilt.restart().gap == kept.gap <= CURVE.max_retry_after + 201
    assert len(msgspec.json.encode(kept.pacer.snapshot())) < 1200
