"""Where the deployment's files are. Results name files relative to a root, so that a folder can be moved."""

import contextlib
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeVar

from hostwise._errors import DataLost, StorageError
from hostwise._settings.model import Settings
from hostwise._warc.blobs import Blobs, open_blobs
from hostwise_backoff._inner import Database

_Read = TypeVar("_Read")


class Roots:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._redis, self._key = database.redis, f"{database.meta}roots"
        self._location = settings.storage.url or os.path.abspath(settings.out)
        self._endpoint = settings.storage.endpoint
        self._others: dict[str, Blobs] = {}

    @cached_property
    def own(self) -> Blobs:
        return open_blobs(self._location, endpoint=self._endpoint)

    def register(self, blobs: Blobs) -> None:
        self._redis.hset(self._key, str(blobs.location), self._endpoint or "")

    def read(self, reader: Callable[[Blobs], _Read]) -> _Read:
        """Try this process's own root, then every root that a worker has written to."""
        errors = []
        for blobs in self.all():
            try:
                return reader(blobs)
            except StorageError as error:
                errors.append(error)
        is_lost = all(isinstance(error, DataLost) for error in errors)
        raise (DataLost if is_lost else StorageError)("; ".join(map(str, errors)))

    def delete_folder(self, folder: str) -> None:
        for blobs in self.all():
            with contextlib.suppress(StorageError):  # another machine's root
                for name in list(blobs.names(folder)):
                    blobs.delete(name)

    def all(self) -> Iterator[Blobs]:
        yield self.own
        yield from list(self._others.values())
        for stored, endpoint in self._redis.hgetall(self._key).items():
            if (location := stored.decode()) not in (str(self.own.location), *self._others):
                self._others[location] = open_blobs(location, endpoint=self._endpoint or endpoint.decode() or None)
                yield self._others[location]
