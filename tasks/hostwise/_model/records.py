"""What is stored for each URL. These are MessagePack arrays: add fields at the end, and never reorder them."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from hostwise._model.preferences import Preferences
from hostwise._web.urls import host_of

Outcome = Literal[
    "fetched",
    "not_modified",
    "redirected",
    "http_error",
    "dead",
    "disallowed",
    "quarantined",
    "refused",
    "gave_up",
    "expired",
    "denied",
]
OUTCOME_CODES: dict[Outcome, str] = {
    "fetched": "F",
    "not_modified": "N",
    "redirected": "R",
    "http_error": "H",
    "dead": "D",
    "disallowed": "B",
    "quarantined": "Q",
    "refused": "U",
    "gave_up": "G",
    "expired": "E",
    "denied": "W",
}
GONE: tuple[Outcome, ...] = ("dead", "redirected")
SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "TRACE"})  # RFC 9110 §9.2.1
REDIRECT_STATUSES = frozenset({301, 302, 303, 307, 308})
HELD_OPEN = "the server held it open, as with a long poll or a stream"  # the reason, once `patience` has run out
ID_SIZE = 12  # bytes
MAX_PRIORITY = 1000
MAX_META_BYTES = 64 * 1024


class Role:
    """Why a URL is in a crawl. Plain integers, because they are on the hot path."""

    SEED = 0
    LINK = 1
    REQUISITE = 2
    CHECKED = 3  # out of scope: fetched, never followed
    SITEMAP = 4
    SUBREQUEST = 5  # a rendered page asked for it: no page, and never read for links


class Sent:
    """With which of its crawl's and its host's credentials a request goes out."""

    AS_CRAWL = 0
    WITHOUT_COOKIES = 1  # a browser would send none
    ON_ITS_OWN = 2  # it has credentials of its own, or follows from a request that has
    ANONYMOUSLY = 3  # another site's page asked for it


Location = tuple[str, int, int]  # WARC file, offset, length


class Keyed(Protocol):
    """Names one request: the URL's host gives its partition, and the id its place there."""

    @property
    def url(self) -> str: ...
    @property
    def id(self) -> bytes: ...


class Ref(NamedTuple):
    url: str
    id: bytes


class RetryState(msgspec.Struct, array_like=True, frozen=True):
    """What tenacity would keep in memory between attempts."""

    stage: str
    failures: int
    started: float
    waited: float


class Copy(msgspec.Struct, array_like=True, frozen=True):
    """The stored version of a page, and the validators that say whether it is still current."""

    at: float
    digest: str
    body: Location
    content_type: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    fingerprint: bytes | None = None
    confirmed_at: float | None = None  # when a visit last found the page unchanged
    preferences: Preferences | None = None
    lacks_part: bool = False  # the last visit did not find the fingerprinted part, so this copy was kept


