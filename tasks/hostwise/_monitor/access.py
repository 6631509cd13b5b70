"""Decides from a request's head whether it may go on. Every route passes here, Flower's own too."""

import base64
import hmac
from collections.abc import Mapping
from dataclasses import dataclass

from hostwise._monitor.address import is_loopback
from hostwise._peers.wire import PEER_ROUTE
from hostwise._settings.model import Flower

HEALTH_ROUTE = "/healthcheck"
LARGEST_REQUEST = 4 * 2**20


@dataclass(frozen=True, slots=True)
class Refusal:
    status: int
    reason: str
    challenge: str | None = None


def judge(settings: Flower, method: str, path: str, headers: Mapping[str, str]) -> Refusal | None:
    length = headers.get("Content-Length", "")
    if length.isdecimal() and float(length) > LARGEST_REQUEST:
        return Refusal(413, f"a request may hold {LARGEST_REQUEST // 2**20} MiB: send the URLs in several")
    if path == HEALTH_ROUTE and method == "GET":
        return None
    if path == PEER_ROUTE:
        return _judge_peer(settings.peer_token, headers)
    if settings.auth:
        if not _presents(headers, "basic", base64.b64encode(settings.auth.encode(errors="surrogateescape")).decode()):
            return Refusal(
                401, "the user and password of flower.auth are needed", 'Basic realm="hostwise", charset="UTF-8"'
            )
    elif not is_loopback(_without_port(headers.get("Host", ""))):
        # DNS rebinding: a page whose name has come to mean 127.0.0.1 still sends that name.
        return Refusal(403, "without flower.auth, Flower answers only to localhost and loopback addresses")
    if method not in ("GET", "HEAD") and _is_cross_site(headers):
        return Refusal(403, "a page of another site may not change anything here")
    return None


def _judge_peer(token: str | None, headers: Mapping[str, str]) -> Refusal | None:
    if token is None:
        return Refusal(403, "this deployment takes no URLs from peers: flower.peer_token is not set")
    if not _presents(headers, "bearer", token):
        return Refusal(401, "the token is not this deployment's flower.peer_token", "Bearer")  # RFC 6750 §3
    return None


def _presents(headers: Mapping[str, str], scheme: str, secret: str) -> bool:
    given_scheme, _, given = headers.get("Authorization", "").partition(" ")
    return given_scheme.lower() == scheme and hmac.compare_digest(given.strip().encode(), secret.encode())


def _is_cross_site(headers: Mapping[str, str]) -> bool:
    """Browsers send one of these headers with every write. Other clients carry no one's cached password."""
    if site := headers.get("Sec-Fetch-Site"):
        return site != "same-origin"  # "same-site" includes every other port of localhost
    origin = headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != headers.get("Host")


def _without_port(host: str) -> str:
    name, _, port = host.rpartition(":")
    return name if name and port.isdecimal() else host
