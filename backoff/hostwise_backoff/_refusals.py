"""Why a request may not start now."""

import math
from datetime import UTC, datetime

_END_OF_CALENDAR = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class HostNotDue(Exception):
    """The host's pace allows no request for `wait` seconds, until the epoch time `until`."""

    def __init__(self, host: str, wait: float, until: float, cause: str = "") -> None:
        # Pickle and Celery's result backends rebuild an exception from its `args`.
        super().__init__(host, wait, until, cause)
        self.host, self.wait, self.until, self.cause = host, wait, until, cause

    def __str__(self) -> str:
        return f"{self.host} is not due {self._when()}"

    def _when(self) -> str:
        moment = datetime.fromtimestamp(math.ceil(min(self.until, _END_OF_CALENDAR)), UTC)
        return f"for {self.wait:,.1f}s, until {moment:%Y-%m-%d %H:%M:%S} UTC"


class HostBlocked(HostNotDue):
    """The host has pushed back, or an operator has blocked it. `cause` says which."""

    def __str__(self) -> str:
        return f"{self.host} is blocked {self._when()}: {self.cause}"
