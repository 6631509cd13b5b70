"""Rows as a Parquet file, through pyarrow."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from types import NoneType, UnionType
from typing import IO, Any, Union, get_args, get_origin, get_type_hints

import msgspec

from hostwise._errors import UsageError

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
    text_columns = {name for name, kind in zip(columns, types, strict=True) if kind == pyarrow.string()}
    cells = ([_text(row.get(name)) if name in text_columns else row.get(name) for name in columns] for row in rows)
    with pyarrow.parquet.ParquetWriter(stream, schema, compression="zstd") as writer:
        for group in _groups(cells):
            writer.write_table(pyarrow.table(list(zip(*group, strict=True)), schema=schema))


def _arrow_type(hint: Any) -> Any:
    """What has no type of its own is text."""
    import pyarrow

    origin, arguments = get_origin(hint), [argument for argument in get_args(hint) if argument is not NoneType]
    if origin in (Union, UnionType) and len(arguments) == 1:
        return _arrow_type(arguments[0])
    if origin in (list, tuple):
        return pyarrow.list_(_arrow_type(arguments[0]))
    if dataclasses.is_dataclass(hint):
        return pyarrow.struct({name: _arrow_type(inner) for name, inner in get_type_hints(hint).items()})
    scalars = {
        bool: pyarrow.bool_(),
        int: pyarrow.int64(),
        float: pyarrow.float64(),
        datetime: pyarrow.timestamp("us", "UTC"),
    }
    return scalars.get(hint, pyarrow.string())


def _text(value: object) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()  # a lone surrogate


def _groups(rows: Iterable[list[Any]]) -> Iterator[list[list[Any]]]:
    group, size = [], 0
    for row in rows:
        group.append(row)
        size += sum(map(_size, row))
        if len(group) == _GROUP_ROWS or size > _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _size(cell: object) -> int:
    if isinstance(cell, list | tuple):
        return sum(map(_size, cell))
    return 8 + len(cell) if isinstance(cell, str) else 8
