"""The signer's headers go out once on each request, whatever the adapter, and the archive hides the signature."""

import itertools
import re

import pytest
from requests import Response
from requests.adapters import BaseAdapter
from requests.auth import HTTPDigestAuth

from hostwise._http.exchange import Outgoing
from hostwise._http.origin import split_url
from hostwise._http.signing import signature_for
from tests.net.test_users_adapters import Wrapping
from tests.net.wire import response, tunnel_to


def numbered():
    numbers = itertools.count(1)
    return lambda authority: {"Signature-Agent": '"us"', "Signature": f"s3cret-{next(numbers)}-for-{authority}"}


def signatures(server):
    return [found.decode() for sent in server.requests for found in re.findall(rb"\r\nSignature: (\S+)", sent)]


@pytest.fixture(params=["fast", "stock", Wrapping])
def signing(request, new_client):
    return lambda signer=None, **options: new_client(request.param, signer=signer or numbered(), **options)


def test_each_request_is_signed_once_and_the_archive_has_all_but_the_signature(signing, serve):
    server, client = serve(), signing(auth=("user", "password"))
    outgoing = [Outgoing(server.url()), Outgoing(server.url(), "POST", b"a"), Outgoing(server.url(), is_anonymous=True)]
    heads = [client.fetch(one, max_body=100).request_head for one in outgoing]
    assert signatures(server) == [f"s3cret-{number}-for-127.0.0.1:{server.port}" for number in (1, 2, 3)]
    assert all(b'\r\nSignature-Agent: "us"\r\nSignature: [redacted]\r\n' in head for head in heads)
    assert server.requests[1].endswith(b"\r\n\r\na")


def test_a_request_is_signed_after_its_wait(signing, serve):
    server, waits = serve(), []
    signing(lambda _: {"Signature": f"after-{len(waits)}"}).get(server.url(), before_send=lambda: waits.append(1))
    assert signatures(server) == ["after-1"]


def test_the_answer_to_a_challenge_is_signed_anew(new_client, adapter, serve):
    server = serve(response(b"", b'WWW-Authenticate: Digest realm="r", nonce="n"', status=b"401 No"))
    new_client(adapter, signer=numbered(), before_request=HTTPDigestAuth("me", "pass")).get(server.url())
    assert len(set(signatures(server))) == 2


def test_through_a_proxy_the_host_is_signed_for_and_the_tunnel_is_not(signing, serve, tls, ca_bundle):
    server = serve(tls=tls)
    tunnel, forwarder = serve(tunnel_to(server)), serve()
    signing(proxy=tunnel.url(""), ca_bundle=ca_bundle).get("https://site.test/")
    signing(proxy=forwarder.url("")).get("http://site.test:81/")
    assert (signatures(tunnel), signatures(server)) == ([], ["s3cret-1-for-site.test"])
    assert signatures(forwarder) == ["s3cret-1-for-site.test:81"]


def test_only_the_settings_can_have_another_host_signed_for(signing, serve):
    server = serve()
    signing().fetch(Outgoing(server.url(), own_headers={"host": "other.test"}), max_body=100)
    assert (len(server.requests), signatures(server)) == (1, [])
    signing(headers=(("Host", "Other.test:80"),)).get(server.url())
    assert signatures(server) == ["s3cret-1-for-other.test"]


def test_a_signature_of_the_users_own_stays_alone(signing, serve):
    server = serve()
    signing(before_request=lambda request: request.headers.update(Signature="theirs")).get(server.url())
    assert signatures(server) == ["theirs"]
    assert b"Signature-Agent" not in server.requests[0]


def test_an_adapter_with_a_transport_of_its_own_gets_a_signed_request(new_client):
    class Echo(BaseAdapter):
        def send(self, request, **_):
            answer = Response()
            answer.status_code, answer._content = 200, request.headers["Signature"].encode()
            return answer

    exchange = new_client(Echo, signer=numbered()).get("https://site.test/")
    assert exchange.content() == b"s3cret-1-for-site.test"
    assert b"s3cret" not in exchange.request_head


@pytest.mark.parametrize(
    ("url", "authority"), [("http://a.test:443/", "a.test:443"), ("https://[::1]:80/", "[::1]:80")]
)
def test_only_the_schemes_own_port_is_left_out(url, authority):
    assert signature_for(lambda signed: {"for": signed}, split_url(url)[0], {}) == {"for": authority}
