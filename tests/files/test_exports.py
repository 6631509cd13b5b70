import csv
import io
import itertools
import json
import sys
from datetime import UTC, date, datetime, timedelta, timezone

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise._errors import StorageError, UsageError
from hostwise._export.files import FolderExport
from hostwise._export.rows import export_rows, write_csv
from hostwise._handlers.item_encoding import encode_item


def saved(value):
    stream = io.StringIO()
    write_csv([{"a": value, "unwanted": 1}], ["a", "missing"], stream)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        *((text, "'" + text) for text in ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "  =1", "\tx", "\rx", "＝1"]),
        *((text, text) for text in ["-3.5", "-7", "+1", "+0.25", "-.5", "-1e-7", "-1,234.50", "-3,5", "-2.5%", " -3 "]),
        *((text, "'" + text) for text in ["-", "-3.5+A1", "-1-1", "-e1", "-1e", "--1", "-3\n", "-inf", "+4930123456"]),
        (-1, "-1"),
        (-1e-7, "-1e-07"),
        (0.5, "0.5"),
        (None, ""),
        (True, "true"),
        ({"k": ["é", 1]}, '{"k": ["é", 1]}'),
        ('a,"b"\nc', 'a,"b"\nc'),
        ("\x1b[2J\0\udc80", "\ufffd[2J\ufffd\ufffd"),
    ],
)
def test_formulas_become_text_and_numbers_stay_numbers(value, cell):
    assert list(csv.reader(io.StringIO(saved(value), newline=""))) == [["a", "missing"], [cell, ""]]


def test_a_number_does_not_start_a_formula_with_the_next_cell_where_the_comma_is_a_decimal_point():
    rows = [{"a": "-3", "b": "5*SUM(A1:A9)"}, {"a": -3, "b": "Tea (green)"}, {"a": "-3", "b": "-4"}]
    write_csv(rows, ["a", "b"], stream := io.StringIO(newline=""))
    assert stream.getvalue().splitlines()[1:] == ["-3,'5*SUM(A1:A9)", "-3,Tea (green)", "-3,-4"]


@given(st.text('=;,\t"\n\r a', max_size=8), st.sampled_from(",;\t"))
def test_no_formula_appears_under_another_list_separator(text, separator):
    rows = csv.reader(io.StringIO(saved(text), newline=""), delimiter=separator)
    assert not any(cell.startswith("=") for row in rows for cell in row)


@pytest.mark.parametrize(
    ("url", "content_type", "pattern"),
    [
        ("https://example.org/", "text/html; charset=utf-8", "example.org/index.html"),
        ("https://example.org/docs/a.pdf", None, "example.org/docs/a.pdf"),
        ("http://example.org:8080/v1.2/a.css", "text/css", "http+example.org+8080/v1.2+/a.css"),
        ("https://example.org/caf%C3%A9?page=2", "text/html", "example.org/café@page=2~*.html"),
        ("https://example.org/a.php", "text/html", "example.org/a.php~*.html"),
        ("https://example.org/con/NUL.txt", "text/plain", "example.org/_con/_NUL~*.txt"),
    ],
)
def test_paths_are_readable(tmp_path, url, content_type, pattern):
    path = FolderExport(tmp_path).write(url, content_type, [b"body"])
    assert list(tmp_path.glob(pattern)) == [path]
    assert path.read_bytes() == b"body"


SEGMENTS = ["", "a", "A", "%61", "a.html", "a.html+", "index.html", "index", "a.", "..", "%2e%2e", "..%2F..", "..\\.."]
SEGMENTS += ["con", "_con", "%00", "a%0A", "x" * 300, "x" * 301, "%C3%A9" * 200, "a?", "a?b", "a?B", "_"]


def test_distinct_urls_get_distinct_files_inside_the_root_in_any_order(tmp_path):
    sites = ["https://h", "http://h", "https://h:81", "https://h+81", "https://http:81", "http://81", "https://.."]
    urls = {f"https://h/{one}/{two}" for one, two in itertools.product(SEGMENTS, repeat=2)}
    urls |= {f"{site}/{segment}" for site in sites for segment in SEGMENTS}
    urls |= {"https://h/" + "deep/" * depth + "a.html" for depth in (900, 901)}
    root = tmp_path / "one" / "two" / "root"
    paths = {url: FolderExport(root).write(url, "text/html", [url.encode()]) for url in sorted(urls)}
    assert {url: FolderExport(root).write(url, "text/html", [url.encode()]) for url in sorted(urls)[::-1]} == paths
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(paths.values())
    assert len({str(path).casefold() for path in paths.values()}) == len(urls)
    for url, path in paths.items():
        assert path.read_text() == url
        for name in path.resolve().relative_to(root).parts:
            assert name.isprintable()
            assert not set(name) & set('\\:*?"<>|')
            assert name[-1] not in ". "
            assert name.partition(".")[0] != "con"


