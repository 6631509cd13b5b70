import base64
import hashlib
import random
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise._archive.records import encode_capture, encode_warcinfo, payload_digest
from hostwise._http.spool import Spool
from tests.files.samples import AT, REQUEST, capture, checked_records, revisit_of


def stored(page):
    return checked_records(b"".join(encode_capture(page)))


def stored_fields(fields, body=b"12345"):
    block = stored(capture(body, fields=fields))[1].block
    return block.removeprefix(b"HTTP/1.1 200 OK\r\n").removesuffix(b"\r\n" + body)


def sha1(data):
    return "sha1:" + base64.b32encode(hashlib.sha1(data).digest()).decode()


@given(st.binary())
def test_payload_digest_is_sha1_in_base32(body):
    assert payload_digest(Spool(body)) == sha1(body)


def test_a_request_points_to_its_response():
    request, response = stored(capture())
    assert (request.type, request.block, response.type) == ("request", REQUEST, "response")
    assert request.fields["WARC-Concurrent-To"] == response.fields["WARC-Record-ID"] != request.fields["WARC-Record-ID"]
    assert uuid.UUID(response.fields["WARC-Record-ID"].strip("<>")).version == 4
    assert response.fields["WARC-Date"] == "2023-11-14T22:13:20Z"
    assert response.fields["WARC-IP-Address"] == "192.0.2.1"


@pytest.mark.parametrize(
    "fields",
    [
        b"X: caf\xe9\r\nContent-Length: 5\r\n",
        b"content-LENGTH:5  \r\nBad Header: x\r\nno colon\r\n",
        b"Folded: a\r\n\tb\r\nBare: line feed\nX-Note: set-cookie transfer-encoding\r\n",
        b"",
    ],
)
def test_header_bytes_are_kept(fields):
    assert stored_fields(fields) == fields


@pytest.mark.parametrize(
    ("received", "renamed"),
    [
        (b"Transfer-Encoding: chunked\r\n", b"X-Crawler-Transfer-Encoding: chunked\r\n"),
        (b"Content-Length: 99\r\n", b"X-Crawler-Content-Length: 99\r\n"),
        (b"Content-Length: 5, 5\r\n", b"X-Crawler-Content-Length: 5, 5\r\n"),
        (b"Content-Length: 5\r\n" * 2, b"X-Crawler-Content-Length: 5\r\n" * 2),
        (
            b"Content-Length: 5\r\ntransfer-encoding :\r\n chunked\r\n",
            b"X-Crawler-Content-Length: 5\r\nX-Crawler-transfer-encoding :\r\n chunked\r\n",
        ),
    ],
)
def test_framing_headers_agree_with_the_stored_body(received, renamed):
    assert stored_fields(received) == renamed + b"Content-Length: 5\r\n"


@pytest.mark.parametrize(
    "fields",
    [
        b"Set-Cookie: id=SECRET; Path=/\r\nContent-Length: 5\r\n",
        b"set-cookie2 : id=SECRET\r\n",
        b"SET-COOKIE: id=\r\n SECRET\r\n",
        b"X: y\r\n Set-Cookie: id=SECRET\r\n",
        b"X: y\rSet-Cookie: id=SECRET\r\n",
    ],
)
def test_cookies_that_a_server_sets_are_redacted(fields):
    head = stored_fields(fields + b"After: kept\r\n")
    assert b"SECRET" not in head
    assert b": [redacted]\r\n" in head
    assert head.endswith(b"After: kept\r\n")


@pytest.mark.parametrize("name", [b"Cookie", b"Authorization", b"proxy-authorization"])
def test_credentials_that_we_send_are_redacted(name):
    request, _ = stored(capture(request_head=b"GET / HTTP/1.1\r\n%b: SECRET\r\nHost: h\r\n\r\n" % name))
    assert request.block == b"GET / HTTP/1.1\r\n%b: [redacted]\r\nHost: h\r\n\r\n" % name


