"""What is sent, and what the archive is told of it."""

import gzip
import threading

import pytest
import requests
from requests.auth import HTTPBasicAuth, HTTPDigestAuth

from hostwise._http import attempt, failures
from hostwise._http.exchange import Outgoing
from hostwise._http.fast import FastAdapter
from tests.net.test_users_adapters import Wrapping
from tests.net.wire import CLOSE, response

CAP = 1 << 20


def archived(exchange):
    return exchange.request_head + (exchange.request_body or b"")


@pytest.mark.parametrize(
    ("method", "body"),
    [("POST", b"a=1"), ("PUT", bytes(300_000)), ("POST", None), ("DELETE", None), ("REPORT", b"<a/>")],
    ids=range(5),
)
def test_any_method_and_body_is_sent_and_archived(client, serve, method, body):
    server = serve()
    exchange = client.fetch(Outgoing(server.url("/x"), method, body, {"Content-Type": "a/b"}), max_body=CAP)
    assert server.requests[0].startswith(method.encode() + b" /x HTTP/1.1\r\n")
    assert server.requests[0].partition(b"\r\n\r\n")[2] == (body or b"")
    assert archived(exchange) == server.requests[0]


def test_by_default_html_is_named_and_only_codings_that_replay_are_offered(client, serve):
    server = serve()
    client.get(server.url())
    assert b"\r\nAccept: text/html," in server.requests[0]
    assert b"\r\nAccept-Encoding: gzip, deflate\r\n" in server.requests[0]


def test_users_own_headers_are_hidden_and_cannot_misframe_the_body(client, serve):
    server = serve()
    own = {"Accept": "s3cret/1", "X-Key": "s3cret", "Content-Length": "1", "Transfer-Encoding": "chunked"}
    exchange = client.fetch(Outgoing(server.url(), "POST", b"abc", own_headers=own), max_body=CAP)
    assert server.requests[0].endswith(b"Content-Length: 3\r\n\r\nabc")
    assert archived(exchange) == server.requests[0].replace(b"s3cret/1", b"[redacted]").replace(
        b"s3cret", b"[redacted]"
    )


