"""The endpoints. Whoever serves them has checked the token."""

from hashlib import sha256
from typing import Any

import msgspec
from redis import RedisError
from tornado.web import RequestHandler

from hostwise import HostwiseError, UsageError
from hostwise._firecrawl import reading
from hostwise._firecrawl.backend import Backend
from hostwise._firecrawl.mapping import map_site
from hostwise._firecrawl.options import BatchCall, CrawlCall, MapCall, ScrapeCall, parse
from hostwise._firecrawl.problem import Problem
from hostwise._firecrawl.scraping import scrape
from hostwise._firecrawl.starting import start_batch, start_crawl


class Route(RequestHandler):
    """Its pattern's one group is the path under /v2."""

    def initialize(self, backend: Backend) -> None:
        self._backend = backend

    async def get(self, path: str) -> None:
        try:
            self._answer({"success": True, **await self._call(path)})
        except Problem as problem:
            self._fail(problem)
        except UsageError as error:
            self._fail(Problem(400, str(error), "BAD_REQUEST"))
        except HostwiseError as error:
            self._fail(Problem(500, str(error)))
        except RedisError:
            self._fail(Problem(503, "the deployment's Redis does not answer"))

    head = post = put = patch = delete = options = get

    def write_error(self, status_code: int, **_: Any) -> None:
        self._answer({"success": False, "error": self._reason})

    async def _call(self, path: str) -> dict[str, Any]:
        backend, run, body = self._backend, self._backend.in_thread, self.request.body
        match self.request.method, *path.strip("/").split("/"):
            case "POST", "scrape":
                return await scrape(backend, await run(parse, ScrapeCall, body))
            case "POST", "map":
                return await map_site(backend, await run(parse, MapCall, body))
            case "POST", "crawl":
                job = await run(start_crawl, backend, await run(parse, CrawlCall, body), self._idempotency_key())
                return {"id": job.id, "url": f"{self._own_url()}/{job.id}"}
            case "POST", "batch", "scrape":
                call = await run(parse, BatchCall, body)
                job, invalid = await run(start_batch, backend, call, self._idempotency_key())
                return {"id": job.id, "url": f"{self._own_url()}/{job.id}", "invalidURLs": invalid}
            case "GET", "crawl", "active":
                return await run(reading.active_crawls, backend.jobs)
            case ("GET", "crawl", id) | ("GET", "batch", "scrape", id):
                return await self._status(id)
            case ("GET", "crawl", id, "errors") | ("GET", "batch", "scrape", id, "errors"):
                return await run(reading.errors_of, await run(backend.jobs.find, id))
            case ("DELETE", "crawl", id) | ("DELETE", "batch", "scrape", id):
                return await run(reading.cancel, await run(backend.jobs.find, id))
        asked = f"{self.request.method} /v2{path:.80}"
        raise Problem(404, f"{asked} is not supported: hostwise serves scrape, crawl, batch scrape and map")

    async def _status(self, id: str) -> dict[str, Any]:
        skip, limit = self._number("skip", 0), max(1, self._number("limit", reading.DOCUMENTS_A_PAGE))
        job = await self._backend.in_thread(self._backend.jobs.find, id)
        answer, end = await reading.status_of(self._backend, job, skip, limit)
        return answer | {"next": None if end is None else f"{self._own_url()}?skip={end}&limit={limit}"}

    def _number(self, name: str, default: int) -> int:
        text = self.get_query_argument(name, str(default))
        if not (text.isdecimal() and len(text) < 10):
            raise Problem(400, f"{name} must be a whole number from 0 up", "BAD_REQUEST")
        return int(text)

    def _idempotency_key(self) -> str | None:
        """With the body, so that a key alone leads nobody to another client's job."""
        key = self.request.headers.get("X-Idempotency-Key")
        return f"{key} {sha256(self.request.body).hexdigest()}" if key else None

    def _own_url(self) -> str:
        """As the client knows it. These headers can mislead only whoever sends them."""
        headers = self.request.headers
        scheme = "https" if headers.get("X-Forwarded-Proto", "").startswith("https") else "http"
        host = headers.get("X-Forwarded-Host", self.request.host).partition(",")[0]
        return f"{scheme}://{host}{self.request.path.rstrip('/')}"

    def _fail(self, problem: Problem) -> None:
        self.set_status(problem.status)
        self._answer({"success": False, "error": str(problem), **({"code": problem.code} if problem.code else {})})

    def _answer(self, value: dict[str, Any]) -> None:
        self.set_header("Content-Type", "application/json; charset=utf-8")
        self.set_header("Cache-Control", "no-store")
        self.finish(msgspec.json.encode(value))
