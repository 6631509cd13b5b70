"""Stream the URLs and requests of a list, each with its meta or the reason it was refused."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from hostwise._errors import UsageError
from hostwise._lists import objects
from hostwise._lists.columns import is_full_url, looks_like_url
from hostwise._lists.files import explaining_errors, unpacked
from hostwise._lists.layout import WHOLE_LINE, FirstRows, Plain, Table, detect_layout, is_sep_line
from hostwise._lists.lines import MAX_LINE_LENGTH, UNDECODABLE, Line, decoded, numbered, whole
from hostwise._lists.listed import TOO_LONG, WRONG_ENCODING, BadLine, Listed, ListedRequest, bad_line, listed
from hostwise._lists.rows import Row, is_comment, is_surely_comment, split_rows
from hostwise._lists.typed_files import parquet_objects, workbook_rows
from hostwise._web import urls

log = logging.getLogger("hostwise")

MAX_JSON_ARRAY = 256 * 1024 * 1024

Items = Iterator[Listed | ListedRequest | BadLine]

_SAMPLE_LINES = 200
_SAMPLE_LENGTH = 1024 * 1024
_OTHER_FORMATS = {
    r"\{$": "a JSON document, not an array or JSON Lines: pick the list out of it, as jq -c '.items[]' does",
    r"<(?:\?xml|!doctype|html|urlset|sitemapindex|rss|feed)": "XML or HTML: for a sitemap, give its URL to --sitemap",
    r"\{\\rtf": "rich text (RTF): save it as plain text",
    r"%PDF-": "a PDF: save it as plain text",
}
_TRAILING_COMMENT = re.compile(r"\s#(?:\s|$)")
_FILE_WITH_SPACES = re.compile(r"\S+/[^\s./?]+(?: [^\s.]+)*+\.(?:pdf|docx?|xlsx?|pptx?|html?|jpe?g|png|zip)", re.I)
_BAR_IN_PATH = re.compile(r"[^?#|]*+\|")
_MAY_END_THE_URL = (
    f"may end the URL or be part of it: pass --column 1 if it ends the URL, or --column {WHOLE_LINE} if it does not"
)


def read_url_list(source: str, *, column: str | None = None, encoding: str | None = None) -> Items:
    """Read a path, or standard input for `-`. `column` is a header, a JSON key, or a number from 1.

    A file that is missing or ambiguous raises `UsageError` here, before any URL is yielded.
    """
    name = "standard input" if source == "-" else source
    items = _read(source, name, column, encoding)
    if not (first := list(islice(items, 1))):
        log.warning("%s is empty: it holds no URL", name)
    return chain(first, items)


def _read(source: str, name: str, column: str | None, encoding: str | None) -> Items:
    with explaining_errors(name), unpacked(source) as (kind, inner_name, stream):
        if kind == "workbook":
            rows = workbook_rows(stream, name)
            sample = list(islice(rows, _SAMPLE_LINES))
            yield from _read_table(chain(sample, rows), FirstRows(sample, "\t", column).table())
        elif kind == "parquet":
            yield from _read_values(enumerate(parquet_objects(stream), 1), name, column)
        else:
            yield from _read_text(decoded(stream, name, encoding), name, inner_name, column)


def _read_text(pieces: Iterator[str], name: str, inner_name: str, column: str | None) -> Items:
    start = list(islice(pieces, 8))
    pieces = chain(start, pieces)
    if objects.is_json_array("".join(piece[:200] for piece in start)):
        return _read_values(objects.json_array(whole(pieces, MAX_JSON_ARRAY)), name, column)

    rest = numbered(pieces)
    sample = _take_sample(rest)
    lines = chain(sample, rest)
    first = next((text.strip() for _, text in sample if not is_comment(text)), "")
    for pattern, what in _OTHER_FORMATS.items():
        if re.match(pattern, first, re.IGNORECASE):
            raise UsageError(f"this is {what}")
    sample = [line for line in sample if len(line[1]) <= MAX_LINE_LENGTH]
    if objects.is_json_lines(sample):
        return _read_values(objects.json_lines(lines), name, column)
    layout = detect_layout(sample, inner_name, column)
    if isinstance(layout, Table):
        return _read_table(split_rows(lines, layout.delimiter), layout)
    return _read_plain(lines, layout)


def _read_values(values: Iterator[objects.Value], name: str, column: str | None) -> Items:
    sample = list(islice(values, _SAMPLE_LINES))
    return objects.read_objects(chain(sample, values), objects.url_key(sample, column), name)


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


def _read_plain(lines: Iterator[Line], layout: Plain) -> Items:
    header = None
    for number, line in lines:
        if len(line) > MAX_LINE_LENGTH:
            yield bad_line(number, line, TOO_LONG)
            continue
        text, is_whole = line.strip(), layout.is_whole_line
        if not text.startswith("http"):
            if len(text) > 1 and text[0] + text[-1] in ('""', "''", "<>"):
                text, is_whole = text[1:-1].replace('""', '"').strip(), True
            if number == layout.header_line:
                header = text
            is_title = number < layout.header_line and not looks_like_url(text)
            if is_title or text == header or not text.strip(",;\t ") or is_comment(text):
                continue
        if "#" in text:
            text = _TRAILING_COMMENT.split(text, maxsplit=1)[0]
        if UNDECODABLE in text:
            yield bad_line(number, text, WRONG_ENCODING)
        elif "|" in text and not is_whole and _BAR_IN_PATH.match(text):
            yield _before_a_bar(number, text, layout)
        elif is_whole or len(text.split()) == 1:
            yield listed(number, text)
        else:
            yield _among_words(number, text, layout)


def _before_a_bar(number: int, text: str, layout: Plain) -> Listed | BadLine:
    url, _, rest = text.partition("|")
    if layout.word is not None:
        return _among_words(number, f"{url} {rest}", layout)
    return bad_line(number, text, f"a bar {_MAY_END_THE_URL}") if looks_like_url(url) else listed(number, text)


def _among_words(number: int, text: str, layout: Plain) -> Listed | BadLine:
    words = text.split()
    if layout.word is not None and layout.word < len(words):
        url = words.pop(layout.word)
        return listed(number, url, {"text": " ".join(words)})
    if looks_like_url(words[0]) and not any(map(is_full_url, words[1:])) and not _FILE_WITH_SPACES.fullmatch(text):
        return bad_line(number, text, f"a space {_MAY_END_THE_URL}")
    return listed(number, text)


def _read_table(rows: Iterable[Row], table: Table) -> Items:
    names, url_index, header = table.names, table.url_index, table.header
    header_line, header_cells = (header.number, header.cells) if header else (0, None)
    if UNDECODABLE in "".join(names):
        raise UsageError(f"line {header_line}: {WRONG_ENCODING}")
    for row in rows:
        number, text, cells = row
        url = row.cell(url_index)
        if len(text) > MAX_LINE_LENGTH:
            yield bad_line(number, text, TOO_LONG)
        elif cells == header_cells or (not url.startswith("http") and is_sep_line(text)):
            continue
        elif is_comment(text) or url[:1] == "#":
            if url_index and is_full_url(url) and not is_surely_comment(text):
                yield bad_line(number, text, "the row starts with #: quote that cell, or write '# ' for a comment")
        elif number < header_line:
            if looks_like_url(url):
                yield bad_line(number, text, f"the row stands above the header, which is on line {header_line}")
        elif UNDECODABLE in "".join(cells):
            yield bad_line(number, text, WRONG_ENCODING)
        elif not url:
            yield bad_line(number, text, f"the row has nothing in the column {urls.redact(names[url_index])!r}")
        elif len(cells) > len(names) and header and table.delimiter != "\t":
            reason = f"the row has more cells than the header: put quotes around cells that hold {table.delimiter!r}"
            yield bad_line(number, text, reason)
        else:
            yield listed(number, url, _meta(row, names, url_index))


def _meta(row: Row, names: list[str], url_index: int) -> dict[str, Any]:
    if len(row.cells) > len(names):
        names = names + [f"column_{index + 1}" for index in range(len(names), len(row.cells))]
    meta = {name: cell for name, cell in zip(names, row.cells, strict=False) if cell}
    del meta[names[url_index]]
    return meta
