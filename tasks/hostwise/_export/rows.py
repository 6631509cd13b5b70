"""Rows as JSON Lines, CSV or Parquet, streamed."""

import csv
import io
import json
import pickle
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import IO, Any, TextIO

import msgspec

from hostwise._archive.blobs import storage_errors
from hostwise._errors import UsageError
from hostwise._export.column_types import SeenTypes
from hostwise._export.parquet import parquet_writer
from hostwise._export.targets import Target, stream_to

ROW_FORMATS = ("jsonl", "csv", "parquet")

_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@＝＋－＠]")
# Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell there, even inside quotes.
_FORMULA_AFTER_SEPARATOR = re.compile(r'([;\t\n])(?=[ "]*[=+@]|[ "]*-[^;\t\n]*[(|!])')
# A plus before seven or more digits is a telephone number, whose plus and last digits a spreadsheet would drop.
_SIGNED_NUMBER = re.compile(r" *(-|\+(?!\d{7,} *$))(\d+([.,]\d{3})*([.,]\d*)?|\.\d+)([eE][-+]?\d+)?%? *", re.ASCII)
# There, too, a comma is a decimal point, so a line that starts with `-3,` goes on as a formula.
_REST_OF_FORMULA = re.compile(r"[\d\s.%eE]*[-+*/^&<>=].*[(|!]", re.DOTALL)
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")

Columns = Mapping[str, Any]  # each one's name and Python type


def export_rows(rows: Iterable[object], to: Target, format: str, columns: Columns | None = None) -> int:
    """Write mappings or dataclasses, and return how many. Without `columns`, every key that occurs is one."""
    if format not in ROW_FORMATS:
        raise UsageError(f"rows cannot be written as {format!r}; there are: {', '.join(ROW_FORMATS)}")
    write_table = parquet_writer() if format == "parquet" else _write_csv_bytes
    written = 0

    def counted() -> Iterator[object]:
        nonlocal written
        for row in rows:
            written += 1
            yield row

    with stream_to(to, format) as stream:
        if format == "jsonl":
            stream.writelines(map(json_line, counted()))
        elif columns is not None:
            write_table(map(_plain, counted()), columns, stream)
        else:
            with _with_columns(map(_plain, counted())) as (again, found):
                write_table(again, found, stream)
    return written


def json_line(value: object) -> bytes:
    """ASCII only: control characters from a server then cannot reach a terminal."""
    try:
        line = msgspec.json.encode(value)
        if line.isascii() and b"\x7f" not in line:
            return line + b"\n"
    except UnicodeEncodeError:  # a lone surrogate in someone's meta
        pass
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode() + b"\n"


def write_csv(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], stream: TextIO) -> None:
    """Write a header and the rows. Open `stream` with `newline=""`."""
    writer = csv.writer(stream)
    writer.writerow(_cells(columns))
    writer.writerows(_cells(row.get(column) for column in columns) for row in rows)


def _cells(values: Iterable[object]) -> list[str]:
    cells = [_cell(value) for value in values]
    if len(cells) > 1 and _SIGNED_NUMBER.fullmatch(cells[0]) and _REST_OF_FORMULA.match(cells[1]):
        cells[1] = "'" + cells[1]
    return cells


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool() | dict() | list() | tuple():
            text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
        case datetime():
            return str(msgspec.to_builtins(value))
        case _:
            text = str(value)
    text = _FORMULA_AFTER_SEPARATOR.sub(r"\1'", _CONTROLS.sub("\ufffd", text))
    return "'" + text if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def _write_csv_bytes(rows: Iterable[Mapping[str, Any]], columns: Columns, stream: IO[bytes]) -> None:
    text = io.TextIOWrapper(stream, "utf-8", errors="backslashreplace", newline="")
    try:
        write_csv(rows, list(columns), text)
    finally:
        text.detach()  # the stream is the caller's to close


def _plain(row: object) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(row, builtin_types=[datetime], str_keys=True)
    return plain


@contextmanager
def _with_columns(rows: Iterable[dict[str, Any]]) -> Iterator[tuple[Iterator[dict[str, Any]], Columns]]:
    """A table names its columns first, so the rows wait in a temporary file until the last has been seen."""
    seen = defaultdict[str, SeenTypes](SeenTypes)
    count = 0
    with tempfile.TemporaryFile() as file:
        with storage_errors(f"write a temporary file in {tempfile.gettempdir()}"):
            for row in rows:
                for name, value in row.items():
                    seen[name].add(value)
                pickle.dump(row, file)
                count += 1
            file.seek(0)
        columns = {name: types.common_type() for name, types in seen.items()}
        yield (pickle.load(file) for _ in range(count)), columns
