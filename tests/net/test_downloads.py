"""Bodies that are large, mislabelled or broken off."""

import gzip
import random
import tracemalloc

import pytest

from hostwise._http import checking, limits
from hostwise._http.exchange import Outgoing
from hostwise._http.failures import BrokenResponse, TooLarge
from tests.net.conftest import raw
from tests.net.test_decoding import PAGE, each_packer
from tests.net.test_users_adapters import Wrapping
from tests.net.wire import CLOSE, response

CAP = 1 << 20
FILE = random.Random(1).randbytes(1000)
GZIP, ETAG = b"Content-Encoding: gzip", b'ETag: "v1"'
MODIFIED = b"Last-Modified: Tue, 14 Nov 2023 22:15:00 GMT"


def broken_off(whole, missing=600):
    return [whole[:-missing], CLOSE]


def part(start, *headers, stop=1000, file=FILE):
    content_range = b"Content-Range: bytes %d-%d/%d" % (start, stop - 1, len(file))
    return response(file[start:stop], content_range, *headers, status=b"206 Partial")


def claiming(length, body, *headers):
    return response(body, *headers).replace(b"Length: %d" % len(body), b"Length: %d" % length, 1)


@pytest.fixture(params=["fast", "stock", Wrapping])
def any_client(request, new_client):
    return new_client(request.param)


@pytest.mark.parametrize("packed", [False, True])
def test_a_large_body_is_never_whole_in_memory(new_client, adapter, serve, tmp_path, packed):
    body = bytes(20 << 20)
    server = serve(response(gzip.compress(body, 1), GZIP) if packed else response(body))
    tracemalloc.start()
    try:
        exchange = new_client(adapter, spool_folder=str(tmp_path / "new")).get(server.url(), max_body=len(body))
        assert sum(map(len, exchange.chunks())) == len(body)
        assert tracemalloc.get_traced_memory()[1] < 3 << 20
    finally:
        tracemalloc.stop()


def test_the_usual_gzip_body_is_decoded_only_for_a_reader(client, serve, monkeypatch):
    monkeypatch.setattr(checking, "decoded", None)
    assert client.get(serve(response(gzip.compress(PAGE), GZIP)).url()).content() == PAGE


BOMB, PACKED = gzip.compress(bytes(2 * CAP)), gzip.compress(PAGE)


@pytest.mark.parametrize(
    ("body", "kind"),
    [(BOMB, TooLarge), (BOMB + PACKED, TooLarge), (PACKED[:-700], BrokenResponse), (PAGE, BrokenResponse)],
    ids=["bomb", "bomb before a small member", "cut", "not gzip"],
)
def test_bombs_and_corrupt_bodies_fail_the_fetch(client, serve, body, kind):
    with pytest.raises(kind):
        client.get(serve(response(body, GZIP)).url())


def test_a_bomb_with_a_false_trailer_is_stopped_in_its_reader(client, serve):
    exchange = client.get(serve(response(BOMB[:-4] + PACKED[-4:], GZIP)).url())
    for read in (exchange.content, lambda: exchange.response().content):
        with pytest.raises(TooLarge):
            read()


def test_a_packed_file_is_kept_packed_whatever_it_holds(client, serve):
    server = serve(response(BOMB, GZIP, b"Content-Type: application/x-gzip"))
    assert client.get(server.url("/tool.tar.gz")).content() == BOMB


@each_packer
def test_a_whole_stream_under_the_unpacked_length_is_fetched(any_client, serve, coding, pack):
    server = serve([claiming(len(PAGE), pack(PAGE), b"Content-Encoding: " + coding.encode()), CLOSE])
    assert any_client.get(server.url()).content() == PAGE


WRONG_LENGTHS = {
    "the connection stays open": (PAGE, claiming(len(PAGE), PACKED, GZIP)),
    "packing made it longer": (b"hi", claiming(2, gzip.compress(b"hi"), GZIP)),
    "no last chunk": (
        PAGE,
        [
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n%b\r\n\r\n%x\r\n%b\r\n" % (GZIP, len(PACKED), PACKED),
            CLOSE,
        ],
    ),
}


@pytest.mark.parametrize("case", WRONG_LENGTHS)
def test_a_whole_stream_is_fetched_however_it_is_misframed(new_client, adapter, serve, case):
    page, script = WRONG_LENGTHS[case]
    server, client = serve(script), new_client(adapter, timeout=1)
    assert client.get(server.url()).content() == page
    assert client.get(server.url("/2")).content() == b"/2"


@pytest.mark.parametrize("sent", [b"", PACKED[:-1]], ids=["nothing", "all but a byte"])
def test_a_stream_that_is_not_whole_is_still_broken(any_client, serve, sent):
    with pytest.raises(BrokenResponse):
        any_client.get(serve([claiming(len(PAGE), sent, GZIP), CLOSE]).url())


