"""What a response says about its use, in its headers and its meta tags.

This runs for every page, so it searches for keywords before it parses anything.
"""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice

from selectolax.lexbor import LexborHTMLParser

from hostwise._http.codings import BodyOverLimit, CorruptBody, decoded
from hostwise._http.exchange import Exchange
from hostwise._model.preferences import Answers, Preferences
from hostwise._preferences import vocabularies
from hostwise._preferences.places import Place

Said = dict[int, Answers | None]  # None: that place is there, and says nothing

_STEP = 4096  # bytes as they came over the wire
_LONGEST_HEAD = 256 * 1024
_LONGEST_PAGE = 4 * 2**20
_MOST_TAGS = 64
_KEYWORD = re.compile(rb"no(?:image)?ai|tdm-reservation")
# A parser takes seconds over some pages, so a pattern picks the tags out. What is left open runs to the end.
_META_TAG = re.compile(
    rb"<(?:!--.*?(?:-->|\Z)"
    rb"|(script|style|title|textarea)(?![^\s>])[^<>]*+(?<!/)>.*?(?:</\1|\Z)"
    rb"|(meta[\s/][^<>]{0,1024}+>))",
    re.DOTALL,
)


def in_headers(headers: Mapping[str, str], token: Callable[[], str]) -> Said:
    said: Said = {}
    if "content-signal" in headers:
        said[Place.SIGNAL_HEADER] = vocabularies.of_header(headers["content-signal"])
    if "content-usage" in headers:
        said[Place.USAGE_HEADER] = vocabularies.of_header(headers["content-usage"])
    if "tdm-reservation" in headers:
        said[Place.TDM_HEADER] = vocabularies.of_reservation(headers["tdm-reservation"].split(","))
    if "x-robots-tag" in headers:
        said[Place.ROBOTS_HEADER] = vocabularies.of_robots_header(headers["x-robots-tag"], token())
    return said


def start_of_page(exchange: Exchange, *, past_head: bool) -> bytes:
    """Unpack no more of an HTML page than may hold its meta tags. Some stand in the body, though they should not."""
    pieces, room = [], _LONGEST_PAGE if past_head else _LONGEST_HEAD
    with suppress(BodyOverLimit, CorruptBody):  # whoever reads the whole page will report it
        coding = exchange.coding()
        for piece in decoded(_in_steps(exchange), coding) if coding else exchange.raw_body.chunks():
            end = -1 if past_head else piece.find(b"<body")
            pieces.append(piece[: room if end < 0 else end])
            if end >= 0 or (room := room - len(piece)) <= 0:
                break
    return b"".join(pieces)


def in_meta_tags(html: bytes, token: Callable[[], str]) -> Said:
    if html.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        html = html.decode("utf-16", "replace").encode()
    html = html.lower()
    if b"noai" not in html and b"noimageai" not in html and b"tdm-reservation" not in html:
        return {}
    tags = (tag for found in _META_TAG.finditer(html) if (tag := found[2]) and _KEYWORD.search(tag))
    contents: dict[str, list[str]] = {}
    for tag in islice(tags, _MOST_TAGS):
        for node in LexborHTMLParser("<" + tag.decode("latin-1")).tags("meta"):
            name = node.attributes.get("name") or node.attributes.get("http-equiv") or ""
            contents.setdefault(name.strip(), []).append(node.attributes.get("content") or "")
    directives = [content for name in ("robots", token().lower()) for content in contents.get(name, ())]
    return {
        Place.TDM_META: vocabularies.of_reservation(contents.get("tdm-reservation", ())),
        Place.ROBOTS_META: vocabularies.of_directives(",".join(directives)),
    }


def settled(said: Said) -> Preferences:
    """In TDMRep the meta tag overrules the header, and either overrules the file."""
    overruled = [place for place in (Place.TDM_FILE, Place.TDM_HEADER, Place.TDM_META) if said.get(place)][:-1]
    return {place: answers for place, answers in said.items() if answers and place not in overruled}


def _in_steps(exchange: Exchange) -> Iterator[bytes]:
    for chunk in exchange.raw_body.chunks():
        for start in range(0, len(chunk), _STEP):
            yield chunk[start : start + _STEP]
