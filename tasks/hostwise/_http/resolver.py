"""Host names to addresses, with a short memory. A name whose servers are dead holds up no other name."""

import socket
import threading
from _thread import RLock
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from hostwise._http.clock import current_clock
from hostwise._http.failures import LookupFailed, UnknownHost
from hostwise._http.limits import MAX_CACHED_NAMES, MAX_LOOKUPS, NAME_CACHE_SECONDS
from hostwise._http.waiting import in_background
from hostwise._trouble import LocalTrouble, shortage

T = TypeVar("T")

_NO_SUCH_NAME = {getattr(socket, name, socket.EAI_NONAME) for name in ("EAI_NONAME", "EAI_NODATA", "EAI_ADDRFAMILY")}
_THREADS_FOR_OTHERS = 32  # gevent's pool also serves the look-ups of Redis, the broker and S3


class _Lookup:
    """One call of getaddrinfo. It cannot be stopped, so it outlives the callers who tire of it."""

    addresses: tuple[str, ...] = ()
    error: Exception | None = None

    def __init__(self) -> None:
        self.done = threading.Event()

    def wait(self, timeout: float | None) -> None:
        if not (self.done.wait() if timeout is None else current_clock().wait(timeout, self.done.wait)):
            raise LookupFailed("DNS look-up failed: no answer")


class Resolver:
    def __init__(
        self, getaddrinfo: Callable[..., Any] | None = None, *, clock: Callable[[], float] = monotonic
    ) -> None:
        self.on_resolved: Callable[[str], None] | None = None
        self._getaddrinfo = getaddrinfo
        self._clock = clock
        self._cache: OrderedDict[str, tuple[float, tuple[str, ...]]] = OrderedDict()
        self._working: OrderedDict[str, str] = OrderedDict()
        self._under_way: dict[str, _Lookup] = {}
        self._lock = RLock()  # nothing waits while it holds this, so gevent need not know of it

    def resolve(self, host: str, *, fresh: bool = False, timeout: float | None = None) -> tuple[str, ...]:
        """Return the addresses of a host, written as in a URL. Failures are never cached.

        With `fresh`, the answer comes from a look-up that began after this call did.
        """
        if literal := _ip_literal(host):
            return (literal,)
        cached = self._cache.get(host)
        if cached and not fresh and self._clock() < cached[0]:
            return cached[1]
        if fresh and (earlier := self._under_way.get(host)):
            earlier.wait(timeout)
        lookup = self._under_way.get(host) or self._begin(host)
        lookup.wait(timeout)
        if lookup.error is not None:
            raise _judged(lookup.error)
        if not lookup.addresses:
            raise UnknownHost("unknown host")
        if self.on_resolved:
            self.on_resolved(host)
        return lookup.addresses

    def working_address(self, host: str) -> str | None:
        """The address that answered when an earlier one of the host's did not."""
        return self._working.get(host)

    def note_working_address(self, host: str, address: str) -> None:
        self._remember(self._working, host, address)

    def _begin(self, host: str) -> _Lookup:
        if len(self._under_way) >= MAX_LOOKUPS:
            raise LocalTrouble(f"{MAX_LOOKUPS} DNS look-ups are under way here already")
        lookup = _Lookup()
        if (other := self._under_way.setdefault(host, lookup)) is not lookup:
            return other
        # Each look-up gets a thread at once, so none waits behind a slow one. The pool starts threads only on demand.
        if (hub := current_clock().hub) is not None:
            hub.threadpool.maxsize = max(hub.threadpool.maxsize, len(self._under_way) + _THREADS_FOR_OTHERS)
        try:
            in_background(partial(self._look_up, host, lookup))
        except RuntimeError as error:
            lookup.error = error
            self._end(host, lookup)
        return lookup

    def _look_up(self, host: str, lookup: _Lookup) -> None:
        try:
            answers = (self._getaddrinfo or socket.getaddrinfo)(host, None, socket.AF_UNSPEC, socket.SOCK_STREAM)
            lookup.addresses = tuple(dict.fromkeys(str(answer[4][0]) for answer in answers or ()))
        except Exception as error:
            lookup.error = error
        finally:
            self._end(host, lookup)

    def _end(self, host: str, lookup: _Lookup) -> None:
        with self._lock:
            self._cache.pop(host, None)
            if lookup.addresses:
                self._remember(self._cache, host, (self._clock() + NAME_CACHE_SECONDS, lookup.addresses))
            del self._under_way[host]
        lookup.done.set()

    def _remember(self, memory: OrderedDict[str, T], host: str, value: T) -> None:
        with self._lock:
            memory[host] = value
            if len(memory) > MAX_CACHED_NAMES:
                memory.popitem(last=False)


def _judged(error: Exception) -> Exception:
    if isinstance(error, UnicodeError):
        return UnknownHost("unknown host: not a valid DNS name")
    if isinstance(error, RuntimeError | MemoryError):  # no thread could be started
        return LocalTrouble(f"this machine cannot look up names: {type(error).__name__}")
    if not isinstance(error, OSError):
        return error
    code = error.errno if isinstance(error, socket.gaierror) else None
    if code == socket.EAI_MEMORY:
        return LocalTrouble("this machine is short of resources: no memory for a DNS look-up")
    if trouble := (code is None and shortage(error)) or _shortage_now():
        return trouble
    if code in _NO_SUCH_NAME:
        return UnknownHost("unknown host")
    return LookupFailed(f"DNS look-up failed: {error.strerror or 'no answer'}")


def _shortage_now() -> LocalTrouble | None:
    """With no descriptor to spare, the C library may say that a good name does not exist."""
    try:
        socket.socket(type=socket.SOCK_DGRAM).close()
    except OSError as error:
        return shortage(error)
    return None


def _ip_literal(host: str) -> str | None:
    address = host.strip("[]")
    try:
        socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
    except (OSError, ValueError):
        return None
    return address
