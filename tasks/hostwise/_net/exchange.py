"""One request and its final response."""

from dataclasses import dataclass


@dataclass(slots=True)
class Exchange:
    url: str
    status: int
    headers: dict[str, str]  # lower-case names and latin-1 values, with repeats folded into one
    set_cookies: list[str]
    request_head: bytes  # as sent, with secret values redacted
    response_head: bytes  # as received
    raw_body: bytes  # de-chunked, still content-encoded
    body: bytes
    address: str | None  # None behind a proxy, or if the user's adapter does not tell
    latency: float  # from the request's write to the end of the response's head
    truncated: bool
