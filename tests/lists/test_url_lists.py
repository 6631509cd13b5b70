import contextlib
import csv
import gzip
import io
import itertools
import sys
import tracemalloc
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise._errors import UsageError
from hostwise._lists.lines import MAX_LINE_LENGTH
from hostwise._lists.listed import Listed
from hostwise._lists.url_lists import read_url_list
from hostwise._web.urls import resolve

A, B, C = "https://example.org/a", "https://example.org/b", "https://example.org/c"


def test_a_bom_crlf_blank_lines_comments_and_a_missing_scheme_are_read(entries):
    content = f"\ufeff# seeds\r\n\r\n{A}  # first\r\n  \r\nexample.org/b\r\n\ufeff<{C}#top>\r\n\x1a"
    assert entries(content) == [Listed(A, None, 3), Listed(B, None, 5, scheme_guessed=True), Listed(C, None, 6)]


@pytest.mark.parametrize("bad", ["not a url", "oops", "ftp://example.org/", "http://[bad", f"{B} {C}", "a, b", "{x"])
@pytest.mark.parametrize("line", [1, 2, 3])
def test_a_line_that_is_no_url_is_reported_and_the_others_run(read, bad, line):
    lines = [A, B]
    lines.insert(line - 1, bad)
    assert read("\n".join(lines)) == [line if text == bad else text for text in lines]


def test_a_bad_line_is_echoed_without_credentials_or_escapes(entries):
    (bad,) = entries("https://user:hunter2@example.org/\x1b[2J")
    assert "example.org" in bad.text
    assert "hunter2" not in bad.text + bad.reason
    assert bad.text.isprintable()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings_and_gzip_change_nothing(read, encoding, pack):
    content = pack("url\ttitle\rexample.org/café\t5 €\r".encode(encoding))
    assert read(content) == [("https://example.org/caf%C3%A9", {"title": "5 €"})]


def test_windows_1252_is_read_even_if_it_first_shows_late(read):
    assert read(f"{A}\n".encode() * 1000 + b"example.org/caf\xe9")[-1] == "https://example.org/caf%C3%A9"


@pytest.mark.parametrize(
    "content",
    [
        f"url,title\n{A},One\n{B},Two\n",
        f"title;URL\nOne;{A}\nTwo;{B}",
        f"title|Adresse der Seite\nOne|{A}\nTwo|{B}",
        f"sep=;\nLink;title\n{A};One\n{B};Two\n",
        f"Links, March 2024\n\nurl,title\n{A},One\n{B},Two\n",
        f"Export;;\n;;\n;url;title\n;{A};One\n;;\n;{B};Two\n;;\n",
        f"Exported from https://example.com/\nurl\t\ttitle\t\n{A}\t\tOne\t\n{B}\t\tTwo\t\n",
        f'"url", "title"\n"{A}", "One"\n "{B}" , Two \n',
        f'# a "comment\nurl,title\n{A},One\n#{C},Off\nurl,title\n{B},Two\n',
        "title,website\nOne,example.org/a\nTwo,example.org/b\n",
        f"```csv\nurl,title\n{A},One\n{B},Two\n```\n",
        f'{{"url": "{A}", "title": "One"}},\n\n// note\n{{"title": "Two", "URL": "{B}"}}\n',
        f'{{"u": "{A}", "title": "One"}}\n{{"u": "{B}", "title": "Two"}}\n',
    ],
)
def test_an_ordinary_table_gives_the_same_as_a_clean_one(read, content):
    assert read(content) == [(A, {"title": "One"}), (B, {"title": "Two"})]


@pytest.mark.parametrize(
    "content",
    [
        f"URL\n{A}\n{B}",
        f'My links\n\n"Page URL"\n"{A}"\n""\n"{B}"',
        f"url,\n{A},\n,\n{B},",
        f"{A};;\n{B};;",
        f"{A}\t\n\t{B}",
        f"url,note\n{A}\n{B}",
        f"sep=,\n{A}\n{B}",
    ],
)
def test_a_single_column_gives_urls_without_meta(read, content):
    assert read(content) == [A, B]


