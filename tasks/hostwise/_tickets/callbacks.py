"""Users' Celery signatures: checked and packed where they are given, and unpacked where they are sent."""

import contextlib
import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hostwise._errors import UsageError
from hostwise._state.outbox import Callback

if TYPE_CHECKING:
    from celery.canvas import Signature

    Signatures = Signature[Any] | Sequence[Signature[Any]] | None

MAX_SIGNATURE_BYTES = 2**20


def to_callbacks(given: "Signatures", argument: str) -> list[Callback]:
    """Only a `Signature` object is taken, never a mapping, so none can arrive as JSON over HTTP or from a peer."""
    if given is None:
        return []
    # Most submitters need no Celery, which is slow to import.
    from celery.canvas import Signature
    from kombu.utils.json import dumps

    callbacks = []
    for signature in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(signature, Signature):
            raise UsageError(f"{argument} takes Celery signatures, such as task.s(), not {type(signature).__name__}")
        try:
            text = dumps(signature)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{argument}: a signature's arguments and options must be JSON: {error}") from None
        if len(text) > MAX_SIGNATURE_BYTES:
            raise UsageError(f"{argument} takes {len(text):,} bytes as JSON, and the limit is {MAX_SIGNATURE_BYTES:,}")
        callbacks.append(Callback(text, broker_of(signature.app), _queue_of(signature)))
    return callbacks


def broker_of(app: Any) -> str:
    """Names an app's broker, without credentials, and the same however its URL is spelt."""
    connection = app.connection_for_write()
    place = str(connection.virtual_host or "").strip("/")
    port = connection.port or connection.transport.default_port
    return f"{connection.transport_cls}://{connection.hostname}:{port}/{'' if place == '0' else place}"


def to_signature(callback: Callback, app: Any) -> Any:
    """The signature to send. Its tasks have the same ids however often it is sent."""
    from kombu.utils.json import loads

    return app.signature(_with_task_ids(loads(callback.signature), callback.name))


def _queue_of(signature: Any) -> str | None:
    """A canvas has no one queue, and a router may need the argument that is still to come."""
    if signature.subtask_type:
        return None
    task = signature.app.tasks.get(signature.task)
    queue = signature.options.get("queue") or getattr(task, "queue", None)
    with contextlib.suppress(Exception):
        route = signature.app.amqp.router.route({"queue": queue} if queue else {}, signature.task, task_type=task)
        return str(route["queue"].name)
    return None


def _with_task_ids(node: Any, name: str) -> Any:
    """Walks a signature as JSON. An id that the user has set stays."""
    if isinstance(node, list):
        return [_with_task_ids(inner, f"{name}/{i}") for i, inner in enumerate(node)]
    kind = node.get("subtask_type")
    for part in ("tasks", "header", "body") if kind else ():
        if node["kwargs"].get(part):
            node["kwargs"][part] = _with_task_ids(node["kwargs"][part], f"{name}/{part}")
    if kind != "chain":  # whose id is that of its last task
        node["options"].setdefault("task_id", str(uuid.uuid5(uuid.NAMESPACE_URL, f"hostwise:{name}")))
    return node
