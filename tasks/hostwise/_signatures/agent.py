"""The bot as Web Bot Auth knows it: an origin, the keys that it publishes there, and the one that signs requests."""

import json
import time
from base64 import b64encode
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import NamedTuple

from hostwise._errors import UsageError
from hostwise._settings.identity import IdentitySettings
from hostwise._signatures.keys import SigningKey, load_key

DIRECTORY_PATH = "/.well-known/http-message-signatures-directory"

_LABEL = "sig1"
_REQUEST_LIFETIME = 60  # for so long, whoever has seen a signature can use it on the same host
_DIRECTORY_IS_CACHED = 3600


class Directory(NamedTuple):
    """The response that publishes the keys."""

    headers: dict[str, str]
    body: str


class Agent:
    def __init__(
        self, url: str, keys: Sequence[SigningKey], *, form: str, clock: Callable[[], float] = time.time
    ) -> None:
        """The first key signs requests."""
        self.url, self.key, self._keys, self._clock = url, keys[0], {key.id: key for key in keys}.values(), clock
        self._quoted_url = f'"{url}"'
        if form == "dictionary":
            self._header, self._component = f"{_LABEL}={self._quoted_url}", f'"signature-agent";key="{_LABEL}"'
        else:
            self._header, self._component = self._quoted_url, '"signature-agent"'

    def sign_request(self, authority: str) -> dict[str, str]:
        covered = {'"@authority"': authority, self._component: self._quoted_url}
        inputs, signature = self.key.sign(covered, tag="web-bot-auth", now=self._clock(), lifetime=_REQUEST_LIFETIME)
        return {
            "Signature-Agent": self._header,
            "Signature-Input": f"{_LABEL}={inputs}",
            "Signature": f"{_LABEL}={signature}",
        }

    def directory(self, lifetime: float) -> Directory:
        """Each key signs it, for `url` alone: signing a request's Host would let any site claim these keys."""
        body = json.dumps({"keys": [key.jwk for key in self._keys]}) + "\n"  # as an editor would save it
        digest = f"sha-256=:{b64encode(sha256(body.encode()).digest()).decode()}:"
        covered = {'"@authority";req': self.url.removeprefix("https://"), '"content-digest"': digest}
        signed = {
            f"sig{number}": key.sign(
                covered, tag="http-message-signatures-directory", now=self._clock(), lifetime=lifetime
            )
            for number, key in enumerate(self._keys, 1)
        }
        headers = {
            "Content-Type": "application/http-message-signatures-directory+json",
            "Content-Digest": digest,
            "Signature-Input": ", ".join(f"{label}={inputs}" for label, (inputs, _) in signed.items()),
            "Signature": ", ".join(f"{label}={signature}" for label, (_, signature) in signed.items()),
            "Cache-Control": f"max-age={_DIRECTORY_IS_CACHED}, no-transform",
        }
        return Directory(headers, body)


def load_agent(identity: IdentitySettings) -> Agent:
    if not identity.key:
        raise UsageError("bad setting identity.key: it is missing; `hostwise identity` makes a key")
    if not identity.url:
        raise UsageError("bad setting identity.url: it is missing; give the https origin that publishes identity.key")
    keys = [load_key(identity.key, "setting identity.key")]
    keys += [load_key(path, "setting identity.other_keys") for path in identity.other_keys]
    return Agent(identity.url, keys, form=identity.signature_agent)
