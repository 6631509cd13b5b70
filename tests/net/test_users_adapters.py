import gzip
import io
import socket

import pytest
import requests
from requests.adapters import BaseAdapter, HTTPAdapter
from urllib3 import HTTPConnectionPool, Retry
from urllib3.connection import HTTPConnection

from hostwise._http import failures
from hostwise._http.exchange import Outgoing
from hostwise._http.fast import FastAdapter
from tests.net.conftest import raw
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


class Reads:
    def send(self, request, **kwargs):
        request.headers["X-Signature"] = "s3cret"
        answer = super().send(request, **kwargs)
        assert answer.content
        return answer


class Reading(Reads, HTTPAdapter):
    pass


class ReadingFast(Reads, FastAdapter):
    pass


def editing(base, edit):
    class Editing(base):
        def send(self, request, **kwargs):
            answer = super().send(request, **kwargs)
            edit(answer)
            return answer

    return Editing


class Canned(BaseAdapter):
    def send(self, request, **kwargs):
        answer = requests.Response()
        answer.status_code, answer.raw = 200, io.BytesIO(request.url.encode())
        return answer


class Raising(BaseAdapter):
    def send(self, request, **kwargs):
        raise RuntimeError("s3cret")


@pytest.mark.parametrize("factory", [Wrapping, Reading, ReadingFast])
def test_the_stored_head_agrees_with_the_stored_body(new_client, serve, factory):
    packed = gzip.compress(b"hello")
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n"
    server = serve(head + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(packed), packed))
    client, asked = new_client(factory), []
    exchange = client.get(server.url(), max_body=CAP, before_send=lambda: asked.append(server.accepted))
    assert (exchange.content(), exchange.set_cookies, asked) == (b"hello", ["a=1", "b=2"], [0])
    assert raw(exchange) == (packed if b"gzip" in exchange.response_head else b"hello")
    assert b"X-Signature: [redacted]\r\n" in exchange.request_head
    assert client.get(server.url("/2"), max_body=CAP).content() == b"/2"
    assert server.accepted == 1


@pytest.mark.parametrize("factory", [Wrapping, Reading, ReadingFast])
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


@pytest.mark.parametrize("factory", [Reading, ReadingFast])
@pytest.mark.parametrize(
    "rest",
    [b"\r\n" + bytes(2 * CAP), b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(bytes(64 * CAP))],
    ids=["plain", "bomb"],
)
def test_an_adapter_that_reads_the_body_itself_is_stopped_at_the_cap(new_client, serve, factory, rest):
    server = serve([b"HTTP/1.1 200 OK\r\n", rest, 30])
    with pytest.raises(failures.TooLarge) as caught:
        new_client(factory).get(server.url(), max_body=CAP)
    assert caught.value.status == 200


def test_an_error_that_the_caller_is_handling_is_not_taken_for_the_cause(new_client):
    try:
        raise TimeoutError
    except TimeoutError:
        with pytest.raises(failures.UsersCodeFailed, match="RuntimeError"):
            new_client(Raising).get("http://site.test/", max_body=CAP)


def test_an_adapter_needs_no_network(new_client):
    exchange = new_client(Canned).get("http://missing.test/100%", max_body=CAP)
    assert (exchange.content(), exchange.address) == (b"http://missing.test/100%", None)


def test_an_adapters_own_retries_pass_before_send(new_client, serve):
    server, asked = serve(response(status=b"500 Oops")), []
    client = new_client(lambda: HTTPAdapter(max_retries=Retry(1, status_forcelist=[500])))
    assert client.get(server.url(), max_body=CAP, before_send=lambda: asked.append(len(server.requests))).status == 200
    assert asked == [0, 1]


@pytest.mark.parametrize("factory", [Raising, lambda: 1 / 0, lambda: None, "quick"])
def test_a_faulty_adapter_gives_a_reason_without_its_text(new_client, factory):
    with pytest.raises(failures.FetchError, match="adapter") as caught:
        new_client(factory).get("http://site.test/", max_body=CAP)
    assert "s3cret" not in str(caught.value)


each_base = pytest.mark.parametrize("base", [HTTPAdapter, FastAdapter, Wrapping])


