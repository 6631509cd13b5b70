"""Web Bot Auth as a site sees it, through a library that shares no code with the signer."""

import json
from base64 import urlsafe_b64decode
from types import SimpleNamespace

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from http_message_signatures import HTTPMessageVerifier, MappingKeyResolver, algorithms

ORIGIN = "https://bot.example"


def verifier_for(jwks):
    keys = {jwk["kid"]: Ed25519PublicKey.from_public_bytes(urlsafe_b64decode(jwk["x"] + "=")) for jwk in jwks}
    resolver = MappingKeyResolver(public_keys=keys, private_keys={})
    return HTTPMessageVerifier(signature_algorithm=algorithms.ED25519, key_resolver=resolver)


def verified_request(jwks, url, headers):
    request = SimpleNamespace(method="GET", url=url, headers=dict(headers))
    (result,) = verifier_for(jwks).verify(request, expect_tag="web-bot-auth", require_components=["@authority"])
    return result


def proven_keys(headers, body, origin=ORIGIN):
    """The ids of the keys that have signed a directory which was fetched from `origin`."""
    request = SimpleNamespace(method="GET", url=f"{origin}/.well-known/http-message-signatures-directory", headers={})
    response = SimpleNamespace(status_code=200, headers=dict(headers), request=request, url=request.url)
    results = verifier_for(json.loads(body)["keys"]).verify(
        response,
        expect_tag="http-message-signatures-directory",
        require_components=['"@authority";req', "content-digest"],
        body=body.encode(),
    )
    return [result.parameters["keyid"] for result in results]
