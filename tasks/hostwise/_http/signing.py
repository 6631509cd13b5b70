"""Adds the bot's signature to a request that is about to be written."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from hostwise._http.exchange import Outgoing
from hostwise._http.origin import Origin, split_url
from hostwise._http.writing import as_text

# Takes a request's authority, and returns the headers to add. The value of `Signature` is a secret.
Signer = Callable[[str], Mapping[str, str]]

_SIGNATURE_HEADERS = frozenset({"signature", "signature-input", "signature-agent"})
_HEADERS_THAT_MATTER = re.compile(r"\r\n(host|signature[\w-]*+): ([^\r]*+)", re.IGNORECASE)


def signature_for(sign: Signer, origin: Origin, headers: Mapping[Any, Any]) -> Mapping[str, str]:
    """Nothing for a request that is signed already: an API that wants its own signature may refuse a second."""
    own = {as_text(name).lower(): value for name, value in headers.items()}
    if not _SIGNATURE_HEADERS.isdisjoint(own):
        return {}
    authority = as_text(own.get("host", origin.authority)).lower()
    return sign(authority.removesuffix(":443" if origin.scheme == "https" else ":80"))  # RFC 9421 §2.2.3


def names_another_host(outgoing: Outgoing) -> bool:
    """Whether the request's own Host header names another host.

    Such a request is not signed, or anyone who can submit one could collect a signature for any site.
    """
    hosts = [value for name, value in (outgoing.own_headers or {}).items() if name.lower() == "host"]
    return any(host.lower() != split_url(outgoing.url)[0].authority for host in hosts)


def headers_that_matter(head: bytes) -> dict[str, str]:
    """What `signature_for` needs of a request that is bytes already."""
    return dict(_HEADERS_THAT_MATTER.findall(head.decode("latin-1")))


def with_headers(head: bytes, headers: Mapping[str, str]) -> bytes:
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    return b"%b%b\r\n" % (head[:-2], lines.encode("latin-1"))
