"""A worker's own shortages. They say nothing about a host or a URL, so they are only logged, shown and waited out."""

import logging
import time

from hostwise._core.state.trouble import Trouble

log = logging.getLogger("hostwise")

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 10.0
_LOG_EVERY = 60.0


class OwnTrouble:
    def __init__(self, shared: Trouble) -> None:
        self._shared = shared
        self._unpublished: set[str] = set()
        self._began = self._last = self._logged = float("-inf")

    def note(self, cause: str) -> float:
        """Return how long to leave the host before the next try. It grows while the trouble lasts."""
        now = time.monotonic()
        if now - self._last > 2 * _LONGEST_PAUSE:
            self._began = now
        self._last = now
        self._unpublished.add(cause)
        if now - self._logged > _LOG_EVERY:
            self._logged = now
            log.warning("this worker cannot fetch: %s. No host or URL is blamed, and it keeps trying", cause)
        return min(max((now - self._began) / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def publish(self) -> None:
        while self._unpublished:
            self._shared.report(self._unpublished.pop())
