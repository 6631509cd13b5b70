"""Rows as a Parquet file, through pyarrow."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from types import NoneType, UnionType
from typing import IO, Any, Union, get_args, get_origin, get_type_hints

import msgspec

from hostwise._errors import UsageError
from hostwise._export.column_types import LocalTime
from hostwise._model.batches import batches_by_size

_GROUP_ROWS = 20_000
_GROUP_BYTES = 32 * 1024 * 1024

Rows = Iterable[Mapping[str, Any]]


def parquet_writer() -> Callable[[Rows, Mapping[str, Any], IO[bytes]], None]:
    """Fails before any work is done, if the extra is missing."""
    try:
        import pyarrow.parquet  # noqa: F401
    except ImportError as error:
        raise UsageError("Parquet needs pyarrow: pip install 'hostwise[parquet]'") from error
    return _write


def _write(rows: Rows, columns: Mapping[str, Any], stream: IO[bytes]) -> None:
    import pyarrow
    import pyarrow.parquet

    types = [_arrow_type(hint) for hint in columns.values()]
    schema = pyarrow.schema(zip(map(_text, columns), types, strict=True))
    converters = dict(zip(columns, map(_converter, types), strict=True))
    cells = ([convert(row.get(name)) for name, convert in converters.items()] for row in rows)
    with pyarrow.parquet.ParquetWriter(stream, schema, compression="zstd") as writer:
        for group in batches_by_size(cells, _size, full_size=_GROUP_BYTES, most_items=_GROUP_ROWS):
            writer.write_table(pyarrow.table(list(zip(*group, strict=True)), schema=schema))


def _arrow_type(hint: Any) -> Any:
    """What has no type of its own is text."""
    import pyarrow

    if isinstance(hint, dict):
        return pyarrow.struct({name: _arrow_type(inner) for name, inner in hint.items()})
    origin, arguments = get_origin(hint), [argument for argument in get_args(hint) if argument is not NoneType]
    if origin in (Union, UnionType) and len(arguments) == 1:
        return _arrow_type(arguments[0])
    if origin in (list, tuple):
        return pyarrow.list_(_arrow_type(arguments[0]))
    if dataclasses.is_dataclass(hint):
        return _arrow_type(get_type_hints(hint))
    scalars = {
        bool: pyarrow.bool_(),
        int: pyarrow.int64(),
        float: pyarrow.float64(),
        datetime: pyarrow.timestamp("us", "UTC"),
        LocalTime: pyarrow.timestamp("us"),
        date: pyarrow.date32(),
    }
    return scalars.get(hint, pyarrow.string())


def _converter(kind: Any) -> Callable[[Any], Any]:
    """Makes a value fit an Arrow type."""
    from pyarrow import types

    if types.is_list(kind):
        convert = _converter(kind.value_type)
        return lambda values: None if values is None else [convert(value) for value in values]
    if types.is_struct(kind):
        fields = [(field.name, _converter(field.type)) for field in kind]
        return lambda value: None if value is None else {name: convert(value.get(name)) for name, convert in fields}
    if types.is_temporal(kind):
        parse = date.fromisoformat if types.is_date(kind) else datetime.fromisoformat
        return lambda value: parse(value) if isinstance(value, str) else value
    return _text if types.is_string(kind) else lambda value: value


def _text(value: object) -> str | None:
    if value is None:
        return None
    plain = value if isinstance(value, str) else msgspec.to_builtins(value)
    text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()  # a lone surrogate


def _size(cell: object) -> int:
    if isinstance(cell, list | tuple):
        return 8 + sum(map(_size, cell))
    if isinstance(cell, dict):
        return sum(map(_size, cell.values()))
    return 8 + len(cell) if isinstance(cell, str) else 8
