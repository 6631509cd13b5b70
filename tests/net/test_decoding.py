import gzip
import random
import tracemalloc
import zlib
from contextlib import suppress

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise._net import limits
from hostwise._net.decoding import decode, known_codings, zstd
from hostwise._net.failures import BrokenResponse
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


@each_packer
@given(seed=st.binary(max_size=50), repeats=st.integers(0, 20_000), limit=st.integers(0, CAP))
def test_decoding_gives_the_original_up_to_one_byte_past_the_limit(coding, pack, seed, repeats, limit):
    assert decode(pack(seed * repeats), coding, limit) == (seed * repeats)[: limit + 1]


@each_packer
def test_a_stream_cut_anywhere_is_broken(coding, pack):
    packed = pack(PAGE[:600])
    for cut in range(1, len(packed)):
        with pytest.raises(BrokenResponse):
            decode(packed[:cut], coding, CAP)
        assert PAGE.startswith(decode(packed[:cut], coding, CAP, partial=True))


@each_packer
def test_damage_gives_bounded_output_or_a_broken_response(coding, pack):
    chance = random.Random(1)
    for _ in range(500):
        packed = bytearray(pack(PAGE[:2000]))
        packed[chance.randrange(chance.choice([12, len(packed)]))] = chance.randrange(256)
        with suppress(BrokenResponse):
            output = decode(bytes(packed), coding, 2500)
            assert len(output) <= 2501
            assert coding != "gzip" or output == PAGE[:2000] or len(output) == 2501


@each_packer
def test_a_bomb_is_not_expanded(coding, pack):
    packed = pack(bytes(32 << 20))
    tracemalloc.start()
    try:
        assert len(decode(packed, coding, CAP)) == CAP + 1
        assert tracemalloc.get_traced_memory()[1] < 5 * CAP
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("coding", "pack"), [PACKERS["gzip"], PACKERS["zstd"]])
@given(parts=st.lists(st.binary(max_size=40), min_size=1, max_size=5), junk=st.sampled_from([b"", b"\n", bytes(9)]))
def test_members_are_joined_and_trailing_junk_ignored(coding, pack, parts, junk):
    packed = b"".join(map(pack, parts))
    assert decode(packed + junk, coding, CAP) == b"".join(parts)
    for cut in (4, 7, 12):
        with pytest.raises(BrokenResponse):
            decode(packed + pack(b"more than a few bytes")[:cut], coding, CAP)


def test_members_and_chains_are_bounded():
    with pytest.raises(BrokenResponse, match="members"):
        decode(gzip.compress(b"") * (limits.MAX_COMPRESSED_MEMBERS + 1), "gzip", CAP)
    with pytest.raises(BrokenResponse, match="chained"):
        known_codings("gzip," * (limits.MAX_CHAINED_ENCODINGS + 1))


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
    assert (exchange.raw_body, exchange.body) == (packed, PAGE)


@each_packer
def test_truncation_gives_all_of_the_first_bytes_even_if_they_do_not_compress(new_client, serve, coding, pack):
    noise = random.Random(1).randbytes(600_000)
    server = serve(response(pack(noise), b"Content-Encoding: " + coding.encode()))
    exchange = new_client("fast").get(server.url(), max_body=5000, truncate=True)
    assert (exchange.body, exchange.truncated) == (noise[:5000], True)
