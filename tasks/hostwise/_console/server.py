"""Puts Flower, our routes and the access check together, and serves them."""

import asyncio
import logging
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPServerRequest
from tornado.web import OutputTransform, RequestHandler, StaticFileHandler

from hostwise._api.service import Service
from hostwise._console import access, actions, login, operations, pages, routes
from hostwise._console.address import listen, path_prefix
from hostwise._console.flower_hooks import ExtendedFlower
from hostwise._console.throughput import Throughput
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
        refusal = access.judge(settings.flower, request, request.path.removeprefix(prefix))
        is_link = in_link is not None and request.method == "GET"
        if is_link and (not refusal or login.is_token(in_link or "", settings.flower.token)):
            return routes.LoginRoute, {**entrance, "in_link": in_link}
        return (routes.Refused, {"refusal": refusal}) if refusal else None

    # Not Flower's pool, whose threads wait on the broker for seconds.
    backend = routes.Backend(Service(deployment), ThreadPoolExecutor(_REDIS_THREADS), Throughput())
    table = [(login.ROUTE, routes.LoginRoute, entrance), *_route_table(backend)]
    app = deployment.app or create_app(lambda: settings)
    flower = ExtendedFlower(app, table, check_access, deployment.scrub, prefix)
    flower.add_transform(_BrowserRules)
    listener = listen(settings)
    listener.setblocking(False)
    HTTPServer(flower, max_body_size=access.LARGEST_REQUEST, body_timeout=60, idle_connection_timeout=120).add_socket(
        listener
    )
    flower.begin()
    sampling = asyncio.create_task(backend.throughput.follow(deployment.state, backend.threads))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, sampling.cancel)
    on_ready()
    await asyncio.wait([sampling])
    if not sampling.cancelled():
        sampling.result()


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
