import contextlib

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# The fixtures import late, because some tests run again in a process that gevent has to patch first.
@pytest.fixture
def site():
    """Starts loopback sites: `site({"/": page("/a")})`."""
    from tests.support.web import sites

    with sites() as start:
        yield start


@pytest.fixture
def redis(tmp_path):
    from tests.support.redis_server import redis_server

    with redis_server(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def new_fleet(tmp_path_factory):
    """Starts deployments: `new_fleet(workers=2, politeness={"delay": 1})`."""
    from tests.support.fleet import fleet_of

    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(fleet_of(tmp_path_factory.mktemp("fleet"), **options))
