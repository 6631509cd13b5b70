import pytest

from hostwise._core import chores


@pytest.mark.parametrize(
    ("elapsed", "period", "wakes_at"),
    [(0.01, 0.25, 0.25), (0.8, 0.25, 1), (0.1, 1, 1), (1.6, 1, 2), (0.25, 0.25, 0.5), (0.249, 0.25, 0.5)],
)
def test_chores_wake_together_and_once_a_tick(monkeypatch, elapsed, period, wakes_at):
    monkeypatch.setattr(chores, "monotonic", lambda: chores._ORIGIN + elapsed)
    assert elapsed + chores.until_next_tick(period) == pytest.approx(wakes_at)


def test_a_failing_chore_is_logged_once_and_tried_again_until_it_is_cancelled(caplog):
    timers, runs = [], []

    def call_later(seconds, function):
        timers.append(function)
        return lambda: timers.remove(function)

    def work():
        runs.append(1)
        raise OSError("no space")

    runner = chores.Chores([chores.Chore(work, 1.0)], call_later)
    runner.start()
    for _ in range(3):
        timers.pop()()
    runner.cancel()
    assert (len(runs), timers, caplog.messages) == (3, [], ["OSError: no space (trying again)"])
