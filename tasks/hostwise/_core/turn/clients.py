"""A worker's HTTP clients. If a host is soon due again, its client is kept, with its connection, for its next turn."""

import resource
from typing import Any

import gevent

from hostwise._http.client import HostClient
from hostwise._http.options import HttpOptions
from hostwise._http.resolver import Resolver
from hostwise._http.signing import Signer

# After a longer silence most servers have hung up, and a NAT may have dropped the connection without a word.
_LONGEST_WAIT = 60.0
_LATENESS = 5.0  # how late a wake-up may be. After that, another worker has probably taken the turn.
_MOST_KEPT = 1000
_SHARE_OF_DESCRIPTORS = 8  # kept clients may use one in this many file descriptors


class Clients:
    def __init__(self, resolver: Resolver, signer: Signer | None) -> None:
        self._resolver, self._signer = resolver, signer
        self._kept: dict[str, tuple[HostClient, Any]] = {}  # by host, with the greenlet that will close it
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        is_unlimited = descriptors == resource.RLIM_INFINITY
        self._most_kept = _MOST_KEPT if is_unlimited else min(_MOST_KEPT, descriptors // _SHARE_OF_DESCRIPTORS)

    def new(self, options: HttpOptions) -> HostClient:
        return HostClient(options, self._resolver, self._signer)

    def take(self, host: str, options: HttpOptions) -> HostClient:
        """A host's options are the same for as long as a worker runs."""
        if host not in self._kept:
            return self.new(options)
        client, closer = self._kept.pop(host)
        closer.kill(block=False)
        return client

    def put_away(self, host: str, client: HostClient, due_in: float | None) -> None:
        """`due_in` is None if the host has nothing more to fetch, or may not be asked."""
        # No older client is closed to make room: hosts come round in order, so the oldest is the one that is needed
        # next.
        has_room = len(self._kept) < self._most_kept and host not in self._kept
        if due_in is not None and due_in <= _LONGEST_WAIT and has_room and client.rest():
            self._kept[host] = client, gevent.spawn_later(due_in + _LATENESS, self._close, host)
        else:
            client.close()

    def _close(self, host: str) -> None:
        self._kept.pop(host)[0].close()
