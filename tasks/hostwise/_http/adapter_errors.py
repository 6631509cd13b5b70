"""What an adapter's exception means. Its text never becomes a reason: that may quote a URL, a proxy or a header."""

import http.client
import re
import socket
import ssl

import requests
import urllib3

from hostwise._http import failures
from hostwise._http.attempt import Attempt
from hostwise._http.dialing import unreachable_proxy
from hostwise._http.failures import FetchError
from hostwise._trouble import LocalTrouble, causes_of, shortage

# http.client reports a proxy's status nowhere else.
_TUNNEL_STATUS = re.compile(r"Tunnel connection failed: (\d{3})")


def network_failure(error: Exception, attempt: Attempt, unrelated: BaseException | None) -> Exception | None:
    """Return a FetchError or LocalTrouble, or None if the exception is not the network's doing.

    `unrelated` is the exception that was being handled when the adapter was called, and so ends the chain of causes.
    """
    causes = causes_of(error, unrelated)
    for cause in causes:
        if isinstance(cause, FetchError | LocalTrouble):
            return cause
    is_librarys = any(isinstance(cause, requests.RequestException | urllib3.exceptions.HTTPError) for cause in causes)
    failure = next(filter(None, (_meaning(cause, attempt, is_librarys) for cause in reversed(causes))), None)
    if not any(isinstance(cause, requests.exceptions.ProxyError) for cause in causes):
        return failure
    if status := _TUNNEL_STATUS.match(str(causes[-1])):
        return failures.proxy_refusal(int(status[1]))
    # urllib3 also blames the proxy when it hangs up on one request.
    return failure if isinstance(causes[-1], http.client.HTTPException) else unreachable_proxy(failure or Exception())


def _meaning(cause: BaseException, attempt: Attempt, is_librarys: bool) -> Exception | None:
    match cause:
        case socket.gaierror(errno=socket.EAI_AGAIN | socket.EAI_FAIL):
            return failures.LookupFailed("DNS look-up failed")
        case socket.gaierror():
            return failures.UnknownHost("unknown host")
        case TimeoutError() | requests.Timeout() | urllib3.exceptions.ReadTimeoutError():
            return attempt.failure(TimeoutError())
        case requests.exceptions.SSLError():
            return failures.TlsFailed("TLS failed")
        case requests.ConnectionError() | http.client.RemoteDisconnected():
            return failures.ConnectionFailed("connection failed")
        case http.client.IncompleteRead():
            return failures.BrokenOff("the body ended early")
        case http.client.HTTPException() | urllib3.exceptions.DecodeError() | urllib3.exceptions.InvalidHeader():
            return failures.BrokenResponse("the response is malformed or incomplete")
        case OSError(errno=int()) if is_librarys or isinstance(cause, ConnectionError | ssl.SSLError):
            return attempt.failure(cause)
        case OSError():
            return shortage(cause)
    return None
