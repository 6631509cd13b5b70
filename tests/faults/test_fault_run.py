"""The short form of the fault run."""

import pytest

from tests.faults.run import run


@pytest.mark.timeout(400)
def test_the_guarantees_hold_through_every_fault(tmp_path):
    violations, figures = run(tmp_path, urls=3360, seed=2, lease=3)
    assert violations == [], figures
    assert sum(figures["outcomes"].values()) == 3360
