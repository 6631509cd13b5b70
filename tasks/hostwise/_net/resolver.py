"""Host names to addresses, with a short memory."""

import socket
import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from hostwise._net.failures import LookupFailed, UnknownHost
from hostwise._net.limits import MAX_CACHED_NAMES, NAME_CACHE_SECONDS
from hostwise._net.waiting import call_within

_NO_SUCH_NAME = {getattr(socket, name, socket.EAI_NONAME) for name in ("EAI_NONAME", "EAI_NODATA", "EAI_ADDRFAMILY")}


class Resolver:
    def __init__(
        self, getaddrinfo: Callable[..., Any] | None = None, *, clock: Callable[[], float] = monotonic
    ) -> None:
        self.on_resolved: Callable[[str], None] | None = None
        self._getaddrinfo = getaddrinfo
        self._clock = clock
        self._cache: OrderedDict[str, tuple[float, tuple[str, ...]]] = OrderedDict()
        self._lock = threading.Lock()

    def resolve(self, host: str, *, fresh: bool = False, timeout: float | None = None) -> tuple[str, ...]:
        """Return the addresses of a host, written as in a URL. Failures are never cached."""
        if literal := _ip_literal(host):
            return (literal,)
        cached = self._cache.get(host)
        if cached and not fresh and self._clock() < cached[0]:
            return cached[1]
        with self._lock:
            self._cache.pop(host, None)
        addresses = self._look_up(host, timeout)
        with self._lock:
            self._cache[host] = (self._clock() + NAME_CACHE_SECONDS, addresses)
            if len(self._cache) > MAX_CACHED_NAMES:
                self._cache.popitem(last=False)
        if self.on_resolved:
            self.on_resolved(host)
        return addresses

    def _look_up(self, host: str, timeout: float | None) -> tuple[str, ...]:
        query = partial(self._getaddrinfo or socket.getaddrinfo, host, None, socket.AF_UNSPEC, socket.SOCK_STREAM)
        try:
            answers = query() if timeout is None else call_within(timeout, query)
        except UnicodeError:
            raise UnknownHost("unknown host: not a valid DNS name") from None
        except OSError as error:
            if isinstance(error, socket.gaierror) and error.errno in _NO_SUCH_NAME:
                raise UnknownHost("unknown host") from None
            raise LookupFailed(f"DNS look-up failed: {error.strerror or 'no answer'}") from None
        if not answers:
            raise UnknownHost("unknown host")
        return tuple(dict.fromkeys(str(answer[4][0]) for answer in answers))


def _ip_literal(host: str) -> str | None:
    address = host.strip("[]")
    try:
        socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
    except (OSError, ValueError):
        return None
    return address
