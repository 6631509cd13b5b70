"""What has come of a job: its status, its documents and its errors."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from hostwise import HostwiseError, Result, Status
from hostwise._firecrawl.backend import Backend
from hostwise._firecrawl.documents import WITH_PAGE, Document
from hostwise._firecrawl.jobs import Job, Jobs
from hostwise._firecrawl.options import ScrapeOptions
from hostwise._firecrawl.problem import Problem
from hostwise._firecrawl.waiting import error_code

DOCUMENTS_A_PAGE = 100

_LARGEST_PAGE = 10 * 2**20


class _Progress(NamedTuple):
    status: Status
    pages: int
    wanted: list[Result]
    first_failure: Result | None


async def status_of(backend: Backend, job: Job, skip: int, limit: int) -> tuple[dict[str, Any], int | None]:
    """Also returns where the next page starts, if there is one.

    There is none while the job runs. Its list is still shifting, and the SDKs would read all of it at every poll.
    """
    status, pages, wanted, failure = await backend.in_thread(_progress, job, skip, min(limit, DOCUMENTS_A_PAGE))
    state, options = _state_of(status), ScrapeOptions.model_validate(job.record.scrape_options)
    documents, size = [], 0
    for result in wanted:
        document = await _document(backend, job, result, options)
        if not (state == "scraping" and document.lacks_browser):
            documents.append(document.to_json())
        if (size := size + document.size()) >= _LARGEST_PAGE:
            break
    warnings = [*job.record.warnings, *(["The operator has to resume it."] if status.halts or status.is_paused else ())]
    if failure and not pages and state == "completed":
        warnings.append(f"No page was scraped. {failure.url}: {failure.reason}.")
    answer = {
        "status": state,
        "completed": max(0, pages - status.handling) if state == "scraping" else pages,
        "total": pages + status.waiting,
        "creditsUsed": 0,
        "expiresAt": datetime.fromtimestamp(job.record.expires_at, UTC),
        "data": documents,
        **({"warning": " ".join(warnings)} if warnings else {}),
    }
    end = skip + len(documents)
    return answer, end if state != "scraping" and end < pages else None


def errors_of(job: Job) -> dict[str, Any]:
    errors, blocked = [], []
    for result in filter(_is_failure, job.crawl.results(pages_only=True)):
        if result.outcome == "disallowed":
            blocked.append(_source_of(result))
        else:
            when = {"timestamp": result.fetched_at} if result.fetched_at else {}
            what = {"code": error_code(result), "error": result.reason or result.outcome}
            errors.append({"id": result.id, "url": _source_of(result), **what, **when})
    return {"errors": errors, "robotsBlocked": blocked}


def cancel(job: Job) -> dict[str, Any]:
    if _state_of(job.crawl.status()) == "completed":
        raise Problem(409, "the job has completed already")
    job.crawl.cancel()
    return {"status": "cancelled"}


def active_crawls(jobs: Jobs) -> dict[str, Any]:
    active = (job for job in jobs.all() if job.record.kind == "crawl" and _state_of(job.crawl.status()) == "scraping")
    return {"crawls": [{"id": job.id, "teamId": "hostwise", "url": job.record.url} for job in active]}


def _state_of(status: Status) -> str:
    return "cancelled" if status.is_cancelled else "completed" if status.state == "finished" else "scraping"


def _progress(job: Job, skip: int, limit: int) -> _Progress:
    # The status is read first, so that one which says finished never comes with a part of the results.
    status, pages, failure = job.crawl.status(), [], None
    for result in job.crawl.results(pages_only=True):
        if result.outcome in WITH_PAGE:
            pages.append(result)
        elif failure is None and _is_failure(result):
            failure = result
    pages.sort(key=lambda result: (result.fetched_at, result.id))
    return _Progress(status, len(pages), pages[skip : skip + limit], failure)


async def _document(backend: Backend, job: Job, result: Result, options: ScrapeOptions) -> Document:
    """A page that cannot be read must not keep the client from the others."""
    try:
        return await backend.documents.of(job.crawl, result, options, _source_of(result))
    except HostwiseError as error:
        document = Document.without_content(result, options, _source_of(result))
        document.metadata["error"] = str(error)
        return document


def _is_failure(result: Result) -> bool:
    """A link that the client's own limit or scope kept out is none, and nor is what it cancelled."""
    is_left_out = result.outcome == "refused" and not result.fetched_at and not result.meta
    return result.outcome not in (*WITH_PAGE, "redirected", "expired") and not is_left_out


def _source_of(result: Result) -> str:
    return str(result.meta.get("sourceURL", result.url))
