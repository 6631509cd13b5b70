"""Turns what a handler yields into JSON."""

from collections.abc import Mapping

import msgspec
from pydantic import BaseModel


def _as_builtin(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"an item cannot hold a {type(value).__name__}: it must be JSON")


_encode = msgspec.json.Encoder(enc_hook=_as_builtin).encode


def encode_item(item: object) -> msgspec.Raw:
    """Done as it is yielded, because a handler may change one dict and yield it again."""
    if not (encoded := _encode(item)).startswith(b"{"):
        raise TypeError(f"a handler yields dicts, dataclasses, pydantic models or Requests, not {type(item).__name__}")
    return msgspec.Raw(encoded)
