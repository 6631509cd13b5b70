"""FastAdapter on a plain Session. Whatever HTTPAdapter can do too is run with both."""

import io
import json
import os
import pickle
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
import urllib3
from requests import exceptions
from requests.adapters import HTTPAdapter
from requests.auth import HTTPDigestAuth

from hostwise._http.fast import FastAdapter
from tests.net import wire
from tests.net.wire import CLOSE, response, tunnel_to
from tests.support.processes import eventually, free_port, is_listening, running

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(scope="module")
def httpbin():
    """Debian's, because the package on PyPI pins an old greenlet."""
    for python in ("/usr/bin/python3", sys.executable):
        if subprocess.run([python, "-c", "import httpbin"], capture_output=True, check=False).returncode == 0:
            break
    else:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "needs httpbin: apt-get install python3-httpbin"
        )
    port = free_port()
    command = [python, "-m", "httpbin.core", "--host", "127.0.0.1", "--port", str(port)]
    with running(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        eventually(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"


def session_with(adapter):
    session = requests.Session()
    session.trust_env = False
    session.mount("http://", adapter)
    session.mount("https://", adapter)
    return session


@pytest.fixture(params=[FastAdapter, HTTPAdapter])
def session(request):
    with session_with(request.param()) as session:
        yield session


CALLS = {
    "parameters": lambda s, url: s.get(url + "/get", params={"a": "é b"}, headers={"X-A": b"1"}),
    "form": lambda s, url: s.post(url + "/post", data={"a": ["1", "é"]}),
    "json": lambda s, url: s.patch(url + "/patch", json={"a": "é"}),
    "text": lambda s, url: s.put(url + "/put", data="é" * 100_000),
    "file": lambda s, url: s.put(url + "/put", data=io.BytesIO(b"ab" * 100_000)),
    "empty body": lambda s, url: s.post(url + "/post"),
    "delete": lambda s, url: s.delete(url + "/delete"),
    "head": lambda s, url: s.head(url + "/html"),
    "no content": lambda s, url: s.get(url + "/status/204"),
    "error": lambda s, url: s.get(url + "/status/418"),
    "gzip": lambda s, url: s.get(url + "/gzip"),
    "deflate": lambda s, url: s.get(url + "/deflate"),
    "brotli": lambda s, url: s.get(url + "/brotli"),
    "charset": lambda s, url: s.get(url + "/encoding/utf8"),
    "chunks": lambda s, url: s.get(url + "/stream-bytes/5000?seed=1&chunk_size=300"),
    "range": lambda s, url: s.get(url + "/range/100", headers={"Range": "bytes=10-19"}),
    "repeated header": lambda s, url: s.get(url + "/response-headers?X-A=1&X-A=2"),
    "redirects": lambda s, url: s.get(url + "/redirect/3"),
    "file sent again": lambda s, url: s.post(url + "/redirect-to?url=/post&status_code=307", data=io.BytesIO(b"ab")),
    "cookies": lambda s, url: s.get(url + "/cookies/set?a=1&b=2"),
    "basic": lambda s, url: s.get(url + "/basic-auth/me/pw", auth=("me", "pw")),
    "digest": lambda s, url: s.get(url + "/digest-auth/auth/me/pw", auth=HTTPDigestAuth("me", "pw")),
}


@pytest.mark.parametrize("call", CALLS)
def test_httpbin_cannot_tell_it_from_httpadapter(httpbin, call):
    def seen(adapter):
        with session_with(adapter) as session:
            got = CALLS[call](session, httpbin)
        assert got.status_code < 400 or call == "error"
        assert got.connection is adapter
        headers = {name: value for name, value in got.headers.items() if name != "Date"}
        history = [(step.status_code, step.url, sorted(step.cookies.keys())) for step in got.history]
        return got.status_code, got.reason, got.url, headers, got.encoding, got.text, history, dict(session.cookies)

    assert seen(FastAdapter()) == seen(HTTPAdapter())


def test_uploads_and_streams(session, httpbin):
    assert session.post(httpbin + "/post", files={"f": ("a.txt", b"hello")}).json()["files"] == {"f": "hello"}
    with session.get(httpbin + "/stream/5", stream=True) as got:
        assert [json.loads(line)["id"] for line in got.iter_lines()] == [0, 1, 2, 3, 4]
    with session.get(httpbin + "/gzip", stream=True) as got:
        assert got.raw.read(2) == b"\x1f\x8b"


def test_an_iterator_is_sent_in_chunks(session, serve):
    server = serve()
    session.post(server.url(), data=iter([b"ab", b"", "é"]))
    assert server.requests[0].endswith(b"chunked\r\n\r\n2\r\nab\r\n2\r\n\xc3\xa9\r\n0\r\n\r\n")


@pytest.mark.parametrize("size", [None, 1000])
def test_a_chunk_is_passed_on_before_the_next_one_comes(session, serve, size):
    seen = threading.Event()
    server = serve([CHUNKED + b"1\r\na\r\n", lambda _: seen.wait(20), b"1\r\nb\r\n0\r\n\r\n"])
    chunks = session.get(server.url(), stream=True).iter_content(size)
    assert next(chunks) == b"a"
    seen.set()
    assert list(chunks) == [b"b"]


def test_connections_are_reused_unless_a_response_is_abandoned(session, serve):
    server = serve(response(), response(b""), response()[:-1])
    assert (session.post(server.url(), data="a").text, session.get(server.url()).text) == ("hello", "")
    session.get(server.url(), stream=True).close()
    assert server.accepted == 1
    assert (session.get(server.url("/2")).text, server.accepted) == ("/2", 2)


def test_threads_share_an_adapter(session, serve):
    server = serve()
    paths = [f"/{number}" for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda path: session.get(server.url(path)).text, paths)) == paths
    assert server.accepted <= 8


def test_idle_connections_are_bounded_and_closed(serve):
    servers = [serve() for _ in range(3)]
    with session_with(FastAdapter(pool_maxsize=2)) as session:
        for server in servers:
            session.get(server.url())
        wire.eventually(lambda: [len(server.open) for server in servers] == [0, 1, 1])
    wire.eventually(lambda: not any(server.open for server in servers))


@pytest.mark.parametrize(
    ("script", "timeout", "kind"),
    [
        (30, 0.1, exceptions.ReadTimeout),
        (30, (20, 0.1), exceptions.ReadTimeout),
        (30, urllib3.Timeout(read=0.1), exceptions.ReadTimeout),
        (response()[:-1], 0.5, exceptions.ConnectionError),
        (CLOSE, None, exceptions.ConnectionError),
        ([b"SSH-2.0\r\n", CLOSE], 20, exceptions.ConnectionError),
        ([response()[:-1], CLOSE], 20, exceptions.ChunkedEncodingError),
        ([CHUNKED + b"zz\r\n", CLOSE], 20, exceptions.ChunkedEncodingError),
        (response(b"not gzip", b"Content-Encoding: gzip"), 20, exceptions.ContentDecodingError),
        (response(), 0, ValueError),
        (response(), (1, 2, 3), ValueError),
    ],
)
def test_failures_are_requests_own_exceptions(session, serve, script, timeout, kind):
    with pytest.raises(kind):
        session.get(serve(script).url(), timeout=timeout)


def test_failures_to_connect(session):
    with socket.socket() as full:
        full.bind(("127.0.0.1", 0))
        url = "http://{}:{}/".format(*full.getsockname())
        with pytest.raises(exceptions.ConnectionError) as caught:
            session.get(url)
        assert caught.value.request.url == url
        with pytest.raises(exceptions.ProxyError):
            session.get("http://site.test/", proxies={"http": url})
        full.listen(0)
        with socket.create_connection(full.getsockname()), pytest.raises(exceptions.ConnectTimeout):
            session.get(url, timeout=(0.1, 20))


def test_nothing_is_sent_twice(session, serve):
    server = serve(response(), CLOSE)
    session.get(server.url())
    with pytest.raises(exceptions.ConnectionError):
        session.post(server.url(), data="buy")
    assert len(server.requests) == 2


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_a_waived_check_is_not_carried_to_the_next_request(session, serve, tls, ca_bundle):
    url = serve(tls=tls).url()
    assert session.get(url, verify=ca_bundle).ok
    assert session.get(url, verify=False).ok
    with pytest.raises(exceptions.SSLError, match="CERTIFICATE_VERIFY_FAILED"):
        session.get(url)


def test_a_client_certificate(session, serve, authority, ca_bundle, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    mine, url = authority.issue_cert("me.test"), serve(tls=context).url()
    both, key, chain = (str(tmp_path / name) for name in ("both", "key", "chain"))
    mine.private_key_and_cert_chain_pem.write_to_path(both)
    mine.private_key_pem.write_to_path(key)
    mine.cert_chain_pems[0].write_to_path(chain)
    for cert in (both, (chain, key)):
        assert session.get(url, verify=ca_bundle, cert=cert).ok
    with pytest.raises(exceptions.ConnectionError):
        session.get(url, verify=ca_bundle)


@pytest.mark.parametrize("user", ["me:p%40ss@", ""])
def test_proxies(session, serve, tls, ca_bundle, user):
    server = serve(tls=tls)
    proxy = serve(response(b"forwarded"), tunnel_to(server), response(status=b"407 Who"))
    session.proxies, session.verify = {"all": proxy.url(host=user + "127.0.0.1")}, ca_bundle
    assert [session.get(f"{scheme}://site.test/a").text for scheme in ("http", "https")] == ["forwarded", "/a"]
    assert [request.split()[1] for request in proxy.requests] == [b"http://site.test/a", b"site.test:443"]
    assert [b"Basic bWU6cEBzcw==" in request for request in proxy.requests] == [bool(user)] * 2
    assert b"Proxy-" not in server.requests[0]
    with pytest.raises(exceptions.ProxyError):
        session.get("https://other.test/")


def test_a_socks_proxy_is_refused_by_name():
    with pytest.raises(exceptions.InvalidProxyURL, match="SOCKS"):
        session_with(FastAdapter()).get("http://site.test/", proxies={"http": "socks5://127.0.0.1:1"})


def test_sessions_and_responses_can_be_pickled(session, serve):
    server = serve()
    got = session.get(server.url("/1"))
    session, got = pickle.loads(pickle.dumps((session, got)))
    assert (got.text, got.status_code, session.get(server.url("/2")).text) == ("/1", 200, "/2")
    assert not hasattr(got, "missing")
