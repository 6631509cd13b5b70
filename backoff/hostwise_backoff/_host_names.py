"""The name under which a host's state is kept. It must be the crawler's, or the two would not see each other."""

import re

from ada_url import parse_url

_SCHEME = re.compile(r"(https?):|[a-z][a-z0-9+.-]*://", re.IGNORECASE | re.ASCII)
_PADDING = "".join(map(chr, range(0x21))) + "\xa0\u200b\u200e\u200f\u202f\u3000\ufeff"


def host_name(url: str) -> str:
    """The WHATWG host of a URL or of a bare name, without port or trailing dot."""
    if not isinstance(url, str):
        raise TypeError(f"expected a URL or a host name, not {type(url).__name__}")
    url = url.strip(_PADDING)
    # The messages leave the URL out: it may hold a password.
    scheme = _SCHEME.match(url)
    if scheme and not scheme[1]:
        raise ValueError("expected an http or https URL")
    try:
        parts = parse_url(url if scheme else f"https://{url}", attributes=("hostname",))
    except ValueError:
        raise ValueError("not a valid URL: its host or port is missing or malformed") from None
    return parts["hostname"].removesuffix(".")