def test_symbolic_links_are_never_followed(tmp_path):
    outside, site = tmp_path / "outside", tmp_path / "root" / "h"
    outside.mkdir()
    site.mkdir(parents=True)
    (site / "folder").symlink_to(outside)
    (site / "a.txt").symlink_to(outside / "a.txt")
    export = FolderExport(site.parent)
    with pytest.raises(StorageError, match="folder"):
        export.write("https://h/folder/b.txt", None, [b"body"])
    assert export.write("https://h/a.txt", None, [b"body"]).read_bytes() == b"body"
    assert list(outside.iterdir()) == []


AT = datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC)
RAGGED = [
    {"at": AT, "count": 1, "price": 1, "mixed": "a", "id": 2**62 + 1, "flag": True, "nothing": None},
    {"count": None, "price": 2.5, "mixed": 2, "id": 0.5, "huge": 2**70, "nested": {"k": ["é"]}, "=odd": "\udc80"},
]


def test_a_table_of_ragged_rows_has_every_key_as_a_column():
    stream = io.BytesIO()
    assert export_rows(iter(RAGGED), stream, "csv") == 2
    assert list(csv.reader(io.StringIO(stream.getvalue().decode()))) == [
        ["at", "count", "price", "mixed", "id", "flag", "nothing", "huge", "nested", "'=odd"],
        ["2024-05-06T07:08:09Z", "1", "1", "a", str(2**62 + 1), "true", "", "", "", ""],
        ["", "", "2.5", "2", "0.5", "", "", str(2**70), '{"k": ["é"]}', "\ufffd"],
    ]


def test_a_parquet_column_has_the_type_that_loses_none_of_its_values(tmp_path):
    assert export_rows(iter(RAGGED), tmp_path / "rows", "parquet") == 2
    assert pyarrow.parquet.read_table(tmp_path / "rows").to_pydict() == {
        "at": [AT, None],
        "count": [1, None],
        "price": [1.0, 2.5],
        "mixed": ["a", "2"],
        "id": [str(2**62 + 1), "0.5"],
        "flag": [True, None],
        "nothing": [None, None],
        "huge": [None, str(2**70)],
        "nested": [None, {"k": ["é"]}],
        "=odd": [None, "\\udc80"],
    }


def test_items_that_were_stored_as_json_get_their_types_back_in_parquet(tmp_path):
    items = [
        {
            "tags": ["a"],
            "day": date(2024, 2, 29),
            "at": AT,
            "local": datetime(2024, 1, 2, 3, 4, 5, 6),
            "grid": [[1], []],
        },
        {
            "tags": [],
            "day": None,
            "at": AT.astimezone(timezone(timedelta(hours=2))),
            "local": None,
            "grid": [[2.5, None]],
        },
    ]
    items[0]["offers"], items[1]["offers"] = [{"price": 1, "until": date(2025, 1, 1)}], None
    export_rows((json.loads(bytes(encode_item(item))) for item in items), tmp_path / "rows", "parquet")
    assert pyarrow.parquet.read_table(tmp_path / "rows").to_pylist() == items


@pytest.mark.parametrize(
    ("values", "written"),
    [
        (["2024-01-02", "soon"], None),
        (["2024-01-02", "2024-02-30"], None),
        (["2024-01-02", "2024-01-02T03:04:05Z"], None),
        (["2024-01-02T03:04:05", "2024-01-02T03:04:05Z"], None),
        (["0001-01-01T00:00:00+02:00", "2024-01-02T03:04:05.123456789Z"], None),
        ([[1], "a"], ["[1]", "a"]),
        ([[1, "a"], []], [["1", "a"], []]),
        ([{}, {}], ["{}", "{}"]),
        ([{"a": 1}, {"a": "x", "b": {}}], [{"a": "1", "b": None}, {"a": "x", "b": "{}"}]),
        ([{str(n): n} for n in range(501)], [f'{{"{n}": {n}}}' for n in range(501)]),
    ],
)
def test_only_the_part_on_which_rows_disagree_is_text(tmp_path, values, written):
    export_rows(({"a": value} for value in values), tmp_path / "rows", "parquet")
    assert pyarrow.parquet.read_table(tmp_path / "rows").to_pydict() == {"a": written or values}


@pytest.mark.parametrize(("rows", "groups"), [(0, 0), (45_000, 3)])
def test_parquet_is_written_in_groups_of_rows(tmp_path, rows, groups):
    export_rows(({"n": n} for n in range(rows)), tmp_path / "rows", "parquet")
    metadata = pyarrow.parquet.read_metadata(tmp_path / "rows")
    assert (metadata.num_rows, metadata.num_row_groups) == (rows, groups)


def test_without_pyarrow_the_error_names_the_extra_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(UsageError, match=r"pip install 'hostwise\[parquet\]'"):
        export_rows(RAGGED, tmp_path / "rows", "parquet")
    assert list(tmp_path.iterdir()) == []