def test_head_has_no_body_whatever_it_announces(client, serve):
    server = serve(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 99999999\r\n\r\n")
    exchange = client.fetch(Outgoing(server.url(), "HEAD"), max_body=CAP)
    assert (exchange.content(), exchange.headers["content-length"], exchange.truncated) == (b"", "99999999", False)
    assert (client.get(server.url("/2")).content(), server.accepted) == (b"/2", 1)


def test_a_post_takes_a_new_connection_and_is_never_sent_twice(client, serve):
    server = serve(response(), CLOSE)
    client.get(server.url())
    with pytest.raises(failures.ConnectionFailed):
        client.fetch(Outgoing(server.url(), "POST", b"buy"), max_body=CAP)
    assert (server.accepted, len(server.requests)) == (2, 2)


def test_an_answer_that_comes_before_the_body_is_sent_is_read(client, serve):
    server = serve(greeting=[lambda sock: sock.recv(100), response(b"", status=b"413 Too Large")])
    assert client.fetch(Outgoing(server.url(), "POST", bytes(20 << 20)), max_body=CAP).status == 413


def test_an_exchange_gives_a_whole_response(client, serve):
    lines = [b"Content-Type: application/json; charset=utf-8", b"Content-Encoding: gzip", b"Set-Cookie: a=1"]
    server = serve(response(gzip.compress('{"é": 1}'.encode()), *lines, status=b"201 Made"))
    exchange = client.fetch(Outgoing(server.url("/x"), "POST", b"q"), max_body=CAP)
    for answer in (exchange.response(), exchange.response()):
        assert type(answer) is requests.Response
        assert (answer.json(), answer.status_code, answer.reason, answer.url) == (
            {"é": 1},
            201,
            "Made",
            server.url("/x"),
        )
        assert (answer.headers["CONTENT-ENCODING"], answer.cookies["a"], answer.request.body) == ("gzip", "1", b"q")


@pytest.fixture(params=["fast", "stock", Wrapping])
def hooked(request, new_client):
    return lambda hook, **options: new_client(request.param, before_request=hook, **options)


def test_what_the_hook_adds_or_changes_is_sent_and_redacted(hooked, serve):
    def sign(request):
        request.prepare_url(request.url.replace("/v1/", "/v1/s3cret/"), {"signature": "s3cret"})
        request.headers["X-Token"] = request.headers["User-Agent"] = "s3cret"
        request.body += b"&key=s3cret"

    server = serve()
    exchange = hooked(sign).fetch(Outgoing(server.url("/v1/a?page=2"), "POST", b"q=1"), max_body=CAP)
    head, _, body = server.requests[0].partition(b"\r\n\r\n")
    assert head.startswith(b"POST /v1/s3cret/a?page=2&signature=s3cret HTTP/1.1\r\n")
    assert body == b"q=1&key=s3cret"
    assert {b"X-Token: s3cret", b"User-Agent: s3cret", b"Content-Length: 14"} <= set(head.split(b"\r\n"))
    assert archived(exchange) == head.replace(b"s3cret", b"[redacted]") + b"\r\n\r\n[redacted]"
    assert exchange.url == server.url("/v1/a?page=2")


def test_the_hook_may_return_another_request(hooked, serve):
    server = serve()
    hooked(lambda request: HTTPBasicAuth("user", "pass")(request.copy())).get(server.url())
    assert b"Authorization: Basic dXNlcjpwYXNz\r\n" in server.requests[0]


def test_an_auth_object_may_answer_a_challenge_at_the_hosts_pace(new_client, adapter, serve):
    server, asked = serve(response(b"", b'WWW-Authenticate: Digest realm="r", nonce="n"', status=b"401 No")), []
    client = new_client(adapter, before_request=HTTPDigestAuth("me", "pass"))
    exchange = client.get(server.url("/x"), before_send=lambda: asked.append(len(server.requests)))
    assert (exchange.content(), asked) == (b"/x", [0, 1])
    assert b"Authorization: [redacted]" in exchange.request_head


@pytest.mark.parametrize("change", ["host", "port", "scheme"])
def test_the_hook_cannot_send_the_request_elsewhere(hooked, serve, change):
    server, other = serve(), serve()
    url = {"host": server.url(host="other.test"), "port": other.url(), "scheme": server.url().replace("http", "https")}
    with pytest.raises(failures.UsersCodeFailed, match="may not change"):
        hooked(lambda request: setattr(request, "url", url[change])).get(server.url())
    assert server.accepted == other.accepted == 0


def test_a_request_that_was_kept_waiting_is_prepared_anew(hooked, serve, monkeypatch):
    monkeypatch.setattr(attempt, "_LONGEST_WAIT_ONCE_PREPARED", 0.01)
    server, waits = serve(), []
    client = hooked(lambda request: request.prepare_url(request.url, {"waits": len(waits)}))
    exchange = client.get(server.url(), before_send=lambda: waits.append(threading.Event().wait(0.03)))
    assert (exchange.content(), len(waits), len(server.requests)) == (b"/?waits=1", 1, 1)


def test_the_hooks_exception_is_logged_with_its_traceback_and_no_secret(hooked, serve, caplog):
    token = "t0ken" * 2

    def faulty_hook(request):
        request.prepare_url(request.url, {"key": token[::-1]})
        request.headers["Authorization"] = "Bearer " + token
        raise TimeoutError(f"{token} was refused for {request.url}")

    server = serve()
    with pytest.raises(failures.UsersCodeFailed, match=r"^http\.before_request raised TimeoutError$"):
        hooked(faulty_hook).get(server.url())
    assert "in faulty_hook" in caplog.text
    assert "TimeoutError: [redacted] was refused" in caplog.text
    assert token[::-1] not in caplog.text
    assert server.accepted == 0


def test_a_hook_that_returns_something_else_is_named(hooked, serve):
    with pytest.raises(failures.UsersCodeFailed, match="returned dict"):
        hooked(lambda request: {}).get(serve().url())


def test_a_proxy_or_another_adapter_changes_no_byte_of_the_request(new_client, serve):
    server = serve()
    outgoing = Outgoing(server.url("/a?b"), "PUT", b"c", {"Referer": "é"}, {"accept": "d"})
    for kind, proxy in [("fast", None), (FastAdapter, None), ("stock", None), ("fast", server.url())]:
        request = new_client(kind, proxy=proxy).fetch(outgoing, max_body=CAP).response().request
        assert (request.copy().url, request.headers["Accept"]) == (outgoing.url, "d")
    assert len({sent.replace(server.url("").encode(), b"") for sent in server.requests}) == 1