@pytest.mark.parametrize("content", ["", "\n\n", "# nothing\n", "url\n", "url,title\n", "sep=;\n", "[]"])
def test_a_list_without_rows_is_empty_and_says_so(read, caplog, content):
    assert read(content) == []
    assert "is empty: it holds no URL" in caplog.text


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        (f"1,{A}\n2,{B}", "list", [(A, {"column_1": "1"}), (B, {"column_1": "2"})]),
        (f"{A},Page one\n{B},Two", "list", [(A, {"column_2": "Page one"}), (B, {"column_2": "Two"})]),
        (f"{A},1\n{B},2", "list.csv", [(A, {"column_2": "1"}), (B, {"column_2": "2"})]),
        (f"{A}\t1\n{B}", "list", [(A, {"column_2": "1"}), B]),
        ("example.org,7", "list", [("https://example.org/", {"column_2": "7"})]),
        (f"1,oops\n2,{B}", "list", [1, (B, {"column_1": "2"})]),
    ],
)
def test_a_table_without_a_header_keeps_its_first_row(read, content, name, expected):
    assert read(content, name) == expected


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        ([f"{A},1", B, f"{C},1,2"], "list.csv"),
        ([f"{A},1", f"{B},2"], "list.txt"),
        ([f"{A}?ids=1,2", f"{B}?ids=3,4"], "list"),
        ([f"{A}/@52.5,13.4,9z", f"{B}/@48.1,11.5,9z"], "list"),
        ([f"{A};jsessionid=1", f"{B};jsessionid=2"], "list"),
        (["url", f"{A},1", f"{B},2"], "list.csv"),
        ([f"{A}?to=x,{B}"], "list"),
    ],
)
def test_commas_and_semicolons_inside_urls_make_no_table(read, lines, name):
    assert read("\n".join(lines), name) == [line for line in lines if line != "url"]


def test_a_column_called_url_wins_over_other_urls(read):
    assert read(f"parent,url\n{A},{B}") == [(B, {"parent": A})]
    assert read(f"file,where\nreport.pdf,{B}") == [(B, {"file": "report.pdf"})]


def test_a_second_delimiter_inside_a_cell_or_a_title_does_not_cut_the_rows(read):
    assert read(f"target,note,more\n{A},x,y; z") == [(A, {"note": "x", "more": "y; z"})]
    assert read(f'Links, March\n"url"|"note"\n"{A}"|"x, y"') == [(A, {"note": "x, y"})]


def test_no_cell_is_lost_to_an_odd_header(read):
    assert read(f"#,url,tag,tag,\n1,{A},x,y,z") == [(A, {"#": "1", "tag": "x", "tag_4": "y", "column_5": "z"})]


