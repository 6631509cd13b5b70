"""Builds the Celery app. A message only wakes a host or a handler, so the broker needs no guarantees."""

import gc
import logging
import ssl
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, cast
from urllib.parse import SplitResult, parse_qsl, quote, urlencode, urlsplit

from celery import Celery, bootsteps, signals
from celery.app.log import Logging
from celery.worker.request import Request
from kombu import Exchange, Queue

from hostwise._errors import HostwiseError, UsageError
from hostwise._settings.model import Settings
from hostwise._settings.per_host import PerHost
from hostwise._tasks.logs import set_up_logging
from hostwise._tasks.messages import FETCH_TASK, HANDLE_TASK
from hostwise_backoff._inner import escape_password, hide_password

log = logging.getLogger("hostwise")


def broker_url(settings: Settings) -> str:
    """The broker's URL as kombu reads it, which is not quite as redis-py does."""
    parts, options = _broker_parts(settings)
    user, password = options.get("username"), options.get("password")
    login = f"{quote(user or '', '')}:{quote(password, '')}@" if password and "@" not in parts.netloc else ""
    path = parts.path
    if parts.scheme == "unix":
        query = f"?virtual_host={options['db']}" if "db" in options else ""
        return f"redis+socket://{login}{parts.netloc}{path}{query}"
    if parts.scheme.startswith("redis"):
        path = f"/{options['db']}" if "db" in options else path
        options = {name: value for name, value in options.items() if name.startswith("ssl_")}
    if parts.scheme == "rediss":
        options.setdefault("ssl_cert_reqs", "required")  # left alone, kombu would not verify the certificate
    else:
        options = {name: value for name, value in options.items() if not name.startswith(("ssl_", "user", "pass"))}
    return f"{parts.scheme}://{login}{parts.netloc}{path}{'?' if options else ''}{urlencode(options)}"


def _broker_parts(settings: Settings) -> tuple[SplitResult, dict[str, str]]:
    url = settings.broker or settings.redis
    if url is None:
        raise UsageError("no Redis is set: set HOSTWISE_REDIS, or `redis` in hostwise.toml")
    try:
        parts = urlsplit(escape_password(url))
        _ = parts.port
    except ValueError:
        raise UsageError(f"bad setting broker: cannot read a host and a port in {hide_password(url)}") from None
    return parts, dict(parse_qsl(parts.query))


def create_app(load_settings: Callable[[], Settings]) -> Celery:
    """The settings are read when first needed, so that importing the app cannot fail."""

    @cache
    def settings() -> Settings:
        try:
            broker_url(loaded := load_settings())
        except HostwiseError as error:
            raise SystemExit(f"hostwise: {error}") from None
        return loaded

    app: Any = Celery("hostwise", set_as_current=False, log=_OwnLogging, fixups=[])
    app.hostwise_settings = settings
    app.add_defaults(lambda: _configuration(settings()))
    app.steps["worker"].add(_Service)
    signals.celeryd_init.connect(_default_concurrency)

    def fetch(host: str, generation: int, due: float) -> str:
        return str(app.hostwise.fetch(host, generation, due))

    def handle(task: Any, handler: str, partition: int, generation: int) -> str:
        return str(app.hostwise.handle(handler, partition, generation, task.request.id))

    app.task(fetch, name=FETCH_TASK, shared=False)
    app.task(handle, name=HANDLE_TASK, shared=False, bind=True, Request=_HandlerRequest)
    return cast(Celery, app)


