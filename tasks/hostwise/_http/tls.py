"""TLS contexts, shared by the whole process: loading a CA bundle costs as much as a hundred pages."""

import os
import ssl
from functools import lru_cache

from requests.utils import DEFAULT_CA_BUNDLE_PATH

from hostwise._http.failures import TlsFailed
from hostwise._trouble import shortage

# As requests takes them: a switch or the CA bundle's path; a file with certificate and key, or one for each.
Verify = bool | str
ClientCertificate = str | tuple[str, str] | None

# Makes any end of a connection look like close_notify. Python sets it by default up to 3.11.4.
IGNORE_UNEXPECTED_EOF: int = getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
_LEGACY_SERVER_CONNECT = 0x4  # the ssl module names it from Python 3.12 on
_UNKNOWN_ISSUER = (20, 21)  # OpenSSL's verification codes
_WAY_THROUGH = "; http.verify = false under the host's pattern lets it through"
_OUTDATED = {
    "UNSAFE_LEGACY_RENEGOTIATION_DISABLED": "the server has no secure renegotiation",
    "UNSUPPORTED_PROTOCOL": "the server has only a version below TLS 1.2",
    "TLSV1_ALERT_PROTOCOL_VERSION": "the server has only a version below TLS 1.2",
    "DH_KEY_TOO_SMALL": "the server's Diffie-Hellman key is too small",
    "WRONG_SIGNATURE_TYPE": "the server signs with an outdated algorithm",
}


@lru_cache(maxsize=64)
def client_context(verify: Verify, certificate: ClientCertificate = None, *, owner: str = "fast") -> ssl.SSLContext:
    """Each `owner` has a context of its own, because urllib3 changes the ones that it is given."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.options &= ~IGNORE_UNEXPECTED_EOF
    context.set_alpn_protocols(["http/1.1"])
    if verify:
        _trust(context, DEFAULT_CA_BUNDLE_PATH if verify is True else verify)
    else:
        _accept_anything(context)
    if certificate:
        context.load_cert_chain(*((certificate,) if isinstance(certificate, str | os.PathLike) else certificate))
    return context


def _trust(context: ssl.SSLContext, location: str) -> None:
    try:
        if os.path.isdir(location):
            context.load_verify_locations(capath=location)
        else:
            context.load_verify_locations(cafile=location)
    except OSError as error:
        raise shortage(error) or TlsFailed("http.ca_bundle is missing or holds no certificate") from error


def _accept_anything(context: ssl.SSLContext) -> None:
    """Once anyone may pose as the host, refusing old versions and ciphers protects nothing."""
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.options |= _LEGACY_SERVER_CONNECT
    context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
    context.set_ciphers("DEFAULT:@SECLEVEL=0")


def tls_failure(error: ssl.SSLError) -> TlsFailed:
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = getattr(error, "verify_message", "no match").rstrip(".")
        if getattr(error, "verify_code", None) in _UNKNOWN_ISSUER:
            cause = "its issuer is unknown, or the server leaves out an intermediate certificate"
        return TlsFailed(f"certificate not accepted: {cause}{_WAY_THROUGH}")
    reason = getattr(error, "reason", None) or "connection closed"
    if reason in _OUTDATED:
        return TlsFailed(f"TLS failed: {_OUTDATED[reason]}{_WAY_THROUGH}")
    if reason.endswith("ALERT_HANDSHAKE_FAILURE"):
        return TlsFailed("TLS failed: handshake failure; if the server's ciphers are outdated, try http.verify = false")
    return TlsFailed(f"TLS failed: {reason.replace('_', ' ').lower()}")
