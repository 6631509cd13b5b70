"""A requests adapter that takes every request through its host's gate."""

import time
from datetime import timedelta
from typing import Any

from requests import PreparedRequest, Response
from requests.adapters import DEFAULT_POOLBLOCK, DEFAULT_POOLSIZE, HTTPAdapter

from hostwise_backoff._shared import SharedHosts


class PoliteAdapter(HTTPAdapter):
    """Waits for the host before each request, redirects included, and reports each response.

    It has no `max_retries`, because urllib3 would send those past the gate.
    """

    def __init__(
        self,
        hosts: SharedHosts,
        *,
        pool_connections: int = DEFAULT_POOLSIZE,
        pool_maxsize: int = DEFAULT_POOLSIZE,
        pool_block: bool = DEFAULT_POOLBLOCK,
    ) -> None:
        if not isinstance(hosts, SharedHosts):
            raise TypeError(f"expected a SharedHosts, not {type(hosts).__name__}")
        super().__init__(pool_connections=pool_connections, pool_maxsize=pool_maxsize, pool_block=pool_block)
        self._hosts = hosts

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        self._hosts.wait(request.url or "")
        sent_at = time.monotonic()
        response = super().send(request, *args, **kwargs)
        # The session sets this later, with our wait counted in, which would look like a host that is slowing down.
        response.elapsed = timedelta(seconds=time.monotonic() - sent_at)
        self._hosts.report(response)
        return response
