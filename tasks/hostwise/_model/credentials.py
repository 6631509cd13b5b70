"""What a crawl shows an origin to say who it is. Pure."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from hostwise._model.records import RetryState

_CREDENTIAL = re.compile(r"auth|bearer|cookie|credential|jwt|key|passw|secret|session|signature|token", re.IGNORECASE)
# Such headers are sent along with a session's cookies, so they must not make a request go without those.
_NO_CREDENTIAL = re.compile(r"[cx]srf|verification|idempotency", re.IGNORECASE)


class Credentials(msgspec.Struct, array_like=True, frozen=True):
    """What `Crawl.authorize` was given."""

    serial: str  # differs for each call
    headers: dict[str, str]
    cookies: dict[str, str]
    login: str | None  # module:function
    secrets: dict[str, str]

    def __repr__(self) -> str:
        return "<Credentials>"

    def secret_values(self) -> Iterator[str]:
        for given in (self.headers, self.cookies, self.secrets):
            yield from given.values()


class Login(msgspec.Struct, array_like=True, frozen=True):
    """What came of a login function."""

    headers: dict[str, str] | None = None  # None: logged out
    has_worked: bool = False  # a page was accepted with it
    retry: RetryState | None = None  # the failures since one last worked
    origin: str | None = None  # where it was made
    serial: str = ""  # differs for each login
    cookies: tuple[str, ...] = ()  # as Set-Cookie lines
    forms: tuple[str, ...] = ()  # the URLs of its form, without a query: a redirect there means that it is over
    failure: str | None = None  # why the last try failed
    not_before: float = 0.0  # of the next try
    is_given_up: bool = False  # its retries are used up, so until `not_before` its URLs end at once

    def __repr__(self) -> str:
        return "<Login>"


def has_credentials(header_names: Iterable[str]) -> bool:
    return any(_CREDENTIAL.search(name) and not _NO_CREDENTIAL.search(name) for name in header_names)
