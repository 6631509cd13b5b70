import pytest

from tests.support.fleet import fleet_of
from tests.support.programs import require_program

# Sites are numbered from 127.0.1.1 up. The guard lets those through, and keeps the rest of loopback out.
SITES, OFF_LIMITS = "127.0.0.0/17", "127.0.200.1"
PACED, WITH_CREDENTIALS = "127.0.100.1", "127.0.100.2"
DELAY = 0.4


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    """Nothing asks for its render worker: the first page to be rendered starts it."""
    require_program("chromium")
    settings = {
        "allow_private": [SITES],
        "handlers": {"seen": "tests.render.handlers:seen"},
        "hosts": {PACED: {"politeness": {"delay": DELAY}}, WITH_CREDENTIALS: {"http": {"auth": "user:secret"}}},
        "render": {"quiet": "300ms", "max_requests": 25},
    }
    with fleet_of(tmp_path_factory.mktemp("render"), **settings) as started:
        yield started