@each_base
def test_edits_to_status_and_headers_count(new_client, serve, base):
    def edit(answer):
        answer.status_code, answer.headers["Retry-After"] = 429, "7"
        del answer.headers["X-Gone"]

    packed = gzip.compress(b"hello")
    server = serve(response(packed, b"Content-Encoding: gzip", b"X-Gone: 1", b"Set-Cookie: a=1", b"Set-Cookie: b=2"))
    exchange = new_client(editing(base, edit)).get(server.url())
    assert (exchange.status, exchange.headers["retry-after"], exchange.set_cookies) == (429, "7", ["a=1", "b=2"])
    assert exchange.response_head.startswith(b"HTTP/1.1 429 ")
    assert b"X-Gone" not in exchange.response_head
    assert (raw(exchange), exchange.content()) == (packed, b"hello")


@each_base
@pytest.mark.parametrize(("name", "make"), [("_content", bytes), ("raw", io.BytesIO)])
def test_a_replaced_body_counts(new_client, serve, base, name, make):
    server = serve(response(gzip.compress(b"hello"), b"Content-Encoding: gzip"))
    client = new_client(editing(base, lambda answer: setattr(answer, name, make(b"edited"))))
    exchange = client.get(server.url())
    assert (raw(exchange), exchange.content()) == (b"edited", b"edited")
    assert b"gzip" not in exchange.response_head
    assert client.get(server.url()).status == 200


@pytest.mark.parametrize("base", [HTTPAdapter, FastAdapter])
def test_a_response_that_was_only_looked_at_is_archived_as_it_came(new_client, serve, base):
    sent = response(b"hello", b"bad line", b"Vary:a", b"Vary:  b", status=b"200 Fine")
    server = serve(sent)
    client = new_client(editing(base, lambda answer: answer.raise_for_status()))
    assert client.get(server.url()).response_head + b"hello" == sent
    assert (client.get(server.url("/2")).content(), server.accepted) == (b"/2", 1)


@each_base
def test_an_adapters_exception_is_logged_with_its_traceback_and_no_secret(new_client, serve, caplog, base):
    def faulty_edit(answer):
        raise LookupError(f"cannot handle {answer.request.headers}")

    client, secret = new_client(editing(base, faulty_edit), auth=("me", "hunter22")), "k3y" * 3
    with pytest.raises(failures.UsersCodeFailed, match=r"^the adapter raised LookupError$"):
        client.fetch(Outgoing(serve().url(), own_headers={"X-Key": secret}), max_body=CAP)
    for part in ("Traceback", "in faulty_edit", "LookupError: cannot handle", "TestBot"):
        assert part in caplog.text
    assert secret not in caplog.text
    assert "bWU6aHVudGVyMjI" not in caplog.text


def test_an_adapters_own_missing_file_is_not_the_networks_fault(new_client, serve, tmp_path):
    with pytest.raises(failures.UsersCodeFailed, match="FileNotFoundError"):
        new_client(editing(HTTPAdapter, lambda _: (tmp_path / "none").read_text())).get(serve().url())


def test_an_adapter_that_fails_to_close_is_only_logged(new_client, caplog):
    client = new_client(type("Unclosable", (Canned,), {"close": lambda _: 1 / 0}))
    client.get("http://site.test/")
    client.close()
    assert "ZeroDivisionError" in caplog.text


def test_a_connection_class_with_a_connect_of_its_own_is_guarded(serve, new_client):
    class OwnConnection(HTTPConnection):
        def connect(self):
            self.sock = socket.create_connection(("127.0.0.1", self.port))

    class OwnPool(HTTPConnectionPool):
        ConnectionCls = OwnConnection

    class OwnAdapter(HTTPAdapter):
        def init_poolmanager(self, *arguments, **options):
            super().init_poolmanager(*arguments, **options)
            self.poolmanager.pool_classes_by_scheme = {"http": OwnPool}

    server = serve(response(b"ours"))
    with pytest.raises(failures.AddressRefused):
        new_client(OwnAdapter, allow_private=False).get(server.url())
    assert not server.requests
    assert raw(new_client(OwnAdapter).get(server.url())) == b"ours"
