"""Servers with bad certificates or outdated TLS."""

import datetime
import ssl
import subprocess

import pytest

from hostwise._http.failures import TlsFailed
from tests.net.wire import CLOSE
from tests.support.processes import eventually, free_port, is_listening, running
from tests.support.programs import require_program


def context_for(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    return context


@pytest.fixture
def refused_until_waived(new_client, adapter, ca_bundle):
    def check(url, cause):
        assert new_client(adapter, ca_bundle=ca_bundle, verify=False).get(url).status == 200
        with pytest.raises(TlsFailed, match=cause + r".*http\.verify"):
            new_client(adapter, ca_bundle=ca_bundle).get(url)

    return check


pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")


def test_an_expired_certificate(refused_until_waived, serve, authority):
    certificate = authority.issue_cert("127.0.0.1", not_after=datetime.datetime(2020, 1, 1))
    refused_until_waived(serve(tls=context_for(certificate)).url(), "expired")


def test_a_certificate_for_another_name(refused_until_waived, serve, tls):
    refused_until_waived(serve(tls=tls).url(host="other.test"), "mismatch")


def test_a_missing_intermediate(refused_until_waived, serve, authority):
    certificate = authority.create_child_ca().issue_cert("127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with certificate.cert_chain_pems[0].tempfile() as leaf, certificate.private_key_pem.tempfile() as key:
        context.load_cert_chain(leaf, key)
    refused_until_waived(serve(tls=context).url(), "intermediate")


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1 is deprecated")
def test_a_server_that_has_only_tls_1_0(refused_until_waived, serve, authority):
    context = context_for(authority.issue_cert("127.0.0.1"))
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1
    refused_until_waived(serve(tls=context).url(), "below TLS 1.2")


def test_a_server_without_secure_renegotiation(new_client, adapter, serve, ca_bundle):
    """OpenSSL cannot play such a server, so this one sends a ServerHello with no extensions, and hangs up."""
    hello = b"\x03\x03" + bytes(32) + b"\x00" + b"\xc0\x2f" + b"\x00"
    record = b"\x16\x03\x03\x00\x2a" + b"\x02\x00\x00\x26" + hello
    url = serve(greeting=[lambda sock: sock.recv(65536), record, CLOSE]).url().replace("http", "https")
    with pytest.raises(TlsFailed, match=r"no secure renegotiation.*http\.verify"):
        new_client(adapter, ca_bundle=ca_bundle).get(url)
    with pytest.raises(TlsFailed, match=r"closed|eof"):
        new_client(adapter, verify=False).get(url)


def test_a_server_that_renegotiates_in_mid_request(new_client, adapter, authority, ca_bundle, tmp_path):
    port, pem = free_port(), tmp_path / "site.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    command = [require_program("openssl"), "s_server", "-accept", f"127.0.0.1:{port}", "-cert", pem, "-tls1_2", "-www"]
    with running(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        eventually(lambda: is_listening(port))
        page = new_client(adapter, ca_bundle=ca_bundle, timeout=5).get(f"https://127.0.0.1:{port}/reneg").content()
    assert b"1 server renegotiates" in page
