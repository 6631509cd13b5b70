"""Responses and errors of adapters whose connections are not ours, read through requests' public interface alone."""

import http.client
import io
import socket
import sys
from collections.abc import Callable
from typing import Any

import requests
import urllib3

from hostwise._bodies.head import Head
from hostwise._net.attempt import Attempt
from hostwise._net.failures import BrokenResponse, ConnectionFailed, FetchError, LookupFailed, TlsFailed, UnknownHost

_READ_SIZE = 64 * 1024


def is_unread(response: requests.Response) -> bool:
    content: object = response._content
    return content is False


class ForeignBody:
    """The bytes of the head are gone, so it is written anew, to agree with the body that can still be had."""

    def __init__(self, response: requests.Response, attempt: Attempt) -> None:
        self._response = response
        self._attempt = attempt
        self._read: Callable[[], bytes]
        raw: Any = response.raw
        is_urllib3 = isinstance(raw, urllib3.BaseHTTPResponse)
        dropped = {"transfer-encoding"}
        if is_urllib3 and is_unread(response):
            self._read = lambda: raw.read1(_READ_SIZE, decode_content=False)
        else:
            # requests takes any other body to be decoded already.
            dropped |= {"content-encoding", "content-length"}
            stream = raw if is_unread(response) and raw is not None else io.BytesIO(response._content or b"")
            self._read = lambda: getattr(stream, "read1", stream.read)(_READ_SIZE)
        fields = [(name, value) for name, value in response.headers.items() if name.lower() not in dropped]
        if is_urllib3 and (cookies := raw.headers.getlist("set-cookie")):  # requests joins them with commas
            fields = [field for field in fields if field[0].lower() != "set-cookie"]
            fields += [("Set-Cookie", cookie) for cookie in cookies]
        lines = [f"HTTP/1.1 {response.status_code} {response.reason or ''}"]
        lines += [f"{name}: {value}" for name, value in fields]
        text = "".join(line.replace("\r", " ").replace("\n", " ") + "\r\n" for line in lines) + "\r\n"
        self.head = Head(text.encode("latin-1", "replace"))
        self._finished = False
        if self.head.status < 200:
            raise BrokenResponse("the adapter took an interim response for the final one")

    def declared_length(self) -> int | None:
        return None

    def next_piece(self) -> bytes:
        self._attempt.next_wait()
        unrelated = sys.exception()
        try:
            piece = self._read()
        except Exception as error:
            raise as_fetch_error(error, self._attempt, unrelated) from None
        self._finished = not piece
        return piece

    def release(self) -> None:
        if not self._finished and self._response.raw is not None:
            self._response.close()


def as_fetch_error(error: Exception, attempt: Attempt, unrelated: BaseException | None) -> FetchError:
    """Judge a library's exception by its causes. Its text is never used: that may quote a URL, a proxy or a header.

    `unrelated` is the exception that was being handled when the library was called, and so ends the chain.
    """
    for cause in reversed(_causes(error, unrelated)):
        match cause:
            case FetchError():
                return cause
            case socket.gaierror(errno=socket.EAI_AGAIN | socket.EAI_FAIL):
                return LookupFailed("DNS look-up failed")
            case socket.gaierror():
                return UnknownHost("unknown host")
            case TimeoutError() | requests.Timeout() | urllib3.exceptions.ReadTimeoutError():
                return attempt.failure(TimeoutError())
            case requests.exceptions.SSLError():
                return TlsFailed("TLS failed")
            case requests.ConnectionError() | http.client.RemoteDisconnected():
                return ConnectionFailed("connection failed")
            case http.client.HTTPException() | urllib3.exceptions.DecodeError():
                return BrokenResponse("the response is malformed or incomplete")
            case OSError(errno=int()):
                return attempt.failure(cause)
    return ConnectionFailed(f"the adapter raised {type(error).__name__}")


def _causes(error: BaseException | None, unrelated: BaseException | None) -> list[BaseException]:
    causes = []
    while error is not None and error is not unrelated and error not in causes:
        causes.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return causes
