import pytest

from tests.monitor.serving import flower_in
from tests.support.fleet import fleet_of


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    """With a worker, and a Flower that has no password."""
    with fleet_of(tmp_path_factory.mktemp("fleet"), workers=0) as fleet:
        fleet.start_worker()
        with flower_in(fleet.folder) as fleet.flower:
            fleet.await_workers(1)
            yield fleet


@pytest.fixture
def flower(fleet):
    yield fleet.flower
    assert "Traceback" not in fleet.flower.log.read_text()
