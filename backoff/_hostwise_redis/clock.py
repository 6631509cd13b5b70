"""Redis's time, estimated without a round trip. A worker's own wall clock may be wrong."""

import time


class RedisClock:
    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def observe(self, redis_ms: int, asked_at: float) -> None:
        """Narrow the estimate: Redis read its clock between `asked_at` (monotonic) and now."""
        redis_time = redis_ms / 1000
        self._offset = min(max(self._offset, redis_time - time.monotonic()), redis_time + 0.001 - asked_at)

    def now(self) -> float:
        return time.monotonic() + self._offset

    def to_monotonic(self, redis_ms: int) -> float:
        return redis_ms / 1000 - self._offset
