"""A job is a crawl of its own, so it has its own cookies and files, and lasts as long as the deployment's state."""

import contextlib
import logging
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from hostwise import Crawl, Crawler, HostwiseError, UsageError
from hostwise._firecrawl.problem import Problem

log = logging.getLogger("hostwise")

LIFETIME = 86_400

_PREFIX = "firecrawl:"
# A client's pages are not for the operator's handlers, and its URLs are not for the operator's passwords.
_FOR_STRANGERS: dict[str, Any] = {"handlers": [], "trusted": False, "keep": LIFETIME}

Kind = Literal["crawl", "batch", "scrape", "map"]


class Record(msgspec.Struct, frozen=True):
    """Kept as the crawl's `meta`."""

    kind: Kind
    url: str = ""
    scrape_options: dict[str, Any] = {}
    warnings: list[str] = []
    expires_at: float = 0.0


@dataclass(frozen=True, slots=True)
class Job:
    id: str
    crawl: Crawl
    record: Record


class Jobs:
    def __init__(self, crawler: Crawler, now: Callable[[], float] = time.time) -> None:
        self._crawler, self._now = crawler, now

    def public_pages(self) -> Crawl:
        """The one crawl that plain scrapes share. It has no cookies, so anyone could have requested what it holds."""
        return self._crawler.crawl(f"{_PREFIX}public", cookies=False, **_FOR_STRANGERS)

    def create(self, record: Record, options: dict[str, Any], key: str | None = None) -> Job:
        """Calls with the same `key` get the same job."""
        id = str(uuid.uuid5(uuid.NAMESPACE_URL, key) if key else uuid.uuid4())
        if key:
            with contextlib.suppress(Problem):
                return self.find(id)
        record = msgspec.structs.replace(record, expires_at=self._now() + LIFETIME)
        meta = msgspec.to_builtins(record)
        return Job(id, self._crawler.crawl(_PREFIX + id, meta=meta, **options, **_FOR_STRANGERS), record)

    def find(self, id: str) -> Job:
        with contextlib.suppress(UsageError):
            if job := _job_of(self._crawler.crawl(_PREFIX + id, create=False)):
                if job.record.expires_at > self._now():
                    return job
                job.crawl.delete(erase=True)
        raise Problem(404, "there is no such job: jobs expire after a day")

    def all(self) -> Iterator[Job]:
        return filter(None, map(_job_of, self._crawler.crawls()))

    def erase_expired(self) -> None:
        for job in self.all():
            try:
                if job.record.expires_at <= self._now():
                    job.crawl.delete(erase=True)
            except HostwiseError as error:
                log.warning("%s has expired, and was not erased: %s", job.crawl.name, error)


def _job_of(crawl: Crawl) -> Job | None:
    if crawl.name.startswith(_PREFIX):
        with contextlib.suppress(msgspec.ValidationError):
            return Job(crawl.name.removeprefix(_PREFIX), crawl, msgspec.convert(crawl.meta, Record))
    return None
