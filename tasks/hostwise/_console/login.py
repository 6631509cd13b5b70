"""Exchanges the token for a cookie. The token comes in a link, or from the login form."""

import hmac
from urllib.parse import urlencode

from tornado.httputil import HTTPServerRequest, parse_cookie, split_host_and_port
from tornado.web import RequestHandler, create_signed_value, decode_signed_value

ROUTE = "/login"

_COOKIE_DAYS = 30


def take_token(request: HTTPServerRequest) -> str | None:
    """Remove the token from the request's URL, which Tornado would log, and return it."""
    if "token" not in request.query_arguments:
        return None
    given = request.query_arguments.pop("token")[-1]
    request.arguments.pop("token", None)
    request.query = urlencode(request.query_arguments, doseq=True)
    request.uri = f"{request.path}?{request.query}".removesuffix("?")
    return given.decode(errors="replace")


def is_token(given: str, token: str | None) -> bool:
    return token is not None and hmac.compare_digest(given.encode(), token.encode())


def has_cookie(request: HTTPServerRequest, token: str) -> bool:
    name = _cookie_name(request)
    cookie = parse_cookie(request.headers.get("Cookie", "")).get(name)
    try:
        return decode_signed_value(token, name, cookie, _COOKIE_DAYS, min_version=2) is not None
    except ValueError:  # Tornado raises for some malformed values
        return False


def set_cookie(handler: RequestHandler, token: str, prefix: str) -> None:
    """It is signed with the token and does not hold it, so a new token ends every login."""
    name, headers = _cookie_name(handler.request), handler.request.headers
    is_https = headers.get("X-Forwarded-Proto") == "https" or headers.get("Origin", "").startswith("https:")
    value = create_signed_value(token, name, "in")
    handler.set_cookie(name, value, path=f"{prefix}/", httponly=True, samesite="Lax", secure=is_https)


def _cookie_name(request: HTTPServerRequest) -> str:
    """A host's ports share their cookies, and two Flowers must not replace each other's."""
    return f"hostwise-{split_host_and_port(request.host)[1] or 'login'}"
