import gzip
import socket
import struct
import threading

import pytest

from hostwise._http import limits
from hostwise._http.failures import BrokenResponse, ConnectionFailed, TooLarge
from hostwise._http.head import MAX_HEADER_COUNT
from tests.net.conftest import raw
from tests.net.wire import CLOSE, drip, eventually, response

CAP = 1 << 20
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
HINTS = b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n"
ZIPPED = gzip.compress(b"hello")

KEEPS_THE_CONNECTION = {
    "plain": response(),
    "early hints": [HINTS, 0.05, response()],
    "several interim responses at once": b"HTTP/1.1 100 Continue\r\n\r\n" + HINTS + response(),
    "a byte at a time": drip(response(), 0.001),
    "bare LF": b"HTTP/1.1 200 OK\nContent-Length: 5\n\nhello",
    "no reason phrase": response(status=b"200"),
    "latin-1 reason phrase": response(status=b"200 Tr\xe8s bien"),
    "line break before the status line": b"\r\n" + response(),
    "length repeated": response(b"hello", b"Content-Length: 5"),
    "length as a list": OK + b"Content-Length: 5, 05\r\n\r\nhello",
    "space before the colon": OK + b"Content-Length : 5\r\n\r\nhello",
    "HTTP/1.0 keep-alive": b"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 5\r\n\r\nhello",
    "upgrade on offer": response(b"hello", b"Upgrade: h2,h2c", b"Connection: Upgrade"),
    "identity transfer coding": response(b"hello", b"Transfer-Encoding: identity"),
    "chunks": CHUNKED + b"2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
    "chunks a byte at a time": [CHUNKED, *drip(b"2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n", 0.001)],
    "chunk extensions and trailers": CHUNKED + b'5;a=b;c="d e"\r\nhello\r\n0;z\r\nX-Sum: 1\r\n\r\n',
    "bad trailer": CHUNKED + b"5\r\nhello\r\n0\r\nBad Trailer\r\n\r\n",
    "padded chunk size": CHUNKED + b"005  \r\nhello\r\n0\r\n\r\n",
    "chunks with bare LF": CHUNKED + b"5\nhello\n0\n\n",
    "gzip transfer coding": OK
    + b"Transfer-Encoding: gzip, chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(ZIPPED), ZIPPED),
}
SPENDS_THE_CONNECTION = {
    "HTTP/1.0 until close": [b"HTTP/1.0 200 OK\r\n\r\nhel", 0.01, b"lo", CLOSE],
    "HTTP/1.0 with a length": b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello",
    "connection: close": response(b"hello", b"Connection: close"),
    "length that is no number": [OK + b"Content-Length: -1\r\n\r\nhello", CLOSE],
    "chunks and a length": OK + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n",
    "junk after the body": response() + b"junk",
    "a response after the body": response() + response(b"stray"),
    "a response after the chunks": CHUNKED + b"5\r\nhello\r\n0\r\n\r\n" + response(b"stray"),
    "no blank line after the last chunk": [CHUNKED + b"5\r\nhello\r\n0\r\n", CLOSE],
}
BROKEN_HEADS = {
    "not HTTP": b"SSH-2.0-OpenSSH\r\n",
    "no status": b"HTTP/1.1 OK\r\n\r\n",
    "four-digit status": response(status=b"2000 OK"),
    "cut in the headers": [OK + b"Server: x", CLOSE],
    "nothing after early hints": [HINTS, CLOSE],
    "switch of protocols": b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n",
    "too many interim responses": HINTS * (limits.MAX_INTERIM_RESPONSES + 1) + response(),
    "too many headers": response(b"", *[b"A: b"] * MAX_HEADER_COUNT),
    "too long a header": response(b"", b"A: " + b"b" * limits.MAX_HEAD_BYTES),
    "endless blank lines": b"\r\n" * limits.MAX_HEAD_BYTES,
}
BROKEN_BODIES = {
    "short": [b"Content-Length: 9\r\n\r\nhello", CLOSE],
    "conflicting lengths": b"Content-Length: 5\r\nContent-Length: 4\r\n\r\nhello",
    "cut in a chunk": [b"Transfer-Encoding: chunked\r\n\r\n9\r\nhello", CLOSE],
    "cut after a chunk's size": [b"Transfer-Encoding: chunked\r\n\r\n1\r\n", CLOSE],
    "no last chunk": [b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n", CLOSE],
    "negative chunk size": b"Transfer-Encoding: chunked\r\n\r\n-5\r\nhello\r\n0\r\n\r\n",
    "chunk longer than its size": b"Transfer-Encoding: chunked\r\n\r\n2\r\nhello\r\n0\r\n\r\n",
    "endless trailers": b"Transfer-Encoding: chunked\r\n\r\n0\r\n" + b"A: b\r\n" * limits.MAX_HEAD_BYTES,
    "half a gzip stream": b"Content-Encoding: gzip\r\nContent-Length: 14\r\n\r\n" + ZIPPED[:14],
}


@pytest.mark.parametrize("case", [*KEEPS_THE_CONNECTION, *SPENDS_THE_CONNECTION])
def test_each_url_gets_its_own_body(client, serve, case):
    server = serve((KEEPS_THE_CONNECTION | SPENDS_THE_CONNECTION)[case])
    first = client.get(server.url("/1"), max_body=CAP)
    assert (first.status, first.content(), raw(first), first.truncated) == (200, b"hello", b"hello", False)
    assert "link" not in first.headers
    assert client.get(server.url("/2"), max_body=CAP).content() == b"/2"
    assert server.accepted == (1 if case in KEEPS_THE_CONNECTION else 2)


@pytest.mark.parametrize("given", [b"Content-Range: bytes 0-4/5000", b"Content-Range: bytes 5-9/10", b"Server: s"])
def test_a_part_that_nobody_asked_for_is_no_page(client, serve, given):
    with pytest.raises(BrokenResponse, match="only a part"):
        client.get(serve(response(b"hello", given, status=b"206")).url(), max_body=CAP)
    asked = client.get(
        serve(response(b"hello", given, status=b"206")).url(), max_body=CAP, headers={"Range": "bytes=0-4"}
    )
    whole = client.get(serve(response(b"hello", b"Content-Range: bytes 0-4/5", status=b"206")).url(), max_body=CAP)
    assert asked.content() == whole.content() == b"hello"


@pytest.mark.parametrize("case", BROKEN_HEADS)
def test_a_broken_head_fails_only_its_url(client, serve, case):
    server = serve(BROKEN_HEADS[case])
    with pytest.raises(BrokenResponse) as caught:
        client.get(server.url(), max_body=CAP)
    assert (caught.value.status, caught.value.headers) == (None, {})
    assert client.get(server.url("/2"), max_body=CAP).content() == b"/2"


@pytest.mark.parametrize("case", BROKEN_BODIES)
def test_a_429_with_a_broken_body_still_counts(client, serve, case):
    rest = BROKEN_BODIES[case]
    server = serve([b"HTTP/1.1 429 Slow\r\nRetry-After: 7\r\n", *(rest if isinstance(rest, list) else [rest])])
    with pytest.raises(BrokenResponse) as caught:
        client.get(server.url(), max_body=CAP)
    assert (caught.value.status, caught.value.headers["retry-after"]) == (429, "7")
    assert client.get(server.url("/2"), max_body=CAP).content() == b"/2"


@pytest.mark.parametrize("line", [b"Bad Header: x", b"no colon", b": nameless", b"Caf\xe9: x", b"Bad Header: x\r\n y"])
def test_only_the_bad_header_line_is_skipped(client, serve, line):
    sent = response(ZIPPED, b"Server: s", line, b"Retry-After: 7", b"Content-Encoding: gzip")
    exchange = client.get(serve(sent).url(), max_body=CAP)
    assert exchange.headers == {
        "server": "s",
        "retry-after": "7",
        "content-encoding": "gzip",
        "content-length": str(len(ZIPPED)),
    }
    assert exchange.content() == b"hello"
    assert exchange.response_head + raw(exchange) == sent


def test_headers_are_folded_and_their_bytes_kept(client, serve):
    lines = [
        b"Location: /caf\xe9",
        b"Location: http://[bad",
        b"Vary: a",
        b"VARY: b ",
        b"X: one\r\n\ttwo",
        b"Y: a\0b\rc",
    ]
    lines += [b"X-Robots-Tag: bot: none", b"X-Robots-Tag: nofollow", b"Set-Cookie: a=1, 2", b"Set-Cookie: b=2"]
    sent = response(b"", *lines, b"Content-Type: text/html; charset", status=b"302 Found")
    server = serve([HINTS, sent])
    exchange = client.get(server.url(), max_body=CAP)
    assert [exchange.headers[name] for name in ("location", "vary", "x", "y", "x-robots-tag")] == [
        *("/caf\xe9", "a, b", "one two", "a b c", "bot: none\nnofollow")
    ]
    assert exchange.response().text == ""
    assert exchange.set_cookies == ["a=1, 2", "b=2"]
    assert (exchange.status, exchange.response_head, len(server.requests)) == (302, sent, 1)


def test_headers_just_within_the_limits_are_read(client, serve):
    sent = response(b"hello", b"Big: " + b"x" * 200_000, *[b"A: b"] * (MAX_HEADER_COUNT - 2))
    assert len(client.get(serve(sent).url(), max_body=CAP).headers["big"]) == 200_000


@pytest.mark.parametrize("status", [b"204", b"304"])
@pytest.mark.parametrize("rest", [b"\r\n", b"Content-Length: 5000000\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n"])
def test_204_and_304_have_no_body_whatever_they_announce(client, serve, status, rest):
    server = serve(b"HTTP/1.1 " + status + b" X\r\nContent-Encoding: gzip\r\n" + rest)
    assert client.get(server.url(), max_body=CAP).content() == b""
    assert client.get(server.url("/2"), max_body=CAP).content() == b"/2"
    assert server.accepted == (1 if rest == b"\r\n" else 2)


@pytest.mark.parametrize("during_before_send", [False, True])
def test_bytes_that_come_while_idle_never_reach_the_next_url(client, serve, during_before_send):
    go, sent = threading.Event(), threading.Event()
    server = serve([response(), lambda _: go.wait(20), response(b"stray"), lambda _: sent.set()])

    def let_them_come():
        go.set()
        eventually(sent.is_set)

    client.get(server.url(), max_body=CAP)
    if not during_before_send:
        let_them_come()
    assert client.get(server.url("/2"), max_body=CAP, before_send=let_them_come).content() == b"/2"


def test_a_reset_is_not_the_end_of_a_body_without_a_length(client, serve):
    head_read = threading.Event()

    def reset(sock):
        head_read.wait(20)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    server = serve([OK + b"\r\nhalf", reset, CLOSE])
    with pytest.raises(BrokenResponse, match="broke"):
        client.get(server.url(), max_body=CAP, wants_body=lambda *_: head_read.set() or True)


def test_a_new_connection_that_closes_is_not_retried(client, serve):
    server = serve(CLOSE)
    with pytest.raises(ConnectionFailed, match="without a response"):
        client.get(server.url(), max_body=CAP)
    assert len(server.requests) == 1


SIZED = {
    "length": lambda body: response(body),
    "chunks": lambda body: CHUNKED + b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body),
    "close": lambda body: [OK + b"\r\n" + body, CLOSE],
    "gzip redirect": lambda body: response(gzip.compress(body), b"Content-Encoding: gzip", status=b"302 Found"),
}


