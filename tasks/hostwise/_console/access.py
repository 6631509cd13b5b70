"""Decides from a request's head whether it may go on. Every route passes here, Flower's own too."""

import base64
import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass

from tornado.httputil import HTTPServerRequest

from hostwise._console import login
from hostwise._console.address import is_loopback
from hostwise._peers.wire import PEER_ROUTE
from hostwise._settings.model import Flower

HEALTH_ROUTE = "/healthcheck"
FIRECRAWL_ROOT = "/v2"
LARGEST_REQUEST = 4 * 2**20

# These start any task of the user's app, or read its result. The exceptions are buttons on Flower's pages.
_TASK_ROUTES = re.compile(r"/api/task/(?!(revoke|timeout|rate-limit)/)")
_PROXY_HEADERS = ("Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP")


@dataclass(frozen=True, slots=True)
class Refusal:
    status: int
    reason: str
    challenge: str | None = None


NEEDS_TOKEN = Refusal(
    401, "the token is needed: open the link that Flower printed, or send `Authorization: Bearer TOKEN`", "Bearer"
)
_NEEDS_PASSWORD = Refusal(
    401, "the user and password of flower.auth are needed", 'Basic realm="hostwise", charset="UTF-8"'
)


def judge(settings: Flower, request: HTTPServerRequest, path: str) -> Refusal | None:
    """`path` is the request's, less the prefix."""
    headers = request.headers
    length = headers.get("Content-Length", "")
    if length.isdecimal() and float(length) > LARGEST_REQUEST:
        return Refusal(413, f"a request may hold {LARGEST_REQUEST // 2**20} MiB: send the URLs in several")
    if (request.method, path) in (("GET", HEALTH_ROUTE), ("POST", login.ROUTE)):
        return None
    if path == PEER_ROUTE:
        return _judge_bearer(headers, settings.peer_token, "flower.peer_token", "takes no URLs from peers")
    if is_for_firecrawl(path):
        return _judge_bearer(headers, settings.api_token, "flower.api_token", "does not serve Firecrawl's API")
    if (request.method, path) == ("GET", "/metrics") and not settings.auth and _is_local(settings, request):
        return None
    if request.method not in ("GET", "HEAD") and _is_cross_site(headers):
        return Refusal(403, "a page of another site may not change anything here")
    if not _has_password(settings.auth, headers):
        if not _has_token(settings.token, request):
            return _NEEDS_PASSWORD if settings.auth else NEEDS_TOKEN
        if _TASK_ROUTES.match(path):
            return Refusal(401, "as in stock Flower, the task routes need a password: that of flower.auth", "Basic")
    return None


def is_for_firecrawl(path: str) -> bool:
    return f"{path}/".startswith(f"{FIRECRAWL_ROOT}/")


def _judge_bearer(headers: Mapping[str, str], token: str | None, setting: str, otherwise: str) -> Refusal | None:
    """For routes with a token of their own. Nothing else opens them."""
    if token is None:
        return Refusal(403, f"this deployment {otherwise}: {setting} is not set")
    if not _presents(headers, "bearer", token):
        return Refusal(401, f"the token is not this deployment's {setting}", "Bearer")  # RFC 6750 §3
    return None


def _has_password(auth: str | None, headers: Mapping[str, str]) -> bool:
    if auth is None:
        return False
    return _presents(headers, "basic", base64.b64encode(auth.encode(errors="surrogateescape")).decode())


def _has_token(token: str | None, request: HTTPServerRequest) -> bool:
    return token is not None and (_presents(request.headers, "bearer", token) or login.has_cookie(request, token))


def _presents(headers: Mapping[str, str], scheme: str, secret: str) -> bool:
    given_scheme, _, given = headers.get("Authorization", "").partition(" ")
    return given_scheme.lower() == scheme and hmac.compare_digest(given.strip().encode(), secret.encode())


def _is_local(settings: Flower, request: HTTPServerRequest) -> bool:
    """Whether it comes straight from a program on this machine."""
    # A bare `proxy_pass` in nginx adds no header, but speaks HTTP/1.0.
    is_proxied = request.version == "HTTP/1.0" or any(name in request.headers for name in _PROXY_HEADERS)
    # DNS rebinding: a page whose name has come to mean 127.0.0.1 still sends that name.
    return is_loopback(settings.address) and is_loopback(request.host_name) and not is_proxied


def _is_cross_site(headers: Mapping[str, str]) -> bool:
    """Browsers send one of these headers with every write. Other clients carry no one's cookie or cached password."""
    if site := headers.get("Sec-Fetch-Site"):
        return site != "same-origin"  # "same-site" includes every other port of localhost
    origin = headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != headers.get("Host")
