"""Durations and sizes as people write them."""

import math
import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

_SECONDS = {"": 1.0, "ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_QUANTITY = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*")
_LONGEST = 3650 * 86400


def parse_duration(value: object) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else _quantity(value, _SECONDS)
    if seconds is None or seconds < 0:
        raise ValueError("expected a duration: seconds, or like 500ms, 10s, 5m, 2h, 14d")
    if seconds > _LONGEST:
        raise ValueError("expected a duration of at most ten years")
    return seconds


def parse_size(value: object) -> int:
    size = _quantity(value, _BYTES)
    if size is None or size < 1:
        raise ValueError("expected a size: bytes, or like 500KB, 32MiB, 1GiB")
    return int(size)


def describe_duration(seconds: float) -> str:
    for unit in ("d", "h", "m"):
        if seconds >= 2 * _SECONDS[unit] or seconds == _SECONDS[unit]:
            return f"{seconds / _SECONDS[unit]:.3g}{unit}"
    return f"{seconds:.3g}s"


def _quantity(value: object, units: dict[str, float] | dict[str, int]) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, str) and (match := _QUANTITY.fullmatch(value.lower())) and match[2] in units:
        return float(match[1]) * units[match[2]]
    return None


def _above_zero(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("expected a duration above zero")
    return seconds


Duration = Annotated[float, BeforeValidator(parse_duration)]
PositiveDuration = Annotated[Duration, AfterValidator(_above_zero)]
Size = Annotated[int, BeforeValidator(parse_size)]
