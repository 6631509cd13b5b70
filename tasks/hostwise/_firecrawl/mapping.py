"""A site's URLs, from its sitemaps and the links of one page."""

import asyncio
import re
import time
from typing import Any
from urllib.parse import unquote

from hostwise import Crawl, Request
from hostwise._firecrawl.backend import Backend
from hostwise._firecrawl.documents import WITH_PAGE
from hostwise._firecrawl.jobs import Record
from hostwise._firecrawl.options import MapCall
from hostwise._firecrawl.waiting import check_answered, result_of

_MOST_SEARCHED = 100_000
_LOOK_EVERY = 0.2
# Results also count sitemaps and redirects, and URLs that differ only in their query.
_SPARE_RESULTS = 1000


async def map_site(backend: Backend, call: MapCall) -> dict[str, Any]:
    deadline = time.time() + call.timeout / 1000
    enough = _MOST_SEARCHED if call.search else call.limit + _SPARE_RESULTS
    crawl = (await backend.in_thread(backend.jobs.create, Record("map"), call.link_options())).crawl
    try:
        start = await result_of(backend, crawl, Request(call.url, label="start"), 0, deadline)
        while (status := await backend.in_thread(crawl.status)).waiting and status.done < enough:
            if time.time() >= deadline:
                break
            await asyncio.sleep(_LOOK_EVERY)
    finally:
        await backend.in_thread(crawl.cancel)
    urls = await backend.in_thread(_urls, crawl, call)
    if not urls:
        check_answered(start)
    warnings = [] if start.outcome in WITH_PAGE else [f"{start.url}: {start.reason}."]
    if status.waiting and len(urls) < call.limit:
        warnings.append("Not every sitemap was read.")
    return {"links": [{"url": url} for url in urls], **({"warning": " ".join(warnings)} if warnings else {})}


def _urls(crawl: Crawl, call: MapCall) -> list[str]:
    """Those with the most words of the search first, and then the nearest to the root."""
    found = (
        result.url.partition("?")[0] if call.ignore_query_parameters else result.url
        for result in crawl.results(pages_only=True)
        if result.outcome in WITH_PAGE or (result.outcome == "refused" and not result.label)
    )
    words = set(re.findall(r"\w+", call.search.lower()))
    scores = {url: sum(word in unquote(url).lower() for word in words) for url in found}
    matches = (url for url, score in scores.items() if score or not words)
    return sorted(matches, key=lambda url: (-scores[url], url.count("/"), url))[: call.limit]
