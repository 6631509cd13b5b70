"""Excel workbooks and Parquet files, each through its library. Both libraries are slow to import."""

import logging
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from typing import IO, Any

import msgspec

from hostwise._errors import UsageError
from hostwise._lists.columns import looks_like_url
from hostwise._lists.rows import Row, row_of

log = logging.getLogger("hostwise")

_ROWS_SEARCHED = 200


def workbook_rows(file: IO[bytes], name: str) -> Iterator[Row]:
    """The rows of the first visible sheet that has URLs, with cells as a CSV file would have them."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets = [sheet for sheet in visible if _has_urls(sheet)] or visible[:1]
        if len(sheets) > 1:
            log.warning(
                "%s has %d sheets with URLs, and only the first, %r, is read", name, len(sheets), sheets[0].title
            )
        if sheets:
            yield from _rows_of(sheets[0])
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise UsageError(f"this workbook cannot be read: {error}") from error


def parquet_objects(file: IO[bytes]) -> Iterator[dict[str, Any]]:
    """Each row as JSON would have it, without its empty cells."""
    try:
        import pyarrow.parquet
    except ImportError:
        raise UsageError("reading Parquet needs an extra: pip install 'hostwise[parquet]'") from None
    try:
        for batch in pyarrow.parquet.ParquetFile(file).iter_batches(batch_size=1000):
            for row in msgspec.json.decode(msgspec.json.encode(batch.to_pylist(), enc_hook=str)):
                yield {key: value for key, value in row.items() if value is not None}
    except (pyarrow.ArrowException, ValueError) as error:
        raise UsageError(f"this Parquet file cannot be read: {error}") from error


def _has_urls(sheet: Any) -> bool:
    return any(looks_like_url(cell) for row in islice(_rows_of(sheet), _ROWS_SEARCHED) for cell in row.cells)


def _rows_of(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state a size of one cell
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [_as_text(value) for value in values]
        if row := row_of(number, "\t".join(cells), cells):
            yield row


def _as_text(value: object) -> str:
    if isinstance(value, datetime) and value.time() == time.min:
        value = value.date()
    return "" if value is None else str(value)
