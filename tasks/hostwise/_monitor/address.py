"""Where Flower may listen. It imports neither Flower nor Tornado, so a command can check before it starts anything."""

import ipaddress
import socket

from hostwise._errors import UsageError
from hostwise._settings.model import Settings


def is_loopback(host: str) -> bool:
    """Judged by its spelling: what a name resolves to can change."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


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
    if settings.flower.auth is None and not is_loopback(host):
        raise UsageError(
            f"Flower would let anyone who reaches {host or 'this machine'} steer the crawler: "
            'set flower.auth (HOSTWISE_FLOWER__AUTH) to "user:password", or listen on 127.0.0.1'
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise UsageError(
            f"Flower cannot listen on {host} port {port}: {cause}; change flower.port or flower.address"
        ) from None
