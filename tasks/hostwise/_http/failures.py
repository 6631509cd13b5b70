"""Why a fetch failed. The text of each is a short reason with no secret in it, fit for results and logs."""

from hostwise._trouble import LocalTrouble


class FetchError(Exception):
    """`status` and `headers` are filled if the response's head was read, so a 429 with a broken body still counts."""

    def __init__(self, reason: str = "", *, status: int | None = None, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = headers or {}


class InvalidRequest(FetchError):
    """The URL, the method or a header cannot be written as HTTP."""


class InvalidUrl(InvalidRequest):
    """The URL is not a normalised HTTP one."""


class UsersCodeFailed(FetchError):
    """`http.before_request` or the user's adapter is at fault, and the host is not."""


class ConnectionFailed(FetchError):
    """No connection, or it ended before any response."""


class StaleConnection(ConnectionFailed):
    """A kept-alive connection ended before any byte of the response."""


class TunnelRefused(ConnectionFailed):
    """The proxy works, but cannot or will not reach this host."""


class TlsFailed(FetchError):
    """The handshake, the certificate or a TLS record was bad."""


class TimedOut(FetchError):
    """One wait on the network outlasted `http.timeout`."""


class DeadlineExceeded(FetchError):
    """The whole fetch outlasted `http.deadline`."""


class HeldOpen(FetchError):
    """The request arrived, and outlasted its `patience`, as a long poll or a stream does by design."""


class BrokenResponse(FetchError):
    """Bad framing, truncated or corrupt compression, or headers over the limit."""


class BrokenOff(BrokenResponse):
    """The connection ended in mid-response. What came before that is sound."""


class TooLarge(FetchError):
    """The body is above `http.max_body`, before or after decompression."""


class AddressRefused(FetchError):
    """The host's address is not a public one, and was not allowed."""


class UnknownHost(FetchError):
    """DNS says that the name has no address."""


class LookupFailed(FetchError):
    """DNS gave no answer; the name may well exist."""


class ProxyTrouble(LocalTrouble):
    """The proxy cannot be reached, or refuses our credentials."""


def too_large(max_body: int, when: str = "") -> TooLarge:
    return TooLarge(f"the body is larger than http.max_body ({max_body} bytes){when}")


def proxy_refusal(status: int) -> ProxyTrouble | TunnelRefused:
    if status == 407:
        return ProxyTrouble("the proxy refuses us (HTTP 407); check the user and password in http.proxy")
    return TunnelRefused(f"the proxy answered CONNECT with {status}")