@pytest.mark.parametrize("column", ["to", " TO ", "2"])
@pytest.mark.parametrize("content", [f"from,to\n{A},{B}", f'{{"from": "{A}", "to": "{B}"}}'])
def test_the_column_is_chosen_by_name_or_number(read, content, column):
    assert read(content, column=column) == [(B, {"from": A})]


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        (f"from,to\n{A},{B}", None, r"more than one column holds URLs \('from', 'to'\).*--column"),
        (f"url,url\n{A},{B}", None, "more than one column"),
        (f"{A},{B}", None, "more than one column"),
        (f'{{"from": "{A}", "to": "{B}"}}', None, "more than one column"),
        (f"{A},1\n{B},2", None, "may end the URL or be part of it: pass --column 1"),
        (f"url,title\n{A},One", "link", "no column 'link': give --column one of 'url', 'title'"),
        (f"url,title\n{A},One", "0", "no column '0'"),
        (A, "2", "no column '2'"),
        ('{"id": 1}', None, "no column holds URLs"),
        ("id,name\n1,One\n2,Two", None, "no column holds URLs"),
        (f'{{\n"urls": ["{A}"]}}', None, "not an array or JSON Lines"),
        (f'[\n{{"url": "{A}"}}', None, "not a valid JSON array"),
        ("file,size\nreport.pdf,1\nnotes.docx,2", None, "no column holds URLs.*--column"),
        ("who,file\nann.smith,setup.py\nbob.jones,all.zip", None, "no column holds URLs.*--column"),
        (bytes(range(256)) + bytes(9), None, "binary"),
        ("{\\rtf1 a", None, "rich text"),
        ('<?xml version="1.0"?><urlset/>', None, "--sitemap"),
        (b"PK\x03\x04\x14\x00", None, "damaged or incomplete"),
        (gzip.compress(A.encode() * 50, mtime=0)[:-12], None, "damaged or incomplete"),
    ],
)
def test_an_ambiguous_or_foreign_file_names_the_cause(read, content, column, message):
    with pytest.raises(UsageError, match=message):
        read(content, column=column)


def test_a_missing_file_fails_before_iteration(tmp_path):
    with pytest.raises(UsageError, match=r"nothing\.csv does not exist"):
        read_url_list(str(tmp_path / "nothing.csv"))


def test_a_stray_quote_swallows_no_other_row(read):
    content = f'url,title\n{A},"Open\n{B},"Two\nlines"\n{C},"Open again\n{A},5 inches'
    titles = [(A, '"Open'), (B, "Two\nlines"), (C, '"Open again'), (A, "5 inches")]
    assert read(content) == [(url, {"title": title}) for url, title in titles]


def test_rows_that_could_be_misread_are_reported(read):
    rows = [
        f"Site:,{C}",
        "id,url,note",
        f"1,{A},x",
        f"2,{B},with,comma",
        "3,,x",
        f'4,"{A}\n/b",x',
        f"#5,{C},x",
        "Total",
    ]
    assert read("\n".join(rows)) == [1, (A, {"id": "1", "note": "x"}), 4, 5, 6, 8, 9]


def test_json_lines_keep_types_and_report_bad_lines(read):
    lines = [f'{{"url": "{A}", "n": [1, NaN]}}', '{"url": 1}', "{broken", "[1]", '{"a":' * 5000, f'"{B}"']
    assert read("\n".join(lines)) == [(A, {"n": [1, None]}), 2, 3, 4, 5, B]


@pytest.mark.parametrize("template", ["\n{}\n", "url,n\n{},\n", '\n{{"url": "{}"}}\n'])
def test_an_overlong_line_is_refused_in_bounded_memory(read, template):
    content = gzip.compress((template.format(A) + "x" * 200 * MAX_LINE_LENGTH + "\n" + template.format(B)).encode(), 1)
    tracemalloc.start()
    try:
        assert read(content) == [A, 3, B]
        assert tracemalloc.get_traced_memory()[1] < 30 * MAX_LINE_LENGTH
    finally:
        tracemalloc.stop()


def test_standard_input_is_streamed(monkeypatch):
    stream = io.BytesIO(f"{A}\n".encode() * 200_000)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=stream))
    assert [entry.url for entry in itertools.islice(read_url_list("-"), 500)] == [A] * 500
    assert stream.tell() < 200_000


