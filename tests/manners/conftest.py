import pytest

from hostwise._signatures.keys import load_key, make_key
from tests.manners.verifying import ORIGIN
from tests.support.fleet import fleet_of

STOCK, USERS_OWN, SLOW = "127.0.101.1", "127.0.101.2", "127.0.101.3"


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    """It signs with `keys[0]`, and publishes both."""
    folder = tmp_path_factory.mktemp("manners")
    paths = [str(folder / name) for name in ("now.pem", "next.pem")]
    for path in paths:
        make_key(path)
    hosts = {
        STOCK: {"http": {"adapter": "stock"}},
        USERS_OWN: {"http": {"adapter": "tests.manners.adapters:Relaying"}},
        SLOW: {"politeness": {"delay": 3.3}},
    }
    identity = {"key": paths[0], "other_keys": paths[1], "url": ORIGIN}
    with fleet_of(folder, identity=identity, hosts=hosts, render={"quiet": "300ms"}) as started:
        started.keys = [load_key(path, "key") for path in paths]
        yield started
