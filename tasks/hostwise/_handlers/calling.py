"""Calls a user's handler, whatever its kind: a function, generator or coroutine, a class, or a Celery task."""

import asyncio
import contextlib
import dataclasses
import inspect
import logging
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable, Generator, Mapping, ValuesView
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import chain
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

import msgspec
from pydantic import BaseModel

from hostwise._core.page import Page
from hostwise._errors import UsageError
from hostwise._handlers.runner import Postponed
from hostwise._model.request import Request
from hostwise._settings.values import import_object

log = logging.getLogger("hostwise")

_COLLECTIONS = (Mapping, list, tuple, set, frozenset, deque, ValuesView, map, filter, chain)


class Handler:
    """Importing and checking it opens nothing, so it can be done before a fork."""

    def __init__(self, name: str, path: str | Callable[..., Any], options: dict[str, Any]) -> None:
        setting = f"handlers.{name}"
        target: Any = import_object(path, setting) if isinstance(path, str) else path
        self._target = target
        self._is_task, self._has_resource = hasattr(target, "apply_async"), _has_resource(target)
        self._opened: Callable[..., Any] | None = None
        self._closing = contextlib.ExitStack()
        self._name, self._has_warned = name, False

        function = _innermost(target.run if self._is_task else target.__call__ if self._has_resource else target)
        self.yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        self._is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
        if self._is_task and (self.yields or self._is_async):
            raise UsageError(f"{setting}: the Celery task {path} must be a plain function, as Celery would run it")
        try:
            if self._has_resource:
                inspect.signature(function).bind("self", "page")
                self._keywords = _keywords(target, options, given=0)
            else:
                self._keywords = _keywords(target.run if self._is_task else target, options, given=1)
        except TypeError:
            shape = "() or (options), and be called with (page)" if self._has_resource else "(page) or (page, options)"
            raise UsageError(f"{setting}: {path} must take {shape}") from None

    def call(self, page: Page, postponements: int, take: Callable[[object], None]) -> None:
        """`take` gets each value that is yielded."""
        returned = self._run(page, postponements, take)
        if not self._has_warned and (advice := self._advice_on(returned)):
            self._has_warned = True
            log.warning("handler %s returned a %s, which is %s", self._name, type(returned).__name__, advice)

    def _run(self, page: Page, postponements: int, take: Callable[[object], None]) -> object:
        if self._is_task:
            return _apply_once(self._target, page, self._keywords, retries=postponements)
        if self._opened is None:
            self._opened = self._open()
        called = self._opened(page)
        if self._is_async:
            return self._loop.run_until_complete(_drain_async(called, take) if self.yields else called)
        return _drain(called, take) if self.yields else called

    def _advice_on(self, returned: object) -> str | None:
        """What to tell a handler that returns something which it seems to want stored.

        None for a count, a cursor or the like.
        """
        if isinstance(returned, GeneratorType | AsyncGeneratorType | CoroutineType):
            advice = "never run: use `yield from` or `await` in place of `return`"
        elif _is_item_or_request(returned) or (isinstance(returned, _COLLECTIONS) and returned):
            advice = "not stored: `yield` each item or Request in place of `return`"
        else:
            return None
        return "not stored: items must come from a handler that yields, and is no task" if self._is_task else advice

    def close(self) -> None:
        self._closing.close()

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """One for the life of the process, so that connections outlast a page."""
        return self._closing.enter_context(asyncio.Runner()).get_loop()

    def _open(self) -> Callable[..., Any]:
        if not self._has_resource:
            return partial(self._target, **self._keywords)
        if hasattr(self._target, "__aenter__"):
            return self._open_in_loop()
        instance: Callable[..., Any] = self._target(**self._keywords)
        self._closing.enter_context(instance)  # type: ignore[arg-type]
        return instance

    def _open_in_loop(self) -> Callable[..., Any]:
        loop, closing = self._loop, contextlib.AsyncExitStack()

        async def open() -> Any:
            await closing.enter_async_context(instance := self._target(**self._keywords))
            return instance

        instance: Callable[..., Any] = loop.run_until_complete(open())
        self._closing.callback(lambda: loop.run_until_complete(closing.aclose()))
        return instance


def _has_resource(target: Any) -> bool:
    is_context_manager = hasattr(target, "__enter__") or hasattr(target, "__aenter__")
    return inspect.isclass(target) and is_context_manager and "__call__" in dir(target)


def _innermost(function: Any) -> Any:
    """The function inside a decorator, a partial or a callable object.

    It tells whether the handler yields or is async.
    """
    kinds = (inspect.isgeneratorfunction, inspect.isasyncgenfunction, inspect.iscoroutinefunction)
    function = inspect.unwrap(function, stop=lambda wrapper: any(is_kind(wrapper) for is_kind in kinds))
    if isinstance(function, partial):
        return _innermost(function.func)
    return function if inspect.isroutine(function) or inspect.isclass(function) else _innermost(function.__call__)


def _keywords(function: Any, options: dict[str, Any], *, given: int) -> dict[str, Any]:
    """The options go to a parameter of that name, or else to the first required one past the `given` arguments."""
    signature = inspect.signature(function)
    parameters = signature.parameters
    required = [p.name for p in parameters.values() if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    name = "options" if "options" in list(parameters)[given:] else next(iter(required[given:]), None)
    keywords = {name: options} if name else {}
    signature.bind(*[None] * given, **keywords)
    return keywords


def _is_item_or_request(value: object) -> bool:
    is_record = dataclasses.is_dataclass(value) or hasattr(value, "__attrs_attrs__")
    return is_record or isinstance(value, BaseModel | msgspec.Struct | Request)


def _drain(values: Generator[object, None, object], take: Callable[[object], None]) -> object:
    """Return what the generator returns, which a `for` loop would drop."""
    with contextlib.closing(values):
        while True:
            try:
                value = next(values)
            except StopIteration as end:
                return end.value
            take(value)


async def _drain_async(values: AsyncIterator[object], take: Callable[[object], None]) -> None:
    async with contextlib.aclosing(values):  # type: ignore[type-var]
        async for value in values:
            take(value)


def _apply_once(task: Any, page: Page, keywords: dict[str, Any], retries: int) -> object:
    """Run it in place, with its own hooks: sending it would put the body on a broker."""
    from celery import signals
    from celery.exceptions import Retry

    own_id = str(uuid.uuid4())

    def hold_back_retry(task_id: str, retval: object, **_: object) -> None:
        # `apply` would run a retry's signature at once, whatever its countdown.
        if task_id == own_id and isinstance(retval, Retry):
            retval.sig = None  # type: ignore[attr-defined]

    signals.task_postrun.connect(hold_back_retry, weak=False)
    try:
        result = task.apply((page,), keywords, task_id=own_id, retries=retries, throw=False)
    finally:
        signals.task_postrun.disconnect(hold_back_retry)
    if isinstance(result.result, Retry):
        raise Postponed(_seconds_until(result.result.when))
    result.maybe_throw()
    return result.result


def _seconds_until(when: Any) -> float:
    if isinstance(when, datetime):
        return (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return float(when or 0)
