"""Starts the jobs that clients come back for: crawls and batches."""

import contextlib
from collections.abc import Iterator
from hashlib import sha256
from urllib.parse import urlsplit

from hostwise import Request, UsageError
from hostwise._firecrawl.backend import Backend
from hostwise._firecrawl.jobs import Job, Record
from hostwise._firecrawl.options import BatchCall, CrawlCall

_LONGEST_KEPT_URL = 2000
_INVALID_URLS_SHOWN = 5


def start_crawl(backend: Backend, call: CrawlCall, key: str | None) -> Job:
    scraping = call.scrape_options
    record = Record("crawl", call.url[:_LONGEST_KEPT_URL], scraping.to_record(), call.job_warnings())
    job = backend.jobs.create(record, call.link_options() | backend.render_options(scraping, otherwise="auto"), key)
    with _erased_if_wrong(job):
        start = urlsplit(job.crawl.why(call.url).url)  # in its normal form, if it has one
        if scraping.headers:
            job.crawl.authorize(f"{start.scheme}://{start.netloc}", headers=scraping.headers)
        job.crawl.enqueue(Request(call.url, meta={"sourceURL": call.url}))
    return job


def start_batch(backend: Backend, call: BatchCall, key: str | None) -> tuple[Job, list[str]]:
    """Also returns the URLs that were left out."""
    record = Record("batch", "", call.to_record(), call.job_warnings())
    job = backend.jobs.create(record, backend.render_options(call, otherwise="auto"), key)
    # With a key each, two URLs that redirect to one page still give two documents.
    requests = (
        Request(url, headers=call.headers, meta={"sourceURL": url}, key=sha256(url.encode()).hexdigest()[:32])
        for url in call.urls
    )
    with _erased_if_wrong(job):
        if not call.ignore_invalid_urls:
            job.crawl.pause()  # nothing is fetched unless all are valid
        receipt = job.crawl.enqueue(requests)
        if receipt.rejected and not (call.ignore_invalid_urls and (receipt.accepted or receipt.duplicates)):
            raise UsageError("; ".join(f"{url}: {reason}" for url, reason in receipt.rejected[:_INVALID_URLS_SHOWN]))
        if not call.ignore_invalid_urls:
            job.crawl.resume()
    return job, [rejection.url for rejection in receipt.rejected]


@contextlib.contextmanager
def _erased_if_wrong(job: Job) -> Iterator[None]:
    try:
        yield
    except UsageError:
        job.crawl.delete(erase=True)
        raise
