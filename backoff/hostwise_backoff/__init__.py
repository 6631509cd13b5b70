"""Fleet-wide politeness for your own HTTP clients. Blocks and pace are shared with hostwise's crawler."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from _hostwise_redis.database import StateError
    from hostwise_backoff._adapter import PoliteAdapter
    from hostwise_backoff._refusals import HostBlocked, HostNotDue
    from hostwise_backoff._shared import SharedHosts
    from hostwise_backoff._wait import wait_for_host

__all__ = [
    "HostBlocked",
    "HostNotDue",
    "PoliteAdapter",
    "SharedHosts",
    "StateError",
    "wait_for_host",
]

# Loaded on first use: a worker must patch the standard library before anything imports `ssl`.
_HOMES = {
    "HostBlocked": "hostwise_backoff._refusals",
    "HostNotDue": "hostwise_backoff._refusals",
    "PoliteAdapter": "hostwise_backoff._adapter",
    "SharedHosts": "hostwise_backoff._shared",
    "StateError": "_hostwise_redis.database",
    "wait_for_host": "hostwise_backoff._wait",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hostwise_backoff' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
