import pytest

from hostwise._worker import ticks


@pytest.mark.parametrize(
    ("elapsed", "period", "wakes_at"),
    [(0.01, 0.25, 0.25), (0.8, 0.25, 1), (0.1, 1, 1), (1.6, 1, 2), (0.25, 0.25, 0.5), (0.249, 0.25, 0.5)],
)
def test_chores_wake_together_and_once_a_tick(monkeypatch, elapsed, period, wakes_at):
    monkeypatch.setattr(ticks, "monotonic", lambda: ticks._ORIGIN + elapsed)
    assert elapsed + ticks.until_next_tick(period) == pytest.approx(wakes_at)
