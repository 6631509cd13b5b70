"""The adapters of one HostClient. Each serves one fetch at a time, so each holds at most one connection."""

import logging
from _thread import RLock
from collections.abc import Callable

from requests.adapters import BaseAdapter, HTTPAdapter

from hostwise._http import stock
from hostwise._http.failures import UsersCodeFailed
from hostwise._http.fast import FastAdapter
from hostwise._http.origin import Origin

log = logging.getLogger("hostwise")

_SHIPPED: dict[str, Callable[[], BaseAdapter]] = {
    "fast": lambda: FastAdapter(pool_maxsize=1),
    "stock": lambda: HTTPAdapter(pool_maxsize=1),
}


class IdleAdapters:
    def __init__(self) -> None:
        self._idle: list[tuple[Origin, BaseAdapter]] = []
        self._lock = RLock()  # nothing waits while it holds this, so gevent need not know of it
        self._closed = False

    def take(self, origin: Origin | None) -> BaseAdapter | None:
        """An adapter that has served this origin. If there is none, another is closed to make room for a new one."""
        with self._lock:
            for index, (served, adapter) in enumerate(self._idle):
                if served == origin:
                    del self._idle[index]
                    return adapter
            spare = self._idle.pop(0)[1] if self._idle else None
        if spare:
            close_adapter(spare)
        return None

    def put_back(self, origin: Origin, adapter: BaseAdapter) -> None:
        if self._closed:
            close_adapter(adapter)
        else:
            self._idle.append((origin, adapter))

    def keep_last(self) -> bool:
        while len(self._idle) > 1:
            close_adapter(self._idle.pop(0)[1])
        return bool(self._idle)

    def close(self) -> None:
        self._closed = True
        while self._idle:
            close_adapter(self._idle.pop()[1])


def new_adapter(choice: str | Callable[[], BaseAdapter]) -> BaseAdapter:
    factory = _SHIPPED.get(choice) if isinstance(choice, str) else choice
    if factory is None:
        raise UsersCodeFailed(f'http.adapter is "{choice}", not "fast", "stock" or a factory')
    adapter: object = factory()
    if not isinstance(adapter, BaseAdapter):
        raise UsersCodeFailed("the http.adapter factory did not return a requests adapter")
    if isinstance(adapter, HTTPAdapter):
        stock.govern(adapter)
    return adapter


def is_governed(adapter: BaseAdapter) -> bool:
    """Whether every request surely goes through a connection that answers to the attempt."""
    return type(adapter).send in (FastAdapter.send, HTTPAdapter.send)


def close_adapter(adapter: BaseAdapter) -> None:
    if isinstance(adapter, HTTPAdapter):
        stock.close_pools(adapter)
    try:
        adapter.close()
    except NotImplementedError:  # an adapter that holds nothing may not define it
        return
    except Exception:
        log.exception("the adapter failed to close")
