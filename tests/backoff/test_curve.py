from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise_backoff._curve import Block, Curve, after_signal, after_success, forgotten_at, imposed

DAY = 86400.0
CURVE = Curve()


def signal(previous, now, retry_after=None, *, draw=0.0, curve=CURVE, cause="429"):
    return after_signal(previous, now=now, cause=cause, retry_after=retry_after, curve=curve, random=lambda: draw)


def incidents(count, *, rest=0.0, draw=0.0):
    """The blocks of a host that refuses again `rest` seconds after each block's end."""
    blocks = [signal(None, 0, draw=draw)]
    while len(blocks) < count:
        blocks.append(signal(blocks[-1], blocks[-1].until + rest, draw=draw))
    return blocks


def lengths(blocks):
    return [block.until - block.started for block in blocks]


def test_an_incident_is_recorded_in_full():
    assert signal(None, 5, cause="503") == Block(started=5, until=65, level=1, cause="503", folded=0, failing_since=5)


def test_headerless_blocks_double_from_a_minute_to_a_day():
    assert lengths(incidents(15)) == [60 * 2**n for n in range(11)] + [DAY] * 4


def test_the_cap_is_reachable_although_blocks_outlast_the_decay():
    assert lengths(incidents(12, rest=1799))[-1] == DAY


def test_the_level_is_forgiven_half_an_hour_after_the_blocks_end():
    block = incidents(12)[-1]
    assert forgotten_at(block, CURVE) == block.until + 1800
    assert signal(block, block.until + 1799).level == 13
    assert signal(block, block.until + 1800) == signal(None, block.until + 1800)


def test_a_host_that_refuses_hourly_for_a_week_never_escalates():
    assert set(lengths(incidents(7 * 24, rest=3540))) == {60}


@pytest.mark.parametrize("factor", [2, 2.0, 1e300])
def test_no_level_overflows(factor):
    block = replace(signal(None, 0), level=10**6)
    assert signal(block, 60, curve=Curve(factor=factor)).until == 60 + DAY


def test_retry_after_sets_the_length_and_leaves_the_level():
    assert (signal(None, 0, 5).until, signal(None, 0, 5).level) == (5, 0)
    third = incidents(3)[-1]
    told = signal(third, third.until, 5)
    assert (lengths([told]), told.level) == ([5], 3)
    assert lengths([signal(told, told.until)]) == [480]


def test_retry_after_does_not_revive_a_forgiven_level():
    assert signal(incidents(3)[-1], DAY, 5).level == 0


def test_retry_after_has_a_cap_of_its_own():
    assert signal(None, 0, 9_999_999_999).until == DAY
    assert signal(None, 0, 9_999_999_999, curve=Curve(max=100, max_retry_after=500)).until == 500


@pytest.mark.parametrize("retry_after", [None, 0, -1, float("nan")])
def test_a_retry_after_that_is_not_positive_makes_a_headerless_incident(retry_after):
    block = signal(None, 0, retry_after)
    assert (block.until, block.level) == (60, 1)


def test_jitter_comes_after_the_cap_and_does_not_compound():
    expected = [1.1 * length for length in lengths(incidents(14))]
    assert lengths(incidents(14, draw=1.0)) == pytest.approx(expected)
    assert signal(None, 0, 10 * DAY, draw=0.5).until == pytest.approx(1.05 * DAY)


def test_failures_during_a_block_are_one_incident():
    blocks = [None]
    for now in (0, 10, 20, 61):
        blocks.append(signal(blocks[-1], now))
    assert [(b.started, b.until, b.folded) for b in blocks[1:]] == [(0, 60, 0), (0, 60, 1), (0, 60, 2), (61, 181, 0)]


@pytest.mark.parametrize(("retry_after", "level"), [(None, 1), (60, 0)])
def test_fifty_workers_reporting_at_once_escalate_once_and_draw_one_jitter(retry_after, level):
    random = Random(1)
    block = signal(None, 0, retry_after, draw=0.1)
    for _ in range(49):
        block = signal(block, 0.01, retry_after, draw=random.random())
    assert (block.until, block.level, block.folded) == (pytest.approx(60.6), level, 49)


def test_a_longer_retry_after_extends_the_block_and_a_shorter_one_does_not():
    block = signal(None, 0)
    assert signal(block, 10, 5).until == 60
    assert signal(block, 10, 100, cause="503") == replace(block, until=110, folded=1)


def test_failing_since_spans_incidents_until_a_success():
    block = incidents(14)[-1]
    assert block.started > 3 * DAY
    assert block.failing_since == 0
    healed = after_success(block)
    assert healed == replace(block, failing_since=None)
    assert signal(healed, block.until + 5).failing_since == block.until + 5


def test_an_operators_block_is_exact_and_no_failure():
    assert imposed(None, now=10, seconds=7 * DAY, cause="paused") == Block(10, 10 + 7 * DAY, 0, "paused", 0, None)


def test_an_operators_block_only_extends_and_leaves_the_level():
    block = signal(None, 0)
    assert imposed(block, now=10, seconds=5, cause="paused") == block
    assert imposed(block, now=10, seconds=500, cause="paused") == replace(block, started=10, until=510, cause="paused")
    assert imposed(block, now=70, seconds=5, cause="paused") == Block(70, 75, 1, "paused", 0, 0)


@given(st.lists(st.tuples(st.floats(0, 4000), st.none() | st.floats(1, 2 * DAY), st.floats(0, 1)), max_size=40))
def test_a_block_is_only_ever_extended_and_covers_every_retry_after(signals):
    now, block = 0.0, signal(None, 0)
    for wait, retry_after, draw in signals:
        now += wait
        previous, block = block, signal(block, now, retry_after, draw=draw)
        assert max(previous.until, now + min(retry_after or 0, DAY)) <= block.until <= now + 1.1001 * DAY
        if now < previous.until:
            assert (block.started, block.level) == (previous.started, previous.level)
        else:
            assert block.started == now
