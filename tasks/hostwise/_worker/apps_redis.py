"""The Redis that is a Celery app's broker, as a URL for the state. Celery spreads that over several settings."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from _hostwise_redis.urls import tls_options
from hostwise._errors import UsageError

_GIVE_URL = "call hostwise.install(app, redis=URL)"


def redis_url_of(app: Any) -> str | None:
    """None unless the broker is one Redis, with or without Sentinel."""
    try:
        # kombu has the last word on how a URL and the settings combine.
        connection = app.connection_for_write()
        if connection.transport_cls == "sentinel":
            return _through_sentinels(app, connection)
        if connection.transport_cls not in ("redis", "rediss") or len(set(connection.alt)) > 1:
            return None
        return _of_socket(connection) if "://" in (connection.hostname or "") else _direct(app, connection)
    except (KeyError, TypeError, ValueError) as error:
        # A port that cannot be read is often a part of a password.
        cause = "no port can be read" if "Port" in str(error) else f"{type(error).__name__}: {error}"
        raise UsageError(f"cannot read the settings of the app's broker: {cause}") from None


def _direct(app: Any, connection: Any) -> str:
    tls = _tls_of(app, connection)
    place = f"{_login(connection)}{_address(connection.hostname, connection.port or 6379)}/{_database(connection)}"
    return f"{'rediss' if tls else 'redis'}://{place}{_query(tls | _provider(connection))}"


def _of_socket(connection: Any) -> str:
    parts = urlsplit(connection.hostname)
    options = dict(parse_qsl(parts.query))
    options["db"] = options.pop("virtual_host", _database(connection)).strip("/") or "0"
    return f"unix://{parts.netloc}{parts.path}{_query(options)}"


def _through_sentinels(app: Any, connection: Any) -> str:
    if not (service := connection.transport_options.get("master_name")):
        raise UsageError("the app's broker is behind sentinels, and broker_transport_options has no master_name")
    sentinels = [app.connection_for_write(url) for url in connection.alt] or [connection]
    hosts = ",".join(_address(sentinel.hostname, sentinel.port or 26379) for sentinel in sentinels)
    tls, given = _tls_of(app, connection), connection.transport_options.get("sentinel_kwargs") or {}
    if given.get("credential_provider"):
        raise UsageError(f"hostwise cannot take the sentinels' credential_provider from the app: {_GIVE_URL}")
    # In Celery, the sentinels get neither the primary's login nor its TLS.
    own = {name: given.get(name) for name in ("username", "password")} | {"ssl": bool(given.get("ssl"))}
    own |= tls_options(given) if given.get("ssl") else {}
    options = tls | _provider(connection) | {f"sentinel_{name}": value for name, value in own.items()}
    place = f"{_login(connection)}{hosts}/{service}/{_database(connection)}"
    return f"{'rediss' if tls else 'redis'}+sentinel://{place}{_query(options)}"


def _tls_of(app: Any, connection: Any) -> dict[str, Any]:
    """Empty if there is no TLS."""
    # For rediss:// with no options, kombu makes up some that verify nothing.
    is_stated = app.conf.broker_use_ssl or "ssl_" in str(app.conf.broker_write_url).partition("?")[2]
    stated = connection.ssl if is_stated and isinstance(connection.ssl, Mapping) else {}
    return tls_options(stated) if stated or connection.transport_cls == "rediss" else {}


def _provider(connection: Any) -> dict[str, Any]:
    return {"credential_provider": getattr(connection, "credential_provider", None)}  # from kombu 5.6


def _login(connection: Any) -> str:
    user, password = (quote(part or "", "") for part in (connection.userid, connection.password))
    return f"{user}:{password}@" if user or password else ""


def _address(host: str | None, port: int) -> str:
    return f"[{host}]:{port}" if host and ":" in host else f"{host or 'localhost'}:{port}"


def _database(connection: Any) -> str:
    return str(connection.virtual_host or "").strip("/") or "0"


def _query(options: Mapping[str, Any]) -> str:
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, str | int) and not hasattr(value, "__fspath__"):
            raise UsageError(f"hostwise cannot take the broker's {name}, which is no text or number: {_GIVE_URL}")
    return f"?{urlencode(given)}" if given else ""
