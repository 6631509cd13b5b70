"""Users' Celery signatures: checked and packed where they are given, and unpacked where they are sent."""

import contextlib
import json
import uuid
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from hostwise._errors import UsageError
from hostwise._tickets.brokers import broker_of, keyprefix_of, name_of
from hostwise._tickets.outbox import Callback

if TYPE_CHECKING:
    from celery.canvas import Signature

    Signatures = Signature[Any] | Sequence[Signature[Any]] | None

MAX_SIGNATURE_BYTES = 2**20
_PARTS_OF_A_CANVAS = ("tasks", "header", "body")


def to_callbacks(given: "Signatures", argument: str) -> list[Callback]:
    """Only a `Signature` object is taken, never a mapping, so none can arrive as JSON over HTTP or from a peer."""
    if given is None:
        return []
    # Most submitters need no Celery, which is slow to import.
    from celery.canvas import Signature

    signatures = given if isinstance(given, list | tuple) else [given]
    for signature in signatures:
        if not isinstance(signature, Signature):
            raise UsageError(f"{argument} takes Celery signatures, such as task.s(), not {type(signature).__name__}")
    return [_to_callback(signature, argument) for signature in signatures]


def to_signature(callback: Callback, app: Any) -> Any:
    """The signature to send. Its tasks have the same ids however often it is sent."""
    return app.signature(_with_task_ids(_unpacked(callback, app), callback.name))


def task_names(callback: Callback) -> list[str]:
    """Those that can be read without unpacking anything."""
    return [task["task"] for task in _tasks_in(json.loads(callback.signature))]


def _to_callback(signature: Any, argument: str) -> Callback:
    from kombu.exceptions import EncodeError, SerializerNotInstalled
    from kombu.serialization import dumps

    app, tree = signature.app, _as_tree(signature)
    tasks = list(_tasks_in(tree))
    serializer = _serializer_of(tasks, app)
    try:
        # JSON wherever it changes nothing, since any worker may read that.
        is_json = serializer == "json" or _survives_json(tree)
        written: str | bytes = dumps(tree, "json" if is_json else serializer)[2]
    except (EncodeError, SerializerNotInstalled, RecursionError) as error:
        wanted = "be JSON" if serializer == "json" else f"suit the serializer {serializer}"
        raise UsageError(f"{argument}: a signature's arguments and options must {wanted}: {error}") from None
    data = written.encode() if isinstance(written, str) else written
    if len(data) > MAX_SIGNATURE_BYTES:
        raise UsageError(f"{argument} takes {len(data):,} bytes, and the limit is {MAX_SIGNATURE_BYTES:,}")
    return Callback(
        signature=data.decode() if is_json else json.dumps({"task": (tasks or [tree])[0]["task"]}),
        broker=broker_of(app),
        queue=_queue_of(signature),
        keyprefix=keyprefix_of(app),
        # An app that knows tasks only by their names is a client of whichever app is on its broker.
        app=name_of(app) if any(task["task"] in app.tasks for task in tasks) else "",
        serializer=serializer,
        packed=b"" if is_json else data,
    )


def _unpacked(callback: Callback, app: Any) -> Any:
    """Raises unless the app's own workers would accept a message in that serializer."""
    from kombu.serialization import loads, prepare_accept_content

    if not callback.packed:
        return loads(callback.signature, "application/json", "utf-8", force=True)
    [content_type] = prepare_accept_content([callback.serializer]) or set[str]()
    accepted = prepare_accept_content(app.conf.accept_content) or set()
    return loads(callback.packed, content_type, "binary", accept=accepted)


def _as_tree(node: Any) -> Any:
    """A signature as plain dictionaries and lists, which every serializer takes. Arguments are left as they are."""
    if not isinstance(node, dict):
        return [_as_tree(inner) for inner in node]
    kwargs = dict(node["kwargs"])
    for part in _PARTS_OF_A_CANVAS if node.get("subtask_type") else ():
        if kwargs.get(part) is not None:
            kwargs[part] = _as_tree(kwargs[part])
    return {**node, "args": list(node["args"]), "kwargs": kwargs}


def _tasks_in(node: Any) -> Iterator[Any]:
    if isinstance(node, list):
        for inner in node:
            yield from _tasks_in(inner)
    elif node.get("subtask_type"):
        yield from _tasks_in([node["kwargs"][part] for part in _PARTS_OF_A_CANVAS if node["kwargs"].get(part)])
    else:
        yield node


def _serializer_of(tasks: list[Any], app: Any) -> str:
    """A task may have a serializer of its own. Among those of a canvas, JSON keeps the least and pickle the most."""
    default = app.conf.task_serializer
    names = [t["options"].get("serializer") or getattr(app.tasks.get(t["task"]), "serializer", default) for t in tasks]
    return str(max(names, key=lambda name: (name == "pickle", name != "json"), default=default))


def _survives_json(value: Any) -> bool:
    if type(value) is dict:
        is_escape = value.keys() == {"__type__", "__value__"}  # kombu would take it for an object
        return not is_escape and all(type(key) is str and _survives_json(inner) for key, inner in value.items())
    if type(value) is list:
        return all(map(_survives_json, value))
    return value is None or type(value) in (str, int, float, bool)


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
    """Walks a signature as a tree. An id that the user has set stays."""
    if isinstance(node, list):
        return [_with_task_ids(inner, f"{name}/{i}") for i, inner in enumerate(node)]
    kind = node.get("subtask_type")
    for part in _PARTS_OF_A_CANVAS if kind else ():
        if node["kwargs"].get(part):
            node["kwargs"][part] = _with_task_ids(node["kwargs"][part], f"{name}/{part}")
    if kind != "chain":  # whose id is that of its last task
        node["options"].setdefault("task_id", str(uuid.uuid5(uuid.NAMESPACE_URL, f"hostwise:{name}")))
    return node
