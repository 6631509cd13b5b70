"""Puts Flower, our routes and the access check together, and serves them."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPServerRequest
from tornado.web import OutputTransform, RequestHandler, StaticFileHandler

from hostwise._api.crawler import LazyCrawler
from hostwise._api.service import Service
from hostwise._console import access, actions, login, operations, pages, routes
from hostwise._console.address import listen, path_prefix
from hostwise._console.flower_hooks import ExtendedFlower
from hostwise._console.throughput import Throughput
from hostwise._errors import UsageError
from hostwise._peers.wire import PEER_ROUTE
from hostwise._signatures.route import directory_route
from hostwise._worker.celery_app import create_app
from hostwise._worker.deployment import Deployment
from hostwise._worker.logs import set_up_logging

_REDIS_THREADS = 8


def serve(deployment: Deployment, on_ready: Callable[[], None] = lambda: None) -> None:
    """Return at SIGTERM or Ctrl-C."""
    set_up_logging(deployment.settings)
    # The pages poll, and Flower warns whenever no worker answers, which is no fault.
    logging.getLogger("tornado.access").setLevel(logging.WARNING)
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)
    asyncio.new_event_loop().run_until_complete(_serve(deployment, on_ready))


async def _serve(deployment: Deployment, on_ready: Callable[[], None]) -> None:
    settings = deployment.settings
    prefix = path_prefix(settings)
    entrance = {"token": settings.flower.token, "prefix": prefix}
    public_route = directory_route(settings, prefix)

    def check_access(request: HTTPServerRequest) -> tuple[type[RequestHandler], dict[str, Any]] | None:
        if route := public_route(request):
            return route
        in_link = login.take_token(request)
        path = request.path.removeprefix(prefix)
        refusal = access.judge(settings.flower, request, path)
        if access.is_for_firecrawl(path):
            return (_RefusedClient, {"refusal": refusal}) if refusal else None
        is_link = in_link is not None and request.method == "GET"
        if is_link and (not refusal or login.is_token(in_link or "", settings.flower.token)):
            return routes.LoginRoute, {**entrance, "in_link": in_link}
        return (routes.Refused, {"refusal": refusal}) if refusal else None

    # Not Flower's pool, whose threads wait on the broker for seconds.
    backend = routes.Backend(Service(deployment), ThreadPoolExecutor(_REDIS_THREADS), Throughput())
    table = [(login.ROUTE, routes.LoginRoute, entrance), *_route_table(backend)]
    chores = []
    if settings.flower.api_token:
        from hostwise._firecrawl.backend import Backend
        from hostwise._firecrawl.routes import Route

        firecrawl = Backend(LazyCrawler(lambda: deployment), lambda: _has_browser(deployment))
        table.append((f"{access.FIRECRAWL_ROOT}(/.*|)", Route, {"backend": firecrawl}))
        chores.append(firecrawl.erase_expired_jobs)
    app = deployment.app or create_app(lambda: settings)
    flower = ExtendedFlower(app, table, check_access, deployment.scrub, prefix)
    flower.add_transform(_BrowserRules)
    listener = listen(settings)
    listener.setblocking(False)
    server = HTTPServer(flower, max_body_size=access.LARGEST_REQUEST, body_timeout=60, idle_connection_timeout=120)
    server.add_socket(listener)
    flower.begin()
    sampling = asyncio.create_task(backend.throughput.follow(deployment.state, backend.threads))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, sampling.cancel)
    on_ready()
    tasks = [sampling, *(asyncio.create_task(chore()) for chore in chores)]
    for ended in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
        if not ended.cancelled():
            ended.result()


def _has_browser(deployment: Deployment) -> bool:
    """Whether a page would be rendered. A machine starts its render worker only once there is a page for it."""
    from hostwise._render.installed import find_chromium

    workers = deployment.state.fleet.roll_call()[0]
    if any(deployment.settings.render_stage in worker.stages for worker in workers):
        return True
    try:
        find_chromium(deployment.settings.render)
    except UsageError:
        return False
    return not workers or any(worker.name.rpartition(":")[0] == socket.gethostname() for worker in workers)


def _route_table(backend: routes.Backend) -> list[tuple[Any, ...]]:
    shared = {"backend": backend}
    return [
        *((f"/{name}", routes.PageRoute, {**shared, "name": name}) for name in pages.PAGES),
        *((path, routes.ApiRoute, {**shared, "methods": methods}) for path, methods in operations.ROUTES.items()),
        (r"/search", routes.SearchRoute, {**shared, "name": "hosts"}),
        (r"/console/warnings", routes.WarningsRoute, shared),
        (f"/console/({'|'.join(actions.ACTIONS)})", routes.ActionRoute, shared),
        (PEER_ROUTE, routes.PeerRoute, shared),
        (r"/api/hostwise/.*", routes.Refused, {"refusal": access.Refusal(404, "no such route")}),
        (r"/metrics", routes.MetricsRoute, shared),
        (r"/static/hostwise/(.*)", StaticFileHandler, {"path": str(Path(__file__).with_name("static"))}),
    ]


class _RefusedClient(routes.Refused):
    """In the form that Firecrawl's clients expect."""

    def show_problem(self, problem: str) -> None:
        self.answer({"success": False, "error": problem})


class _BrowserRules(OutputTransform):
    """No other site may frame a page and so borrow a click, or learn a page's address."""

    def transform_first_chunk(
        self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, HTTPHeaders, bytes]:
        headers.add("Content-Security-Policy", "frame-ancestors 'none'")
        headers["X-Content-Type-Options"] = "nosniff"
        headers.setdefault("Referrer-Policy", "same-origin")
        headers.setdefault("Cache-Control", "no-cache")
        return status_code, headers, chunk