def _configuration(settings: Settings) -> dict[str, Any]:
    url = broker_url(settings)
    queues = [*settings.queues_of("fetch"), *settings.named_queues()]
    configuration = {
        "broker_url": url,
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
        "task_queues": [Queue(name, Exchange(name), routing_key=name) for name in queues],
        "task_default_queue": queues[0],
        "task_default_delivery_mode": "transient",
        "task_ignore_result": True,
        "result_backend_thread_safe": True,  # there is none, yet each greenlet would build its own
        # The sweep sends again, but only after seconds. Reconnect once first: a pooled connection may be stale,
        # and each child that a handler pool forks shuts its parent's AMQP socket.
        "task_publish_retry_policy": {"max_retries": 1, "interval_start": 0, "interval_step": 0},
        "control_exchange": "hostwise",
        "worker_autoscaler": "hostwise._tasks.autoscaler:DemandAutoscaler",
        "worker_send_task_events": True,
        "worker_disable_rate_limits": True,
        "worker_redirect_stdouts": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "worker_lost_wait": 1.0,
        # After a reconnect, Celery would cap the prefetch at the pool's size then, not at what it may grow to.
        "worker_enable_prefetch_count_reduction": False,
    }
    if url.startswith("redis"):
        # Without ack emulation there is no record of unacknowledged messages for a dead worker to leave behind.
        options = {"priority_steps": [0], "ack_emulation": False, "socket_keepalive": not url.startswith("redis+")}
        configuration["broker_transport_options"] = options
    elif url.startswith("amqps"):
        given = _broker_parts(settings)[1]
        files = {name: given.get(f"ssl_{name}") for name in ("ca_certs", "certfile", "keyfile")}
        configuration["broker_use_ssl"] = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": None, **files}
    return configuration


def _handlers_among(queues: Collection[str], settings: Settings) -> list[str]:
    return [name for name in settings.handlers if set(settings.queues_of(name)).intersection(queues)]


def _default_concurrency(instance: Any, conf: Any, options: dict[str, Any], **_: Any) -> None:
    """Celery's default, one slot a core, suits neither greenlets that mostly wait nor a given handler."""
    if load_settings := getattr(instance.app, "hostwise_settings", None):
        handlers = _handlers_among(options.get("queues") or (), load_settings())
        conf.worker_concurrency = sum(map(load_settings().concurrency_of, handlers or ["fetch"]))


class _OwnLogging(Logging):
    def setup(self, loglevel: Any = None, logfile: Any = None, *args: Any, **kwargs: Any) -> Any:
        set_up_logging(cast(Any, self).app.hostwise_settings(), logfile)
        return []

    def setup_logging_subsystem(self, *args: Any, **kwargs: Any) -> None:
        """`setup` has done it."""


class _HandlerRequest(Request):
    """Lives in the parent, which is the first to know when a page has killed a child."""

    def on_failure(self, exc_info: Any, send_failed_event: bool = True, return_ok: bool = False) -> None:
        request: Any = self
        request.app.hostwise.process_lost(request.args[0], request.args[1], request.id)
        super().on_failure(exc_info, send_failed_event, return_ok)


class _Service(bootsteps.StartStopStep):
    """Starts the service that the worker's queues call for."""

    requires = ("celery.worker.components:Pool",)

    def create(self, worker: Any) -> Any:
        try:
            service = worker.hostwise = worker.app.hostwise = _service_for(worker, worker.app.hostwise_settings())
        except HostwiseError as error:
            raise SystemExit(f"hostwise: {error}") from None
        signals.worker_shutting_down.connect(lambda **_: service.begin_stopping(), weak=False)
        # What start-up has built lives for good; the collector need not walk it again and again.
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        return service

    def terminate(self, worker: Any) -> None:
        worker.hostwise.begin_stopping()


def _service_for(worker: Any, settings: Settings) -> Any:
    queues = list(worker.app.amqp.queues.consume_from)
    handler_queues = [queue for queue in queues if queue.startswith("hostwise.handler.")]
    pool = worker.pool_cls.__module__.rpartition(".")[2]
    if handler_queues:
        handlers = _handlers_among(queues, settings)
        if unknown := set(queues).difference(*map(settings.queues_of, handlers)):
            raise UsageError(f"a handler worker cannot serve {min(unknown)}: no handler in the settings has that queue")
        if pool != "prefork":
            raise UsageError("handlers need the prefork pool, so that a page can kill only its own process")
        from hostwise._tasks.handling import HandlerService

        return HandlerService(worker, settings, handlers, queues)

    if pool != "gevent":
        raise UsageError("fetching needs the gevent pool: add -P gevent")
    for warning in PerHost(settings).check():
        log.warning("%s", warning)
    from hostwise._tasks.fetching import FetchService

    return FetchService(worker, settings, queues)
