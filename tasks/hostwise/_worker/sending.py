"""Connections to the broker that are given up when they fail, so that the next one can find a new primary."""

import contextlib
from collections.abc import Iterator
from typing import Any

from celery import Celery, bootsteps

from _hostwise_redis.connecting import is_cluster_node
from _hostwise_redis.urls import hide_password
from hostwise._errors import HostwiseError
from hostwise._settings.model import Settings
from hostwise._settings.secrets import Scrubber
from hostwise._worker.broker import TIMEOUTS, broker_configuration, is_redis

_PING_EVERY = 3.0


class Publisher:
    """Sends an app's messages. Use it from one greenlet or thread."""

    def __init__(self, app: Celery) -> None:
        self._app: Any = app
        self._producers: dict[frozenset[tuple[str, object]], Any] = {}

    def producer(self, **transport_options: object) -> contextlib.AbstractContextManager[Any]:
        """A producer whose every message has reached the broker when `publish` returns."""
        return self._using(confirm_publish=True, **transport_options)

    @contextlib.contextmanager
    def batch(self) -> Iterator[Any]:
        """A producer for messages that may be lost. They leave in one round trip, where kombu can (from 5.7)."""
        with self._using(confirm_publish=False) as producer, getattr(producer, "batch", contextlib.nullcontext)():
            yield producer

    @contextlib.contextmanager
    def _using(self, **options: object) -> Iterator[Any]:
        if (key := frozenset(options.items())) not in self._producers:
            self._producers[key] = self._app.amqp.Producer(open_connection(self._app, **options), auto_declare=False)
        try:
            yield self._producers[key]
        except Exception:
            with contextlib.suppress(Exception):
                self._producers.pop(key).connection.collect()
            raise


def open_connection(app: Any, **options: Any) -> Any:
    """Connect to an app's broker, with timeouts, or raise what went wrong."""
    connection = app.connection_for_write(transport_options=options)
    if is_redis(connection):
        connection.transport_options.update(TIMEOUTS)
    # Without this, kombu would try for ever. Each URL after the first is a retry.
    retries = {"max_retries": max(0, len(connection.alt) - 1), "interval_start": 0, "interval_step": 0}
    connection.transport_options.update(retries)
    return connection.ensure_connection(**retries)


def check_broker(settings: Settings, users_app: Celery | None) -> str:
    """Connect as a worker would. Return the broker's address, or raise what stands in the way."""
    app: Any = Celery(set_as_current=False, fixups=[], changes=broker_configuration(settings, users_app))
    address = hide_password(
        app.connection_for_write().as_uri() if users_app else str(settings.broker or settings.redis)
    )
    try:
        with open_connection(app) as connection:
            is_cluster = is_redis(connection) and is_cluster_node(connection.default_channel.client)
    except Exception as error:
        raise HostwiseError(Scrubber(settings)(f"cannot use {address}: {error}")) from error
    if is_cluster:
        raise HostwiseError("Celery cannot use Redis Cluster as its broker")
    return address


class BrokerWatch(bootsteps.StartStopStep):
    """Makes the consumer reconnect when Redis falls silent. AMQP has heartbeats for that.

    The pings go over a connection as old as the consumer's own, so that what silences one silences the other.
    """

    requires = ("celery.worker.consumer.tasks:Tasks",)
    _cancel: Any = None

    def start(self, consumer: Any) -> None:
        connection = consumer.connection
        if not is_redis(connection):
            return

        def ping() -> None:
            with connection.default_channel.conn_or_acquire() as client:
                client.ping()

        ping()
        if consumer.pool.is_green:
            self._cancel = _repeat_beside_loop(ping, connection.connection_errors + connection.channel_errors)
        else:
            # The event loop passes a timer's connection error on to the consumer.
            self._cancel = consumer.timer.call_repeatedly(_PING_EVERY, ping).cancel

    def stop(self, consumer: Any) -> None:
        if cancel := self._cancel:
            self._cancel = None
            cancel()

    shutdown = stop


def _repeat_beside_loop(ping: Any, errors: tuple[type[Exception], ...]) -> Any:
    """Raise a failure of `ping` in the calling greenlet. Return the function that ends this."""
    import gevent

    loop, is_watching = gevent.getcurrent(), True

    def watch() -> None:
        try:
            while True:
                gevent.sleep(_PING_EVERY)
                ping()
        except errors as error:
            gevent.get_hub().loop.run_callback(interrupt, error)

    def interrupt(error: Exception) -> None:
        if is_watching:  # otherwise the consumer has noticed by itself
            loop.throw(error)

    def cancel() -> None:
        nonlocal is_watching
        is_watching = False
        watcher.kill(block=False)

    watcher = gevent.spawn(watch)
    return cancel
