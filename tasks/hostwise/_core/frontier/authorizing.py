"""Checks what `Crawl.authorize` is given. No message quotes a value, which may be a secret. Pure."""

import re
from collections.abc import Mapping
from secrets import token_hex

from hostwise._core.frontier.entries import MAX_HEADER_BYTES, checked_headers
from hostwise._errors import UsageError
from hostwise._http.limits import MAX_COOKIE_BYTES, MAX_COOKIE_HEADER_BYTES
from hostwise._model.credentials import Credentials
from hostwise._web.urls import BadUrl, normalize, origin_of, redact, target_of

_COOKIE_NAME = re.compile(r"[!-:<>-~]+")
_COOKIE_VALUE = re.compile(r"[ -:<-~]*")
_FUNCTION = re.compile(r"[\w.]+:[\w.]+")


def checked_origin(text: object) -> str:
    if not isinstance(text, str):
        raise UsageError(f"origin must be text, not {type(text).__name__}")
    try:
        url = normalize(text)
    except BadUrl as error:
        raise UsageError(f"bad origin {redact(text):.100}: {error}") from None
    if target_of(url) != "/" or "*" in url:
        raise UsageError(f"credentials hold for one whole origin, with no path or wildcard, such as {origin_of(url)}")
    return origin_of(url)


def checked_credentials(headers: object, cookies: object, login: object, secrets: object) -> Credentials | None:
    """None if nothing is given."""
    own_headers = checked_headers(headers)
    own_cookies = _texts("cookies", cookies)
    own_secrets = _texts("secrets", secrets)
    # As cookies, those of a pasted header can be renewed by the site.
    pasted = (pair.strip().partition("=") for pair in own_headers.pop("Cookie", "").split(";") if pair.strip())
    own_cookies = {name: value for name, _, value in pasted} | own_cookies
    _check_cookies(own_cookies)
    if not (login is None or (isinstance(login, str) and _FUNCTION.fullmatch(login))):
        raise UsageError('login must name a function that the workers can import, as "module:function"')
    if own_secrets and not login:
        raise UsageError("secrets are for a login function: give login too")
    if not (own_headers or own_cookies or login):
        return None
    return Credentials(token_hex(8), dict(own_headers), own_cookies, login, own_secrets)


def _texts(what: str, given: object) -> dict[str, str]:
    if not isinstance(given, Mapping | None):
        raise UsageError(f"{what} must be a mapping, not {type(given).__name__}")
    texts = dict(given or {})
    try:
        size = sum(len(str.encode(text)) for pair in texts.items() for text in pair)
    except (TypeError, UnicodeEncodeError):
        raise UsageError(f"the names and values of {what} must be text") from None
    if size > MAX_HEADER_BYTES:
        raise UsageError(f"the {what} take {size:,} bytes, and the limit is {MAX_HEADER_BYTES:,}")
    return texts


def _check_cookies(cookies: Mapping[str, str]) -> None:
    for name, value in cookies.items():
        if not (_COOKIE_NAME.fullmatch(name) and _COOKIE_VALUE.fullmatch(value)):
            raise UsageError("a cookie must be printable ASCII with no semicolon, and its name has no space or =")
        if len(name) + len(value) > MAX_COOKIE_BYTES:
            raise UsageError(f"the cookie {name:.40} is over the limit of {MAX_COOKIE_BYTES:,} bytes")
    if sum(len(f"{name}={value}; ") for name, value in cookies.items()) > MAX_COOKIE_HEADER_BYTES:
        raise UsageError(f"the cookies together are over the limit of {MAX_COOKIE_HEADER_BYTES:,} bytes")
