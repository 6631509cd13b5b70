import gzip
import json
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise._http.exchange import Exchange
from hostwise._http.spool import Spool
from hostwise._preferences import responses, vocabularies
from hostwise._preferences.site_files import TDMREP_JSON

NOAI = '<meta name="robots" content="noai">'


@pytest.mark.parametrize(
    ("expression", "answers"),
    [
        ("search=yes, ai-input=no, ai-train=no", "ynn"),
        ("Search = YES; AI-Train=No", "y-n"),
        ("train-ai=n, ai-use=y", "-yn"),
        ("train-ai=n;why=law, other=y", "--n"),
        ("train-ai=n, train-ai=y", "--y"),
        ("all=n, search=y", "ynn"),
        ("train-ai=y, train-genai=n", "--n"),
        ('train-ai=y, train-ai, search=n, search="n"', None),
        ('note="a, search=n", my-search=n, ai-train=maybe', None),
        ("", None),
    ],
)
def test_an_expression_answers_for_search_input_and_training(expression, answers):
    assert vocabularies.of_header(expression) == answers


@pytest.mark.parametrize(
    ("header", "says_no"),
    [
        ("noindex, NoAI", True),
        ("noimageai", True),
        ("max-snippet: 20, noai", True),
        ("otherbot: noindex\nnoai", True),
        ("FooBot: noai", True),
        ("unavailable_after: June 25, 15:00:00 GMT, noai", True),
        ("360Spider: noindex, noai", False),
        ("otherbot: noindex, noai", False),
        ("noindex, noair, x-noai", False),
    ],
)
def test_x_robots_tag_counts_if_it_is_for_us(header, says_no):
    assert bool(vocabularies.of_robots_header(header, "FooBot")) == says_no


def meta_tags_of(body, coding=None, *, past_head=False):
    headers = {"content-type": "text/html"} | ({"content-encoding": coding} if coding else {})
    exchange = Exchange("http://a.test/", 200, headers, [], b"", None, b"", Spool(body), None, 0, 0, False, 2**25, None)
    said = responses.in_meta_tags(responses.start_of_page(exchange, past_head=past_head), lambda: "FooBot")
    return sorted(responses.settled(said).values())


@pytest.mark.parametrize(
    ("html", "said"),
    [
        ("<META CONTENT='index,NOAI' NAME=Robots />", ["-nn"]),
        ("<meta name=foobot content=noimageai><meta name=tdm-reservation content=0>", ["-nn", "-yy"]),
        (f"<script src=a /><title>t</title><!-- c -->{NOAI}", ["-nn"]),
        (f"<!-- {NOAI} --><script>'{NOAI}'</script><p>noai", []),
        ("<meta name=otherbot content=noai><meta name=description content='noai'>", []),
        ("<meta name=tdm-reservation content=2>", []),
        ("<meta " * 30_000 + "<title " * 5000 + "<b>" * 5000 + NOAI, ["-nn"]),
    ],
    ids=range(7),
)
def test_meta_tags_are_read_as_a_browser_finds_them(html, said):
    assert meta_tags_of(html.encode()) == meta_tags_of(html.encode("utf-16"), past_head=True) == said


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress), ("br", None)])
def test_a_long_packed_head_is_read_and_the_body_only_if_asked(coding, pack):
    pack = pack or (lambda data: brotli.compress(data, quality=1))
    style = f"<style>{[number**3 for number in range(8000)]}</style>"
    assert meta_tags_of(pack(f"{style}{NOAI}<body>".encode()), coding) == ["-nn"]
    in_body = pack(f"<body>{style}{NOAI}".encode())
    assert (meta_tags_of(in_body, coding), meta_tags_of(in_body, coding, past_head=True)) == ([], ["-nn"])
    assert meta_tags_of(in_body[:9000], coding, past_head=True) == []


def test_the_first_rule_of_tdmrep_that_matches_counts():
    rules = [("/a/*.jpg$", 0), ("/a/", "1"), ("/a/b/", 0), ("/é", 1), ("/unset", 2), ("", 1)]
    body = json.dumps([{"location": location, "tdm-reservation": value} for location, value in rules]).encode()
    targets = ["/a/b/c.jpg", "/a/b/c", "/%C3%A9", "/unset", "/b"]
    assert list(map(TDMREP_JSON.parse(body, "FooBot").get, targets)) == ["-yy", "-nn", "-nn", None, None]


_TEXT = st.text("/*$%?a\ud800\0")
_RULES = st.dictionaries(st.sampled_from(["location", "tdm-reservation"]), _TEXT | st.integers(0, 2) | st.none())


@given(st.binary() | st.just(b"[" * 5000) | (_RULES | st.lists(_RULES | _TEXT)).map(json.dumps).map(str.encode))
def test_any_bytes_are_a_tdmrep_file(body):
    assert TDMREP_JSON.parse(body, "FooBot").get("/a") in (None, "-nn", "-yy")
