"""The default adapter: GET over one kept-alive connection, with nothing built that the crawl does not read."""

from time import monotonic
from typing import Any

from requests import PreparedRequest, Response
from requests.adapters import BaseAdapter

from hostwise._net.attempt import Attempt
from hostwise._net.connection import Connection, open_connection
from hostwise._net.reader import ResponseReader

# A gate that took longer has slept, and the server may have closed the connection meanwhile.
_NO_WAIT = 0.0001


class FastRequest(PreparedRequest):
    """Skips the base class's set-up. The headers are already checked and rendered, in the attempt."""

    method = "GET"
    body = None

    def __init__(self, url: str, attempt: Attempt) -> None:
        self.url = url
        self.attempt = attempt


class FastResponse(Response):
    """Skips the base class's cookie jar and header table, which cost as much as parsing. `reader` has the rest."""

    def __init__(self, request: FastRequest, reader: ResponseReader) -> None:
        self.request = request
        self.status_code = reader.head.status
        self.reader = reader


class FastAdapter(BaseAdapter):
    """Serves one request at a time, all to one origin. Its limits and TLS settings come with each request."""

    def __init__(self) -> None:
        self._connection: Connection | None = None

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> FastResponse:
        if not isinstance(request, FastRequest):
            raise TypeError("the fast adapter sends only the requests of a HostClient")
        attempt = request.attempt
        if self._connection is not None and not self._connection.is_quiet():
            self.close()
        attempt.reused = self._connection is not None
        connection = self._connection = self._connection or open_connection(attempt)
        attempt.address = connection.address
        head, attempt.request_head = attempt.headers.render(attempt.origin, attempt.target, attempt.method)
        reached_gate_at = monotonic()
        attempt.pass_gate()
        if attempt.reused and attempt.sent_at - reached_gate_at > _NO_WAIT and not connection.is_quiet():
            raise attempt.failure_before_response(None)
        try:
            connection.send(head + (attempt.body or b""), attempt)
        except OSError as error:
            raise attempt.failure_before_response(error) from None
        return FastResponse(request, _Reader(attempt, connection, self))

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()


class _Reader(ResponseReader):
    def __init__(self, attempt: Attempt, connection: Connection, adapter: FastAdapter) -> None:
        super().__init__(attempt, connection.receive)
        self._adapter = adapter

    def release(self) -> None:
        if not self.reusable:
            self._adapter.close()
