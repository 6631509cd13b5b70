"""TLS contexts, shared by the whole process: loading a CA bundle costs as much as a hundred pages."""

import os
import ssl
from functools import lru_cache

from requests.utils import DEFAULT_CA_BUNDLE_PATH

from hostwise._net.failures import TlsFailed


@lru_cache(maxsize=64)
def client_context(ca_bundle: str | None, owner: str) -> ssl.SSLContext:
    """Each `owner` has a context of its own, because urllib3 changes the ones that it is given."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    location = ca_bundle or DEFAULT_CA_BUNDLE_PATH
    try:
        if os.path.isdir(location):
            context.load_verify_locations(capath=location)
        else:
            context.load_verify_locations(cafile=location)
    except OSError:
        raise TlsFailed("http.ca_bundle is missing or holds no certificate") from None
    return context


def tls_failure(error: ssl.SSLError) -> TlsFailed:
    if isinstance(error, ssl.SSLCertVerificationError):
        return TlsFailed(f"certificate not accepted: {getattr(error, 'verify_message', 'no match')}")
    reason = getattr(error, "reason", None) or "connection closed"
    return TlsFailed(f"TLS failed: {reason.replace('_', ' ').lower()}")
