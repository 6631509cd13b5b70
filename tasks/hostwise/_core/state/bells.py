"""Bells spare a worker's loop the wait for its next round. They carry no truth: a lost ring costs only that wait."""

from collections.abc import Collection

from _hostwise_redis.database import Database
from hostwise._core.state.scripts import script

_RING = script("ring")

# The bells' names, by what has happened.
HOST_IS_DUE = "sweep"
HAS_NEWS = "outbox"
CALLBACK_IS_DUE = "callbacks"


class Bell:
    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name = database, name

    def ring(self, partitions: Collection[int]) -> None:
        """Tell one of those who wait to look at these partitions now."""
        if partitions:
            self._database.run(_RING(self._database.meta, name=self._name, partitions=",".join(map(str, partitions))))

    def wait(self, seconds: float) -> set[int]:
        """The partitions of the next ring, or none. Wait for less than the connection's timeout."""
        rung = self._database.redis.blpop([f"{self._database.meta}bell:{self._name}"], max(seconds, 0.01))
        return set(map(int, rung[1].split(b","))) if rung else set()
