import socket
import ssl

import pytest
import trustme
from requests.adapters import HTTPAdapter

from hostwise._http.client import HostClient
from hostwise._http.exchange import Outgoing
from hostwise._http.options import HttpOptions
from hostwise._http.resolver import Resolver
from tests.net.wire import WireServer


class UsersAdapter(HTTPAdapter):
    pass


class Client(HostClient):
    def get(self, url, *, headers=None, max_body=1 << 20, **options):
        return self.fetch(Outgoing(url, headers=headers), max_body=max_body, **options)


def raw(exchange):
    return b"".join(exchange.raw_body.chunks())


def loopback_only(host, *args):
    if host.startswith("missing."):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    if host.startswith("flaky."):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
    return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", 0))]


@pytest.fixture(params=["fast", "stock", UsersAdapter], ids=["fast", "stock", "subclass"])
def adapter(request):
    return request.param


@pytest.fixture
def serve():
    servers = []

    def start(*scripts, **options):
        servers.append(WireServer(*scripts, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def new_client():
    clients = []

    def build(adapter, resolver=None, signer=None, **options):
        options = {"user_agent": "TestBot/1", "timeout": 20, "deadline": 40, "allow_private": True} | options
        clients.append(Client(HttpOptions(adapter=adapter, **options), resolver or Resolver(loopback_only), signer))
        return clients[-1]

    yield build
    for client in clients:
        client.close()


@pytest.fixture
def client(new_client, adapter):
    return new_client(adapter)


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def ca_bundle(authority, tmp_path_factory):
    path = tmp_path_factory.mktemp("ca") / "ca.pem"
    authority.cert_pem.write_to_path(path)
    return str(path)


@pytest.fixture(scope="session")
def tls(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("site.test", "127.0.0.1").configure_cert(context)
    return context
