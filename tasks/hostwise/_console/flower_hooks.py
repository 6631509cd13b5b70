"""All that relies on Flower's insides. tests/monitor/test_flower_hooks.py notices when a release moves them."""

import base64
import re
import secrets
import threading
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from celery import Celery
from flower.api.workers import ListWorkers
from flower.app import Flower
from flower.options import options
from flower.urls import settings as stock_settings
from flower.utils.blocking import BlockingOperationRunner
from flower.views.workers import WorkerView
from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.ioloop import IOLoop, PeriodicCallback
from tornado.template import Loader, Template
from tornado.web import HTTPError, RequestHandler

from _hostwise_redis.connecting import REDIS_ERRORS
from _hostwise_redis.urls import hide_password
from hostwise._core.messages import FETCH_TASK
from hostwise._tickets.canvas import TASK_NAME

MOST_TASKS = 10_000
MOST_WORKERS = 1_000
MOST_PENDING_EVENTS = 10_000
OFFLINE_WORKER_IS_KEPT = 300
WORKER_ANSWERS_WITHIN_MS = 2500
TASK_COLUMNS = "uuid,name,args,state,eta,result,received,runtime,worker"  # only `uuid` links to a task's page

_TEMPLATES = Path(__file__).with_name("templates")
# A megabyte of scripts for Flower's own tables, which our pages would only wait for.
_TABLE_ASSETS = re.compile(r"^.*static_url\('(js/(jquery|datatables|moment|flower)|css/datatables).*$", re.MULTILINE)
# Controls that a worker would refuse or ignore, with the condition under which it would not.
_WORKER_CONTROLS = {
    r'<li>\s*<button id="worker-pool-restart".*?</li>': "worker.get('conf', {}).get('worker_pool_restarts')",
    r'<div [^>]*>\s*<label for="pool-size".*?</div>\s*</div>': "not worker['stats'].get('autoscaler')",
    r'<li [^>]*><a [^>]*"worker-tab-limits".*?</li>': f"{FETCH_TASK!r} not in worker.get('registered', ())",
}
# Flower's two buttons refresh its cache and not the page.
_REFRESH_BUTTONS = re.compile(r'<button id="worker-refresh".*?Refresh All\s*</button>', re.DOTALL)
_RELOAD_BUTTON = '<form><button class="dropdown-item">Refresh</button></form>'
_MAY_HOLD_SECRETS = ("conf", "stats", "active", "reserved", "scheduled")  # of the replies to an inspection
_FREE_TEXT_OF_EVENTS = ("kwargs", "result", "exception", "traceback")

# The handler that answers in place of the route's own, and its arguments; None lets the request through.
AccessCheck = Callable[[HTTPServerRequest], tuple[type[RequestHandler], dict[str, Any]] | None]


