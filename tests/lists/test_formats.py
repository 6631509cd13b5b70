import bz2
import gzip
import io
import json
import lzma
import sys
import zipfile
from datetime import datetime
from types import SimpleNamespace

import openpyxl
import pyarrow.parquet
import pytest

from hostwise._errors import UsageError
from hostwise._lists.files import zstd
from hostwise._lists.url_lists import read_url_list

A, B = "https://example.org/a", "https://example.org/b"
ROWS = [{"title": "Café", "url": A}, {"title": "Two", "url": B}]
CSV = f"title,url\nCafé,{A}\nTwo,{B}\n".encode()


def zipped(*contents, names=("lists/urls.csv", "other.csv")):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in [("lists/", ""), ("__MACOSX/lists/._urls.csv", "x"), *zip(names, contents, strict=False)]:
            archive.writestr(name, content)
    return file.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


FORMATS = {
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV, 1),
    "xz": lzma.compress(CSV),
    "zstd": zstd.compress(CSV),
    "zip": zipped(CSV),
    "array": json.dumps(ROWS).encode(),
    "indented array": json.dumps(ROWS, indent=2, ensure_ascii=False).encode("utf-16"),
    "pasted array": f"```json\n// ours\n{json.dumps(ROWS)}\n```".encode(),
    "xlsx": workbook([["Our links"], [], [None, "title", "URL"], [None, "Café", A], [], [None, "Two", B]]),
    "xlsx in a zip": zipped(workbook([["title", "url"], ["Café", A], ["Two", B]])),
    "parquet": parquet(ROWS),
}


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_reads_as_the_csv_does_from_a_file_and_from_a_pipe(read, monkeypatch, format):
    assert read(FORMATS[format]) == read(CSV) == [(A, {"title": "Café"}), (B, {"title": "Two"})]
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(FORMATS[format])))
    assert [entry.url for entry in read_url_list("-")] == [A, B]


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_that_was_cut_short_is_refused_by_name(read, format):
    with pytest.raises(UsageError, match=r"cut\.dat"):
        read(FORMATS[format][:-10], "cut.dat")


def test_an_array_may_be_one_long_line_of_strings(read):
    assert read(json.dumps([A] * 10_000 + [7])) == [A] * 10_000 + [10_001]
    assert read("[]") == []


def test_typed_cells_become_json(read):
    day = datetime(2030, 1, 31)
    assert read(workbook([["url", "n", "day"], [A, 7, day]])) == [(A, {"n": "7", "day": "2030-01-31"})]
    row = {"url": A, "n": 7, "day": day.date(), "score": float("nan"), "tags": ["x"]}
    assert read(parquet([row])) == [(A, {"n": 7, "day": "2030-01-31", "tags": ["x"]})]


def test_the_first_sheet_with_urls_is_read_and_others_are_mentioned(read, caplog):
    assert read(workbook([["Read me"]], [[A]], [[B]])) == [A]
    assert "has 2 sheets" in caplog.text


def test_a_zip_of_several_files_is_refused(read):
    with pytest.raises(UsageError, match="holds 2 files"):
        read(zipped(CSV, CSV))


def test_parquet_without_its_library_names_the_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(UsageError, match=r"hostwise\[parquet\]"):
        read(FORMATS["parquet"])
