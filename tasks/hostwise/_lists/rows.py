"""Split lines into rows of cells, so that a stray quote spoils no line but its own."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hostwise._lists.lines import MAX_LINE_LENGTH, Line

_MAX_LINES_IN_A_ROW = 1000
_NEVER_DATA = ("# ", "// ", "```")  # the last is the fence around a list that was pasted from Markdown
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|[A-Z/0]{2,8}[!?])[,;\t|]")  # a first cell such as #REF! or #DIV/0!


class Row(NamedTuple):
    number: int
    text: str  # the row's first line
    cells: list[str]  # stripped, without the empty ones at the end

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


def row_of(number: int, text: str, cells: list[str]) -> Row | None:
    """None if the cells are all empty."""
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return Row(number, text, cells) if cells else None


def is_comment(text: str) -> bool:
    return text.lstrip().startswith(("#", *_NEVER_DATA)) and not _SPREADSHEET_ERROR.match(text)


def is_surely_comment(text: str) -> bool:
    """In a table, `#` with no space after it may also begin a cell."""
    return text.lstrip().startswith(_NEVER_DATA)


def split_rows(lines: Iterable[Line], delimiter: str) -> Iterator[Row]:
    """Yield the rows that hold anything."""
    feed = _Feed(iter(lines))
    reader = csv.reader(feed, delimiter=delimiter, strict=True, skipinitialspace=True)
    while line := feed.next_line():
        number, text = line
        cells = None
        if '"' in text and not is_surely_comment(text) and len(text) <= MAX_LINE_LENGTH:
            feed.begin_row(text)
            try:
                cells = next(reader)
            except csv.Error:
                feed.give_back()
                cells = _despite_stray_quotes(text, delimiter)
        if row := row_of(number, text, cells or text.split(delimiter)):
            yield row


def _despite_stray_quotes(text: str, delimiter: str) -> list[str] | None:
    """Quotes that pair up still protect their delimiters, as in `"a,b" ,c`. Others are ordinary characters."""
    if text.count('"') % 2 or delimiter == "\t":
        return None
    return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))


class _Feed:
    """Hands the csv module one row's lines, and takes back those that an unclosed quote swallowed."""

    def __init__(self, lines: Iterator[Line]) -> None:
        self._lines = lines
        self._given_back: deque[Line] = deque()
        self._first: str | None = None
        self._further: list[Line] = []
        self._length = 0

    def next_line(self) -> Line | None:
        return self._given_back.popleft() if self._given_back else next(self._lines, None)

    def begin_row(self, text: str) -> None:
        self._first, self._further, self._length = text, [], len(text)

    def give_back(self) -> None:
        self._given_back.extendleft(reversed(self._further))

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        if self._first is not None:
            text, self._first = self._first, None
            return text + "\n"
        if len(self._further) >= _MAX_LINES_IN_A_ROW or not (line := self.next_line()):
            raise StopIteration
        self._further.append(line)
        self._length += len(line[1])
        if self._length > MAX_LINE_LENGTH:
            raise StopIteration
        return line[1] + "\n"
