"""Checks a request's fields against a function's keyword-only parameters, and calls it with them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec

from hostwise._errors import UsageError

Offset = Annotated[int, msgspec.Meta(ge=0, le=10_000_000)]
Limit = Annotated[int, msgspec.Meta(ge=1, le=1000)]
WaitSeconds = Annotated[float, msgspec.Meta(ge=0, le=60)]

_Value = TypeVar("_Value")


def call_with(
    function: Callable[..., _Value], leading: Sequence[object], fields: Mapping[str, Any], *, from_text: bool = False
) -> _Value:
    """`from_text` is for a query string, where numbers and booleans come as text."""
    try:
        checked = msgspec.convert(fields, _fields_of(function), strict=not from_text)
    except msgspec.ValidationError as error:
        raise UsageError(f"bad request: {error}") from None
    return function(*leading, **msgspec.structs.asdict(checked))


def known_to(function: Callable[..., object], fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name in _fields_of(function).__struct_fields__}


@cache
def _fields_of(function: Callable[..., object]) -> type[msgspec.Struct]:
    fields = [
        (name, parameter.annotation, msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    ]
    return msgspec.defstruct(function.__name__, fields, kw_only=True, forbid_unknown_fields=True)