class Entry(msgspec.Struct, array_like=True, gc=False):
    """A request in a crawl."""

    url: str
    role: int = Role.SEED
    depth: int = 0
    parent: str | None = None
    priority: int = 0
    meta: str | None = None  # JSON
    attempts: int = 0
    throttles: int = 0
    retry: RetryState | None = None
    last_failure: str | None = None
    redirects: tuple[bytes, ...] = ()  # ids of the URLs that redirected here, oldest first
    got_cookie: bool = False  # one of those redirects set a cookie
    nesting: int = 0  # sitemap indexes, or style sheets and frames, above this URL
    recheck: bool = False
    previous: Copy | None = None
    previous_links: tuple[str, ...] = ()
    is_also_sitemap: bool = False  # it was named as one after it had entered in another role
    label: str | None = None
    method: str = "GET"
    body: bytes | None = None
    content_type: str | None = None  # of the body
    key: str | None = None  # the caller's own
    # The caller's own. A stored entry has {} here and the values are kept apart, because entries end up in results.
    headers: dict[str, str] | None = None
    not_before: float | None = None
    scheme_guessed: bool = False  # the caller gave none, so http may be tried if https gets no answer
    is_watched: bool = False  # so a feed is read, and a redirect's target or a nested sitemap is watched too
    lastmod: float | None = None  # what a watched sitemap or feed last said of it
    render: bool | None = None  # None: as the crawl says
    headers_digest: bytes | None = None  # joins the id
    idempotent: bool = False  # the caller says that sending it twice does no harm
    answer_to: bytes | None = None  # for a redirect's target: the id of the POST, or the like, that it answers
    sent: int = Sent.AS_CRAWL
    given_id: bytes | None = None  # for an entry that lacks what its id was made from
    losses: int = 0  # times in a row that it was queued again because a stage found its copy lost
    is_elsewhere: bool = False  # a seed's redirect led here, from a page with another name
    patience: float | None = None  # seconds to wait for the answer to a script's request, which may be a long poll
    watched_as: Ref | None = None  # the watched request whose redirects have led here, and to which it belongs
    parent_at: float | None = None  # when the page that gave it its meta was fetched
    is_unhandled: bool = False  # its meta is new, so handlers get it even if it has not changed

    @property
    def id(self) -> bytes:
        return self.special_id or url_id(self.url)

    @property
    def special_id(self) -> bytes | None:
        """None for a plain GET, whose id is its URL's."""
        if self.given_id:
            return self.given_id
        if self.key is not None:
            return _digest(encode((host_of(self.url), self.key)))
        if self.headers_digest or self.answer_to:
            return _digest(encode((self.method, self.url, self.body, self.headers_digest, self.answer_to)))
        if self.method != "GET" or self.body:
            return _digest(encode((self.method, self.url, self.body)))
        return None

    @property
    def is_sent_once(self) -> bool:
        """It may have an effect, so nothing but its caller's request sends it a second time."""
        return self.method not in SAFE_METHODS and not self.idempotent

    @property
    def is_personal(self) -> bool:
        """Not everyone could have sent it, whatever cookies and credentials its crawl has."""
        return self.headers is not None or self.key is not None or bool(self.answer_to or self.watched_as)

    @property
    def is_sitemap(self) -> bool:
        return self.role == Role.SITEMAP or self.is_also_sitemap


# The fields of an entry that its attempts change, as they are before the first.
FRESH_HISTORY = {
    "attempts": 0,
    "throttles": 0,
    "retry": None,
    "last_failure": None,
    "redirects": (),
    "got_cookie": False,
}


class LinkCounts(msgspec.Struct, array_like=True, gc=False):
    """How many of a page's links to other pages belong to its crawl, and why the others do not."""

    inside: int = 0
    out_of_scope: int = 0
    excluded: int = 0
    not_included: int = 0
    nofollow: bool = False  # the page says so, and it was obeyed


class Verdict(msgspec.Struct, array_like=True, gc=False):
    """How a URL ended."""

    outcome: Outcome
    reason: str | None = None
    status: int | None = None
    attempts: int | None = None  # None: as many as the entry has
    at: float | None = None
    content_type: str | None = None
    warc: Location | None = None
    digest: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    redirect_to: str | None = None
    links: tuple[str, ...] = ()
    barrier: Literal["address", "budget", "scope", "trap", "size", "purpose"] | None = None  # the rule that refused it
    redirect_id: bytes | None = None  # the target's special id
    size_limit: int | None = None  # the `http.max_body` that refused it
    fingerprint: bytes | None = None  # of the part of the page that the crawl's `fingerprint` picks
    is_unprocessed: bool = False  # it was tried, but never written, or the server said that it did not act on it
    noted_at: float | None = None  # for a verdict without `at`: the time from which the crawl's `keep` counts
    link_counts: LinkCounts | None = None  # None: its links were not read, or not to be followed
    preferences: Preferences | None = None  # what its site said about its use
    lacks_part: bool = False  # as in `Copy`

    @property
    def is_gone(self) -> bool:
        """Whether the URL is known to have no page now. A failure does not show that."""
        return self.outcome in GONE or self.barrier == "purpose"

    @property
    def target(self) -> Ref | None:
        """Where a redirect leads."""
        return Ref(self.redirect_to, self.redirect_id or url_id(self.redirect_to)) if self.redirect_to else None


class Mark(msgspec.Struct, array_like=True, frozen=True):
    """Why a URL is dead, failing or quarantined."""

    url: str
    reason: str
    at: float
    status: int | None = None
    special_id: bytes | None = None
    method: str = "GET"
    holds_for: float = 0.0  # a dead mark's seconds, after which our own crawls ask again
    binds_all: bool = False  # also requests with cookies or credentials: an operator's quarantine, or a crawl's own
    dead_since: float | None = None  # `at` is when that was last confirmed

    @classmethod
    def on(cls, entry: Entry, reason: str, at: float, status: int | None = None, **rest: Any) -> "Mark":
        return cls(entry.url, reason, at, status, entry.special_id, entry.method, **rest)

    @property
    def id(self) -> bytes:
        return self.special_id or url_id(self.url)


