"""Tell from its first lines whether a text list is a table, and where its header and its URLs are.

Commas, semicolons and bars all occur inside URLs. So a list is a table only if something shows it:

1. a `sep=;` line, as Excel writes it;
2. a header with several cells, one of which names the URLs;
3. rows that cannot be single URLs.

Any other list has one URL a line. Where both readings fit every line, the user is asked.
"""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from hostwise._errors import UsageError
from hostwise._lists.columns import choose_column, is_full_url, is_url_name, looks_like_url, same_name
from hostwise._lists.lines import Line
from hostwise._lists.rows import Row, is_comment, split_rows

log = logging.getLogger("hostwise")

WHOLE_LINE = "line"  # as the column, it says that the list is no table

_DELIMITERS = "\t;,|"
_MAX_ROWS_ABOVE_HEADER = 30
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+")
# A map's coordinates, and titles such as `Paris,_Texas`.
_COMMA_OF_A_URL = re.compile(r"/@[-\d.]++,|,(?:_|%20)")
_AMONG_PARAMETERS = re.compile(r"[?#][^,;|]*+[,;|]|;\w+=")


@dataclass(frozen=True, slots=True)
class Plain:
    """One URL a line. `word` is its place among the line's words, if the user has given that."""

    header_line: int = 0
    is_whole_line: bool = False  # spaces and all
    word: int | None = None


@dataclass(frozen=True, slots=True)
class Table:
    delimiter: str
    names: list[str]
    url_index: int
    header: Row | None


class FirstRows:
    """The first rows of a list, as one delimiter cuts them."""

    def __init__(self, rows: Sequence[Row], delimiter: str, column: str | None) -> None:
        self.delimiter, self.column = delimiter, column
        self.header = _find_header(rows, column)
        below = self.header.number if self.header else 0
        self.rows = [row for row in rows if row.number > below and not is_comment(row.text)]
        self.url_rows = [row for row in self.rows if _has_url(row)]

    def has_header_that_names_urls(self) -> bool:
        header = self.header
        return header is not None and self.delimiter in header.text and _names_urls(header, self.column)

    def has_rows_of_cells(self) -> bool:
        if self.delimiter == "\t":  # No URL holds a tab, but a plain list may be indented with them.
            rows = self.url_rows or self.rows
            return bool(rows) and 2 * sum("\t" in row.text.strip() for row in rows) >= len(rows)
        if not self.url_rows:  # A table without URLs gets one message, not one for each row.
            return len(self.rows) > 1 and all(len(row.cells) > 1 for row in self.rows)
        cut = [row for row in self.url_rows if self.delimiter in row.text]
        if 2 * len(cut) <= len(self.url_rows):
            return False
        if self.header:
            return len(self.header.cells) > 1
        return 2 * sum(_cannot_be_one_url(row, self.delimiter) for row in cut) >= len(cut)

    def is_cut_evenly(self) -> bool:
        """Whether each line with a URL holds the delimiter equally often."""
        counts = {row.text.count(self.delimiter) for row in self.url_rows}
        return len(counts) == 1 and 0 not in counts

    def doubts(self) -> tuple[bool, int, bool]:
        """A sort key, for when several delimiters fit.

        The best one gives cells that are URLs, has the lowest header, since an upper one may be a title, and cuts the
        rows evenly.
        """
        header_line = self.header.number if self.header else 0
        return not self.url_rows, -header_line, self.delimiter != "\t" and not self.is_cut_evenly()

    def table(self) -> Table:
        names = self._names()
        if self.header is None and not self.rows:
            return Table(self.delimiter, names, url_index=0, header=None)
        columns = [[cell for row in self.rows if (cell := row.cell(index))] for index in range(len(names))]
        url_index = choose_column(names, columns, self.column)
        titles = [cell.lower() for cell in self.header.cells] if self.header else []
        if self.column is None and titles.count(names[url_index].lower()) > 1:  # two columns called "url"
            choose_column([f"column_{index + 1}" for index in range(len(names))], columns, None)
        return Table(self.delimiter, names, url_index, self.header)

    def _names(self) -> list[str]:
        """A name for each column, and no name twice."""
        if header := self.header:
            with_empty_cells = header.text.count(self.delimiter) + 1 if '"' not in header.text else 0
            width = max(len(header.cells), with_empty_cells, _usual_width(self.url_rows))
        else:
            width = max((len(row.cells) for row in self.rows), default=1)
        names: dict[str, None] = {}
        for index in range(width):
            name = (header and header.cell(index)) or f"column_{index + 1}"
            while name in names:
                name = f"{name}_{index + 1}"
            names[name] = None
        return list(names)


def is_sep_line(text: str) -> bool:
    return _SEP_LINE.fullmatch(text) is not None


