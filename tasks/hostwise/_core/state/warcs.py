"""A crawl's WARC files: its own, and those from earlier formats, which it shares with other crawls."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, partial

from _hostwise_redis.database import Database
from hostwise._archive.blobs import Blobs, FolderBlobs, Listed
from hostwise._archive.names import SHARED_STORE, parse_name, prefix_of
from hostwise._archive.reader import open_response
from hostwise._archive.repair import MARKERS
from hostwise._core.state.roots import Roots
from hostwise._core.state.scripts import script
from hostwise._errors import DataLost, StorageError
from hostwise._model.records import Location

_LEAVE_SHARED = script("leave_shared")

SHARED_FILES = "shared"
_LARGEST_READ_WHOLE = 1024 * 1024
_OBJECT_TRUSTED_FOR = 2


class Warcs:
    def __init__(self, database: Database, roots: Roots) -> None:
        self._database, self._roots, self._shared = database, roots, f"{database.meta}shared_warcs"
        self._look_for_object = lru_cache(maxsize=4096)(lambda name, _: self._read_byte(name, 0))

    def listing(self, crawl_id: str) -> list[Listed]:
        """Those in this machine's store."""
        own, shares = self._roots.own, self.shares(crawl_id)
        return [
            blob for blob in own.listing("warc/" if shares else prefix_of(crawl_id)) if _is_of(crawl_id, blob, shares)
        ]

    def shares(self, crawl_id: str) -> dict[str, int]:
        """The files that it shares, with how many crawls have a share in each."""
        return {name: len(ids) for name, ids in self.all_shares().items() if crawl_id in ids}

    def all_shares(self) -> dict[str, list[str]]:
        stored = self._database.redis.hscan_iter(self._shared, count=1000)
        return {name.decode(): ids.decode().split() for name, ids in stored}

    def sizes(self, files: Iterable[Listed], shares: dict[str, int]) -> Counter[str]:
        """By the store that their names give. A shared file is divided among its crawls."""
        sizes = Counter[str]()
        for file in files:
            sizes[kind_of(file.name)] += file.size // shares.get(file.name, 1)
        return sizes

    def holds_records_of(self, name: str, crawl_id: str) -> bool:
        if parsed := parse_name(name):
            return parsed.crawl_id == crawl_id
        return crawl_id.encode() in (self._database.redis.hget(self._shared, name) or b"")

    def erase(self, crawl_id: str, *, is_own_only: bool) -> None:
        self._roots.delete(crawl_id, partial(_erase, prefix_of(crawl_id)), is_own_only=is_own_only)

    def leave_shared(self, crawl_id: str, names: Iterable[str] | None = None) -> list[str]:
        """Give up the crawl's share in these files, or in all.

        A file is deleted when its last crawl leaves it. Return the files that other crawls still need.
        """
        remaining = []
        for name in sorted(self.shares(crawl_id) if names is None else names):
            if self._database.run(_LEAVE_SHARED(self._database.meta, crawl=crawl_id, file=name)):
                remaining.append(name)
            else:
                self._roots.delete(crawl_id, partial(_erase, name))
                self._database.redis.hdel(self._shared, name)
        return remaining

    def is_ours_to_judge(self, kind: str) -> bool:
        """Whether a file of this store is lost if it is not found here.

        Otherwise it may be in another machine's folder.
        """
        return self._roots.is_shared or kind in (self._roots.store, SHARED_STORE)

    def would_be_here(self, name: str) -> bool:
        own = self._roots.own
        if isinstance(own, FolderBlobs) and not (own.root / "warc").is_dir():
            return False  # a client with no such folder, or a volume that is not mounted
        with suppress(StorageError):
            return self.is_ours_to_judge(kind_of(name)) or bool(own.read(name, 0, 1))
        return False

    def is_lost(self, location: Location) -> bool:
        """Whether a stored record is gone.

        This runs before each refetch, so it is cheap: on S3 it only looks for the object, and of a large record it
        reads only the last byte.
        """
        name, offset, length = location
        try:
            if not isinstance(self._roots.own, FolderBlobs):
                self._look_for_object(name, self._database.clock.now() // _OBJECT_TRUSTED_FOR)
            elif length > _LARGEST_READ_WHOLE:
                self._read_byte(name, offset + length - 1)
            else:
                self._roots.read(lambda blobs: open_response(blobs, location))
        except DataLost:
            return self.is_ours_to_judge(kind_of(name)) or self.would_be_here(name)
        except StorageError:
            pass  # the store is away, which says nothing of the record
        return False

    def _read_byte(self, name: str, offset: int) -> bytes:
        return self._roots.read(lambda blobs: blobs.read(name, offset, 1))


def kind_of(name: str) -> str:
    return parsed.store if (parsed := parse_name(name)) else SHARED_FILES


def _erase(prefix: str, blobs: Blobs) -> None:
    blobs.erase(prefix)
    if isinstance(blobs, FolderBlobs):
        blobs.erase(MARKERS + prefix.removeprefix("warc"))


def _is_of(crawl_id: str, blob: Listed, shares: dict[str, int]) -> bool:
    return blob.name.startswith(prefix_of(crawl_id)) or blob.name in shares
