import gzip
import io
import random
import tracemalloc
import zlib
from contextlib import suppress

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise._http import codings
from hostwise._http.codings import BodyOverLimit, CorruptBody, content_coding, decoded, known_codings, zstd
from tests.net.conftest import raw
from tests.net.wire import response

CAP = 1 << 20
PAGE = b" ".join(b"%d" % number for number in range(3000))
PACKERS = {
    "gzip": ("gzip", gzip.compress),
    "zlib": ("deflate", zlib.compress),
    "raw deflate": ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    "brotli": ("br", lambda data: brotli.compress(data, quality=1)),
    "zstd": ("zstd", zstd.compress),
}
each_packer = pytest.mark.parametrize(("coding", "pack"), PACKERS.values(), ids=PACKERS)


def decode(packed, coding, limit=None, step=1 << 30):
    return b"".join(decoded((packed[start : start + step] for start in range(0, len(packed), step)), coding, limit))


@each_packer
@given(seed=st.binary(max_size=50), repeats=st.integers(0, 20_000), step=st.integers(1, 5000))
def test_decoding_gives_the_original_however_it_is_split(coding, pack, seed, repeats, step):
    assert decode(pack(seed * repeats), coding, step=step) == seed * repeats


@each_packer
@pytest.mark.parametrize("size", [codings.PIECE - 1, codings.PIECE, codings.PIECE + 1, 3 * codings.PIECE])
def test_the_limit_is_exact_and_all_below_it_is_yielded(coding, pack, size):
    body = (random.Random(1).randbytes(100_000) + bytes(size))[:size]
    assert decode(pack(body), coding, size, step=777) == body
    pieces = []
    with pytest.raises(BodyOverLimit):
        pieces.extend(decoded([pack(body)], coding, size - 1))
    assert b"".join(pieces) == body[:-1]


@each_packer
def test_a_stream_cut_anywhere_is_corrupt(coding, pack):
    packed = pack(PAGE[:600])
    for cut in range(1, len(packed)):
        with pytest.raises(CorruptBody):
            decode(packed[:cut], coding)


@each_packer
def test_damage_gives_bounded_output_or_an_error(coding, pack):
    chance = random.Random(1)
    for _ in range(500):
        packed = bytearray(pack(PAGE[:2000]))
        packed[chance.randrange(chance.choice([12, len(packed)]))] = chance.randrange(256)
        with suppress(CorruptBody, BodyOverLimit):
            output = decode(bytes(packed), coding, 2500)
            assert len(output) <= 2500
            assert coding != "gzip" or output == PAGE[:2000]


@each_packer
def test_a_bomb_is_never_whole_in_memory(coding, pack):
    packed = pack(bytes(32 << 20))
    tracemalloc.start()
    try:
        assert sum(map(len, decoded([packed], coding))) == 32 << 20
        assert tracemalloc.get_traced_memory()[1] < 3 * CAP
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("coding", "pack"), [PACKERS["gzip"], PACKERS["zstd"]])
@given(parts=st.lists(st.binary(max_size=40), min_size=1, max_size=5), junk=st.sampled_from([b"", b"\n", bytes(9)]))
def test_members_are_joined_and_trailing_junk_ignored(coding, pack, parts, junk):
    packed = b"".join(map(pack, parts))
    assert decode(packed + junk, coding) == b"".join(parts)
    for cut in (4, 7, 12):
        with pytest.raises(CorruptBody):
            decode(packed + pack(b"more than a few bytes")[:cut], coding)


@pytest.mark.parametrize("step", [1, 3, 7, 1000])
def test_members_with_names_survive_any_split(step):
    noise, file = random.Random(1).randbytes(5000), io.BytesIO()
    for _ in range(3):
        with gzip.GzipFile("a-name.txt", "wb", fileobj=file) as member:
            member.write(noise)
    assert decode(file.getvalue(), "gzip", step=step) == noise * 3


def test_members_and_chains_are_bounded():
    with pytest.raises(CorruptBody, match="members"):
        decode(gzip.compress(b"") * (codings.MAX_MEMBERS + 1), "gzip")
    with pytest.raises(CorruptBody, match="chained"):
        known_codings("gzip," * (codings.MAX_CHAINED_CODINGS + 1))
    with pytest.raises(BodyOverLimit):
        decode(gzip.compress(gzip.compress(b"") * 50_000), "gzip, gzip", 1000)


@pytest.mark.parametrize(
    ("path", "media_type", "layers", "undone"),
    [
        ("/tool.tar.gz", "application/x-gzip", 1, ""),
        ("/download?id=7", "Application/GZIP; x=y", 1, ""),
        ("/tool.tgz?v=2", "application/x-tar", 1, ""),
        ("/tool.tar.gz", "application/gzip", 2, "gzip"),
        ("/browse/tool.tar.gz", "text/html", 1, "gzip"),
        ("/tool.tar", "application/x-tar", 1, "gzip"),
    ],
)
def test_a_coding_that_is_the_file_itself_is_not_undone(path, media_type, layers, undone):
    body = gzip.compress(PAGE if layers == 1 else gzip.compress(PAGE))
    headers = {"content-type": media_type, "content-encoding": "gzip"}
    assert content_coding("http://site.test" + path, headers, body[:1000]) == undone


@pytest.mark.parametrize(
    ("header", "pack"),
    [
        *PACKERS.values(),
        ("X-GZIP", gzip.compress),
        ("gzip, identity,br", lambda data: brotli.compress(gzip.compress(data))),
        ("UTF-8", bytes),
        ("", bytes),
    ],
)
def test_an_exchange_has_the_body_both_ways(client, serve, header, pack):
    packed = pack(PAGE)
    exchange = client.get(serve(response(packed, b"Content-Encoding: " + header.encode())).url(), max_body=CAP)
    assert (raw(exchange), exchange.content()) == (packed, PAGE)


@each_packer
def test_truncation_gives_all_of_the_first_bytes_even_if_they_do_not_compress(new_client, serve, coding, pack):
    noise = random.Random(1).randbytes(600_000)
    server = serve(response(pack(noise), b"Content-Encoding: " + coding.encode()))
    exchange = new_client("fast").get(server.url(), max_body=5000, truncate=True)
    assert (exchange.content(), exchange.truncated) == (noise[:5000], True)
