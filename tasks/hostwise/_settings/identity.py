"""The settings under `identity`."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator

from hostwise._settings.values import OneOrMany, Section
from hostwise._web.urls import BadUrl, normalize, origin_of

_KEY_ITSELF = re.compile(r"PRIVATE KEY|MC4CAQAwBQYDK2Vw|[\n\0]")  # the second is how every Ed25519 key starts


def _path(text: str) -> str:
    if not text or _KEY_ITSELF.search(text):
        raise ValueError("expected the path of a PEM file, and not the key itself")
    return text


def _https_origin(text: str) -> str:
    try:
        url = normalize(text)
    except BadUrl:
        url = ""
    if not re.fullmatch(r"https://[\w.:\[\]-]+/", url) or "@" in text:
        raise ValueError("expected an https origin with no path, such as https://bot.example.org")
    return origin_of(url)


_KeyFile = Annotated[str, AfterValidator(_path)]


class IdentitySettings(Section):
    key: _KeyFile | None = None
    url: Annotated[str, AfterValidator(_https_origin)] | None = None
    other_keys: Annotated[tuple[_KeyFile, ...], OneOrMany] = ()  # published, but not used for requests
    signature_agent: Literal["string", "dictionary"] = "string"
