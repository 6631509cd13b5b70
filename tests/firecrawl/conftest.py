import pytest

from hostwise import Crawler
from tests.firecrawl.service import Service


@pytest.fixture(scope="package")
def running_service(tmp_path_factory):
    settings = {"http": {"auth": "operator:for-own-crawls"}, "render": {"quiet": "200ms"}}
    with pytest.MonkeyPatch.context() as patch, Service(tmp_path_factory.mktemp("serve"), **settings) as service:
        patch.setenv("no_proxy", "127.0.0.1")  # the SDK heeds the environment's proxy
        yield service


@pytest.fixture
def service(running_service):
    yield running_service
    assert "Traceback" not in running_service.flower.log.read_text()


@pytest.fixture
def client(service):
    return service.client


@pytest.fixture
def crawler(service):
    with Crawler(out=service.out) as crawler:
        yield crawler
