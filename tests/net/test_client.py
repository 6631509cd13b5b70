import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from hostwise._http import failures
from hostwise._http.resolver import Resolver
from tests.net.conftest import loopback_only
from tests.net.wire import CLOSE, drip, eventually, response, tunnel_to

CAP = 1 << 20


@pytest.mark.parametrize("target", ["/%C3%A9/100%", "/%c3%a9%25%23", "/a?", "//a//../b", "/a|[b]^?q={`}\\%zz", "/%7E"])
def test_path_and_query_go_out_byte_for_byte(client, serve, target):
    assert client.get(serve().url(target), max_body=CAP).content() == target.encode()


def test_the_recorded_request_is_the_sent_one_without_its_secrets(new_client, adapter, serve):
    server = serve()
    standing = (("X-Api-Key", "k3y"), ("accept", "text/html"), ("From", "me@site.test"), ("Cookie", "a=s3cret"))
    client = new_client(adapter, headers=standing, auth=("user", "pass"))
    exchange = client.get(server.url(host="a_b.test"), max_body=CAP, headers={"Cookie": "b=2", "If-None-Match": '"é"'})
    expected = sent = server.requests[0]
    for secret in (b"k3y", b"a=s3cret; b=2", b"Basic dXNlcjpwYXNz"):
        assert b": " + secret + b"\r\n" in sent
        expected = expected.replace(secret, b"[redacted]")
    assert exchange.request_head == expected
    assert b"Host: a_b.test:%d\r\n" % server.port in sent
    assert b'If-None-Match: "\xe9"\r\n' in sent
    assert b"*/*" not in sent
    assert exchange.address == "127.0.0.1"
    assert b"b=2" not in (client.get(server.url(), max_body=CAP) and server.requests[1])


@pytest.mark.parametrize(
    ("path", "headers"),
    [("/a b", {}), ("/a\r\nX: y", {}), ("/é", {}), ("/", {"A": "s3cret\r\nB: c"}), ("/", {"A b": ""})],
)
def test_text_that_would_break_the_request_is_not_sent(client, serve, path, headers):
    server = serve()
    with pytest.raises(failures.FetchError) as caught:
        client.get(server.url(path), max_body=CAP, headers=headers)
    assert "s3cret" not in str(caught.value)
    assert server.accepted == 0


def test_the_environment_adds_no_proxy_and_no_password(client, serve, monkeypatch, tmp_path):
    server, proxy = serve(), serve()
    (tmp_path / "netrc").write_text("default login me password s3cret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", proxy.url())
    monkeypatch.setenv("no_proxy", "")
    client.get(server.url(), max_body=CAP)
    assert proxy.accepted == 0
    assert b"Authorization" not in server.requests[0]


@pytest.mark.parametrize("then", [response(), CLOSE], ids=["answers", "closes"])
def test_a_stale_connection_gets_one_resend_through_before_send(client, serve, then):
    server = serve(response(), CLOSE, then)
    client.get(server.url(), max_body=CAP)
    asked = []
    try:
        outcome = client.get(
            server.url(), max_body=CAP, before_send=lambda: asked.append(len(server.requests))
        ).content()
    except failures.ConnectionFailed:
        outcome = None
    assert outcome == (None if then is CLOSE else b"hello")
    assert (asked, len(server.requests)) == ([1, 2], 3)


def test_a_connection_closed_while_idle_costs_no_second_before_send(client, serve):
    server = serve([response(), CLOSE])
    client.get(server.url(), max_body=CAP)
    eventually(lambda: not server.open)
    asked = []
    client.get(server.url(), max_body=CAP, before_send=lambda: asked.append(1))
    assert asked == [1]


@pytest.mark.parametrize("shipped", ["fast", "stock"])
def test_before_send_stands_between_connecting_and_writing(new_client, shipped, serve, tls, ca_bundle):
    server = serve(tls=tls)
    seen = []
    client = new_client(shipped, ca_bundle=ca_bundle)
    client.get(server.url(), max_body=CAP, before_send=lambda: seen.append((server.accepted, len(server.requests))))
    assert seen == [(1, 0)]


@pytest.mark.parametrize("error", [OSError("mine"), TimeoutError(), failures.TimedOut("mine"), KeyboardInterrupt()])
def test_an_exception_in_before_send_passes_unchanged(client, serve, error):
    def refuse():
        raise error

    server = serve()
    with pytest.raises(type(error)) as caught:
        client.get(server.url(), max_body=CAP, before_send=refuse)
    assert caught.value is error
    assert not server.requests
    eventually(lambda: not server.open)