def test_the_first_of_two_content_types_counts(any_client, serve):
    exchange = any_client.get(serve(response(b"", b"Content-Type: a/b; charset=koi8-r", b"Content-Type: c/d")).url())
    assert exchange.headers["content-type"] == exchange.response().headers["content-type"] == "a/b; charset=koi8-r"


@pytest.mark.parametrize("validators", [[ETAG], [MODIFIED, b"Date: Tue, 14 Nov 2023 22:16:00 GMT"]])
def test_a_download_resumes_and_is_one_whole_200(any_client, serve, validators):
    whole, asked = response(FILE, *validators), []
    server = serve(broken_off(whole), broken_off(part(400), 300), part(700, stop=800), part(800, b"Set-Cookie: a=1"))
    exchange = any_client.get(server.url(), before_send=lambda: asked.append(len(server.requests)))
    assert (exchange.status, exchange.response_head + raw(exchange), exchange.set_cookies) == (200, whole, ["a=1"])
    assert (b"Range" in exchange.request_head, asked) == (False, [0, 1, 2, 3])
    for request, start in zip(server.requests[1:], (400, 700, 800), strict=True):
        assert b"Range: bytes=%d-\r\nIf-Range: %b\r\n" % (start, validators[0].partition(b": ")[2]) in request


def test_a_packed_download_that_falls_silent_resumes(new_client, adapter, serve):
    rest = part(len(PACKED) - 600, GZIP, stop=len(PACKED), file=PACKED)
    server = serve(response(PACKED, ETAG, GZIP)[:-600], rest)
    assert new_client(adapter, timeout=1).get(server.url()).content() == PAGE


@pytest.mark.parametrize(
    "answers",
    [
        [],
        [part(400, b'ETag: "v2"')],
        [part(300)],
        [part(400, file=FILE + b"longer")],
        [part(400, GZIP)],
        [response(b"", status=b"416 No")],
    ],
    ids=["whole", "If-Range ignored", "other start", "other length", "other coding", "416"],
)
def test_a_changed_file_starts_again(client, serve, answers):
    changed = response(b"changed", b'ETag: "v2"')
    server = serve(broken_off(response(FILE, ETAG)), *answers, changed)
    exchange = client.get(server.url())
    assert exchange.response_head + raw(exchange) == changed
    assert exchange.request_head == server.requests[-1]


def test_a_throttle_in_answer_to_a_resume_is_the_answer(client, serve):
    assert client.get(serve(broken_off(response(FILE, ETAG)), response(status=b"429 Slow")).url()).status == 429


@pytest.mark.parametrize(
    ("method", "headers"),
    [
        ("GET", []),
        ("GET", [b'ETag: W/"v1"', MODIFIED, b"Date: Tue, 14 Nov 2023 22:16:00 GMT"]),
        ("GET", [MODIFIED, MODIFIED.replace(b"Last-Modified", b"Date")]),
        ("GET", [ETAG, b"Accept-Ranges: none"]),
        ("POST", [ETAG]),
    ],
)
def test_only_a_get_with_a_strong_validator_resumes(client, serve, method, headers):
    server = serve(broken_off(response(FILE, *headers)))
    with pytest.raises(BrokenResponse, match="400 of 1000"):
        client.fetch(Outgoing(server.url(), method), max_body=CAP)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("later", "requests"),
    [
        ([broken_off(response(FILE, ETAG))] * 9, 1 + limits.MAX_RESTARTS),
        ([broken_off(part(400))] * 9, 2),
        ([part(start, stop=start + 1) for start in range(400, 1000)], 1 + limits.MAX_RESUMES),
    ],
    ids=["Range ignored", "no progress", "a byte at a time"],
)
def test_resuming_ends(new_client, serve, later, requests):
    server = serve(broken_off(response(FILE, ETAG)), *later)
    with pytest.raises(BrokenResponse):
        new_client("fast").get(server.url())
    assert len(server.requests) == requests


def test_a_resume_keeps_the_cap(client, serve):
    first = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n%b\r\n\r\n190\r\n%b\r\n" % (ETAG, FILE[:400])
    with pytest.raises(TooLarge):
        client.get(serve([first, CLOSE], part(400)).url(), max_body=999)


def test_a_resume_that_the_caller_stops_leaves_the_download_failed(client, serve):
    server = serve(broken_off(response(FILE, ETAG)))
    with pytest.raises(BrokenResponse, match="400 of 1000"):
        client.get(server.url(), before_send=lambda: server.requests and 1 / 0)
    assert len(server.requests) == 1
