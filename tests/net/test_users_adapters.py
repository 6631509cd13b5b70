import gzip
import io

import pytest
import requests
from requests.adapters import BaseAdapter, HTTPAdapter
from urllib3 import Retry

from hostwise._net import failures
from tests.net.wire import CLOSE, drip, response

CAP = 1 << 20


class Wrapping(BaseAdapter):
    """Its connections are out of the client's reach."""

    def __init__(self):
        self.inner = HTTPAdapter()

    def send(self, request, **kwargs):
        request.headers["X-Signature"] = "s3cret"
        return self.inner.send(request, **kwargs)

    def close(self):
        self.inner.close()


class Reading(HTTPAdapter):
    def send(self, request, **kwargs):
        request.headers["X-Signature"] = "s3cret"
        answer = super().send(request, **kwargs)
        assert answer.content
        return answer


class Canned(BaseAdapter):
    def send(self, request, **kwargs):
        answer = requests.Response()
        answer.status_code, answer.raw = 200, io.BytesIO(request.url.encode())
        return answer


class Raising(BaseAdapter):
    def send(self, request, **kwargs):
        raise RuntimeError("s3cret")


@pytest.mark.parametrize("factory", [Wrapping, Reading])
def test_the_stored_head_agrees_with_the_stored_body(new_client, serve, factory):
    packed = gzip.compress(b"hello")
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n"
    server = serve(head + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(packed), packed))
    client, gates = new_client(factory), []
    exchange = client.get(server.url(), max_body=CAP, before_send=lambda: gates.append(server.accepted))
    assert (exchange.body, exchange.set_cookies, gates) == (b"hello", ["a=1", "b=2"], [0])
    assert exchange.raw_body == (packed if b"gzip" in exchange.response_head else b"hello")
    assert b"X-Signature: [redacted]\r\n" in exchange.request_head
    assert client.get(server.url("/2"), max_body=CAP).body == b"/2"
    assert server.accepted == 1


@pytest.mark.parametrize("factory", [Wrapping, Reading])
@pytest.mark.parametrize(
    ("script", "options", "kind"),
    [
        (response(bytes(CAP + 1)), {}, failures.TooLarge),
        (response(gzip.compress(bytes(CAP + 1)), b"Content-Encoding: gzip"), {}, failures.TooLarge),
        ([response()[:-1], CLOSE], {}, failures.BrokenResponse),
        (CLOSE, {}, failures.ConnectionFailed),
        (30, {"timeout": 0.2}, failures.TimedOut),
        ([b"HTTP/1.1 200 OK\r\n\r\n", *drip(bytes(1000)), CLOSE], {"deadline": 0.3}, failures.DeadlineExceeded),
        (response(), {"allow_private": False}, failures.AddressRefused),
    ],
    ids=["large", "bomb", "short", "closed", "silent", "drip", "private"],
)
def test_cap_deadline_and_guard_still_apply(new_client, serve, factory, script, options, kind):
    with pytest.raises(kind):
        new_client(factory, **options).get(serve(script).url(), max_body=CAP)


def test_an_adapter_that_reads_the_body_itself_is_stopped_at_the_cap(new_client, serve):
    server = serve([b"HTTP/1.1 200 OK\r\n\r\n", bytes(2 * CAP), 30])
    with pytest.raises(failures.TooLarge) as caught:
        new_client(Reading).get(server.url(), max_body=CAP)
    assert caught.value.status == 200


def test_an_error_that_the_caller_is_handling_is_not_taken_for_the_cause(new_client):
    try:
        raise TimeoutError
    except TimeoutError:
        with pytest.raises(failures.ConnectionFailed, match="RuntimeError"):
            new_client(Raising).get("http://site.test/", max_body=CAP)


def test_an_adapter_needs_no_network(new_client):
    exchange = new_client(Canned).get("http://missing.test/100%", max_body=CAP)
    assert (exchange.body, exchange.address) == (b"http://missing.test/100%", None)


def test_an_adapters_own_retries_pass_the_gate(new_client, serve):
    server, gates = serve(response(status=b"500 Oops")), []
    client = new_client(lambda: HTTPAdapter(max_retries=Retry(1, status_forcelist=[500])))
    assert client.get(server.url(), max_body=CAP, before_send=lambda: gates.append(len(server.requests))).status == 200
    assert gates == [0, 1]


@pytest.mark.parametrize("factory", [Raising, lambda: 1 / 0, lambda: None, "quick"])
def test_a_faulty_adapter_gives_a_reason_without_its_text(new_client, factory):
    with pytest.raises(failures.FetchError, match="adapter") as caught:
        new_client(factory).get("http://site.test/", max_body=CAP)
    assert "s3cret" not in str(caught.value)
