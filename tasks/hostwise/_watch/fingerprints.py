"""A crawl's `fingerprint` says which part of a page counts, so that a rotating token elsewhere is no change."""

import json
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from hostwise._core.page import Page
from hostwise._errors import HostwiseError, UsageError
from hostwise._settings.secrets import Scrubber
from hostwise._settings.values import import_object
from hostwise._trouble import own_cause
from hostwise._web.text import visible_lines
from hostwise._web.urls import BadUrl, resolve

log = logging.getLogger("hostwise")

_FUNCTION = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")
_MISSING = b"missing"  # the fingerprint of a page that has lost the part
_WITH_LINKS = "a[href], area[href], link[href], img[src], iframe[src], video[src], audio[src], source[src]"
_LINKS, _VALUES = ("href", "src"), ("content", "value", "datetime")


class Finding(NamedTuple):
    """With no fingerprint, the whole body counts."""

    fingerprint: bytes | None
    lacks_part: bool = False  # the part is missing for the first time, so the last fingerprint is kept
    remark: str | None = None


def names_function(fingerprint: str) -> bool:
    return bool(_FUNCTION.fullmatch(fingerprint))


def check_fingerprint(fingerprint: str) -> None:
    """A function need be importable only where the workers run, and where diffs are made."""
    try:
        if not names_function(fingerprint):
            LexborHTMLParser("").css(fingerprint)
    except (SelectolaxError, UnicodeError):
        raise UsageError(f"fingerprint {fingerprint!r:.80} is neither a CSS selector nor module:function") from None


def find(fingerprint: str, page: Page, last: bytes | None, lacked_part: bool, scrub: Scrubber) -> Finding:
    """One answer without the part is more often a glitch than a change, so it counts only when it is repeated."""
    try:
        if (part := part_of(fingerprint, page)) is not None:
            return Finding(_digest(part))
        cause = "it has no fingerprint"
    except Exception as error:
        if own_cause(error):
            raise
        log.exception("the fingerprint of %s raised", page.url)
        cause = f"its fingerprint raised {scrub.describe(error)}"
    if last is None:
        return Finding(fingerprint=None, remark=f"{cause}, so any change to the body counts")
    if lacked_part or last == _MISSING:
        return Finding(_MISSING, remark=cause)
    return Finding(last, lacks_part=True, remark=f"{cause}, which is a change if the next visit finds the same")


def is_that_of(found: bytes, fingerprint: str, page: Callable[[], Page]) -> bool:
    """Whether a stored page gives the fingerprint `found`.

    It is worked out anew, because the stored one may be from another selector, or missing.
    """
    try:
        return (part := part_of(fingerprint, page())) is not None and _digest(part) == found
    except Exception as error:
        if own_cause(error):
            raise
        return False


def part_of(fingerprint: str, page: Page) -> bytes | None:
    """The part that is compared, in lines."""
    part = _reader(fingerprint)(page)
    if part is None or isinstance(part, bytes):
        return part
    text = part if isinstance(part, str) else json.dumps(part, sort_keys=True, indent=1, ensure_ascii=False)
    return text.encode(errors="backslashreplace")


def compared_text(fingerprint: str | None, page: Page) -> str | None:
    """None if the page lacks the part."""
    if not fingerprint:
        is_binary = b"\0" in page.body[:8192] and "\0" in page.text[:8192]
        return f"{len(page.body):,} bytes, {blake2b(page.body, digest_size=16).hexdigest()}" if is_binary else page.text
    try:
        part = part_of(fingerprint, page)
    except HostwiseError:
        raise
    except Exception:
        return None
    return None if part is None else part.decode(errors="backslashreplace")


def _digest(part: bytes) -> bytes:
    return blake2b(part, digest_size=8).digest()


@lru_cache(maxsize=256)
def _reader(fingerprint: str) -> Callable[[Page], object]:
    if names_function(fingerprint):
        function: Callable[[Page], object] = import_object(fingerprint, "fingerprint")
        return function

    def read(page: Page) -> str | None:
        nodes = page.css(fingerprint)
        return "\n".join(line for node in nodes for line in _lines_of(node, page.url)) if nodes else None

    return read


def _lines_of(node: LexborNode, url: str) -> list[str]:
    """What a person sees there, and where its links and pictures lead. An element that shows nothing gives its data."""
    values = (node.attributes.get(name) for name in _VALUES)
    lines = visible_lines(node) or [" ".join(" ".join([*filter(None, values), node.text()]).split())]
    for element in node.css(_WITH_LINKS):
        for reference in filter(None, map(element.attributes.get, _LINKS)):
            with suppress(BadUrl):
                reference = resolve(url, reference)
            lines.append(f"<{reference.strip()}>")
    return lines
