"""What fails on our side is never reported as the host's failure."""

import errno
import os
import resource
import signal
import socket

import pytest

from hostwise._http import connection, failures
from hostwise._trouble import LocalTrouble
from tests.net.test_users_adapters import Wrapping
from tests.net.wire import response
from tests.support.processes import lowered


@pytest.fixture
def closed_port():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        yield unlistening.getsockname()[1]


each_adapter = pytest.mark.parametrize("kind", ["fast", "stock", Wrapping])


@each_adapter
def test_a_full_descriptor_table(new_client, closed_port, kind):
    client, url = new_client(kind), f"http://127.0.0.1:{closed_port}/"
    with pytest.raises(failures.ConnectionFailed):
        client.get(url)
    with pytest.raises(LocalTrouble, match="too many open files"), lowered(resource.RLIMIT_NOFILE, 0):
        client.get(url)


def test_no_name_is_unknown_while_the_descriptor_table_is_full(client):
    with pytest.raises(LocalTrouble, match="too many open files"), lowered(resource.RLIMIT_NOFILE, 0):
        client.get("http://missing.test/")


def test_a_hook_that_finds_the_descriptor_table_full(new_client, closed_port):
    client = new_client("fast", before_request=lambda _: open(__file__).close())
    with pytest.raises(LocalTrouble, match="too many open files"), lowered(resource.RLIMIT_NOFILE, 0):
        client.get(f"http://127.0.0.1:{closed_port}/")


@pytest.mark.parametrize("code", [errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL])
def test_other_shortages(new_client, closed_port, monkeypatch, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(connection.TcpConnection, "__init__", fail)
    with pytest.raises(LocalTrouble, match="short of resources"):
        new_client("fast").get(f"http://127.0.0.1:{closed_port}/")


def test_a_spool_that_cannot_grow(client, serve):
    server = serve(response(bytes(1 << 20)))
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN  # so the limit is an error, as a full disk is
    with pytest.raises(LocalTrouble, match="cannot spool"), lowered(resource.RLIMIT_FSIZE, 500_000):
        client.get(server.url())
    assert client.get(server.url("/2")).content() == b"/2"


@each_adapter
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_refuses_our_password(new_client, serve, kind, scheme):
    proxy = serve(response(status=b"407 Who"))
    with pytest.raises(LocalTrouble, match=r"407.*http\.proxy") as caught:
        new_client(kind, proxy=proxy.url(host="me:s3cret@127.0.0.1")).get(f"{scheme}://site.test/")
    assert "s3cret" not in str(caught.value)


@each_adapter
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_cannot_be_reached(new_client, serve, closed_port, tls, ca_bundle, kind, scheme):
    proxies = [f"http://me:s3cret@127.0.0.1:{closed_port}"]
    if kind is not Wrapping:  # which has neither our resolver nor our check of a forwarding proxy's certificate
        proxies += ["http://me:s3cret@missing.test", serve(tls=tls).url(host="wrong.test")]
    for proxy in proxies:
        with pytest.raises(LocalTrouble, match="cannot reach the proxy") as caught:
            new_client(kind, proxy=proxy, ca_bundle=ca_bundle, verify=kind != "fast").get(f"{scheme}://site.test/")
        assert "s3cret" not in str(caught.value)


@each_adapter
def test_a_host_that_the_proxy_cannot_reach_fails_with_no_status(new_client, serve, kind):
    with pytest.raises(failures.ConnectionFailed, match="proxy answered CONNECT with 503") as caught:
        new_client(kind, proxy=serve(response(status=b"503 No")).url()).get("https://site.test/")
    assert caught.value.status is None


def test_without_a_proxy_a_407_is_the_hosts_answer(client, serve):
    assert client.get(serve(response(status=b"407 Who")).url()).status == 407
