"""Makes every message of a canvas go through one producer, whose failures the sender hears of."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from amqp.exceptions import MessageNacked
from kombu import Queue

# RabbitMQ confirms nothing while it is short of memory or disk.
_CONFIRM_TIMEOUT = 8.0

_in_use: ContextVar["ConfirmingProducer | None"] = ContextVar("producer", default=None)


class Refused(Exception):
    """The broker is up, and may well take other messages."""


class ConfirmingProducer:
    """Wraps a producer whose connection has confirms on, for one callback."""

    def __init__(self, producer: Any, sent: list[str]) -> None:
        """`sent` names the messages that the broker has taken. They are not sent again, and the others are added."""
        self._producer, self._sent = producer, sent

    def __getattr__(self, name: str) -> Any:
        return getattr(self._producer, name)

    def publish(self, body: Any, **options: Any) -> None:
        headers = options.get("headers") or {}
        # Celery may give a chord a new group id at each try, and then the new group needs all its tasks.
        name = f"{headers['id']}/{headers.get('group')}" if "id" in headers else None
        if name in self._sent:
            return
        # Without `mandatory`, RabbitMQ confirms a message that reached no queue.
        is_for_queue = any(isinstance(entity, Queue) for entity in options.get("declare") or ())
        own = {"retry": False, "mandatory": is_for_queue, "confirm_timeout": _CONFIRM_TIMEOUT}
        try:
            self._producer.publish(body, **(options | own))
        except MessageNacked:  # which kombu would take for a lost connection
            raise Refused("the broker did not take it: is its queue full?") from None
        if name:
            self._sent.append(name)


@contextlib.contextmanager
def publishing_through(producer: ConfirmingProducer, app: Any) -> Iterator[None]:
    """Chains and chords drop the producer that they are given, and take one from the app's pool.

    Other greenlets, which may be running a user's hook, still get theirs from the pool.
    """
    if "producer_or_acquire" not in vars(app):
        stock = app.producer_or_acquire

        def producer_or_acquire(producer: Any = None) -> Any:
            return stock(_in_use.get() or producer)

        app.producer_or_acquire = producer_or_acquire
    token = _in_use.set(producer)
    try:
        yield
    finally:
        _in_use.reset(token)
