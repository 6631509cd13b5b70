"""Sends the callbacks in the outbox to the broker, at least once each."""

import json
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from celery import Celery
from kombu import Exchange, Queue
from kombu.exceptions import OperationalError

from hostwise._errors import UsageError
from hostwise._settings.model import Settings
from hostwise._settings.secrets import Scrubber
from hostwise._state.bells import CALLBACK_IS_DUE, Bell
from hostwise._state.outbox import MOST_TAKEN, Callback, decode_callback
from hostwise._state.state import State
from hostwise._tickets.callbacks import broker_of, to_signature

log = logging.getLogger("hostwise")

_ROUND_EVERY = 1.0
_RETRY_UNSENDABLE_AFTER = 30.0


class Dispatcher:
    def __init__(
        self, state: State, settings: Settings, app: Celery, producer: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        """`app` is the user's if the setting `app` names one, and otherwise the worker's own."""
        self._outbox, self._meta = state.outbox, state.database.meta
        self._bell, self._scrub = Bell(state.database, CALLBACK_IS_DUE), Scrubber(settings)
        self._app, self._producer, self._is_users_app = app, producer, bool(settings.app)
        self._broker = broker_of(app)
        self._last_problem = ""

    def work(self) -> None:
        """Wait for the bell or for the next round, and send. Workers call it in a loop."""
        self._bell.wait(_ROUND_EVERY)
        while self.send_some() == MOST_TAKEN:
            pass

    def send_some(self) -> int:
        """Return how many were taken. If the broker fails, raise: those that were not sent come again."""
        [items], sent = self._outbox.take([self._meta]), []
        try:
            for item in items:
                if self._try_to_send(decode_callback(item)):
                    sent.append(item)
                else:
                    self._outbox.postpone(self._meta, item, _RETRY_UNSENDABLE_AFTER)
        finally:
            self._outbox.remove(self._meta, sent)
        return len(items)

    def _try_to_send(self, callback: Callback) -> bool:
        with self._producer() as producer:
            try:
                options = {} if self._is_users_app else self._route_without_app(callback)
                signature = to_signature(callback, self._app)
                signature.apply_async((json.loads(callback.argument),), producer=producer, retry=False, **options)
            except (OperationalError, *producer.connection.connection_errors):
                raise
            except Exception as error:
                # A callback that can never be sent must not hold up the others, and may yet be mended by a deployment.
                problem = f"callback {json.loads(callback.signature)['task']} waits: {self._scrub.describe(error)}"
                if problem != self._last_problem:
                    log.error("%s", problem)
                self._last_problem = problem
                return False
        return True

    def _route_without_app(self, callback: Callback) -> dict[str, Any]:
        if callback.broker != self._broker or not (name := callback.queue):
            why = "its queue is not known" if callback.broker == self._broker else f"its broker is {callback.broker}"
            raise UsageError(f"{why}: start the workers with -A and your Celery app")
        # Given by name, the queue would become one of the worker's own.
        return {"queue": Queue(name, Exchange(name), routing_key=name), "delivery_mode": "persistent"}
