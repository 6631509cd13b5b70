import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostwise._http.attempt import Attempt
from hostwise._http.chunks import Dechunker
from hostwise._http.failures import BrokenResponse, FetchError
from hostwise._http.head import Head, lenient_fields, strict_fields
from hostwise._http.options import HttpOptions
from hostwise._http.origin import split_url
from hostwise._http.reader import ResponseReader
from hostwise._http.resolver import Resolver

names = st.sampled_from([b"A", b"b-c", b"Location", b"Set-Cookie", b"X-Robots-Tag"])
values = st.lists(st.sampled_from([b"a", b" ", b"\t", b":", b",", b"\xe9", b"\x85", b"\xa0"]), max_size=6).map(b"".join)
fields = st.lists(st.tuples(names, values).map(b":".join), max_size=6)
chunks = st.lists(st.binary(min_size=1, max_size=30), max_size=5)
steps = st.integers(1, 40)
FRAGMENTS = [
    *(b"\r\n", b"\r\n", b"\r\n\r\n", b"\n", b"\r", b" ", b":", b";", b",", b"\0", b"\xb2", b"0", b"5", b"-1", b"hello"),
    *(b"HTTP/1.1 200 OK\r\n", b"HTTP/1.0 103\r\n", b"Content-Length: ", b"Transfer-Encoding: chunked\r\n"),
    *(b"Content-Encoding: ", b"gzip", b"br", b"zstd", b"deflate", b"\x1f\x8b", b"Connection: upgrade\r\nUpgrade: x"),
]


def head_of(lines, newline=b"\r\n"):
    return newline.join([b"HTTP/1.1 200 OK", *lines, b"", b""])


def chunked(pieces, newline=b"\r\n", extension=b""):
    return b"".join(b"%x" % len(piece) + extension + newline + piece + newline for piece in [*pieces, b""])


def read(wire, step):
    pieces = iter([wire[start : start + step] for start in range(0, len(wire), step)])
    attempt = Attempt(HttpOptions("bot", 60, 60), Resolver())
    try:
        reader = ResponseReader(attempt, lambda _: next(pieces, b""), "GET")
        return reader.head.raw, b"".join(iter(reader.next_piece, b""))
    except FetchError:
        return None


@given(fields)
def test_llhttp_and_the_lenient_parser_agree_on_good_heads(lines):
    strict, lenient = strict_fields(head_of(lines)), lenient_fields(head_of(lines))
    assert (strict.headers, strict.set_cookies) == (lenient.headers, lenient.set_cookies)


@given(fields, st.integers(0, 6), st.sampled_from([b"Bad Name: x", b"junk", b":", b"\xff: x"]), st.booleans())
def test_a_bad_line_or_bare_lf_changes_no_other_header(lines, position, bad, bare):
    spoiled = head_of([*lines[:position], bad, *lines[position:]], b"\n" if bare else b"\r\n")
    assert Head(spoiled).headers == Head(head_of(lines)).headers


@given(chunks, st.sampled_from([b"\r\n", b"\n"]), st.sampled_from([b"", b" ", b';a="b"']), steps)
def test_chunks_survive_any_split(pieces, newline, extension, step):
    head = head_of([b"Transfer-Encoding: chunked"], newline)
    assert read(head + chunked(pieces, newline, extension), step) == (head, b"".join(pieces))


@given(chunks)
def test_chunks_cut_before_the_last_one_are_never_whole(pieces):
    wire = chunked(pieces)
    for cut in range(len(wire) - 2):
        dechunker = Dechunker()
        dechunker.feed(wire[:cut])
        with pytest.raises(BrokenResponse):
            dechunker.end()


@settings(max_examples=500)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12), st.lists(st.sampled_from(FRAGMENTS), max_size=12), steps)
def test_any_bytes_give_a_response_or_a_fetch_error_however_they_are_split(head, body, step):
    wire = b"HTTP/1.1 200 OK\r\n" + b"".join(head) + b"\r\n\r\n" + b"".join(body)
    assert read(wire, step) == read(wire, len(wire))


@pytest.mark.parametrize(
    "url", ["", "ftp://h/", "http://", "http://[bad", "http://h:99999/", "http://h h/", "http://é/"]
)
def test_a_malformed_url_is_a_fetch_error(url):
    with pytest.raises(FetchError):
        split_url(url)


def test_a_url_splits_into_origin_and_untouched_target():
    origin, target = split_url("https://me:pw@[2001:db8::1]?a=%zz#top")
    assert (origin.authority, origin.host, origin.port, target) == ("[2001:db8::1]", "[2001:db8::1]", 443, "/?a=%zz")