@pytest.mark.parametrize("framing", SIZED)
def test_the_cap_is_exact(client, serve, framing):
    body = bytes(range(256)) * 800
    server = serve(*[SIZED[framing](body)] * 4)
    assert client.get(server.url(), max_body=len(body)).content() == body
    assert not client.get(server.url(), max_body=len(body), truncate=True).truncated
    with pytest.raises(TooLarge, match=r"http\.max_body") as caught:
        client.get(server.url(), max_body=len(body) - 1)
    assert caught.value.status in (200, 302)
    cut = client.get(server.url(), max_body=1000, truncate=True)
    assert (cut.content(), cut.truncated) == (body[:1000], True)
    assert client.get(server.url("/2"), max_body=CAP).content() == b"/2"


@pytest.mark.parametrize("length", [b"2000000", b"9" * 5000])
def test_an_announced_excess_is_refused_without_reading_it(client, serve, length):
    with pytest.raises(TooLarge):
        client.get(serve(OK + b"Content-Length: " + length + b"\r\n\r\n").url(), max_body=CAP)


def test_an_unwanted_body_is_not_awaited(client, serve):
    server = serve(OK + b"Content-Type: video/mp4\r\nContent-Length: 99999999\r\n\r\n")
    seen = []
    exchange = client.get(server.url(), max_body=CAP, wants_body=lambda *head: seen.append(head))
    assert (exchange.content(), raw(exchange), exchange.truncated) == (b"", b"", True)
    assert seen == [(200, exchange.headers)]
    eventually(lambda: not server.open)
