"""Celery's settings for the broker: the one in our settings, or the one of the user's app."""

import socket
import ssl
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, urlencode, urlsplit

from celery import Celery
from celery.app.defaults import DEFAULTS

from _hostwise_redis.urls import Sentinels, escape_password, hide_password, sentinels_in, tls_options
from hostwise._errors import UsageError
from hostwise._settings.model import Settings

# kombu's default is to wait for ever, on a server that a failover has taken away.
_TIMEOUT = 5.0
TIMEOUTS = {"socket_timeout": _TIMEOUT, "socket_connect_timeout": _TIMEOUT}
# For subscribers such as Flower, which send nothing that could time out. macOS lacks the first.
_PROBES = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_KEEPALIVE = {
    "socket_keepalive": True,
    "socket_keepalive_options": {getattr(socket, name): n for name, n in _PROBES.items() if hasattr(socket, name)},
}
# What decides where commands, replies and events go, and how they are written.
_SHARED_WITH_USERS_APP = ("broker_", "control_", "event_", "accept_content", "task_serializer")


def broker_configuration(settings: Settings, users_app: Celery | None) -> dict[str, Any]:
    """The part of our app's configuration that says how to reach the broker."""
    configuration = _copied_from(users_app) if users_app else _from_settings(settings)
    configuration |= {
        "broker_connection_retry": True,
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
    }
    if is_redis(users_app.connection_for_write()) if users_app else not configuration["broker_url"].startswith("amqp"):
        # Without ack emulation there is no record of unacknowledged messages for a dead worker to leave behind.
        own = {"priority_steps": [0], "ack_emulation": False, "health_check_interval": 10, **TIMEOUTS}
        given = configuration.get("broker_transport_options") or {}
        configuration["broker_transport_options"] = _KEEPALIVE | given | own
    return configuration


def is_redis(connection: Any) -> bool:
    """Whether a kombu connection leads to Redis, with or without Sentinel. It need not be open."""
    return bool(connection.transport.driver_type == "redis")


def broker_url(settings: Settings) -> str:
    """The broker's URL as kombu reads it, which is not quite as redis-py does."""
    return str(_from_settings(settings)["broker_url"])


def _copied_from(app: Celery) -> dict[str, Any]:
    conf: Any = app.conf
    copied = {name: conf[name] for name in DEFAULTS if name.startswith(_SHARED_WITH_USERS_APP)}
    # Only as attributes do these heed CELERY_BROKER_URL.
    return copied | {name: getattr(conf, name) for name in ("broker_url", "broker_read_url", "broker_write_url")}


def _from_settings(settings: Settings) -> dict[str, Any]:
    url = settings.broker or settings.redis
    if url is None:
        raise UsageError("no Redis is set: set HOSTWISE_REDIS, or `redis` in hostwise.toml")
    try:
        sentinels = sentinels_in(url)
        parts = urlsplit(sentinels.primary_url if sentinels else escape_password(url))
        _ = parts.port
    except ValueError as error:
        cause = error if "sentinel" in url.partition(":")[0] else "cannot read a host and a port"
        raise UsageError(f"bad setting broker: {cause} in {hide_password(url)}") from None
    options = dict(parse_qsl(parts.query))
    try:
        configuration = _through_sentinels(sentinels, parts, options) if sentinels else _direct(parts, options)
    except ValueError as error:
        raise UsageError(f"bad setting broker: {error} in {hide_password(url)}") from None
    # CELERY_BROKER_URL, if it is set for another app, would take the place of `broker_url`.
    urls = dict.fromkeys(("broker_read_url", "broker_write_url"), configuration["broker_url"])
    return configuration | urls | {"control_exchange": "hostwise"}


def _direct(parts: SplitResult, options: dict[str, str]) -> dict[str, Any]:
    place, path = _login(parts, options) + parts.netloc.rpartition("@")[2], parts.path
    if parts.scheme == "unix":
        query = f"?virtual_host={options['db']}" if "db" in options else ""
        return {"broker_url": f"redis+socket://{place}{path}{query}"}
    if parts.scheme.startswith("redis"):
        path = f"/{options['db']}" if "db" in options else path
        kept = _provider(options)
    else:
        kept = {name: value for name, value in options.items() if not name.startswith(("ssl_", "user", "pass"))}
    configuration: dict[str, Any] = {"broker_url": f"{parts.scheme}://{place}{path}{'?' * bool(kept)}{urlencode(kept)}"}
    if parts.scheme == "rediss":
        configuration["broker_use_ssl"] = tls_options(options)
    if parts.scheme == "amqps":
        files = {name: options.get(f"ssl_{name}") for name in ("ca_certs", "certfile", "keyfile")}
        configuration["broker_use_ssl"] = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": None, **files}
    return configuration


def _through_sentinels(sentinels: Sentinels, primary: SplitResult, options: dict[str, str]) -> dict[str, Any]:
    places = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in sentinels.addresses)
    path = f"/{options['db']}" if "db" in options else primary.path
    if provider := _provider(options):
        path += f"?{urlencode(provider)}"
    return {
        "broker_url": ";".join(f"sentinel://{_login(primary, options)}{place}{path}" for place in places),
        "broker_use_ssl": primary.scheme == "rediss" and tls_options(options),
        "broker_transport_options": {"master_name": sentinels.service, "sentinel_kwargs": sentinels.options},
    }


def _provider(options: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in options.items() if name == "credential_provider"}


def _login(parts: SplitResult, options: dict[str, str]) -> str:
    login, at, _ = parts.netloc.rpartition("@")
    if at or not options.get("password"):
        return login + at
    return f"{quote(options.get('username', ''), '')}:{quote(options['password'], '')}@"
