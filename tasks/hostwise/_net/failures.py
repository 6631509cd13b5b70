"""Why a fetch failed. The text of each is a short reason, fit for results and logs."""


class FetchError(Exception):
    """`status` and `headers` are filled if the response's head was read, so a 429 with a broken body still counts."""

    def __init__(self, reason: str = "", *, status: int | None = None, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = headers or {}


class ConnectionFailed(FetchError):
    """No connection, or it ended before any response."""


class TlsFailed(FetchError):
    """The handshake, the certificate or a TLS record was bad."""


class TimedOut(FetchError):
    """One wait on the network outlasted `http.timeout`."""


class DeadlineExceeded(FetchError):
    """The whole fetch outlasted `http.deadline`."""


class BrokenResponse(FetchError):
    """Bad framing, truncated or corrupt compression, or headers over the limit."""


class TooLarge(FetchError):
    """The body is above `http.max_body`, before or after decompression."""


class AddressRefused(FetchError):
    """The host's address is not a public one, and was not allowed."""


class UnknownHost(FetchError):
    """DNS says that the name has no address."""


class LookupFailed(FetchError):
    """DNS gave no answer; the name may well exist."""


class LocalTrouble(Exception):
    """This machine or its proxy failed, which says nothing about the host or the URL. So it is no FetchError."""
