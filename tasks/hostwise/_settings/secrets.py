"""Keeps the secrets in the settings out of text that others will read."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from hostwise._settings.model import Settings, given

_SECRET_NAME = re.compile(r"auth|token|secret|password|key|cookie|credential", re.IGNORECASE)
_USERINFO = re.compile(r"(?<=://)[^/\s@]*:([^/\s]*)(?=@)")
_SHORTEST_SECRET = 6  # hiding shorter ones would garble ordinary words, and show where they stand


class Scrubber:
    def __init__(self, settings: Settings, others: Iterable[str] = ()) -> None:
        self._settings = settings
        found = {secret for key, value in flatten(settings) for secret in _secrets_in(key, value)}
        self._secrets = sorted({*(s for s in found if len(s) >= _SHORTEST_SECRET), *others}, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return _USERINFO.sub("***", text)

    def knowing(self, secrets: Iterable[str]) -> "Scrubber":
        """One that also hides these, however short they are, and as a URL or a form would spell them."""
        spelt = {spell(secret) for secret in secrets if secret for spell in (str, quote, quote_plus)}
        return Scrubber(self._settings, spelt)

    def describe(self, error: BaseException) -> str:
        text = self(f"{type(error).__name__}: {error}")[:500]
        return text.encode(errors="backslashreplace").decode()


def flatten(settings: Settings) -> Iterator[tuple[str, Any]]:
    return _leaves("", settings.model_dump(by_alias=True))


def comparable(settings: Settings) -> dict[str, str]:
    """The settings that workers can publish, for `doctor` to compare."""
    local = ("redis", "broker", "out", "flower.", "log.", "options.", "peers.")
    hosts = {pattern: given(override) for pattern, override in settings.hosts.items()}
    return {
        key: json.dumps(value, default=str)
        for key, value in _leaves("", settings.model_dump(by_alias=True) | {"hosts": hosts})
        if not key.startswith(local) and not re.search(r"(^|\.)http\.(headers\.|auth$|proxy$)", key)
    }


def _leaves(prefix: str, tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(f"{prefix}{key}.", value)
        else:
            yield prefix + key, value


def _secrets_in(key: str, value: object) -> Iterator[str]:
    if not isinstance(value, str):
        return
    for password in (*_USERINFO.findall(value), *re.findall(r"password=([^&]+)", value)):
        yield from (password, unquote(password))
    if _SECRET_NAME.search(key.rpartition(".")[2]):
        yield from (value, re.split("[: ]", value, maxsplit=1)[-1])
