"""Tells a supervisor when to start the render worker, which those who never render should not pay for."""

import logging
import time

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._core.state.state import State
from hostwise._errors import UsageError
from hostwise._settings.model import Settings

log = logging.getLogger("hostwise")

_LOOK_EVERY = 0.5


class RenderDemand:
    def __init__(self, state: State, settings: Settings) -> None:
        self._state, self._settings, self._stage = state, settings, settings.render_stage
        self._next_look = 0.0
        self._what_is_missing: str | None = None

    def is_there(self) -> bool:
        """Whether a page has ever been sent for rendering, and this machine has a browser. Asked until it says yes."""
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + _LOOK_EVERY
        try:
            if self._stage not in self._state.fleet.known_stages():
                return False
            from hostwise._render.sandbox import find_confinement

            warning = find_confinement(self._settings.render, self._settings.out).warning
        except REDIS_ERRORS:
            return False  # the workers report it
        except UsageError as error:
            if not self._what_is_missing:
                log.info("this machine renders no pages: %s", error)
            self._what_is_missing = str(error)
            return False
        if warning:
            log.warning("%s", warning)
        self._what_is_missing = None
        return True

    def check(self) -> None:
        """Raise if pages wait for a browser that neither this machine nor another has."""
        if not self._what_is_missing or any(self._stage in w.stages for w in self._state.fleet.roll_call()[0]):
            return
        if self._state.fleet.measure().demand.get(self._stage):
            raise UsageError(self._what_is_missing)
