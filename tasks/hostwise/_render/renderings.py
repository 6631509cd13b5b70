"""What the render stage made of each page. Redis has a short record, which names the files."""

import gzip
import math
import secrets
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import msgspec

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import Rendered, Sight
from hostwise._core.state.files import follow
from hostwise._core.state.state import State
from hostwise._errors import DataLost
from hostwise._model.records import Entry, Keyed, Ref, Verdict, encode, stored_copy
from hostwise._web.urls import host_of

FOLDER = "rendered"
_ROUNDING = 1e-5  # a `Result` has its time in microseconds
_LONGEST_UNNAMED = 600.0  # how long a render's files may exist before its record is saved
_PROGRESS_LIFETIME = 7 * 86400

File = tuple[str, int]  # name, size
_Read = TypeVar("_Read")


class Rendering(msgspec.Struct, array_like=True, frozen=True):
    """What the render stage decided for a page. Without a document, it was left as the server sent it."""

    fetched_at: float  # of the result that it was made for
    source: str  # the digest of the body that it was made from
    made_at: float
    reason: str
    document: File | None = None
    digest: str | None = None  # of the document
    screenshot: File | None = None
    remarks: tuple[str, ...] = ()
    same_since: float | None = None  # an earlier result's time, from which on the document has been this one
    fingerprint: bytes | None = None
    lacks_part: bool = False
    requests: tuple[Ref, ...] = ()  # the sub-requests that it was the first to send, if it may be rendered again

    def explained(self) -> list[str]:
        return [f"It was {'' if self.document else 'not '}rendered: {self.reason}.", *self.remarks]


class PutBack(msgspec.Struct, array_like=True, frozen=True):
    """How far a page had come when its render was postponed."""

    requests_sent: int = 0
    waits_for: tuple[str, ...] = ()  # origins


_decode = msgspec.msgpack.Decoder(Rendering).decode


class Renderings:
    def __init__(self, state: State) -> None:
        self._database, self._redis, self._files = state.database, state.database.redis, state.files
        self._roots = state.roots

    def find(self, crawl_id: str, entry: Entry, verdict: Verdict) -> Rendering | None:
        """That of the result's stored page, and never one of another version."""
        copy = stored_copy(entry, verdict)
        rendering = self.latest(crawl_id, entry) if copy else None
        if not (copy and rendering and rendering.source == copy.digest):
            return None
        shown_since = rendering.same_since or rendering.fetched_at
        return rendering if (verdict.at or math.inf) + _ROUNDING >= shown_since else None

    def latest(self, crawl_id: str, page: Keyed) -> Rendering | None:
        stored = self._redis.hget(f"{self._prefix(page)}renderings:{crawl_id}", page.id)
        return _decode(stored) if stored else None

    def open(self, crawl_id: str, page: Keyed, rendering: Rendering) -> Rendered:
        """Its files are read when they are wanted. Should it have been replaced by then, the newer one's are."""

        def read(kind: Callable[[Rendering], _Read]) -> _Read:
            return follow(lambda: self.latest(crawl_id, page) or rendering, kind, rendering)

        return Rendered(
            partial(read, self._document), partial(read, self._screenshot), rendering.digest, rendering.fetched_at
        )

    def sight_of(self, crawl_id: str, page: Keyed, rendering: Rendering) -> Sight:
        shown = self.open(crawl_id, page, rendering) if rendering.document else None
        digest = rendering.digest or rendering.source
        return Sight(rendering.fetched_at, digest, shown, rendering.fingerprint, rendering.lacks_part)

    def write_files(self, crawl_id: str, html: bytes, png: bytes | None) -> tuple[File, File | None]:
        """They count only once a saved record names them."""
        stem = f"{FOLDER}/{crawl_id}/{secrets.token_hex(1)}/{secrets.token_hex(8)}"
        document = self._write(f"{stem}.html.gz", gzip.compress(html, compresslevel=3))
        return document, self._write(f"{stem}.png", png) if png else None

    def save(self, crawl_id: str, page: Keyed, rendering: Rendering) -> None:
        """Replace the page's record, and discard the files of the old one."""
        replaced = self.latest(crawl_id, page)
        if replaced and (replaced.source, replaced.digest) == (rendering.source, rendering.digest):
            rendering = msgspec.structs.replace(rendering, same_since=replaced.same_since or replaced.fetched_at)
        self._redis.hset(f"{self._prefix(page)}renderings:{crawl_id}", page.id, encode(rendering))
        files = (
            {replaced.document, replaced.screenshot} - {rendering.document, rendering.screenshot} if replaced else ()
        )
        self._files.discard(crawl_id, dict(filter(None, files)))

    def files(self, crawl_id: str) -> Iterator[File]:
        for prefix in self._database.prefixes:
            for _, stored in self._redis.hscan_iter(f"{prefix}renderings:{crawl_id}", count=1000):
                yield from filter(None, ((rendering := _decode(stored)).document, rendering.screenshot))

    def discard_unnamed(self, crawl: CrawlRules, expired_before: float | None) -> None:
        """The files of pages that have expired, and of renders that were cut short."""
        before = max(expired_before or 0, self._database.clock.now() - _LONGEST_UNNAMED)
        old = {
            blob.name: blob.size
            for blob in self._roots.own.listing(f"{FOLDER}/{crawl.id}/")
            if blob.modified_at < before
        }
        for name, _ in self.files(crawl.id) if old else ():
            old.pop(name, None)
        self._files.discard(crawl.id, old, within=crawl.expiry_step)

    def drop(self, crawl_id: str, page: Keyed) -> None:
        """For a crawl that was deleted during the page's render."""
        self._redis.unlink(f"{self._prefix(page)}renderings:{crawl_id}")
        self._files.erase(crawl_id, [FOLDER])

    def progress(self, crawl_id: str, page: Keyed, fetched_at: float) -> PutBack:
        stored = self._redis.get(self._progress_key(crawl_id, page, fetched_at))
        return msgspec.msgpack.decode(stored, type=PutBack) if stored else PutBack()

    def note_progress(self, crawl_id: str, page: Keyed, fetched_at: float, progress: PutBack) -> None:
        self._redis.set(self._progress_key(crawl_id, page, fetched_at), encode(progress), ex=_PROGRESS_LIFETIME)

    def _progress_key(self, crawl_id: str, page: Keyed, fetched_at: float) -> str:
        return f"{self._prefix(page)}subrequests:{crawl_id}:{page.id.hex()}:{fetched_at}"

    def _prefix(self, page: Keyed) -> str:
        return self._database.prefix_of(host_of(page.url))

    def _write(self, name: str, data: bytes) -> File:
        self._files.write(name, data)
        return name, len(data)

    def _document(self, rendering: Rendering) -> bytes:
        if not (file := rendering.document):
            raise DataLost("the page has changed, and its new version was not rendered")
        try:
            return gzip.decompress(self._files.read(file[0], 0, file[1]))
        except (OSError, EOFError, zlib.error) as error:
            raise DataLost(f"{file[0]} is damaged: {error}") from None

    def _screenshot(self, rendering: Rendering) -> bytes | None:
        return self._files.read(file[0], 0, file[1]) if (file := rendering.screenshot) else None
