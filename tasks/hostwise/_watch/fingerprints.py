"""A crawl's `fingerprint` says which part of a page counts, so that a rotating token elsewhere is no change."""

import json
import logging
import re
from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from typing import TYPE_CHECKING

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.page import Page
from hostwise._errors import UsageError
from hostwise._http.cpu import wait_for_cpu
from hostwise._model.records import Entry, Verdict
from hostwise._settings.secrets import Scrubber
from hostwise._settings.values import import_object
from hostwise._trouble import own_cause

if TYPE_CHECKING:  # it imports requests, which most commands do not need
    from hostwise._http.exchange import Exchange

log = logging.getLogger("hostwise")

_FUNCTION = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")
_WHOLE_BODY = "so any change to the body counts"


def names_function(fingerprint: str) -> bool:
    return bool(_FUNCTION.fullmatch(fingerprint))


def check_fingerprint(fingerprint: str) -> None:
    """A function need be importable only where the workers run."""
    try:
        if not names_function(fingerprint):
            LexborHTMLParser("").css(fingerprint)
    except (SelectolaxError, UnicodeError):
        raise UsageError(f"fingerprint {fingerprint!r:.80} is neither a CSS selector nor module:function") from None


def apply_fingerprint(crawl: CrawlRules, entry: Entry, exchange: "Exchange", verdict: Verdict, scrub: Scrubber) -> None:
    """Note a fetched page's fingerprint. If its last copy had the same, it is `not_modified`, and that copy stands."""
    if not (fingerprint := crawl.options.fingerprint) or verdict.outcome != "fetched" or entry.is_sitemap:
        return
    wait_for_cpu()
    page = Page(
        url=entry.url,
        status=exchange.status,
        headers=exchange.headers,
        body=exchange.content,
        meta=json.loads(entry.meta or "{}"),
        label=entry.label,
        method=entry.method,
        depth=entry.depth,
        parent=entry.parent,
        crawl=crawl.spec.name,
    )
    try:
        part = _reader(fingerprint)(page)
        text = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
    except Exception as error:
        if own_cause(error):
            raise
        log.exception("the fingerprint of %s raised", entry.url)
        verdict.reason = verdict.reason or f"its fingerprint raised {scrub.describe(error)}, {_WHOLE_BODY}"
        return
    if part is None:
        verdict.reason = verdict.reason or f"it has no fingerprint, {_WHOLE_BODY}"
        return
    verdict.fingerprint = blake2b(text, digest_size=8).digest()
    if entry.previous and entry.previous.fingerprint == verdict.fingerprint:
        verdict.outcome = "not_modified"
        if not crawl.may_render(entry):  # the browser needs the new bytes, which may name new scripts
            verdict.digest, verdict.content_type = entry.previous.digest, entry.previous.content_type
            verdict.fingerprint = None


@lru_cache(maxsize=256)
def _reader(fingerprint: str) -> Callable[[Page], object]:
    if names_function(fingerprint):
        function: Callable[[Page], object] = import_object(fingerprint, "fingerprint")
        return function
    return lambda page: [node.html for node in page.css(fingerprint)] or None
