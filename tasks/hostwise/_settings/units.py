"""Durations and sizes as people write them."""

import math
import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

_SECONDS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms msec millisecond milliseconds"),
        (1.0, "s sec secs second seconds"),
        (60.0, "m min mins minute minutes"),
        (3600.0, "h hr hrs hour hours"),
        (86400.0, "d day days"),
        (604800.0, "w week weeks"),
    )
    for name in names.split()
}
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_QUANTITY = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*")
_LONGEST = 3650 * 86400


def parse_duration(value: object) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else _sum_of_parts(value)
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
    """In the two largest units: 0.25s, 45s, 4m 56s, 3h, 2d 6h."""
    if seconds < 59.95:
        return f"{seconds:.3g}s"
    large, small = ("m", "s") if seconds < 3599.5 else ("h", "m") if seconds < 86370 else ("d", "h")
    whole, rest = divmod(round(seconds / _SECONDS[small]), round(_SECONDS[large] / _SECONDS[small]))
    return f"{whole}{large} {rest}{small}" if rest else f"{whole}{large}"


def _sum_of_parts(value: object) -> float | None:
    """Whatever `describe_duration` writes can be typed back."""
    if not isinstance(value, str) or _QUANTITY.fullmatch(value.lower()):
        return _quantity(value, {"": 1.0, **_SECONDS})
    parts = [_quantity(part, _SECONDS) for part in re.split(r"(?<=[a-z])\s*(?=\d)", value.lower())]
    return None if None in parts else sum(filter(None, parts))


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
