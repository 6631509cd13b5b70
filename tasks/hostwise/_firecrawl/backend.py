"""What the endpoints share."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from hostwise import Crawler
from hostwise._firecrawl.documents import Documents
from hostwise._firecrawl.jobs import Jobs
from hostwise._firecrawl.options import ScrapeOptions
from hostwise._firecrawl.problem import Problem

log = logging.getLogger("hostwise")

# Each takes turns at the GIL with Flower's pages, so there are few.
_THREADS = 4
_ERASE_EVERY = 60.0

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")


class Backend:
    def __init__(self, crawler: Crawler, has_browser: Callable[[], bool]) -> None:
        self.jobs, self.documents, self.has_browser = Jobs(crawler), Documents(), has_browser
        self._threads = ThreadPoolExecutor(_THREADS)

    async def in_thread(
        self, work: Callable[_Arguments, _Value], *arguments: _Arguments.args, **named: _Arguments.kwargs
    ) -> _Value:
        """For whatever touches Redis or files, so that the loop never waits."""
        return await asyncio.wrap_future(self._threads.submit(work, *arguments, **named))

    def render_options(self, options: ScrapeOptions, otherwise: str = "never") -> dict[str, Any]:
        """`otherwise` is for a call that does not ask for a browser, and does not rule one out."""
        if not options.needs_browser:
            return {"render": otherwise if not options.fast_mode and self.has_browser() else "never"}
        if not self.has_browser():
            raise Problem(400, "screenshot, waitFor and actions are not supported here: no worker has a browser")
        return options.render_options()

    async def erase_expired_jobs(self) -> None:
        """Runs until it is cancelled."""
        while True:
            try:
                await self.in_thread(self.jobs.erase_expired)
            except Exception as error:  # mostly, Redis is away
                log.warning("expired jobs were not erased: %r", error)
            await asyncio.sleep(_ERASE_EVERY)