def detect_layout(lines: Sequence[Line], file_name: str, column: str | None) -> Plain | Table:
    first = next((text.strip() for _, text in lines if text.strip() and not is_comment(text)), "")
    if declared := _SEP_LINE.fullmatch(first):
        rows = split_rows([line for line in lines if not is_sep_line(line[1])], declared[1])
        return FirstRows(list(rows), declared[1], column).table()

    samples = [FirstRows(list(split_rows(lines, delimiter)), delimiter, column) for delimiter in _DELIMITERS]
    samples.sort(key=FirstRows.doubts)
    headers = [sample.header for sample in samples if sample.header]
    header = next((header for header in headers if len(header.cells) == 1), None)
    if column == WHOLE_LINE and not any(same_name(cell, column) for header in headers for cell in header.cells):
        return Plain(header.number if header else 0, is_whole_line=True)
    for shows_a_table in (FirstRows.has_header_that_names_urls, FirstRows.has_rows_of_cells):
        if table := next(filter(shows_a_table, samples), None):
            return table.table()

    if header:
        choose_column(header.cells, [], column or "1")
        return Plain(header.number, is_whole_line=True)
    if rival := next((s for s in samples if s.is_cut_evenly() and _usual_width(s.url_rows) > 1), None):
        return _table_or_plain(rival, file_name)
    if column is not None:
        words = max((len(text.split()) for _, text in lines if not is_comment(text)), default=1)
        return Plain(word=choose_column([f"column_{number + 1}" for number in range(words or 1)], [], column))
    return Plain()


def _table_or_plain(sample: FirstRows, file_name: str) -> Plain | Table:
    """Every line is like `https://example.org/a,1`, which is a URL and a row at once."""
    lines, suffix = [row.text for row in sample.url_rows], PurePath(file_name).suffix.lower()
    seem_whole = all(map(_AMONG_PARAMETERS.search, lines)) or any(map(_COMMA_OF_A_URL.search, lines))
    is_bar = sample.delimiter == "|"  # some queries hold one, but hardly a path
    if sample.column is not None or ((suffix == ".csv" or is_bar) and not seem_whole):
        return sample.table()
    doubt = (
        f"line {sample.url_rows[0].number} and the others each hold {sample.delimiter!r}, which may end the URL or be "
        f"part of it: pass --column 1 if it ends the URL, or --column {WHOLE_LINE} if it does not"
    )
    if suffix == ".csv" or not (suffix == ".txt" or seem_whole):
        raise UsageError(doubt)
    if is_bar or not seem_whole:
        log.warning("%s is read as one URL a line, but %s", file_name, doubt)
    return Plain()


def _find_header(rows: Sequence[Row], column: str | None) -> Row | None:
    """The row above the data that names the columns. Titles and notes may stand above it, and bad rows below."""
    # A first column may be called "#".
    rows = [row for row in rows if not is_comment(row.text) or (row.cells[0] == "#" and len(row.cells) > 1)]
    top = [row for row in rows[:_MAX_ROWS_ABOVE_HEADER] if not any(map(is_full_url, row.cells))]
    url_rows = [row for row in rows if _has_url(row)]
    if not url_rows:
        return next((row for row in top if _names_urls(row, column)), None)

    # A note such as "Site:,https://example.org" is not as wide as the data.
    width = _usual_width(url_rows)
    data = next(row for row in url_rows if len(row.cells) == width)
    above = [row for row in top if row.number < data.number]
    url_places = {index for row in url_rows for index, cell in enumerate(row.cells) if looks_like_url(cell)}
    over_the_urls = [row for row in above if any(is_url_name(row.cell(index)) for index in url_places)]
    only_words = [row for row in above if len(row.cells) >= max(2, width) and _is_only_words(row, url_places)]
    named_elsewhere = [row for row in above if _names_urls(row, column)]
    # Of two rows that name the URLs, the upper is a title. Of two that do not, the lower may be bad data.
    return max(over_the_urls[::-1] or only_words or named_elsewhere, key=lambda row: len(row.cells), default=None)


def _has_url(row: Row) -> bool:
    return any(map(looks_like_url, row.cells))


def _names_urls(row: Row, column: str | None) -> bool:
    wanted = column if column and not column.isdecimal() else None
    return any(is_url_name(cell) or (wanted and same_name(cell, wanted)) for cell in row.cells)


def _is_only_words(row: Row, url_places: set[int]) -> bool:
    titles = [cell for index in url_places if (cell := row.cell(index))]
    is_data = _NUMBER.fullmatch(row.cells[0]) or any("://" in cell for cell in row.cells)
    return not is_data and not all(map(looks_like_url, titles))


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 0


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
        or ((delimiter == "|" or is_full_url(others[0])) and "?" not in first)
        or re.search(r'[\s"]', after) is not None
    )