def test_an_interim_response_is_not_taken_for_the_answer():
    final = b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n"
    head = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + final
    assert stored(capture(b"x", response_head=head))[1].block == final + b"x"


PIECES = [b"\r\n", b"\n", b"\r", b" ", b"\xa0", b"\xc2\x85", b"\x1c", b"\0", b"X: y", b"Content-Length: 3", b"WARC/1.1"]


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.binary(max_size=5))
def test_digests_verify_whatever_the_head_holds(pieces, body):
    _, response = stored(capture(body, fields=b"".join(pieces)))
    assert response.block.endswith(b"\n" + body)


@given(st.text(max_size=20))
def test_no_text_can_add_a_warc_header(text):
    hostile = f"https://example.org/{text}\r\nInjected: yes\r\n\r\n"
    for ordinary, attacked in zip(stored(capture()), stored(capture(url=hostile, address=hostile)), strict=True):
        assert attacked.fields.keys() == ordinary.fields.keys()
    (info,) = checked_records(encode_warcinfo("warc/x.warc.gz", hostile))
    assert b"\nInjected" not in info.block


def test_an_unchanged_body_is_a_revisit_with_headers_only():
    page = capture(b"same", at=AT + 86400, revisit=revisit_of(False, AT, sha1(b"same")))
    _, revisit = stored(page)
    assert (revisit.type, revisit.block) == ("revisit", page.response_head)
    assert revisit.fields["WARC-Profile"] == "http://netpreserve.org/warc/1.1/revisit/identical-payload-digest"
    assert revisit.fields["WARC-Refers-To-Date"] == "2023-11-14T22:13:20Z"
    assert revisit.fields["WARC-Refers-To-Target-URI"] == page.url
    assert revisit.fields["WARC-Truncated"] == "length"
    assert revisit.fields["WARC-Block-Digest"] == sha1(revisit.block)


def test_a_304_is_a_revisit_that_carries_the_digest_of_the_original():
    head = b'HTTP/1.1 304 Not Modified\r\nETag: "1"\r\nContent-Length: 4\r\n\r\n'
    _, revisit = stored(capture(b"", response_head=head, revisit=revisit_of(True, AT, sha1(b"same"))))
    assert revisit.fields["WARC-Profile"] == "http://netpreserve.org/warc/1.1/revisit/server-not-modified"
    assert revisit.fields["WARC-Payload-Digest"] == sha1(b"same")
    assert revisit.block == b""  # so that replay uses the original's status and headers


def test_a_request_record_holds_the_body_that_was_sent():
    head = b"POST / HTTP/1.1\r\nContent-Length: 12\r\n\r\n"
    request, _ = stored(capture(request_head=head, request_body=b"\r\nCookie: no", method="POST"))
    assert request.block == head + b"\r\nCookie: no"


def test_the_answer_to_a_head_request_keeps_its_length():
    page = capture(b"", fields=b"Content-Length: 1234\r\n", method="HEAD")
    assert stored(page)[1].block == page.response_head


def test_only_a_body_that_was_cut_short_says_so():
    assert stored(capture(is_truncated=True))[1].fields["WARC-Truncated"] == "length"
    assert "WARC-Truncated" not in stored(capture())[1].fields


@pytest.mark.parametrize("size", [2000, 2**15, 2**16 + 1, 300_000])
@pytest.mark.parametrize(
    ("fields", "is_packed"),
    [
        (b"Content-Type: text/html\r\nContent-Encoding: GZIP\r\n", True),
        (b"Content-Type: image/png\r\n", True),
        (b"Content-Type: image/svg+xml\r\nContent-Encoding: identity\r\n", False),
    ],
)
def test_what_is_packed_is_not_packed_again(fields, is_packed, size):
    body = bytes(random.Random(0).choices(b"ab", k=size))
    page = capture(body, fields=fields)
    assert (body[:1000] in encode_capture(page)[1]) == is_packed
    assert stored(page)[1].block.endswith(b"\r\n\r\n" + body)
