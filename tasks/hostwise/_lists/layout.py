"""Work out from its first lines how a URL list is laid out."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from hostwise._errors import UsageError
from hostwise._lists.columns import choose_column, is_full_url, is_url_name, looks_like_url, same_name
from hostwise._lists.lines import MAX_LINE_LENGTH, Line
from hostwise._lists.rows import Row, is_comment, split_rows

_DELIMITERS = "\t;,|"
_MAX_ROWS_ABOVE_HEADER = 30
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_JSON_ARRAY = re.compile(r'\[\s*(?:[{"]|\]?$)')
_MARKUP = re.compile(r"<(?:\?xml|!doctype|html|urlset|sitemapindex|rss|feed)", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+")


@dataclass(frozen=True, slots=True)
class Plain:
    """One URL a line."""

    header_line: int = 0


@dataclass(frozen=True, slots=True)
class Table:
    delimiter: str
    names: list[str]
    url_index: int
    header: Row | None


@dataclass(frozen=True, slots=True)
class JsonLines:
    key: str


@dataclass(frozen=True, slots=True)
class _Split:
    """The sample as one delimiter would cut it."""

    delimiter: str
    header: Row | None
    rows: list[Row]

    @property
    def url_rows(self) -> list[Row]:
        return [row for row in self.rows if _has_url(row)]


def is_sep_line(text: str) -> bool:
    return _SEP_LINE.fullmatch(text) is not None


def parse_json_line(text: str) -> object:
    """Raises `ValueError`. NaN and Infinity, which Python and pandas write though JSON has neither, become null."""
    text = text.removesuffix(",")
    try:
        try:
            return msgspec.json.decode(text)
        except ValueError:
            return msgspec.json.decode(json.dumps(json.loads(text, parse_constant=lambda _: None)))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def detect_layout(sample: Sequence[Line], file_name: str, column: str | None) -> Plain | Table | JsonLines:
    content = [text.strip() for _, text in sample if text.strip() and not is_comment(text)]
    if not content:
        return Plain()
    _refuse_other_formats(content[0])
    sample = [line for line in sample if len(line[1]) <= MAX_LINE_LENGTH]
    if 2 * sum(text.startswith(("{", '"http')) for text in content) >= len(content) and (
        objects := [found for text in content if (found := _json_object(text))]
    ):
        return _json_lines(objects, column)
    if declared := _SEP_LINE.fullmatch(content[0]):
        return _table(_split([line for line in sample if not is_sep_line(line[1])], declared[1], column), column)

    splits = [_split(sample, delimiter, column) for delimiter in _DELIMITERS]
    best = max(splits, key=lambda split: (_evidence(split, column), _regularity(split)))
    if _evidence(best, column):
        return _table(best, column)
    return _one_column(splits, file_name.lower().removesuffix(".gz"), column)


def _refuse_other_formats(first: str) -> None:
    if first == "{" or _JSON_ARRAY.match(first):
        raise UsageError("this is a JSON document, not JSON Lines: put one object on each line, as jq -c '.[]' does")
    if _MARKUP.match(first):
        raise UsageError("this is XML or HTML, not a list of URLs: for a sitemap, give its URL to --sitemap")


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        value = parse_json_line(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _json_lines(objects: list[dict[str, Any]], column: str | None) -> JsonLines:
    values: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}
    for found in objects:
        for spelling, value in found.items():
            key = spellings.setdefault(spelling.casefold(), spelling)
            values.setdefault(key, []).extend([value.strip()] if isinstance(value, str) and value.strip() else [])
    keys = list(values)
    return JsonLines(keys[choose_column(keys, list(values.values()), column)])


def _has_url(row: Row) -> bool:
    return any(map(looks_like_url, row.cells))


def _names_the_urls(row: Row, column: str | None) -> bool:
    return any(
        is_url_name(cell) or (column and not column.isdecimal() and same_name(cell, column)) for cell in row.cells
    )


def _split(sample: Sequence[Line], delimiter: str, column: str | None) -> _Split:
    rows = list(split_rows(sample, delimiter))
    header = _find_header(rows, column)
    below = header.number if header else 0
    return _Split(delimiter, header, [row for row in rows if row.number > below and not is_comment(row.text)])


def _find_header(rows: list[Row], column: str | None) -> Row | None:
    """The row that names the columns. Titles and notes may stand above it, and bad rows below."""
    # A first column may be called "#".
    rows = [row for row in rows if not is_comment(row.text) or (row.cells[0] == "#" and len(row.cells) > 1)]
    url_columns = Counter(index for row in rows for index, cell in enumerate(row.cells) if looks_like_url(cell))
    top = [row for row in rows[:_MAX_ROWS_ABOVE_HEADER] if not any(map(is_full_url, row.cells))]
    if not url_columns:
        return next((row for row in top if _names_the_urls(row, column)), None)

    main_column = url_columns.most_common(1)[0][0]
    data = [row for row in rows if looks_like_url(row.cell(main_column))]
    width = _usual_width(data)
    # A note such as "Site: https://example.org" may stand above a header, but rows shaped like the data may not.
    first_data = next(row.number for row in data if len(row.cells) == width)
    named = [row for row in top if row.number < first_data and _names_the_urls(row, column)]
    unnamed = [
        row
        for row in top
        if row.number < data[0].number
        and len(row.cells) >= max(2, width)
        and row.cell(main_column)
        and not _NUMBER.fullmatch(row.cells[0])
        and not any("://" in cell for cell in row.cells)
    ]
    aligned = [row for row in named if any(is_url_name(row.cell(index)) for index in url_columns)]
    # Of two rows that name the URLs, the upper is a title. Of two that do not, the lower may be bad data.
    return max(aligned[::-1] or unnamed or named, key=lambda row: len(row.cells), default=None)


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 0


def _regularity(split: _Split) -> float:
    counts = Counter(row.text.count(split.delimiter) for row in split.rows)
    return max((rows for count, rows in counts.items() if count), default=0) / max(1, len(split.rows))


def _evidence(split: _Split, column: str | None) -> int:
    """How strongly the sample says that this delimiter parts cells, and is not just a character in URLs."""
    rows = split.url_rows
    if split.header and split.delimiter in split.header.text and _names_the_urls(split.header, column):
        return 3
    cut = [row for row in rows if split.delimiter in row.text]
    if split.delimiter == "\t":  # No URL holds a tab, but a plain list may be indented with them.
        return 2 if cut and 2 * sum("\t" in row.text.strip() for row in cut) >= len(rows) else 0
    if not rows:  # A table without URLs gets one message, not one for each row.
        return int(len(split.rows) > 1 and all(len(row.cells) > 1 for row in split.rows))
    if 2 * len(cut) <= len(rows):
        return 0
    if split.header:
        return 2 if len(split.header.cells) > 1 else 0
    return int(2 * sum(_cannot_be_one_url(row, split.delimiter) for row in cut) >= len(cut))


def _cannot_be_one_url(row: Row, delimiter: str) -> bool:
    first, *others = row.cells
    if not others:
        return row.text.rstrip().endswith(delimiter)
    after = row.text.strip().partition(delimiter)[2]
    if delimiter == ";" and re.match(r"\w+=", after):  # a path parameter, as in ;jsessionid=
        return False
    return (
        not looks_like_url(first)
        or "/" not in first.replace("//", "", 1)  # no host name holds a delimiter
        or (is_full_url(others[0]) and "?" not in first)
        or re.search(r'[\s"]', after) is not None
    )


def _one_column(splits: list[_Split], file_name: str, column: str | None) -> Plain | Table:
    """Nothing in the sample shows a table, but URLs followed by words without spaces might still be one."""
    header = next((split.header for split in splits if split.header and len(split.header.cells) == 1), None)
    for split in [] if header else splits:
        rows = split.url_rows
        if not rows or len({row.text.count(split.delimiter) for row in rows}) > 1 or _usual_width(rows) < 2:
            continue
        inside_urls = all(re.search(r"[?@#]|;\w+=", row.cells[0] + split.delimiter + row.cell(1)) for row in rows)
        if column is not None or (file_name.endswith(".csv") and not inside_urls):
            return _table(split, column)
        if file_name.endswith(".csv") or not (inside_urls or file_name.endswith(".txt")):
            raise UsageError(
                f"line {rows[0].number} and the others each hold {split.delimiter!r}, which may end the URL or be part "
                "of it: pass --column 1 if it ends the URL, or add a first line that says url if it does not"
            )
    if column is not None:
        choose_column([header.cells[0] if header else "column_1"], [], column)
    return Plain(header.number if header else 0)


def _table(split: _Split, column: str | None) -> Table:
    header = split.header
    if header:
        width = max(len(header.cells), header.text.count(split.delimiter) + 1 if '"' not in header.text else 0)
        width = max(width, _usual_width(split.url_rows))
    else:
        width = max((len(row.cells) for row in split.rows), default=1)
    names: dict[str, None] = {}
    for index in range(width):
        name = (header and header.cell(index)) or f"column_{index + 1}"
        while name in names:
            name = f"{name}_{index + 1}"
        names[name] = None
    columns: list[list[str]] = [[] for _ in names]
    for row in split.rows:
        for cells, cell in zip(columns, row.cells, strict=False):
            cells.extend([cell] if cell else [])
    if header is None and not split.rows:
        return Table(split.delimiter, [*names], 0, None)
    url_index = choose_column([*names], columns, column)
    if header and column is None and [cell.lower() for cell in header.cells].count(header.cell(url_index).lower()) > 1:
        choose_column([f"column_{index + 1}" for index in range(width)], columns, None)  # two columns called "url"
    return Table(split.delimiter, [*names], url_index, header)
