"""Sends callbacks to the broker, at least once each, and only to the app that they are for."""

import json
import logging
import random
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import msgspec
from celery import Celery
from kombu import Exchange, Queue
from kombu.exceptions import OperationalError

from hostwise._core.state.bells import CALLBACK_IS_DUE, Bell
from hostwise._core.state.state import State
from hostwise._model.records import encode
from hostwise._settings.model import Settings
from hostwise._settings.secrets import Scrubber
from hostwise._tickets.brokers import aliases_of, broker_of, is_same_broker, keyprefix_of, name_of
from hostwise._tickets.callbacks import task_names, to_signature
from hostwise._tickets.confirming import ConfirmingProducer, Refused, publishing_through
from hostwise._tickets.outbox import MOST_TAKEN, Address, App, Callback, Outbox, decode_callback

log = logging.getLogger("hostwise")

_ROUND_EVERY = 1.0
_RETRY_UNSENDABLE_AFTER = 30.0
_SILENT_APP_HAS_NO_WORKER_AFTER = 12.0
# How long other apps' workers get to make themselves known, before this one guesses whose a callback is.
_GUESS_AFTER = 10.0

Send = Callable[[Callback, list[str]], None]


class NotOurs(Exception):
    pass


class CallbackPublisher:
    def __init__(
        self, state: State, settings: Settings, app: Celery, producer: Callable[..., AbstractContextManager[Any]]
    ) -> None:
        """`app` is the user's if the setting `app` names one, and otherwise the worker's own.

        `producer` takes transport options that replace the app's.
        """
        self._outbox = Outbox(state.database)
        self._bell, self._scrub = Bell(state.database, CALLBACK_IS_DUE), Scrubber(settings)
        self._app, self._producer, self._is_users_app = app, producer, bool(settings.app)
        self._own = App(";".join([broker_of(app, settings.redis), *aliases_of(app)]), keyprefix_of(app), name_of(app))
        # Sends other apps' callbacks, to which this app's routes and result backend must not apply.
        self._blank_app = Celery(set_as_current=False, fixups=[])
        self._guesses_from = time.monotonic() + _GUESS_AFTER
        self._problems: dict[Address | None, str] = {}

    def work(self) -> None:
        """Wait for the bell or for the next round, and send. Workers call it in a loop."""
        self._bell.wait(_ROUND_EVERY)
        while self.send_some() >= MOST_TAKEN:
            pass

    def send_some(self) -> int:
        """Return how many were taken. If the broker fails, raise: those that were not sent come again."""
        due, apps = self._outbox.survey(self._own if self._is_users_app else None)
        others, taken = {app: silence for app, silence in apps.items() if not self._is_own(app)}, 0
        for address in due:
            if address is None:
                taken += self._send_from(None, lambda callback, sent: self._guess(callback, others)(callback, sent))
            elif self._is_own(address.app):
                taken += self._send_from(address, self._send_by_app)
            elif send := self._on_behalf(address, others):
                taken += self._send_from(address, send)
        return taken

    def _is_own(self, app: App) -> bool:
        return self._is_users_app and _serves(self._own, app)

    def _on_behalf(self, address: Address, others: Mapping[App, float]) -> Send | None:
        """How to send another app's callbacks, if its own workers are away and they can be sent without it."""
        silence = min((silence for app, silence in others.items() if _serves(app, address.app)), default=None)
        if silence is not None and silence < _SILENT_APP_HAS_NO_WORKER_AFTER:
            return None
        is_on_our_broker = is_same_broker(address.app.broker, self._own.broker)
        if is_on_our_broker and not address.needs_app:
            return self._send_without_app
        # A web process and its workers may each make an app, under two names, from the same tasks.
        may_be_ours = silence is None and self._is_own(msgspec.structs.replace(address.app, name=""))
        if may_be_ours:
            return self._send_if_tasks_are_ours if time.monotonic() >= self._guesses_from else None
        why = "only their app can send them" if is_on_our_broker else f"its broker is {address.app.broker}"
        fix = "start the workers with -A and that app"
        if self._is_users_app and not is_on_our_broker:
            fix += ", or add that URL to this app's hostwise_broker_aliases if both mean one broker"
        self._complain(address, f"callbacks wait for {address.app.name or 'another app'}: {why}: {fix}")
        return None

    def _guess(self, callback: Callback, others: Mapping[App, float]) -> Send:
        """Choose how to send a callback from an earlier format.

        That names its broker and its tasks, but not its app or its key prefix.
        """
        is_on_our_broker = is_same_broker(callback.broker, self._own.broker)
        has_rival = any(is_same_broker(callback.broker, app.broker) for app in others)
        if not self._is_users_app:
            if is_on_our_broker and callback.queue and not has_rival:
                return self._send_without_app
        else:
            signs = [is_on_our_broker, self._has_tasks_of(callback)]
            if all(signs) or (any(signs) and not has_rival and time.monotonic() >= self._guesses_from):
                return self._send_by_app
        raise NotOurs(f"it is for an app on {callback.broker}: start the workers with -A and that app")

    def _has_tasks_of(self, callback: Callback) -> bool:
        return all(name in self._app.tasks for name in task_names(callback))

    def _send_from(self, address: Address | None, send: Send) -> int:
        prefix = self._outbox.prefix_of(address)
        [items], done = self._outbox.take([prefix]), []
        try:
            for item in items:
                callback = decode_callback(item)
                sent = list(callback.sent)
                try:
                    send(callback, sent)
                except Exception as error:
                    is_outage = isinstance(error, OperationalError)
                    # At random, or the same worker would be the first to take it every time.
                    wait = random.uniform(1, 5) if is_outage or isinstance(error, NotOurs) else _RETRY_UNSENDABLE_AFTER
                    left = msgspec.structs.replace(callback, sent=tuple(sent))
                    self._outbox.postpone(prefix, item, wait, encode(left))
                    if is_outage:
                        raise
                    # One that can never be sent must not hold up the others, and may yet be mended by a deployment.
                    task = json.loads(callback.signature)["task"]
                    why = str(error) if isinstance(error, NotOurs | Refused) else self._scrub.describe(error)
                    self._complain(address, f"callback {task} waits: {why}")
                else:
                    done.append(item)
        finally:
            self._outbox.remove(prefix, done)
        return len(items)

    def _send_if_tasks_are_ours(self, callback: Callback, sent: list[str]) -> None:
        if not self._has_tasks_of(callback):
            raise NotOurs(f"it is for {callback.app}: start the workers with -A and that app")
        self._send_by_app(callback, sent)

    def _send_by_app(self, callback: Callback, sent: list[str]) -> None:
        self._publish(self._app, callback, sent, {})

    def _send_without_app(self, callback: Callback, sent: list[str]) -> None:
        # Given by name, the queue would have to be among the app's.
        name = str(callback.queue)
        options = {"queue": Queue(name, Exchange(name), routing_key=name), "delivery_mode": "persistent"}
        options["serializer"] = callback.serializer
        # The app may name its lists of lower priorities otherwise than we do.
        transport = {"global_keyprefix": callback.keyprefix or "", "priority_steps": (0,)}
        self._publish(self._blank_app, callback, sent, options, **transport)

    def _publish(
        self, app: Celery, callback: Callback, sent: list[str], options: Mapping[str, Any], **transport: object
    ) -> None:
        signature = to_signature(callback, app)
        with self._producer(**transport) as producer, publishing_through(ConfirmingProducer(producer, sent), app):
            try:
                signature.apply_async((json.loads(callback.argument),), **options)
            except producer.connection.recoverable_connection_errors as error:
                raise OperationalError(str(error)) from error

    def _complain(self, address: Address | None, problem: str) -> None:
        if problem != self._problems.get(address):
            log.error("%s", problem)
        self._problems[address] = problem


def _serves(workers: App, wanted: App) -> bool:
    has_name = not (workers.name and wanted.name) or workers.name == wanted.name
    return has_name and workers.keyprefix == wanted.keyprefix and is_same_broker(workers.broker, wanted.broker)