class StageFailure(msgspec.Struct, frozen=True, omit_defaults=True):
    stage: str
    url: str
    error: str
    at: float
    special_id: bytes | None = None
    traceback: str | None = None

    @classmethod
    def of(cls, stage: str, entry: Entry, error: str, at: float, traceback: str | None = None) -> "StageFailure":
        return cls(stage, entry.url, error, at, entry.special_id, traceback)

    @property
    def id(self) -> bytes:
        return self.special_id or url_id(self.url)


encode = msgspec.msgpack.Encoder().encode
decode_entry = msgspec.msgpack.Decoder(Entry).decode
decode_result = msgspec.msgpack.Decoder(tuple[Entry, Verdict]).decode
decode_mark = msgspec.msgpack.Decoder(Mark).decode


def url_id(url: str) -> bytes:
    """96 bits: among a billion URLs, the odds of any collision are one in 10^11."""
    return blake2b(url.encode(), digest_size=ID_SIZE).digest()


def hop_id(watched: bytes, hop: int) -> bytes:
    """The id of one hop in a watched request's redirects. It does not depend on where that hop leads."""
    return _digest(encode((watched, hop)))


def digest_of_headers(headers: Mapping[str, str]) -> bytes:
    return _digest(encode(sorted((name.lower(), value) for name, value in headers.items())))


def _digest(packed: bytes) -> bytes:
    """MessagePack arrays start with a byte that no URL does, so these ids and URLs' cannot meet."""
    return blake2b(packed, digest_size=ID_SIZE).digest()


def stored_copy(entry: Entry, verdict: Verdict) -> Copy | None:
    """The newest stored version of a URL's page, if there is one, and the page is not gone."""
    if verdict.outcome in GONE:
        return None
    described, said = (verdict.content_type, verdict.etag, verdict.last_modified), verdict.preferences
    if _has_own_copy(verdict) and verdict.warc and verdict.digest:
        return Copy(verdict.at or 0, verdict.digest, verdict.warc, *described, verdict.fingerprint, preferences=said)
    if verdict.outcome == "not_modified" and (old := entry.previous):
        digest = old.digest or verdict.digest or ""
        return Copy(old.at, digest, old.body, *described, old.fingerprint, verdict.at, said, verdict.lacks_part)
    return entry.previous


def preferences_of(entry: Entry, verdict: Verdict) -> Preferences:
    """A copy that outlives a failed refresh keeps what was said of it."""
    return ((entry.previous and entry.previous.preferences) or {}) | (verdict.preferences or {})


def verdict_of(copy: Copy) -> Verdict:
    """A verdict that describes the last fetch which found this copy."""
    at = copy.confirmed_at or copy.at
    return Verdict(
        "fetched", status=200, attempts=1, at=at, content_type=copy.content_type, warc=copy.body, digest=copy.digest
    )


def compared(entry: Entry, verdict: Verdict) -> str:
    """The text by which versions of a page are compared: its fingerprint, or else its digest."""
    copy = stored_copy(entry, verdict)
    return copy.fingerprint.hex() if copy and copy.fingerprint else verdict.digest or ""


def body_location(entry: Entry, verdict: Verdict) -> Location | None:
    """A revisit record has no body, and nor has a refresh that failed: the earlier record does."""
    if verdict.warc and verdict.outcome != "not_modified":
        return verdict.warc
    copy = stored_copy(entry, verdict)
    return copy.body if copy else None


def locations_of(entry: Entry, verdict: Verdict) -> list[Location]:
    """Every record that a row names."""
    return [location for location in (verdict.warc, entry.previous and entry.previous.body) if location]


def trimmed(previous: Copy, verdict: Verdict) -> Copy | None:
    """As much of an entry's earlier copy as `stored_copy` needs beside this verdict."""
    if _has_own_copy(verdict) or verdict.is_gone:
        return None
    if verdict.outcome == "not_modified":
        return Copy(previous.at, "", previous.body, fingerprint=previous.fingerprint)
    return previous


def _has_own_copy(verdict: Verdict) -> bool:
    """Whether this fetch stored a body.

    A `not_modified` page has one, and a fingerprint, only if it was stored in full although its fingerprint had not
    changed.
    """
    return verdict.outcome == "fetched" or verdict.fingerprint is not None
