"""A request as a step of a Celery chain, group or chord.

The task runs twice under one id, each time for a moment. First it submits the request, with its own message, and so
its place in the canvas, as the callback. Then that message comes back with the result, and the task returns it.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from celery import Celery
from celery.exceptions import Ignore

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._core.frontier.entries import one_entry
from hostwise._errors import UsageError
from hostwise._model.records import Entry, digest_of_headers
from hostwise._model.request import Request
from hostwise._tickets.client import TicketClient
from hostwise._web.urls import redact

TASK_NAME = "hostwise.request"
_RETRY_AFTER = 5


def register_task(app: Celery, connect: Callable[[], TicketClient]) -> None:
    """Add the task to the user's app, whose own workers run it. `connect` is called each time that it submits."""

    def request(
        task: Any, given: Any, *, crawl_id: str = "", max_age: float | None = None, is_result: bool = False
    ) -> Any:
        if is_result:
            return given
        wanted = msgspec.convert(given["entry"], Entry) if isinstance(given, dict) and "entry" in given else given
        if isinstance(wanted, Entry) and wanted.headers:
            wanted.headers_digest = digest_of_headers(wanted.headers)
        if task.request.called_directly or task.request.is_eager:
            return msgspec.to_builtins(connect().submit(crawl_id, wanted, max_age=max_age).get())
        resume = task.signature_from_request(args=(), kwargs={"is_result": True})
        try:
            connect().submit(crawl_id, wanted, link=resume, link_error=resume, max_age=max_age, call_id=task.request.id)
        except REDIS_ERRORS as error:
            raise task.retry(exc=error, countdown=_RETRY_AFTER, argsrepr=task.request.argsrepr) from None
        raise Ignore

    options = {"acks_late": True, "reject_on_worker_lost": True, "ignore_result": False, "max_retries": None}
    app.task(request, name=TASK_NAME, bind=True, shared=False, **options)  # type: ignore[call-overload]


def request_signature(app: Celery | None, crawl_id: str, request: str | Request | None, max_age: float | None) -> Any:
    """Without a request, the step takes the URL that the one before it returns."""
    if app is None or TASK_NAME not in app.tasks:
        raise UsageError("a signature needs your Celery app: use the crawler that hostwise.install(app) returns")
    options = {"crawl_id": crawl_id, "max_age": max_age}
    if request is None:
        return app.signature(TASK_NAME, kwargs=options)
    url = request if isinstance(request, str) else (entry := one_entry(request)).url
    given = request if isinstance(request, str) else {"entry": msgspec.to_builtins(entry)}
    # Flower and the logs show `argsrepr`, and a request may hold secrets.
    return app.signature(TASK_NAME, (given,), options, immutable=True, argsrepr=repr(redact(url)))
