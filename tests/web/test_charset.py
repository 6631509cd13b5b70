import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostwise._web.charset import decode_text, media_type

WORD = "Привет"


@pytest.mark.parametrize(
    ("header", "kind"),
    [(None, ""), ("", ""), (" Text/HTML ; charset=x", "text/html"), ("text/html, text/html", "text/html")],
)
def test_the_media_type_is_bare_and_lower_case(header, kind):
    assert media_type(header) == kind


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_bom_beats_the_header_and_is_removed(encoding):
    assert decode_text(("\ufeff" + WORD).encode(encoding), "text/html; charset=cp1251") == WORD


@pytest.mark.parametrize("header", ["text/html;charset=cp1251", 'text/html; a=b; CHARSET="Windows-1251"'])
def test_the_header_beats_meta(header):
    assert decode_text(f"<meta charset=utf-8>{WORD}".encode("cp1251"), header).endswith(WORD)


@pytest.mark.parametrize("header", [None, "text/html", "text/html; charset=nonsense", "text/html; charset=\xe9"])
@pytest.mark.parametrize(
    "head",
    [
        "<meta charset=windows-1251>",
        "<META CHARSET = 'cp1251'/>",
        '<meta content="text/html; charset=windows-1251" http-equiv="Content-Type">',
        "<!-- <meta charset=koi8-r> --><meta charset=bogus><meta charset=cp1251>",
        '<meta name=description content="a > b charset=koi8-r"><meta charset=cp1251>',
        pytest.param(f"<script>'<meta charset=koi8-r>'{' ' * 5000}</script><meta charset=cp1251>", id="late"),
        '<?xml version="1.0" encoding="windows-1251"?>',
    ],
)
def test_a_charset_given_only_in_the_document_is_used(head, header):
    assert decode_text((head + WORD).encode("cp1251"), header) == head + WORD


@pytest.mark.parametrize(
    ("body", "header", "ending"),
    [
        (b"\x80\x81", "text/html; charset=iso-8859-1", "€\x81"),
        ("镕😀".encode("gb18030"), "text/html; charset=gb2312", "镕😀"),
        ("①".encode("cp932"), "text/html; charset=shift_jis", "①"),
        ("<meta charset=utf-16>é".encode(), None, "é"),
        (b"<meta charset=x-user-defined>\xe9", None, "é"),
        (b"+AGE-", "text/html; charset=utf-7", "+AGE-"),
        (b"<meta charset=cp1251>caf\xe9 cr\xe8me", "text/plain", "café crème"),
        (b'@charset "cp1251";\xe9', "text/css", "й"),
        (b'@charset "cp1251";\xe9', "text/css; charset=latin1", "é"),
        ('@charset "bogus";/*<meta charset=cp1251>*/é'.encode(), "text/css", "é"),
        ("<meta charset=cp1251>é".encode(), "text/plain; charset=bogus", "é"),
        ("é".encode("utf-16"), "text/plain", "é"),
        (b"<?xml version='1.0' encoding='cp1251'?>\xe9", "application/rss+xml", "й"),
        ("<?xml?>é".encode("utf-16-be"), None, "é"),
        (b"a\xffb", "text/html; charset=utf-8", "a\ufffdb"),
        ("café".encode(), None, "café"),
        (b"caf\xe9 cr\xe8me", None, "café crème"),
        ("<p>日本語のページです".encode("cp932"), "text/html", "日本語のページです"),
        ("<p>Главная страница".encode("cp1251"), "text/html", "Главная страница"),
        ("""["<meta charset='cp1251'>é"]""".encode(), "application/json", 'é"]'),
        (WORD.encode()[:-1], None, "Приве\ufffd"),
    ],
)
def test_labels_and_defaults_mean_what_they_mean_to_a_browser(body, header, ending):
    assert decode_text(body, header).endswith(ending)


@given(st.sampled_from([b"", codecs.BOM_UTF16_LE, b"\x1b$"]), st.binary(max_size=30))
def test_any_bytes_under_any_label_give_valid_text(start, body):
    for label in ("utf-8", "utf-16be", "iso-2022-jp", "iso-2022-kr", "gbk", "x-user-defined", "base64", "\0"):
        text = decode_text(start + body, f"text/html; charset={label}")
        assert text.encode().decode() == text
