"""Format 1 had no indexes of crawls, and kept the limit that refused a body only in the result's reason."""

import re

from hostwise._core.state.state import State
from hostwise._model.records import Verdict

_TOO_LARGE = re.compile(r"the body is larger than http\.max_body \((\d+) bytes\)")


def add_indexes(state: State) -> None:
    redis, closing = state.database.redis, f"{state.database.meta}closing"
    if redis.type(closing) == b"hash":
        redis.zadd(f"{closing}:sorted", redis.hgetall(closing))
        redis.rename(f"{closing}:sorted", closing)
    for prefix in state.database.prefixes:
        for queue in redis.smembers(f"{prefix}job_queues"):
            redis.sadd(f"{prefix}job_stages", queue.partition(b":")[2])
        redis.unlink(f"{prefix}job_queues")


def unnoted_size_limit(verdict: Verdict) -> int | None:
    found = verdict.outcome == "refused" and verdict.size_limit is None and _TOO_LARGE.match(verdict.reason or "")
    return int(found[1]) if found else None
