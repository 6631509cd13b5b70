"""The type that holds every value of a column without loss. Items are JSON, so a date is known by its form."""

import re
from datetime import date, datetime
from typing import Any

_MOST_FIELDS = 500  # an object with more keys, over all rows, is a dictionary and not a record
_DEEPEST = 20
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(?:\.\d{1,6})?(Z|[-+]\d\d:\d\d)?)?", re.ASCII)


class LocalTime:
    """Stands for a date and time that has no zone."""


class _LongInt:
    """Stands for an integer that 64 bits hold and a float does not."""


class SeenTypes:
    """What has been seen in one column, or at one place within its lists and objects."""

    def __init__(self, depth: int = 0) -> None:
        self._depth, self._types = depth, set[type]()
        self._elements: SeenTypes | None = None
        self._fields: dict[str, SeenTypes] = {}

    def add(self, value: object) -> None:
        if value is None or object in self._types:
            return
        self._types.add(kind := _type_of(value))
        if kind in (list, dict) and (self._depth >= _DEEPEST or len(self._fields) > _MOST_FIELDS):
            self._types.add(object)
        elif isinstance(value, list | tuple):
            self._elements = self._elements or SeenTypes(self._depth + 1)
            for element in value:
                self._elements.add(element)
        elif isinstance(value, dict):
            for name, inner in value.items():
                if name not in self._fields:
                    self._fields[name] = SeenTypes(self._depth + 1)
                self._fields[name].add(inner)

    def common_type(self) -> Any:
        """A class, a `list[...]`, or a dict of an object's keys and their types. `object` if the values disagree."""
        types = self._types
        if types and types <= {int, _LongInt}:
            return int
        if types == {int, float}:
            return float
        if types == {list} and self._elements:
            return list[self._elements.common_type()]  # type: ignore[misc]
        if types == {dict}:
            is_record = 0 < len(self._fields) <= _MOST_FIELDS and all(map(str.isprintable, self._fields))
            return {name: field.common_type() for name, field in self._fields.items()} if is_record else object
        return next(iter(types)) if len(types) == 1 else object


def _type_of(value: object) -> type:
    if isinstance(value, str):
        return _type_of_text(value)
    if isinstance(value, datetime):
        return datetime if value.tzinfo else LocalTime
    if type(value) is int and abs(value) > 2**53:
        return _LongInt if abs(value) < 2**63 else object
    return list if isinstance(value, tuple) else type(value)


def _type_of_text(text: str) -> type:
    if not (found := _MOMENT.fullmatch(text)):
        return str
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return str
    if found[2] and moment.utcoffset() and moment.year in (date.min.year, date.max.year):
        return str  # in UTC it may lie outside the calendar
    return datetime if found[2] else LocalTime if found[1] else date
