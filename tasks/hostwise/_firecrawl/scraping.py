"""One page, while the client waits."""

import math
import time
from typing import Any
from urllib.parse import urlsplit

from hostwise import Crawl, Request
from hostwise._firecrawl.backend import Backend
from hostwise._firecrawl.documents import Document
from hostwise._firecrawl.jobs import Record
from hostwise._firecrawl.options import ScrapeCall
from hostwise._firecrawl.problem import Problem
from hostwise._firecrawl.waiting import check_answered, redirects_of, result_of

_MOST_REFRESHES = 3


async def scrape(backend: Backend, call: ScrapeCall) -> dict[str, Any]:
    deadline = time.time() + call.timeout / 1000
    is_public = call.store_in_cache and not (call.headers or call.needs_browser)
    document = await _from_public_pages(backend, call, deadline) if is_public else None
    if document is None:
        document = await _as_a_job(backend, call, await backend.in_thread(backend.render_options, call), deadline)
    if document.lacks_browser and not (call.needs_browser or document.leads_to):
        document = await _rendered_if_possible(backend, call, document, deadline)
    document.metadata["sourceURL"] = call.url
    return {"data": document.to_json()}


async def _from_public_pages(backend: Backend, call: ScrapeCall, deadline: float) -> Document | None:
    """None if a redirect sets a cookie, without which its target may be another page."""
    asked_at, crawl = time.time(), await backend.in_thread(backend.jobs.public_pages)
    for _ in range(1 + _MOST_REFRESHES):
        max_age = call.max_age and call.max_age / 1000 + time.time() - asked_at
        result = await result_of(backend, crawl, Request(call.url), max_age, deadline)
        is_well_formed = bool(result.id)
        if is_well_formed and await backend.in_thread(_redirect_sets_cookie, crawl, call.url):
            return None
        check_answered(result)
        document = await backend.documents.of(crawl, result, call, call.url)
        if not document.leads_to:
            break
        call = _sent_on(call, document.leads_to)
    if result.fetched_at and result.fetched_at.timestamp() < asked_at:
        document.metadata |= {"cacheState": "hit", "cachedAt": result.fetched_at}
    else:
        document.metadata |= {"cacheState": "miss"}
    return document


def _sent_on(call: ScrapeCall, target: str) -> ScrapeCall:
    """The call for the target of a <meta> refresh.

    The crawl has fetched that already, so its stored answer is taken.
    """
    headers = call.headers if urlsplit(target)[:2] == urlsplit(call.url)[:2] else {}
    return call.model_copy(update={"url": target, "headers": headers, "max_age": call.max_age or 1})


def _redirect_sets_cookie(crawl: Crawl, url: str) -> bool:
    return any(hop.warc and "set-cookie" in crawl.headers(hop) for hop in redirects_of(crawl, url))


async def _as_a_job(backend: Backend, call: ScrapeCall, options: dict[str, Any], deadline: float) -> Document:
    crawl = (await backend.in_thread(backend.jobs.create, Record("scrape"), options)).crawl
    try:
        for _ in range(1 + _MOST_REFRESHES):
            result = await result_of(backend, crawl, Request(call.url, headers=call.headers), math.inf, deadline)
            check_answered(result)
            document = await backend.documents.of(crawl, result, call, call.url)
            if not document.leads_to:
                break
            call = _sent_on(call, document.leads_to)
    finally:
        await backend.in_thread(crawl.cancel)  # nobody will ask for the rest
    return document


async def _rendered_if_possible(backend: Backend, call: ScrapeCall, plain: Document, deadline: float) -> Document:
    options = await backend.in_thread(backend.render_options, call, otherwise="always")
    try:
        return plain if options["render"] == "never" else await _as_a_job(backend, call, options, deadline)
    except Problem as problem:
        plain.warnings.append(f"Rendering failed: {problem}")
        return plain
