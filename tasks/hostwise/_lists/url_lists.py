"""Stream the URLs of a text, CSV, TSV or JSON Lines file, each with its meta or the reason it was refused."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from hostwise._errors import UsageError
from hostwise._lists.columns import is_full_url, looks_like_url, same_name
from hostwise._lists.layout import JsonLines, Plain, Table, detect_layout, is_sep_line, parse_json_line
from hostwise._lists.lines import MAX_LINE_LENGTH, Line, name_of, read_lines
from hostwise._lists.rows import Row, is_comment, is_surely_comment, split_rows
from hostwise._web import urls

_SAMPLE_LINES = 200
_SAMPLE_LENGTH = 1024 * 1024
_TOO_LONG = f"the line is longer than {MAX_LINE_LENGTH} characters"
_TRAILING_COMMENT = re.compile(r"\s#(?:\s|$)")
_SECOND_URL = re.compile(r"\shttps?://", re.IGNORECASE)


class Listed(NamedTuple):
    url: str  # in normal form
    meta: dict[str, Any] | None
    line: int


class BadLine(NamedTuple):
    line: int
    text: str  # fit to print: short, and without credentials or control characters
    reason: str


def read_url_list(source: str, *, column: str | None = None) -> Iterator[Listed | BadLine]:
    """Read a path, or standard input for `-`. `column` is a header, a JSON key, or a number from 1.

    A file that is missing or ambiguous raises `UsageError` here, before any URL is yielded.
    """
    rest = read_lines(source)
    sample = _take_sample(rest)
    try:
        layout = detect_layout(sample, source, column)
    except UsageError as error:
        raise UsageError(f"{name_of(source)}: {error}") from None
    lines = itertools.chain(sample, rest)
    match layout:
        case Plain(header_line):
            return _read_plain(lines, header_line)
        case Table():
            return _read_table(lines, layout)
        case JsonLines(key):
            return _read_json_lines(lines, key)


def _take_sample(lines: Iterator[Line]) -> list[Line]:
    sample: list[Line] = []
    counted = length = 0
    for line in lines:
        text = line[1]
        if not sample and (not text.strip() or is_surely_comment(text)):  # however long a preamble is
            continue
        sample.append(line)
        counted += bool(text.strip(" \t,;")) and not is_comment(text)
        length += len(text) + 64
        if counted >= _SAMPLE_LINES or length >= _SAMPLE_LENGTH:
            break
    return sample


def _bad(number: int, text: str, reason: str) -> BadLine:
    return BadLine(number, urls.redact(text), reason)


def _entry(number: int, text: str, meta: dict[str, Any] | None) -> Listed | BadLine:
    if not text.isprintable() or " " in text:
        text = text.strip()
        # The URL standard drops tabs and line breaks, which would glue two cells into one address.
        if "\t" in text or "\n" in text or _SECOND_URL.search(text):
            return _bad(number, text, "more than one value stands where one URL should")
    if text[:1] == "<" and text[-1] == ">":
        text = text[1:-1]
    try:
        return Listed(urls.normalize(text), meta or None, number)
    except urls.BadUrl as error:
        return _bad(number, text, str(error))


def _read_plain(lines: Iterator[Line], header_line: int) -> Iterator[Listed | BadLine]:
    header = None
    for number, line in lines:
        if len(line) > MAX_LINE_LENGTH:
            yield _bad(number, line, _TOO_LONG)
            continue
        text = line.strip()
        if not text.startswith("http"):
            if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
                text = text[1:-1].replace('""', '"').strip()
            if number == header_line:
                header = text
            is_title = number < header_line and not looks_like_url(text)
            if is_title or text == header or not text.strip(",;\t ") or is_comment(text):
                continue
        if "#" in text:
            text = _TRAILING_COMMENT.split(text, maxsplit=1)[0]
        yield _entry(number, text, None)


def _read_table(lines: Iterator[Line], table: Table) -> Iterator[Listed | BadLine]:
    names, url_index, header = table.names, table.url_index, table.header
    header_line, header_cells = (header.number, header.cells) if header else (0, None)
    for row in split_rows(lines, table.delimiter):
        number, text, cells = row
        url = row.cell(url_index)
        if len(text) > MAX_LINE_LENGTH:
            yield _bad(number, text, _TOO_LONG)
        elif cells == header_cells or (not url.startswith("http") and is_sep_line(text)):
            continue
        elif is_comment(text) or url[:1] == "#":
            if url_index and is_full_url(url) and not is_surely_comment(text):
                yield _bad(number, text, "the row starts with #: quote that cell, or write '# ' for a comment")
        elif number < header_line:
            if looks_like_url(url):
                yield _bad(number, text, f"the row stands above the header, which is on line {header_line}")
        elif not url:
            yield _bad(number, text, f"the row has nothing in the column {urls.redact(names[url_index])!r}")
        elif len(cells) > len(names) and header and table.delimiter != "\t":
            reason = f"the row has more cells than the header: put quotes around cells that hold {table.delimiter!r}"
            yield _bad(number, text, reason)
        else:
            yield _entry(number, url, _meta(row, names, url_index))


def _meta(row: Row, names: list[str], url_index: int) -> dict[str, Any]:
    if len(row.cells) > len(names):
        names = names + [f"column_{index + 1}" for index in range(len(names), len(row.cells))]
    meta = {name: cell for name, cell in zip(names, row.cells, strict=False) if cell}
    del meta[names[url_index]]
    return meta


def _read_json_lines(lines: Iterator[Line], key: str) -> Iterator[Listed | BadLine]:
    for number, line in lines:
        text = line.strip()
        if len(line) > MAX_LINE_LENGTH:
            yield _bad(number, line, _TOO_LONG)
        elif text and not is_comment(text):
            try:
                value = parse_json_line(text)
            except ValueError as error:
                yield _bad(number, text, f"not valid JSON: {error}")
            else:
                yield _json_entry(number, text, value, key)


def _json_entry(number: int, text: str, value: object, key: str) -> Listed | BadLine:
    if isinstance(value, str):
        return _entry(number, value, None)
    if not isinstance(value, dict):
        return _bad(number, text, "the line is neither a JSON object nor a string")
    if key not in value:
        key = next((other for other in value if same_name(other, key)), key)
    url = value.pop(key, None)
    if not isinstance(url, str):
        return _bad(number, text, f"the object has no text under the key {urls.redact(key)!r}")
    return _entry(number, url, value)
