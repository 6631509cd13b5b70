"""Tornado's side of our routes. Whatever touches Redis runs in a thread, so the loop never waits for it."""

import asyncio
import contextlib
import json
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeVar

import prometheus_client
from tornado.web import HTTPError, RequestHandler, stream_request_body

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._api.service import NoSuchCrawl, Service
from hostwise._console import actions, download, login, metrics, operations, pages, searching, wording
from hostwise._console.access import NEEDS_TOKEN, Refusal
from hostwise._console.arguments import call_with, known_to
from hostwise._console.throughput import Throughput
from hostwise._errors import HostwiseError, UsageError
from hostwise._export.rows import json_line
from hostwise._tickets.listener import NoSuchTicket

_Value = TypeVar("_Value")

# Should markup ever slip into a page, it can neither run nor call elsewhere.
_CONTENT_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:"
# Spaces around any other field are a slip. In these, they may be part of a crawl's name.
_EXACT_FIELDS = ("name", "crawl")


@dataclass(frozen=True, slots=True)
class Backend:
    service: Service
    threads: Executor
    throughput: Throughput


class _Failed(HTTPError):
    def __init__(self, status: int, problem: str) -> None:
        super().__init__(status)
        self.problem = problem


class _Json(RequestHandler):
    def answer(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.finish(json_line(value))

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs.get("exc_info", (None, None))[1]
        self.show_problem(error.problem if isinstance(error, _Failed) else self._reason)

    def show_problem(self, problem: str) -> None:
        self.answer({"error": problem})


@stream_request_body
class Refused(_Json):
    """Keeps no byte of the body. One of a sane size is read to its end, or the client might miss the answer."""

    def initialize(self, refusal: Refusal) -> None:
        self._refusal = refusal

    def prepare(self) -> None:
        if self._refusal.status == 413:
            self.set_header("Connection", "close")
            self.get()

    def data_received(self, chunk: bytes) -> None:
        pass

    def get(self, *_: str, **__: str) -> None:
        self.set_status(self._refusal.status)
        if self._refusal.challenge:
            self.set_header("WWW-Authenticate", self._refusal.challenge)
        is_for_a_page = self.request.method == "GET" and "text/html" in self.request.headers.get("Accept", "")
        if self._refusal is NEEDS_TOKEN and is_for_a_page:
            _show_login(self, self.request.uri or "", is_wrong=False)
        else:
            self.show_problem(self._refusal.reason)

    head = post = put = patch = delete = options = get


class LoginRoute(_Json):
    """Sets the cookie, and sends the browser on to an address without the token."""

    def initialize(self, token: str | None, prefix: str, in_link: str = "") -> None:
        self._token, self._prefix, self._in_link = token, prefix, in_link

    def get(self) -> None:
        """The access check sends only a link with the right token here, or a browser that is logged in."""
        is_own_route = self.request.path == self._prefix + login.ROUTE
        self._enter(self._in_link, "" if is_own_route else self.request.uri or "")

    def post(self) -> None:
        given, target = self.get_body_argument("token", ""), self.get_body_argument("next", "")
        if login.is_token(given, self._token):
            self._enter(given, target)
        else:
            self.set_status(403)
            _show_login(self, target, is_wrong=True)

    def _enter(self, given: str, target: str) -> None:
        if login.is_token(given, self._token):
            login.set_cookie(self, given, self._prefix)
        is_ours = re.fullmatch(rf"{self._prefix}/(?![/\\])[!-~]*", target)  # //host and /\host are other sites
        self.set_header("Cache-Control", "no-store")
        self.redirect(target if is_ours else f"{self._prefix}/crawls", status=303)


def _show_login(handler: RequestHandler, target: str, *, is_wrong: bool) -> None:
    handler.set_header("Content-Security-Policy", _CONTENT_POLICY)
    handler.set_header("Referrer-Policy", "strict-origin")  # its address may hold a mistyped token
    handler.render("login.html", target=target, is_wrong=is_wrong)


def _tidied(fields: dict[str, Any]) -> dict[str, Any]:
    """Without the fields that were left blank."""
    stripped = {name: value.strip() if isinstance(value, str) else value for name, value in fields.items()}
    return {name: fields[name] if name in _EXACT_FIELDS else value for name, value in stripped.items() if value != ""}


class _Route(_Json):
    def initialize(self, backend: Backend, **_: Any) -> None:
        self.backend = backend

    async def in_thread(self, work: Callable[[], _Value]) -> _Value:
        with self.reporting_errors():
            return await asyncio.get_running_loop().run_in_executor(self.backend.threads, work)

    @contextlib.contextmanager
    def reporting_errors(self) -> Iterator[None]:
        scrub = self.backend.service.deployment.scrub
        try:
            yield
        except (NoSuchCrawl, NoSuchTicket) as error:
            raise _Failed(404, str(error)) from None
        except (UsageError, UnicodeError) as error:
            raise _Failed(400, str(error)[:500]) from None
        except HostwiseError as error:
            raise _Failed(409, scrub(str(error))) from None
        except REDIS_ERRORS as error:
            raise _Failed(503, f"Redis failed: {scrub(str(error))}") from None

    def query(self) -> dict[str, str]:
        arguments = self.request.query_arguments.items()
        return _tidied({name: values[-1].decode(errors="replace") for name, values in arguments})

    def body(self) -> dict[str, Any]:
        try:
            fields = json.loads(self.request.body or b"{}")
        except (ValueError, RecursionError) as error:
            raise UsageError(f"the body is not JSON: {error}") from None
        if not isinstance(fields, dict):
            raise UsageError("the body must be a JSON object")
        return fields


class ApiRoute(_Route):
    def initialize(self, backend: Backend, **route: Any) -> None:
        self.backend, self._methods = backend, route["methods"]

    async def get(self, *path: str, **_: str) -> None:
        if (operation := self._methods.get(self.request.method)) is None:
            raise _Failed(405, f"this route takes {' and '.join(self._methods)}")
        has_query = self.request.method != "POST"

        def work() -> object:
            fields = (self.query() if has_query else {}) | (self.body() if self.request.method != "GET" else {})
            return call_with(operation, (self.backend.service, *path), fields, from_text=has_query)

        answer = await self.in_thread(work)
        if isinstance(answer, download.Download):
            with self.reporting_errors():
                await download.send(self, answer)
        else:
            self.answer(await self._outcome_of(answer) if isinstance(answer, operations.Wait) else answer)

    post = delete = get

    async def _outcome_of(self, wait: operations.Wait) -> object:
        is_ready = await self.in_thread(wait.ticket.ready)
        with self.reporting_errors(), contextlib.suppress(TimeoutError):
            if is_ready or wait.seconds:
                async with asyncio.timeout(None if is_ready else wait.seconds):
                    return {"id": wait.ticket.id, "ready": True, "result": await wait.ticket}
        self.set_status(202)
        return {"id": wait.ticket.id, "ready": False}


class PeerRoute(_Route):
    async def post(self) -> None:
        def work() -> object:
            fields = known_to(operations.take_from_peer, self.body())  # a later release may send more
            return call_with(operations.take_from_peer, (self.backend.service, self.request.remote_ip), fields)

        self.answer(await self.in_thread(work))


class ActionRoute(_Route):
    async def post(self, name: str) -> None:
        def work() -> object:
            return call_with(actions.ACTIONS[name], (self.backend.service,), _tidied(self.body()), from_text=True)

        self.answer(await self.in_thread(work))


class WarningsRoute(_Route):
    """For the banner that every page has, Flower's own too."""

    async def get(self) -> None:
        self.answer({"warnings": await self.in_thread(lambda: pages.warnings(self.backend.service))})


class PageRoute(_Route):
    def initialize(self, backend: Backend, **route: Any) -> None:
        self.backend, self._name = backend, route["name"]
        self._view, self._tab = pages.PAGES[self._name]

    async def get(self) -> None:
        leading, query = (self.backend.service, self.backend.throughput.rates()), known_to(self._view, self.query())
        view = await self.in_thread(lambda: call_with(self._view, leading, query, from_text=True))
        self.render(f"{self._name}.html", **view)

    def set_default_headers(self) -> None:
        self.set_header("Content-Security-Policy", _CONTENT_POLICY)

    def get_template_namespace(self) -> dict[str, Any]:
        query = known_to(self._view, self.query())
        return super().get_template_namespace() | {
            "url_prefix": "",
            "tab": self._tab,
            "query": query,
            "say": wording,
            "href": wording.href,
            "changed": lambda **changes: wording.href(self._name, **query | changes),
        }

    def show_problem(self, problem: str) -> None:
        self.render("problem.html", problem=problem)


class SearchRoute(PageRoute):
    async def get(self) -> None:
        self.redirect(await self.in_thread(lambda: searching.page_for(self.backend.service, self.query().get("q", ""))))


class MetricsRoute(_Route):
    async def get(self) -> None:
        ours = await self.in_thread(lambda: metrics.exposition(self.backend.service))
        self.set_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.finish(ours + prometheus_client.generate_latest())
