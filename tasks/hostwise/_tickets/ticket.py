"""The handle that a submitter holds."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Generator
from datetime import timedelta
from typing import Any

from hostwise._errors import UsageError
from hostwise._model.reports import Result, to_result
from hostwise._settings.units import parse_duration
from hostwise._tickets.listener import Listener, NoSuchTicket
from hostwise._tickets.store import TicketStore


class Ticket:
    """A claim on the result at the end of a request's redirects. Get one from `Crawl.submit`.

    `await ticket` is `get` for asyncio. It never blocks the event loop, and `asyncio.timeout` limits it.

    Attributes:
        id: With this, `Crawl.ticket` finds the ticket again, in any process.
    """

    def __init__(self, id: str, tickets: TicketStore, listener: Listener, check: Callable[[], None]) -> None:
        self.id = id
        self._tickets, self._listener, self._check = tickets, listener, check

    def __repr__(self) -> str:
        return f"<Ticket {self.id}>"

    def ready(self) -> bool:
        """Whether the result has come."""
        if (record := self._tickets.read([self.id])[0]) is None:
            raise NoSuchTicket(self.id)
        return record.result is not None

    def get(self, timeout: float | str | timedelta | None = None) -> Result:
        """Wait for the result, whatever its outcome. After a `TimeoutError` the ticket is still good."""
        try:
            ends_at = time.monotonic() + (math.inf if timeout is None else parse_duration(timeout))
        except ValueError as error:
            raise UsageError(f"bad timeout {timeout!r}: {error}") from None
        future = self._listener.listen(self.id)
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    return to_result(*future.result(min(1.0, ends_at - time.monotonic())))
                self._check()  # the workers that this process started may have failed
                if time.monotonic() >= ends_at:
                    raise TimeoutError(f"ticket {self.id} has no result yet; `why` says what its URL waits for")
        finally:
            future.cancel()

    def __await__(self) -> Generator[Any, None, Result]:
        return self._wait().__await__()

    async def _wait(self) -> Result:
        future = await asyncio.to_thread(self._listener.listen, self.id)
        return to_result(*await asyncio.wrap_future(future))