@given(st.lists(st.text('ab ,;|\t"\n#é', max_size=8), min_size=1, max_size=5), st.sampled_from(",;\t"), st.booleans())
def test_whatever_a_csv_writer_saves_is_read_back(read, titles, delimiter, quote_all):
    saved = io.StringIO()
    writer = csv.writer(saved, delimiter=delimiter, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
    writer.writerows([("url", "title"), *((f"{A},;", title) for title in titles)])
    expected = [(f"{A},;", {"title": title.strip()}) if title.strip() else f"{A},;" for title in titles]
    assert read(saved.getvalue()) == expected


PIECES = [A, "example.org", "url", "x", "1", "sep=", '{"url":', *',;\t"\n\n\r #}\0']


@given(st.lists(st.sampled_from(PIECES), max_size=25), st.sampled_from([None, "1", "url"]))
def test_any_text_gives_entries_in_order_or_a_usage_error(entries, pieces, column):
    with contextlib.suppress(UsageError):
        lines = [entry.line for entry in entries("".join(pieces), column=column)]
        assert lines == sorted(set(lines))


def test_a_spreadsheet_error_in_the_first_cell_is_no_comment(read):
    assert read(f"rank,url\n#N/A,{A}\n#DIV/0!,{B}") == [(A, {"rank": "#N/A"}), (B, {"rank": "#DIV/0!"})]


MAP = "https://a.example/maps/@52.1,4.3,15z"


@pytest.mark.parametrize("lines", [[MAP], [MAP, f"{A},b,c"], [f"{A}/Paris,_Texas", f"{B},1"]])
def test_a_csv_whose_commas_may_be_the_urls_own_is_not_cut_without_asking(read, lines):
    with pytest.raises(UsageError, match=r"--column 1 .* --column line"):
        read("\n".join(lines), "list.csv")
    assert read("\n".join(lines), "list.csv", column="line") == lines


def test_words_after_a_url_are_reported_until_a_flag_settles_them(entries, read):
    content = f"{A} Alpha home\n{B}"
    bad, good = entries(content)
    assert "--column 1" in bad.reason
    assert good.url == B
    assert read(content, column="1") == [(A, {"text": "Alpha home"}), B]
    assert read(content, column="line") == [f"{A}%20Alpha%20home", B]
    assert read(f"  12 {A}\n   3 {B}", column="2") == [(A, {"text": "12"}), (B, {"text": "3"})]


@pytest.mark.parametrize("content", ["{} b.pdf", '"{} b.pdf"', "url\n{} b.pdf", "url,n\n{} b.pdf,", "<{} b.pdf>"])
def test_a_space_that_is_plainly_the_urls_own_is_kept(read, content):
    assert read(content.format(A)) == [f"{A}%20b.pdf"]


def test_a_column_that_is_called_line_can_still_be_chosen(read):
    assert read(f"line,to\n{A},{B}", column="line") == [(A, {"to": B})]


def test_names_of_files_are_no_hosts_but_bare_domains_are(read):
    assert read("report.pdf\nexample.org/a") == [1, A]
    assert read("file,where\nreport.pdf,example.org/a") == [(A, {"file": "report.pdf"})]


@pytest.mark.parametrize("name", ["list.txt", "list"])
def test_a_title_after_a_bar_never_joins_the_url(read, name):
    alpha, beta = {"column_2": "Alpha"}, {"column_2": "Beta"}
    assert read(f"{A}|Alpha\n{B}?x=1|Beta", name) == [(A, alpha), (f"{B}?x=1", beta)]
    assert read(f"{A}|Alpha\n{B}|Beta\n{C}", name) == [(A, alpha), (B, beta), C]
    assert read(f"{A}\n{B}|Beta\n{C}\n{C}?font=a|b", name) == [A, 2, C, f"{C}?font=a|b"]
    assert read(f"{A}\n{B}|Beta\n{C}", name, column="1") == [A, (B, {"text": "Beta"}), C]
    assert read(f"{A}|Alpha", name, column="line") == [resolve(A, "a|Alpha")]


@pytest.mark.parametrize("rest", [",Alpha", ";Alpha", "?x=1|Alpha"])
def test_whole_lines_that_may_be_rows_get_a_warning(read, caplog, rest):
    assert read(f"{A}{rest}\n{B}{rest}", "list.txt") == [A + rest, B + rest]
    assert "list.txt is read as one URL a line" in caplog.text
    assert "--column 1" in caplog.text