def test_time_in_before_send_is_neither_deadline_nor_latency(new_client, adapter, serve):
    client = new_client(adapter, deadline=1)
    exchange = client.get(serve([0.02, response()]).url(), max_body=CAP, before_send=lambda: time.sleep(1.1))
    assert 0.02 <= exchange.latency < 1


@pytest.mark.parametrize("part", ["head", "body", "handshake", "look-up", "CONNECT"])
def test_the_deadline_cuts_off_a_drip(new_client, adapter, serve, ca_bundle, part):
    slow = drip(b"x" * 1000)
    options = {"deadline": 0.3, "ca_bundle": ca_bundle}
    match part:
        case "head":
            url = serve([b"HTTP/1.1 200 OK\r\nA: ", *slow, CLOSE]).url()
        case "body":
            url = serve([b"HTTP/1.1 200 OK\r\n\r\n", *slow, CLOSE]).url()
        case "handshake":
            url = serve(greeting=[b"\x16\x03\x03\x10\x00", *slow]).url().replace("http", "https")
        case "look-up":
            url = serve().url(host="site.test")
            options["resolver"] = Resolver(lambda *query: time.sleep(10) or loopback_only(*query))
        case _:
            url = serve().url().replace("http", "https")
            options["proxy"] = serve([b"HTTP/1.1 200 OK\r\nA: ", *slow, CLOSE]).url()
    with pytest.raises(failures.DeadlineExceeded, match=r"http\.deadline"):
        new_client(adapter, **options).get(url, max_body=CAP)


def test_silence_times_out_and_is_not_retried(new_client, adapter, serve):
    server = serve(30)
    with pytest.raises(failures.TimedOut, match=r"http\.timeout"):
        new_client(adapter, timeout=0.2).get(server.url(), max_body=CAP)
    eventually(lambda: server.accepted == 1)


def test_failures_to_connect_are_told_apart(client):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        kinds = {"site": failures.ConnectionFailed, "missing": failures.UnknownHost, "flaky": failures.LookupFailed}
        for name, kind in kinds.items():
            with pytest.raises(kind):
                client.get(f"http://{name}.test:{unlistening.getsockname()[1]}/", max_body=CAP)


@pytest.mark.parametrize("host", ["127.0.0.1", "site.test"])
@pytest.mark.parametrize("allowed", [False, ("10.0.0.0/8",)])
def test_a_refused_address_is_never_dialled(new_client, adapter, serve, host, allowed):
    server = serve()
    with pytest.raises(failures.AddressRefused, match="--allow-private"):
        new_client(adapter, allow_private=allowed).get(server.url(host=host), max_body=CAP)
    assert new_client(adapter, allow_private=("127.0.0.0/8",)).get(server.url(host=host), max_body=CAP).status == 200
    assert server.accepted == 1


def test_a_connection_takes_one_look_up(new_client, adapter, serve):
    asked = []
    resolver = Resolver(lambda *query: asked.append(query[0]) or loopback_only(*query), clock=lambda: len(asked) * 1e3)
    new_client(adapter, resolver).get(serve().url(host="site.test"), max_body=CAP)
    assert asked == ["site.test"]


def test_an_error_in_on_resolved_is_not_blamed_on_the_host(new_client, adapter, serve):
    resolver = Resolver(loopback_only)
    resolver.on_resolved = lambda host: {}[host]
    with pytest.raises(KeyError):
        new_client(adapter, resolver).get(serve().url(host="site.test"), max_body=CAP)


def test_connections_never_outnumber_concurrent_calls(client, serve):
    together = threading.Barrier(3)
    first, second = serve(*[[lambda _: together.wait(20), response()]] * 6), serve()
    with ThreadPoolExecutor(3) as pool:
        for _ in range(2):
            assert [got.content() for got in pool.map(lambda _: client.get(first.url(), max_body=CAP), "abc")] == [
                b"hello"
            ] * 3
    assert first.accepted == 3
    client.get(second.url(), max_body=CAP)
    eventually(lambda: (len(first.open), len(second.open)) == (2, 1))
    client.close()
    eventually(lambda: not first.open and not second.open)


