"""How the requests to one host are made."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from requests import PreparedRequest
    from requests.adapters import BaseAdapter


HARMLESS_HEADERS = frozenset(
    {"host", "user-agent", "from", "connection", "cache-control", "pragma", "dnt"}
    | {"accept", "accept-charset", "accept-encoding", "accept-language"}
)


@dataclass(frozen=True)
class HttpOptions:
    """`timeout` bounds each wait on the network, and `deadline` the whole fetch.

    `adapter` is "fast", "stock", or a factory that returns a new requests adapter on every call.
    `allow_private` is a switch, or the CIDR ranges to allow.
    Without `verify`, any certificate and outdated TLS are accepted. Large bodies wait in `spool_folder`.
    """

    user_agent: str
    timeout: float
    deadline: float
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    auth: tuple[str, str] | None = field(default=None, repr=False)
    proxy: str | None = field(default=None, repr=False)
    ca_bundle: str | None = None
    adapter: str | Callable[[], BaseAdapter] = "fast"
    allow_private: bool | tuple[str, ...] = False
    verify: bool = True
    before_request: Callable[[PreparedRequest], PreparedRequest | None] | None = None
    spool_folder: str | None = None

    @cached_property
    def without_secrets(self) -> HttpOptions:
        """These very options, if they have none."""
        headers = tuple((name, value) for name, value in self.headers if name.lower() in HARMLESS_HEADERS)
        bare = replace(self, headers=headers, auth=None, before_request=None)
        return self if bare == self else bare
