"""Recent problems of the workers themselves, such as a proxy's refusal.

No host is paused for them, so reports would not otherwise show why nothing is fetched.
"""

from collections.abc import Callable

from _hostwise_redis.database import Database

_SHOWN_FOR = 20


class Trouble:
    def __init__(self, database: Database, lack_of_memory: Callable[[], str | None]) -> None:
        self._lack_of_memory = lack_of_memory  # asked directly, since a full Redis could not store it
        self._redis, self._key, self._now = database.redis, f"{database.meta}trouble", database.clock.now

    def report(self, cause: str) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        pipeline.zadd(self._key, {cause: self._now()})
        pipeline.zremrangebyscore(self._key, "-inf", self._now() - _SHOWN_FOR)
        pipeline.expire(self._key, _SHOWN_FOR)
        pipeline.execute()

    def current(self) -> list[str]:
        causes = self._redis.zrangebyscore(self._key, self._now() - _SHOWN_FOR, "+inf")
        return [*filter(None, [self._lack_of_memory()]), *sorted(cause.decode() for cause in causes)]
