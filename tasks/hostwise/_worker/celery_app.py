"""Builds the Celery app. A message only wakes a host or a handler, so the broker needs no guarantees."""

import gc
import logging
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from functools import cache
from typing import Any, cast

from celery import Celery, bootsteps, signals
from celery.app.log import Logging
from celery.worker.request import Request
from kombu import Exchange, Queue

from hostwise._core.messages import FETCH_TASK, HANDLE_TASK
from hostwise._errors import HostwiseError, UsageError
from hostwise._settings.model import Settings
from hostwise._settings.per_host import PerHost
from hostwise._settings.sources import with_overrides
from hostwise._worker.broker import broker_configuration, is_redis
from hostwise._worker.descriptors import fit_slots, raise_descriptor_limit
from hostwise._worker.joining import users_app
from hostwise._worker.logs import set_up_logging
from hostwise._worker.sending import BrokerWatch

log = logging.getLogger("hostwise")

_HARMLESS_CLOCK_ERROR = 0.05


def create_app(load_settings: Callable[[], Settings]) -> Celery:
    """The settings are read when first needed, so that importing the app cannot fail."""

    @cache
    def settings() -> Settings:
        try:
            loaded = load_settings()
            broker_configuration(loaded, users_app(loaded))
        except HostwiseError as error:
            raise SystemExit(f"hostwise: {error}") from None
        # The queues are named before Redis is asked, so the stored count cannot be adopted here.
        return with_overrides(loaded, {"partitions": loaded.partitions})

    app: Any = Celery("hostwise", set_as_current=False, log=_OwnLogging, fixups=[])
    app.hostwise_settings = settings
    app.add_defaults(lambda: _configuration(settings()))
    app.steps["worker"].add(_Service)
    app.steps["consumer"].update((BrokerWatch, _Connected))
    signals.celeryd_init.connect(_default_concurrency)

    def fetch(host: str, generation: int, due: float) -> str:
        return str(app.hostwise.fetch(host, generation, due))

    def handle(task: Any, handler: str, partition: int, *_: object) -> str:
        return str(app.hostwise.handle(handler, partition, task.request.id))

    app.task(fetch, name=FETCH_TASK, shared=False, Request=_FetchRequest)
    app.task(handle, name=HANDLE_TASK, shared=False, bind=True, Request=_HandlerRequest)
    return cast(Celery, app)


def _configuration(settings: Settings) -> dict[str, Any]:
    queues = [*settings.queues_of("fetch"), *settings.named_queues()]
    return {
        **broker_configuration(settings, users_app(settings)),
        "task_queues": [Queue(name, Exchange(name), routing_key=name) for name in queues],
        "task_default_queue": queues[0],
        "task_default_delivery_mode": "transient",
        "task_ignore_result": True,
        "result_backend_thread_safe": True,  # there is none, yet each greenlet would build its own
        # The sweep sends again, but only after seconds. Reconnect once first: a pooled connection may be stale,
        # and each child that a handler pool forks shuts its parent's AMQP socket.
        "task_publish_retry_policy": {"max_retries": 1, "interval_start": 0, "interval_step": 0},
        "worker_autoscaler": "hostwise._worker.autoscaler:DemandAutoscaler",
        "worker_send_task_events": True,
        "worker_disable_rate_limits": True,
        "worker_redirect_stdouts": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "worker_lost_wait": 1.0,
        "worker_proc_alive_timeout": 60.0,  # a parent that waits for Redis cannot hear that a new child is up
        # After a reconnect, Celery would cap the prefetch at the pool's size then, not at what it may grow to.
        "worker_enable_prefetch_count_reduction": False,
    }


def _handlers_among(queues: Collection[str], settings: Settings) -> list[str]:
    """The render stage runs as a handler does."""
    stages = [*settings.handlers, settings.render_stage]
    return [name for name in stages if set(settings.queues_of(name)).intersection(queues)]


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


class _FetchRequest(Request):
    """A wake-up that a fetch worker has received."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # RabbitMQ 4 fixes a consumer's prefetch at its start, so waiting ETAs would use it up. A message that this
        # loses is sent again by the sweep.
        if kwargs["app"].hostwise_acks_on_receipt:
            self.acknowledge()

    @property
    def eta(self) -> datetime | None:
        """An ETA is on Redis's clock, and Celery times it by this machine's. A slow one would sit on it."""
        eta: datetime | None = cast(Any, super()).eta
        if eta and abs(error := cast(Any, self).app.hostwise.clock_error()) > _HARMLESS_CLOCK_ERROR:
            return eta + timedelta(seconds=error)
        return eta


class _HandlerRequest(Request):
    """Lives in the parent, which is the first to know when a page has killed a child."""

    def on_failure(self, exc_info: Any, send_failed_event: bool = True, return_ok: bool = False) -> None:
        request: Any = self
        request.app.hostwise.process_lost(request.args[0], request.args[1], request.id)
        super().on_failure(exc_info, send_failed_event, return_ok)


class _Service(bootsteps.StartStopStep):
    """Starts the service that the worker's queues call for."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: Any, **kwargs: Any) -> None:
        """Runs before the pool is made."""
        limit = raise_descriptor_limit()
        if worker.pool_cls.__module__ == "celery.concurrency.prefork":
            from hostwise._worker.process_pool import ProcessPool

            worker.pool_cls = ProcessPool
        if worker.pool_cls.__module__ != "celery.concurrency.gevent":
            return
        from hostwise._worker.green_pool import ResizablePool

        worker.pool_cls = ResizablePool
        slots, warning = fit_slots(worker.max_concurrency or worker.concurrency, worker.app.hostwise_settings(), limit)
        if warning:
            log.warning("%s", warning)
            worker.concurrency = min(worker.concurrency, slots)
            worker.min_concurrency = min(worker.min_concurrency, slots)
            worker.max_concurrency = worker.max_concurrency and slots

    def create(self, worker: Any) -> Any:
        worker.app.hostwise_acks_on_receipt = not is_redis(worker.app.connection_for_read())
        if app := users_app(worker.app.hostwise_settings()):
            _make_current(app)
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


class _Connected(bootsteps.StartStopStep):
    """Tells a handler worker's service of each connection to the broker."""

    def start(self, consumer: Any) -> None:
        if not consumer.pool.is_green:
            consumer.controller.hostwise.connected()


def _make_current(app: Celery) -> None:
    """So that a `shared_task` that a handler or a hook calls goes to the user's queues, and not to ours."""

    def choose(**_: Any) -> None:
        app.set_current()
        app.set_default()

    choose()
    signals.worker_process_init.connect(choose, weak=False)


def _service_for(worker: Any, settings: Settings) -> Any:
    queues = list(worker.app.amqp.queues.consume_from)
    handler_queues = [queue for queue in queues if queue.startswith(("hostwise.handler.", "hostwise.render."))]
    pool = worker.pool_cls.__module__
    if handler_queues:
        handlers = _handlers_among(queues, settings)
        if unknown := set(queues).difference(*map(settings.queues_of, handlers)):
            raise UsageError(f"a handler worker cannot serve {min(unknown)}: no handler in the settings has that queue")
        if pool != "hostwise._worker.process_pool":
            raise UsageError("handlers need the prefork pool, so that a page can kill only its own process")
        from hostwise._handlers.service import HandlerService

        return HandlerService(worker, settings, handlers, queues)

    if pool != "hostwise._worker.green_pool":
        raise UsageError("fetching needs the gevent pool: add -P gevent")
    for warning in PerHost(settings).check():
        log.warning("%s", warning)
    from hostwise._worker.fetching import FetchService

    return FetchService(worker, settings, queues)
