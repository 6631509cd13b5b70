"""Runs one handler on one page, in this process."""

import json
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from hostwise._core.page import Page
from hostwise._handlers.calling import Handler
from hostwise._handlers.item_encoding import encode_item
from hostwise._model.receipt import Rejection
from hostwise._model.request import Request


@dataclass(frozen=True, slots=True)
class Handled:
    """What a handler made of a page.

    Attributes:
        items: What it yielded, as a crawl would store it: dicts of JSON values.
        requests: What it yielded or enqueued, with absolute URLs, and each only once.
        rejected: The yielded requests that a crawl would leave out, each with its `reason`.
    """

    items: list[dict[str, Any]]
    requests: list[Request]
    rejected: list[Rejection]


def run_handler(handler: Callable[..., Any] | str, page: Page, options: Mapping[str, Any] | None = None) -> Handled:
    """Call a handler of any kind as a worker would, with no crawler. What it raises, this raises.

    Args:
        handler: The handler, or its `module:name`.
        page: One that you built, or one from a crawl. Nothing is added to that crawl.
        options: What `options.<name>` would give it.
    """
    page = replace(page, _take_in=None)
    handled = Handled([], page.enqueued, [])

    def take(value: object) -> None:
        if isinstance(value, Request):
            handled.rejected.extend(page.enqueue(value).rejected)
        elif value is not None:
            handled.items.append(json.loads(bytes(encode_item(value))))

    with closing(Handler("under_test", handler, dict(options or {}))) as called:
        called.call(page, 0, take)
    return handled
