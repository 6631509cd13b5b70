"""Where the deployment's files are. Results name files relative to a root, so that a folder can be moved.

A root is a folder or a bucket. If a state is copied, the copy still lists the original's roots, and must not delete
files there. So before a process uses a root other than its own, it checks that the root belongs to this state.
`homes.py` does the same for embedded states.
"""

import logging
import os
import socket
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import TypeVar

import msgspec
from redis.exceptions import ResponseError

from _hostwise_redis.database import Database
from hostwise._archive.blobs import Blobs, FolderBlobs, open_blobs
from hostwise._archive.exposure import close_to_others
from hostwise._archive.names import SHARED_STORE
from hostwise._core.state.keys import crawl_folders
from hostwise._core.state.scripts import write
from hostwise._errors import DataLost, StorageError
from hostwise._settings.model import Settings

log = logging.getLogger("hostwise")

_Read = TypeVar("_Read")

_SAMPLED_NAMES = 4


class _Server(msgspec.Struct, frozen=True):
    """The Redis that a root was last registered with. A copy of its data differs in both fields."""

    address: str = ""
    run_id: str = ""


class RootKeys:
    def __init__(self, database: Database) -> None:
        self.roots = f"{database.meta}roots"  # the S3 endpoint, by location
        self.servers = f"{database.meta}root_servers"  # a `_Server`, by location
        self.inherited = f"{database.meta}inherited"  # a set of "<crawl id> <location>": files that the original owns
        self.home = f"{database.meta}home"


class Roots:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._redis, self._keys = database, database.redis, RootKeys(database)
        self._location = settings.storage.url or os.path.abspath(settings.out)
        self._endpoint = settings.storage.endpoint
        self.is_shared = bool(settings.storage.shared or settings.storage.url)  # every machine can read the files
        place = f"{socket.gethostname()} {self._location}".encode()
        self.store = SHARED_STORE if self.is_shared else f"{zlib.crc32(place) % 0xFFFF + 1:04x}"
        self._opened: dict[str, Blobs] = {}
        self._readable: dict[str, Blobs] = {}
        self._registered: set[str] = set()

    @cached_property
    def own(self) -> Blobs:
        return open_blobs(self._location, endpoint=self._endpoint)

    def register(self, blobs: Blobs) -> None:
        """Note that this state writes there."""
        if blobs.location not in self._registered and isinstance(blobs, FolderBlobs):
            close_to_others(blobs.root)
        self._registered.add(blobs.location)
        write(self._database, "HSET", self._keys.servers, blobs.location, msgspec.json.encode(self._server()))
        write(self._database, "HSET", self._keys.roots, blobs.location, self._endpoint or "")

    def is_in_use_or_first(self) -> bool:
        locations = self._redis.hkeys(self._keys.roots)
        return not locations or self.own.location.encode() in locations

    def read(self, reader: Callable[[Blobs], _Read]) -> _Read:
        """Try this process's own root, then the others that this state's workers have written to."""
        errors: list[StorageError] = []
        for blobs in self._to_read(errors):
            try:
                return reader(blobs)
            except StorageError as error:
                errors.append(error)
        is_lost = all(isinstance(error, DataLost) for error in errors)
        raise (DataLost if is_lost else StorageError)("; ".join(map(str, errors)))

    def owns(self, crawl_id: str, blobs: Blobs) -> bool:
        """False if this state is a copy, and the crawl's files in that root belong to the original."""
        return not self._redis.sismember(self._keys.inherited, f"{crawl_id} {blobs.location}")

    def delete(self, crawl_id: str, delete_from: Callable[[Blobs], None], *, is_own_only: bool = False) -> None:
        """Delete some of a crawl's files, from every root that is this state's. Only a failure in our own is raised."""
        for blobs in [self.own] if is_own_only else list(self._to_delete_from()):
            if not self.owns(crawl_id, blobs):
                log.warning("files in %s stay: they belong to the state that this is a copy of", blobs.location)
                continue
            try:
                delete_from(blobs)
            except StorageError as error:
                if blobs is self.own:
                    raise
                log.warning("some of the crawl's files stay: %s", error)

    def _to_read(self, errors: list[StorageError]) -> Iterator[Blobs]:
        yield self.own
        yield from (tried := dict(self._readable)).values()
        for blobs, then, now in self._others():
            if blobs.location in tried:
                continue
            try:
                if self._is_original(blobs, then, now):
                    errors.append(DataLost(f"{blobs.location} was not tried: {self.own.location} is a copy of it"))
                    continue
            except StorageError as error:
                errors.append(error)
                continue
            if _is_elsewhere(then, now):
                log.warning(
                    "reading from %s, which was written through another Redis (%s)", blobs.location, then.address
                )
            self._readable[blobs.location] = blobs
            yield blobs

    def _to_delete_from(self) -> Iterator[Blobs]:
        yield self.own
        for blobs, then, now in self._others():
            try:
                if self._is_original(blobs, then, now):
                    continue
            except StorageError as error:
                log.warning("any files in %s stay: %s", blobs.location, error)
                continue
            if _is_elsewhere(then, now):
                log.warning(
                    "any files in %s stay: it was written through another Redis (%s)", blobs.location, then.address
                )
            else:
                yield blobs

    def _others(self) -> Iterator[tuple[Blobs, _Server, _Server]]:
        """The state's other roots, each with the Redis server that it was registered with and the present one."""
        endpoints = self._redis.hgetall(self._keys.roots)
        if not endpoints.keys() - {self.own.location.encode()}:
            return
        servers, now = self._redis.hgetall(self._keys.servers), self._server()
        for stored, endpoint in endpoints.items():
            if (location := stored.decode()) == self.own.location:
                continue
            if location not in self._opened:
                self._opened[location] = open_blobs(location, endpoint=self._endpoint or endpoint.decode() or None)
            yield self._opened[location], msgspec.json.decode(servers.get(stored, b"{}"), type=_Server), now

    def _is_original(self, other: Blobs, then: _Server, now: _Server) -> bool:
        """Whether our own root is a copy of `other`, which nobody has registered with this very server.

        Files have random names, so two roots of a fleet never hold the same one.
        """
        if _is_same_run(then, now):
            return False
        for folder in ("warc", *crawl_folders()):
            for blob in islice(self.own.listing(f"{folder}/"), _SAMPLED_NAMES):
                try:
                    other.read(blob.name, 0, 1)
                except DataLost:
                    continue
                return True
        return False

    def _server(self) -> _Server:
        if self._database.is_cluster:  # Each of its nodes has a run of its own.
            return _Server(self._database.address)
        try:
            return _Server(self._database.address, str(self._redis.info("server").get("run_id", "")))
        except ResponseError:  # An ACL may forbid INFO.
            return _Server(self._database.address)


def _is_same_run(then: _Server, now: _Server) -> bool:
    return bool(then.run_id) and then.run_id == now.run_id


def _is_elsewhere(then: _Server, now: _Server) -> bool:
    """Whether the state has been copied or moved to another server since. It cannot tell which."""
    return bool(then.address) and then.address != now.address and not _is_same_run(then, now)
