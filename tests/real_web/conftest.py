import pytest

from tests.support.dns import RESOLVER, set_zone
from tests.support.fleet import fleet_of

USER_AGENT = "Mozilla/5.0 (compatible; FooBot/1.0; +https://foo.test/bot)"
NAMED = "127.0.206.1"
SLOW_TO_FORGIVE = "127.0.206.2"  # its blocks are as long as by default


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real_web")
    hosts = {SLOW_TO_FORGIVE: {"backoff": {"base": "1m"}}}
    with fleet_of(folder, dns=RESOLVER, hosts=hosts, http={"user_agent": USER_AGENT}) as fleet:
        set_zone(folder, {"*": NAMED})
        yield fleet


@pytest.fixture
def named_site(site):
    return lambda name, routes=None: site(routes, address=NAMED, name=name)
