"""Fleet-wide politeness for your own HTTP clients. Blocks and pace are shared with hostwise's crawler."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hostwise_backoff._adapter import PoliteAdapter
    from hostwise_backoff._database import StateError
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
    "HostBlocked": "_refusals",
    "HostNotDue": "_refusals",
    "PoliteAdapter": "_adapter",
    "SharedHosts": "_shared",
    "StateError": "_database",
    "wait_for_host": "_wait",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hostwise_backoff' has no attribute {name!r}")
    return getattr(import_module(f"hostwise_backoff.{_HOMES[name]}"), name)
