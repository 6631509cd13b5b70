"""Copies of the rendered documents that changes refer to. A page's own render is replaced at its next visit."""

import gzip
from datetime import UTC, datetime
from functools import partial

from hostwise._archive.blobs import Blobs
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import Rendered, Sight
from hostwise._core.state.state import State
from hostwise._errors import DataLost
from hostwise._model.records import Entry
from hostwise._model.reports import moment

FOLDER = "versions"


class KeptRenders:
    def __init__(self, state: State) -> None:
        self._files, self._roots = state.files, state.roots

    def keep(self, crawl_id: str, entry: Entry, sight: Sight) -> dict[str, int]:
        """Return the file's size by its name. There is none for a page that needed no browser."""
        if not sight.rendered:
            return {}
        name = _name(crawl_id, (entry.watched_as or entry).id, moment(sight.at))
        data = gzip.compress(sight.rendered.html(), 3)
        self._files.write(name, data)
        return {name: len(data)}

    def find(self, crawl_id: str, id: bytes, at: datetime) -> Rendered | None:
        name = _name(crawl_id, id, at)

        def size_in(blobs: Blobs) -> int:
            for file in blobs.listing(name):
                return file.size
            raise DataLost(f"{name} is not in {blobs.location}")

        try:
            size = self._roots.read(size_in)
        except DataLost:
            return None
        return Rendered(html=partial(self._read, name, size), screenshot=lambda: None, fetched_at=at.timestamp())

    def drop_older(self, crawl: CrawlRules, before: float) -> None:
        listed = self._roots.own.listing(f"{FOLDER}/{crawl.id}/")
        old = {file.name: file.size for file in listed if file.modified_at < before}
        self._files.discard(crawl.id, old, within=crawl.expiry_step)

    def _read(self, name: str, size: int) -> bytes:
        return gzip.decompress(self._files.read(name, 0, size))


def _name(crawl_id: str, id: bytes, at: datetime) -> str:
    return f"{FOLDER}/{crawl_id}/{id.hex()[:2]}/{id.hex()}-{at.astimezone(UTC):%Y%m%d%H%M%S%f}.html.gz"
