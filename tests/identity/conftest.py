import ssl

import pytest
import trustme

from tests.support.fleet import fleet_of

# The operator's settings give these hosts secrets.
WITH_AUTH, WITH_HEADER = "127.0.204.1", "127.0.204.2"
PACED, DELAY = "127.0.204.3", 0.05


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    hosts = {
        WITH_AUTH: {"http": {"auth": "user:operators-secret", "verify": False}},
        WITH_HEADER: {"http": {"headers": {"X-Api-Key": "operators-secret", "Accept-Language": "de"}, "verify": False}},
        PACED: {"politeness": {"delay": DELAY}},
    }
    with fleet_of(tmp_path_factory.mktemp("fleet"), hosts=hosts) as started:
        yield started


@pytest.fixture(scope="session")
def tls():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("site.test").configure_cert(context)
    return context
