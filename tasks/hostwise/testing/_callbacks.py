"""Callbacks, run in the test's own process in place of a broker and a worker."""

import json
from typing import TYPE_CHECKING, Any

import msgspec

from _hostwise_redis.database import Database
from hostwise._errors import UsageError
from hostwise._tickets.brokers import name_of
from hostwise._tickets.callbacks import task_names, to_signature
from hostwise._tickets.outbox import Callback, Outbox, decode_callback
from hostwise._worker.joining import installations

if TYPE_CHECKING:
    from celery import Celery


def as_json(value: object) -> Any:
    """A `Result`, `Change` or `Status` as a callback gets it: `store_title(as_json(Result(url)), user_id)`."""
    return json.loads(json.dumps(msgspec.to_builtins(value)))


def run_callbacks(database: Database) -> int:
    """Return how many were due. No worker sends them, because none has the user's app or its broker."""
    outbox, count = Outbox(database), 0
    for prefix in map(outbox.prefix_of, outbox.survey(own=None)[0]):
        items = outbox.take([prefix])[0]
        outbox.remove(prefix, items)
        for callback in map(decode_callback, items):
            to_signature(callback, _app_of(callback)).apply((json.loads(callback.argument),)).get()
        count += len(items)
    return count


def _app_of(callback: Callback) -> "Celery":
    from celery import current_app

    names = task_names(callback)
    for app in (*installations, current_app):
        if callback.app in ("", name_of(app)) and all(name in app.tasks for name in names):
            return app
    raise UsageError(
        f"cannot run the callback {', '.join(names)}: import its task, in the current Celery app or in one that "
        "hostwise is installed on"
    )