class ExtendedFlower(Flower):  # type: ignore[misc]
    def __init__(
        self,
        app: Celery,
        routes: Sequence[Any],
        check_access: AccessCheck,
        scrub: Callable[[str], str],
        prefix: str = "",
    ) -> None:
        """`routes` go before Flower's own, and all go under `prefix`."""
        # Without a password, Flower shuts its API and so its own buttons, or else opens it to every site (CORS *).
        # So it gets one that only this class knows, and the access check decides who reaches which route.
        credentials = f"hostwise:{secrets.token_urlsafe()}"
        self._check_access, self._pass = check_access, f"Basic {base64.b64encode(credentials.encode()).decode()}"
        options.basic_auth, options.url_prefix = [credentials], prefix
        options.max_tasks, options.max_workers = MOST_TASKS, MOST_WORKERS
        options.purge_offline_workers = OFFLINE_WORKER_IS_KEPT
        options.tasks_columns, options.format_task = TASK_COLUMNS, _with_short_eta
        options.inspect_timeout = float(WORKER_ANSWERS_WITHIN_MS)
        # A pooled connection would be found dead only by the first command after the broker's restart.
        app.conf.broker_pool_limit = 0
        # The access check refuses cross-site writes, with or without a password.
        own = {"template_loader": _Templates(stock_settings["template_path"]), "xsrf_cookies": False}
        own["static_url_prefix"] = prefix + stock_settings["static_url_prefix"]
        super().__init__(capp=app, options=options, io_loop=IOLoop.current(), **(stock_settings | own))
        routes = [*routes, (r"/worker/(.+)", _WorkerPage), (r"/api/workers", _WorkerList)]
        self.add_handlers(r".*", [(prefix + path, *rest) for path, *rest in routes])
        self.blocking_runner = _Commands(self)
        self.broker_uri: str = hide_password(self.broker_uri)
        self._scrub, self._room = scrub, threading.Semaphore(MOST_PENDING_EVENTS)
        self.events.on_event = self._on_event
        self._store_inspection, self.inspector._on_update = self.inspector._on_update, self._on_inspection

    def begin(self) -> None:
        """Flower's `start`, for a loop that is already running."""
        self.events.start()
        self.update_workers()
        PeriodicCallback(self.forget_departed_workers, 30_000).start()

    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> HTTPMessageDelegate:
        """Tornado calls this when the head has arrived, before it reads the body."""
        if stand_in := self._check_access(request):
            return cast(HTTPMessageDelegate, self.get_handler_delegate(request, *stand_in))
        request.headers["Authorization"] = self._pass
        return cast(HTTPMessageDelegate, super().find_handler(request, **kwargs))

    async def hear_from(self, worker: str) -> None:
        """Inspect a worker now. Flower would go on with what it said last time, even if it is dead."""
        before = self.workers.get(worker, {}).get("stats")
        await self.inspector._inspect_method("stats", worker)
        if self.workers.get(worker, {}).get("stats") is before:
            raise HTTPError(404, "Worker %s does not answer. It has stopped, or cannot be reached just now.", worker)

    def forget_departed_workers(self) -> None:
        """Each restart brings a new name. Flower drops their metrics only when scraped, and the rest never."""
        self.purge_offline_worker_metrics()
        state = self.events.state
        with_metrics = {labels[0] for metric in vars(state.metrics).values() for labels in metric._metrics}
        for table in (state.counter, state.workers, state.tasks_by_worker, self.inspector.workers):
            for name in set(table) - with_metrics:
                del table[name]

    def _on_event(self, event: dict[str, Any]) -> None:
        """Runs in the receiver's thread. Events that the loop cannot keep up with are dropped, not queued."""
        if self._room.acquire(blocking=False):
            self.io_loop.add_callback(self._store_event, event)

    def _store_event(self, event: dict[str, Any]) -> None:
        self._room.release()
        texts = {key: self._scrub(event[key]) for key in _FREE_TEXT_OF_EVENTS if isinstance(event.get(key), str)}
        self.events.state.event(event | texts)

    def _on_inspection(self, worker: str, method: str, reply: Any) -> None:
        if method == "stats" and reply.get("autoscaler"):
            reply["pool"]["max-concurrency"] = reply["autoscaler"]["current"]  # a prefork pool gives its first size
        self._store_inspection(worker, method, self._without_secrets(reply) if method in _MAY_HOLD_SECRETS else reply)

    def _without_secrets(self, value: Any) -> Any:
        match value:
            case str():
                return hide_password(self._scrub(value))
            case {"name": name, "args": list() | tuple()} if name == TASK_NAME:
                # A worker lists its waiting tasks without heeding `argsrepr`, and these hold a request's headers.
                return self._without_secrets(value | {"args": "***"})
            case dict():
                return {key: self._without_secrets(inner) for key, inner in value.items()}
            case list():
                return [self._without_secrets(inner) for inner in value]
        return value


class _WorkerPage(WorkerView):  # type: ignore[misc]
    async def get(self, name: str) -> None:
        await self.application.hear_from(name)
        workers = self.application.workers
        workers[name] = {"stats": workers[name]["stats"]}  # Flower waits only for what it lacks
        await super().get(name)


class _WorkerList(ListWorkers):  # type: ignore[misc]
    async def get(self) -> None:
        if (name := self.get_argument("workername")) and self.get_argument("refresh", default=False, type=bool):
            await self.application.hear_from(name)
        await super().get()


class _Commands(BlockingOperationRunner):  # type: ignore[misc]
    """Flower would report a dead worker's shutdown as a success, and Redis's errors with no words."""

    def __init__(self, flower: ExtendedFlower) -> None:
        super().__init__(flower.executor)
        self._flower = flower

    async def run(self, operation: str, target: str, *args: Any, connection_errors: Any = (), **kwargs: Any) -> Any:
        if operation.startswith("worker."):
            await self._flower.hear_from(target)
        errors = (*connection_errors, *REDIS_ERRORS)
        return await super().run(operation, target, *args, connection_errors=errors, **kwargs)


def _with_short_eta(task: Any) -> Any:
    """Flower hands over a copy. An ETA is at most minutes away, and in full it would take three lines."""
    if task.eta:
        task.eta = f"{datetime.fromisoformat(task.eta).astimezone(UTC):%H:%M:%S}"
    return task


class _Templates(Loader):
    """Ours beside Flower's, with our tabs, search box and banner in its navigation bar."""

    def _create_template(self, name: str) -> Template:
        if name == "navbar.html":
            stock = Path(self.root, name).read_text("utf-8")
            source = stock.replace("</ul>", '{% include "tabs.html" %}</ul>', 1) + '{% include "banner.html" %}'
            source = source.replace("</a>", '</a>{% include "search.html" %}', 1)
        elif name == "worker.html":
            source = _REFRESH_BUTTONS.sub(_RELOAD_BUTTON, Path(self.root, name).read_text("utf-8"))
            for control, condition in _WORKER_CONTROLS.items():
                source = re.sub(control, rf"{{% if {condition} %}}\g<0>{{% end %}}", source, count=1, flags=re.DOTALL)
        elif name == "light_base.html":
            source = _TABLE_ASSETS.sub("", Path(self.root, "base.html").read_text("utf-8"))
        elif (_TEMPLATES / name).is_file():
            source = (_TEMPLATES / name).read_text("utf-8")
        else:
            return super()._create_template(name)
        return Template(source, name=name, loader=self)
