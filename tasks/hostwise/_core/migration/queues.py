"""Formats 1 and 2 kept a budget as a set of ids, and never moved a queue to a file."""

from hostwise._core.state.state import State

_MOST_REMEMBERED = 20_000  # as in shared/budget.lua


def migrate_queues(state: State) -> None:
    database, redis = state.database, state.database.redis
    for key in redis.scan_iter(database.pattern("ready:*"), count=1000):
        prefix, _, lane = key.decode().partition("ready:")
        redis.zadd(f"{prefix}tails", {lane: redis.llen(key)})
    for crawl in state.crawls.all():
        if pages := redis.scard(old := f"{database.meta}budget:{crawl.id}"):
            counts = {"pages": pages}
            if pages > _MOST_REMEMBERED:
                counts["has_forgotten"] = 1
            else:
                redis.zadd(f"{database.meta}budget_latest:{crawl.id}", dict.fromkeys(redis.smembers(old), 1))
            redis.hset(f"{database.meta}budget_counts:{crawl.id}", mapping=counts)
            redis.unlink(old)
