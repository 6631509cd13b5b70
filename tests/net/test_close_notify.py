"""A body with no length ends with its connection. Only close_notify shows that the server meant it to."""

import gzip
import ssl
import zlib

import brotli
import pytest
from requests.adapters import HTTPAdapter

from hostwise._archive.records import encode_capture
from hostwise._http import failures
from tests.files.samples import capture, checked_records
from tests.net.test_users_adapters import Canned, Reading, ReadingFast, Wrapping
from tests.net.wire import CLOSE, response, tunnel_to

OK = b"HTTP/1.1 200 OK\r\n"
NOTIFY = [lambda sock: sock.unwrap(), CLOSE]
each_end = pytest.mark.parametrize(("end", "is_marked"), [([CLOSE], True), (NOTIFY, False)], ids=["abrupt", "notified"])


@pytest.fixture
def client(new_client, adapter, ca_bundle):
    return new_client(adapter, ca_bundle=ca_bundle)


@each_end
@pytest.mark.parametrize("body", [b"", b"hello", bytes(200_000)], ids=["empty", "short", "long"])
def test_a_body_without_a_length_is_kept_and_marked(client, serve, tls, end, is_marked, body):
    server = serve([OK + b"\r\n" + body, *end], tls=tls)
    exchange = client.get(server.url())
    assert (exchange.content(), exchange.may_be_cut, exchange.truncated) == (body, is_marked, False)
    assert not client.get(server.url()).may_be_cut


@each_end
@pytest.mark.parametrize("proxy_has_tls", [False, True])
def test_in_a_tunnel_the_hosts_own_end_counts(
    new_client, adapter, serve, tls, ca_bundle, end, is_marked, proxy_has_tls
):
    server = serve([OK + b"\r\nhello", *end], tls=tls)
    # The proxy ends its own TLS in the other way.
    script = tunnel_to(server)[:-1] + (NOTIFY if proxy_has_tls and is_marked else [CLOSE])
    proxy = serve(script, tls=tls if proxy_has_tls else None)
    exchange = new_client(adapter, proxy=proxy.url(), ca_bundle=ca_bundle).get(server.url())
    assert (exchange.content(), exchange.may_be_cut) == (b"hello", is_marked)


@each_end
def test_a_proxy_that_forwards_over_tls_can_cut_a_body(new_client, adapter, serve, tls, ca_bundle, end, is_marked):
    proxy = serve([OK + b"\r\nhello", *end], tls=tls)
    exchange = new_client(adapter, proxy=proxy.url(), ca_bundle=ca_bundle).get("http://site.test/")
    assert (exchange.content(), exchange.may_be_cut) == (b"hello", is_marked)


@pytest.mark.parametrize(
    "sent",
    [
        response(b"hello"),
        OK + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n",
        OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"hello"),
        OK + b"Content-Encoding: deflate\r\n\r\n" + zlib.compress(b"hello"),
        OK + b"Content-Encoding: br\r\n\r\n" + brotli.compress(b"hello"),
        OK + b"Transfer-Encoding: gzip\r\n\r\n" + gzip.compress(b"hello"),
    ],
    ids=["length", "chunks", "gzip", "deflate", "br", "transfer-gzip"],
)
def test_a_body_that_shows_its_own_end_is_not_marked(client, serve, tls, sent):
    exchange = client.get(serve([sent, CLOSE], tls=tls).url())
    assert (exchange.content(), exchange.may_be_cut) == (b"hello", False)


@pytest.mark.parametrize(
    ("rest", "is_marked"),
    [
        (b"Content-Encoding: gzip\r\n\r\n", True),
        (b"Transfer-Encoding: gzip\r\n\r\n", True),
        (b"Content-Encoding: none\r\n\r\nhello", True),
        (b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"hello")[:-3], True),
        (b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"hello"), False),
    ],
    ids=["empty", "empty-transfer", "unknown", "cut-file", "whole-file"],
)
def test_a_coding_counts_only_if_its_end_came(client, serve, tls, rest, is_marked):
    assert client.get(serve([OK + rest, CLOSE], tls=tls).url("/tool.tar.gz")).may_be_cut == is_marked


@pytest.mark.parametrize("has_tls", [False, True])
def test_a_cut_gzip_stream_fails_even_if_it_ends_like_a_trailer(client, serve, tls, has_tls):
    size = (5000).to_bytes(4, "little")
    packed = gzip.compress(bytes(2000) + size + bytes(2000), compresslevel=0)
    sent = OK + b"Content-Encoding: gzip\r\n\r\n" + packed[: packed.index(size) + 4]
    with pytest.raises(failures.BrokenResponse, match="ended early"):
        client.get(serve([sent, CLOSE], tls=tls if has_tls else None).url())


def test_a_resumed_body_is_whole_by_its_range(client, serve, tls):
    rest = b"HTTP/1.1 206 Partial Content\r\nContent-Range: bytes 3-4/5\r\n\r\nlo"
    server = serve([response(b"hello", b'ETag: "1"')[:-2], CLOSE], [rest, CLOSE], tls=tls)
    exchange = client.get(server.url())
    assert (exchange.content(), exchange.may_be_cut) == (b"hello", False)


def test_plain_http_is_never_marked(client, serve):
    assert not client.get(serve([OK + b"\r\nhello", CLOSE]).url()).may_be_cut


def test_an_abrupt_end_before_any_answer_is_a_failed_connection(client, serve, tls):
    with pytest.raises(failures.ConnectionFailed, match="closed without a response"):
        client.get(serve(CLOSE, tls=tls).url())


@each_end
@pytest.mark.parametrize("factory", [Reading, ReadingFast])
def test_an_adapter_that_reads_the_body_itself_keeps_the_mark(
    new_client, serve, tls, ca_bundle, factory, end, is_marked
):
    exchange = new_client(factory, ca_bundle=ca_bundle).get(serve([OK + b"\r\nhello", *end], tls=tls).url())
    assert (exchange.content(), exchange.may_be_cut) == (b"hello", is_marked)


class IgnoringEof(HTTPAdapter):
    def init_poolmanager(self, *args, **kwargs):
        context = ssl.create_default_context()
        context.options |= getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
        super().init_poolmanager(*args, ssl_context=context, **kwargs)


@pytest.mark.parametrize("factory", [Wrapping, IgnoringEof])
def test_an_end_that_an_adapter_hides_is_marked(new_client, serve, tls, ca_bundle, factory):
    chunked = OK + b"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
    server = serve(response(), chunked, [OK + b"\r\nhello", CLOSE], tls=tls)
    client = new_client(factory, ca_bundle=ca_bundle)
    assert [client.get(server.url()).may_be_cut for _ in range(3)] == [False, False, True]


def test_an_answer_made_without_a_connection_is_not_marked(new_client):
    assert not new_client(Canned).get("https://site.test/").may_be_cut


@pytest.mark.parametrize(("is_truncated", "cause"), [(False, "disconnect"), (True, "length")])
def test_the_record_has_the_mark_and_the_whole_body(is_truncated, cause):
    page = capture(b"hello", fields=b"", may_be_cut=True, is_truncated=is_truncated)
    _, record = checked_records(b"".join(encode_capture(page)))
    assert (record.fields["WARC-Truncated"], record.block) == (cause, OK + b"\r\nhello")
