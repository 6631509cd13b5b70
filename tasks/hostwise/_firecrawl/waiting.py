"""Waits for one URL while its client does, and says why if there is no answer to give."""

import asyncio
import time
from collections.abc import Iterator

from hostwise import Crawl, Request, Result
from hostwise._firecrawl.backend import Backend
from hostwise._firecrawl.problem import Problem

_FIRST_LOOK = 2.0
_MOST_HOPS = 20
_NO_SUCH_HOST = -1  # in the place of a status


async def result_of(backend: Backend, crawl: Crawl, request: Request, max_age: float, deadline: float) -> Result:
    """The result at the end of its redirects. The call fails as soon as that is sure to come too late."""
    ticket = await backend.in_thread(crawl.submit, request, max_age=max_age)
    answer, pause = asyncio.ensure_future(ticket), _FIRST_LOOK
    try:
        while not (await asyncio.wait([answer], timeout=min(pause, deadline - time.time())))[0]:
            await backend.in_thread(_check_in_time, crawl, request, deadline)
            pause *= 2
        return answer.result()
    finally:
        answer.cancel()


def check_answered(result: Result) -> None:
    """An error page is an answer too: clients get it as a document, with its status."""
    message = f"{result.url}: {result.reason}"
    if not result.id:  # it is malformed
        raise Problem(400, message, "BAD_REQUEST")
    if result.outcome in ("disallowed", "refused", "denied", "quarantined"):
        raise Problem(403, message, error_code(result))
    if result.outcome in ("gave_up", "expired") or result.status == _NO_SUCH_HOST:
        raise Problem(500, message, error_code(result))


def error_code(result: Result) -> str:
    return "SCRAPE_DNS_RESOLUTION_ERROR" if result.status == _NO_SUCH_HOST else result.outcome.upper()


def redirects_of(crawl: Crawl, request: Request | str) -> Iterator[Result]:
    for _ in range(_MOST_HOPS):
        if not ((result := crawl.result(request)) and result.redirect_to):
            return
        yield result
        request = result.redirect_to


def _check_in_time(crawl: Crawl, request: Request, deadline: float) -> None:
    hops = [hop.redirect_to for hop in redirects_of(crawl, request) if hop.redirect_to]
    why = crawl.why(hops[-1] if hops else request)
    if max(time.time(), why.until.timestamp() if why.until else 0) >= deadline:
        cause = "" if why.state == "unknown" else " ".join(why.lines)
        raise Problem(408, f"there is no page within the timeout. {cause}".strip(), "SCRAPE_TIMEOUT")
