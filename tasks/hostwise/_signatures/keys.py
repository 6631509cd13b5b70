"""Ed25519 keys: in PEM files, as JSON Web Keys, and the signatures that they make (RFC 9421)."""

import json
import os
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Mapping
from hashlib import sha256

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from hostwise._errors import UsageError

_LARGEST_FILE = 64 * 1024
_NONCE_BYTES = 64


class SigningKey:
    def __init__(self, private: Ed25519PrivateKey) -> None:
        self._private = private
        required = {"crv": "Ed25519", "kty": "OKP", "x": _base64url(private.public_key().public_bytes_raw())}
        self.id = _base64url(sha256(json.dumps(required, separators=(",", ":")).encode()).digest())  # RFC 7638
        self.jwk = {"kid": self.id, **required}

    def sign(self, covered: Mapping[str, str], *, tag: str, now: float, lifetime: float) -> tuple[str, str]:
        """Return what follows the label in Signature-Input and in Signature. `covered` has each component's value."""
        created, nonce = int(now), b64encode(os.urandom(_NONCE_BYTES)).decode()
        parameters = (
            f"({' '.join(covered)});created={created};expires={created + int(lifetime)}"
            f';keyid="{self.id}";alg="ed25519";nonce="{nonce}";tag="{tag}"'
        )
        lines = "".join([f"{component}: {value}\n" for component, value in covered.items()])
        signature = self._private.sign(f'{lines}"@signature-params": {parameters}'.encode())
        return parameters, f":{b64encode(signature).decode()}:"


def load_key(path: str, setting: str) -> SigningKey:
    try:
        with open(path, "rb") as file:
            pem = file.read(_LARGEST_FILE)
        private = serialization.load_pem_private_key(pem, password=None)
    except FileNotFoundError:
        problem = "does not exist; `hostwise identity` makes a key"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except TypeError:
        problem = "has a passphrase; `openssl pkey` can write it without one"
    except (ValueError, UnsupportedAlgorithm):
        problem = "holds no private key in PEM format"
    else:
        if isinstance(private, Ed25519PrivateKey):
            return SigningKey(private)
        problem = "holds another kind of key than Ed25519"
    raise UsageError(f"bad {setting}: {path} {problem}")


def make_key(path: str) -> None:
    """Only its owner may read the file. One that exists is never replaced."""
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(pem)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise UsageError(f"cannot write a key to {path}: {error.strerror}") from None


def _base64url(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")
