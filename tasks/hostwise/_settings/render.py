"""The section `render`: the browser, and what one page may cost."""

from typing import Annotated

from pydantic import Field

from hostwise._settings.units import PositiveDuration, Size
from hostwise._settings.values import PositiveCount, Section

_TO_START_AND_STORE = 60.0


class Render(Section):
    chromium: Annotated[str, Field(min_length=1)] | None = None
    timeout: PositiveDuration = 30.0
    quiet: PositiveDuration = 0.5
    max_wait: PositiveDuration = 60.0
    max_requests: PositiveCount = 200
    max_memory: Annotated[Size, Field(ge=128 * 2**20)] = 2**30
    recycle_after: PositiveCount = 200

    @property
    def patience(self) -> float:
        """How long a server may hold a script's request. The rest of the time is for what had to wait behind it."""
        return 0.9 * self.timeout

    @property
    def longest(self) -> float:
        """The stage cuts a page off by itself. A job that takes longer than this has hung the stage's own process."""
        return self.timeout + self.max_wait + _TO_START_AND_STORE
