"""Names for an app's broker, by which a worker tells whether a callback is its own app's."""

import re
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from _hostwise_redis.urls import escape_password, sentinels_in

# The Redis that holds the state, as the process in which an app is installed spells it.
state_urls: "WeakKeyDictionary[Any, str]" = WeakKeyDictionary()

_LOOPBACK = re.compile(r"(?<=://)(127\.0\.0\.1|::1|None)(?=:\d+/)")
_REDIS_PORT = 6379


def broker_of(app: Any, state_url: str | None = None) -> str:
    """Every name that the app has for its broker, with semicolons between. None holds a credential."""
    connection = app.connection_for_write()
    servers = [app.connection_for_write(url) for url in connection.alt] or [connection]
    names = [_name_of(server) for server in servers]
    # Machines that share the state may each have their own name for its server, and yet mean one broker.
    if (state_url := state_url or state_urls.get(app)) and _places_of(state_url) & set(map(_place_of, servers)):
        names.append(f"redis://(state)/{_database_of(connection)}")
    return ";".join(names)


def aliases_of(app: Any) -> list[str]:
    """The names of the URLs under which others know this app's broker, or knew it before it moved."""
    urls = app.conf.get("hostwise_broker_aliases") or ()
    return [_name_of(app.connection_for_write(url)) for url in (urls.split(";") if isinstance(urls, str) else urls)]


def keyprefix_of(app: Any) -> str:
    return str((app.conf.broker_transport_options or {}).get("global_keyprefix") or "")


def name_of(app: Any) -> str:
    """Empty for an app that has no name of its own."""
    return "" if app.main in (None, "__main__") else str(app.main)


def is_same_broker(one: str, other: str) -> bool:
    """Both are as `broker_of` gives them. One server in common is enough."""
    return any(_is_same_server(a, b) for a in one.split(";") for b in other.split(";"))


def _is_same_server(*names: str) -> bool:
    (one, _, service), (other, _, other_service) = (_LOOPBACK.sub("localhost", name).partition("#") for name in names)
    # The scheme is left out, because redis:// and rediss:// may name the same server.
    is_same_place = one.partition("://")[2] == other.partition("://")[2]
    return is_same_place and (service == other_service or not (service and other_service))


def _name_of(connection: Any) -> str:
    host, port, service = _place_of(connection)
    return f"{connection.transport_cls}://{host}:{port}/{_database_of(connection)}{service and '#'}{service}"


def _place_of(connection: Any) -> tuple[str, int, str]:
    host = connection.hostname or "localhost"
    if "://" in host:  # the URL of a socket, with its password
        host = urlsplit(host)._replace(netloc="", scheme="").geturl()
    service = connection.transport_options.get("master_name") if connection.transport_cls == "sentinel" else None
    return host, connection.port or connection.transport.default_port, service or ""


def _places_of(state_url: str) -> set[tuple[str, int, str]]:
    if sentinels := sentinels_in(state_url):
        return {(host, port, sentinels.service) for host, port in sentinels.addresses}
    parts = urlsplit(escape_password(state_url))
    return set() if parts.scheme == "unix" else {(parts.hostname or "localhost", parts.port or _REDIS_PORT, "")}


def _database_of(connection: Any) -> str:
    place = str(connection.virtual_host or "").strip("/")
    return "" if place == "0" else place
