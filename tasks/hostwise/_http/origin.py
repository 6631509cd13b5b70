"""Where a request goes."""

import re
from functools import lru_cache
from typing import NamedTuple

from hostwise._http.failures import InvalidUrl

_ORIGIN = re.compile(r"(https?)://(?:[^/]*@)?((\[[0-9A-Fa-f:.]+\]|[^\0- \x7f-\U0010ffff:/?#\[\]]+)(?::([0-9]{1,5}))?)")
_URL = re.compile(r"(https?://[^/?#]+)([!\"$-~]*)(?:#.*)?")


class Origin(NamedTuple):
    scheme: str
    authority: str  # as in the Host header
    host: str  # IPv6 in brackets
    port: int

    def url(self, target: str) -> str:
        return f"{self.scheme}://{self.authority}{target}"


def split_url(url: str) -> tuple[Origin, str]:
    """Return the origin, and the path and query untouched."""
    parts = _URL.fullmatch(url)
    if parts is None:
        raise InvalidUrl("not a normalised HTTP URL")
    target = parts[2]
    return _origin(parts[1]), target if target.startswith("/") else "/" + target


@lru_cache(maxsize=8192)
def _origin(text: str) -> Origin:
    parts = _ORIGIN.fullmatch(text)
    if parts is None or int(parts[4] or 0) > 65535:
        raise InvalidUrl("not a normalised HTTP URL")
    scheme, authority, host, port = parts.groups()
    return Origin(scheme, authority, host, int(port) if port else 443 if scheme == "https" else 80)
