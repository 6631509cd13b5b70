"""Where Flower listens, and its link. It imports no Flower or Tornado, so a command can check before it starts any."""

import ipaddress
import secrets
import socket

from hostwise._errors import UsageError
from hostwise._settings.model import Settings
from hostwise._settings.sources import with_overrides


def is_loopback(host: str) -> bool:
    """Judged by its spelling: what a name resolves to can change."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def with_token(settings: Settings) -> tuple[Settings, str]:
    """Settings to serve Flower with, and the link to print. Only a token that is made here is in the link."""
    link = f"{check_address(settings)}/crawls"
    if settings.flower.auth or settings.flower.token:
        return settings, link
    token = secrets.token_hex(24)
    return with_overrides(settings, {"flower": {"token": token}}), f"{link}?token={token}"


def check_address(settings: Settings) -> str:
    """Return Flower's URL, if it may and can listen where the settings say."""
    with listen(settings):
        host = settings.flower.address.strip("[]") or "0.0.0.0"
        return f"http://{f'[{host}]' if ':' in host else host}:{settings.flower.port}{path_prefix(settings)}"


def path_prefix(settings: Settings) -> str:
    """With a slash before it and none after it, or empty."""
    return f"/{settings.flower.url_prefix.strip('/')}".rstrip("/")


def listen(settings: Settings) -> socket.socket:
    host, port = settings.flower.address.strip("[]"), settings.flower.port
    if not (settings.flower.auth or settings.flower.token or is_loopback(host)):
        raise UsageError(
            f"to listen on {host or 'every address'}, Flower needs a secret of your choice: "
            'set flower.auth (HOSTWISE_FLOWER__AUTH) to "user:password", set flower.token, or listen on 127.0.0.1'
        )
    if settings.flower.api_token and settings.flower.api_token in (settings.flower.token, settings.flower.peer_token):
        raise UsageError("flower.api_token must differ from flower.token and flower.peer_token, or it would open more")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise UsageError(
            f"Flower cannot listen on {host} port {port}: {cause}; change flower.port or flower.address"
        ) from None
