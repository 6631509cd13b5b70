"""How the requests to one host are made."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from requests import PreparedRequest
    from requests.adapters import BaseAdapter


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