@pytest.mark.parametrize("host", ["site.test", "site.test.", "127.0.0.1"])
def test_https_is_kept_alive(new_client, adapter, serve, tls, ca_bundle, host):
    body = bytes(range(256)) * 2000
    server = serve(response(body), tls=tls)
    client = new_client(adapter, ca_bundle=ca_bundle)
    assert [client.get(server.url("/2", host), max_body=CAP).content() for _ in "ab"] == [body, b"/2"]
    assert server.accepted == 1


def test_the_ca_bundle_is_loaded_once(new_client, adapter, serve, tls, authority, tmp_path):
    server, bundle = serve(tls=tls), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(bundle)
    new_client(adapter, ca_bundle=str(bundle)).get(server.url(), max_body=CAP)
    bundle.write_text("")
    assert new_client(adapter, ca_bundle=str(bundle)).get(server.url(), max_body=CAP).status == 200


def test_certificates_are_verified(new_client, adapter, serve, tls, ca_bundle):
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(stranger)
    cases = [(serve(tls=tls), "other.test", ca_bundle), (serve(tls=tls), "site.test", None)]
    for server, host, bundle in [*cases, (serve(tls=stranger), "127.0.0.1", ca_bundle)]:
        with pytest.raises(failures.TlsFailed, match="certificate"):
            new_client(adapter, ca_bundle=bundle).get(server.url(host=host), max_body=CAP)
        assert not server.requests


def test_a_missing_ca_bundle_is_named(new_client, adapter, serve, tls, tmp_path):
    with pytest.raises(failures.TlsFailed, match=r"http\.ca_bundle"):
        new_client(adapter, ca_bundle=str(tmp_path / "none")).get(serve(tls=tls).url(), max_body=CAP)


def test_plain_http_on_a_tls_port_is_a_tls_failure(new_client, adapter, serve, ca_bundle):
    url = serve(greeting=[response(), 30]).url().replace("http", "https")
    with pytest.raises(failures.TlsFailed):
        new_client(adapter, ca_bundle=ca_bundle).get(url, max_body=CAP)


@pytest.mark.parametrize("end", [[CLOSE], [lambda sock: sock.unwrap(), CLOSE]], ids=["abrupt", "close_notify"])
def test_the_end_of_tls_ends_only_a_body_without_a_length(new_client, adapter, serve, tls, ca_bundle, end):
    server = serve([b"HTTP/1.1 200 OK\r\n\r\nhello", *end], [response()[:-1], *end], tls=tls)
    client = new_client(adapter, ca_bundle=ca_bundle)
    assert client.get(server.url(), max_body=CAP).content() == b"hello"
    with pytest.raises(failures.BrokenResponse):
        client.get(server.url(), max_body=CAP)


@pytest.mark.parametrize("proxy_has_tls", [False, True])
def test_a_proxy_forwards_http(new_client, adapter, serve, tls, ca_bundle, proxy_has_tls):
    proxy = serve(tls=tls if proxy_has_tls else None)
    client = new_client(adapter, proxy=proxy.url(host="me:p%40ss@127.0.0.1"), allow_private=False, ca_bundle=ca_bundle)
    exchange = client.get("http://missing.test/%c3/100%?", max_body=CAP)
    assert (exchange.content(), exchange.address) == (b"http://missing.test/%c3/100%?", None)
    assert b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n" in proxy.requests[0]
    assert b"Proxy-Authorization: [redacted]\r\n" in exchange.request_head


@pytest.mark.parametrize("proxy_has_tls", [False, True])
def test_a_proxy_tunnels_https(new_client, adapter, serve, tls, ca_bundle, proxy_has_tls):
    server = serve(response(), [b"HTTP/1.1 200 OK\r\n\r\nbye", CLOSE], tls=tls)
    proxy = serve(tunnel_to(server), tls=tls if proxy_has_tls else None)
    client = new_client(adapter, proxy=proxy.url(host="me:pass@127.0.0.1"), allow_private=False, ca_bundle=ca_bundle)
    assert [client.get("https://site.test/", max_body=CAP).content() for _ in "ab"] == [b"hello", b"bye"]
    assert proxy.requests[0].startswith(b"CONNECT site.test:443 HTTP/1.1\r\n")
    assert b"Proxy-Authorization" in proxy.requests[0]
    assert b"Proxy-Authorization" not in server.requests[0]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "a.localhost"])
def test_behind_a_proxy_literals_and_localhost_are_still_refused(new_client, adapter, serve, host):
    proxy = serve()
    with pytest.raises(failures.AddressRefused):
        new_client(adapter, proxy=proxy.url(), allow_private=False).get(proxy.url(host=host), max_body=CAP)
    assert proxy.accepted == 0
