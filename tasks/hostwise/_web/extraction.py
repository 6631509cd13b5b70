"""Scrapy's selectors, with which frostwork reads a page in one pass and builds no tree."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import frostwork

from hostwise._errors import UsageError

Fields = Mapping[str, str | Sequence[str]]

_USE_PARSEL = "parsel has all of Scrapy's selectors: pip install parsel, and use parsel.Selector(page.text)"
_SHAPE = 'extract takes names with selectors, such as {"name": "h1::text", "images": ["img::attr(src)"]}'


def extract(fields: Fields, html: bytes, encoding: str | None, url: str) -> dict[str, Any]:
    """`encoding` is the one that the headers state."""
    try:
        schema = _compiled(tuple([(name, tuple(one) if type(one) is list else one) for name, one in fields.items()]))
    except (AttributeError, TypeError):
        raise UsageError(_SHAPE) from None
    return schema.extract(html, encoding, url=url).to_dict()


@lru_cache(maxsize=256)
def _compiled(fields: tuple[tuple[str, object], ...]) -> frostwork.Page:
    schema = frostwork.Page()
    for name, wanted in fields:
        match wanted:
            case str():
                schema.field(name, wanted)
            case [str() as selector]:
                schema.field_all(name, selector)
            case _:
                raise UsageError(f"{name!r} must have a selector, or a list of one selector. {_SHAPE}")
    report = schema.check()
    for field in report.unsupported:
        raise UsageError(f"extract cannot read {field.name!r} with {field.selector!r}: {field.reason}. {_USE_PARSEL}")
    if report.over_budget:
        raise UsageError(
            f"these are too many selectors for one pass: split them over two calls. Or else, {_USE_PARSEL}"
        )
    return schema
