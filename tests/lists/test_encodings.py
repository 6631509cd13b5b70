import json

import pytest

from hostwise._errors import UsageError

A = "https://example.org/a"


@pytest.mark.parametrize("preamble", [0, 1000])
@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("cp1252", "café"),
        ("cp1252", "España, año “½”"),
        ("cp1251", "Главная страница"),
        ("cp932", "ホーム"),
        ("gb18030", "关于我们的新闻"),
        ("cp949", "한국어 페이지"),
        ("cp1252", "Müller"),
        ("cp1252", "it’s"),
        ("cp1251", "О нас"),
        ("cp932", "東京"),
    ],
)
def test_a_legacy_encoding_is_guessed_and_named(read, caplog, encoding, title, preamble):
    content = "url\ttitle\n" + f"{A}\tx\n" * preamble + f"{A}\t{title}\n"
    assert read(content.encode(encoding))[-1] == (A, {"title": title})
    assert f"read as {encoding}" in caplog.text
    assert "--encoding" in caplog.text


def test_a_cyrillic_host_stays_that_host(read):
    assert read("url\nhttps://пример.example/".encode("cp1251")) == ["https://xn--e1afmkfd.example/"]


@pytest.mark.parametrize("before", [0, 3, 1000, 10_000])
@pytest.mark.parametrize(
    ("header", "line"), [("", A + "é"), ("url,title", A + ",é"), ("", f'{{"url": "{A}", "tags": ["é"]}}')]
)
def test_a_line_in_another_encoding_is_reported_and_spoils_no_other(entries, before, header, line):
    line += "\n"
    (sound,) = entries(f"{header}\n{line}")
    content = f"{header}\n{line * before}".encode() + line.encode("cp1252") + line.encode()
    is_in_sample = before < 10_000
    if is_in_sample:
        with pytest.raises(UsageError, match="--encoding"):
            entries(content)
    found = entries(content, encoding="utf-8" if is_in_sample else None)
    bad = found.pop(before)
    assert (bad.line, "--encoding" in bad.reason) == (before + 2, True)
    assert [entry[:2] for entry in found] == [sound[:2]] * (before + 1)


@pytest.mark.parametrize("content", [f"url,título\n{A},x", f'[{{"url": "{A}", "title": "é"}}]'])
def test_an_undecodable_header_or_array_refuses_the_file(read, content):
    with pytest.raises(UsageError, match="--encoding"):
        read(content.encode("cp1252"), encoding="utf-8")


def test_a_replacement_character_in_a_sound_file_is_kept_as_meta_and_refused_in_a_url(read):
    assert read(f"url,title\n{A},caf\ufffd\n{A}\ufffd,x") == [(A, {"title": "caf\ufffd"}), 3]


def test_one_stray_byte_does_not_turn_utf8_into_another_encoding(read):
    sound = f"{A},Bücher und Zeitschriften für Kinder\n".encode() * 5
    with pytest.raises(UsageError, match=r"mostly UTF-8.*--encoding"):
        read(b"url,title\n" + sound + f"{A},Müller\n".encode("cp1252") + sound)


def test_a_few_utf8_lines_in_a_western_file_refuse_it(read):
    with pytest.raises(UsageError, match=r"not all of it.*--encoding"):
        read(f"{A}/café\n".encode("cp1252") * 20 + f"{A}/café\n".encode())


@pytest.mark.parametrize("encoding", ["utf-8", "cp932"])
@pytest.mark.parametrize("shift", range(3))
def test_an_array_on_one_line_is_longer_than_the_sample(read, encoding, shift):
    title = "日本語のページです" * 200
    content = " " * shift + json.dumps([{"url": A, "title": title}] * 60, ensure_ascii=False)
    assert read(content.encode(encoding)) == [(A, {"title": title})] * 60


@pytest.mark.parametrize(
    ("encoding", "title", "suggested"),
    [
        ("cp1251", "Київ", ""),
        ("cp1250", "Příliš žluťoučký", "cp1250"),
        ("cp1253", "Ελληνικά νέα", "cp1253"),
        ("koi8-r", "Главная страница", "koi8-r"),
    ],
)
def test_an_unsure_guess_asks_for_the_encoding(read, encoding, title, suggested):
    content = f"url\ttitle\n{A}\t{title}\n".encode(encoding)
    with pytest.raises(UsageError, match=f"could be {suggested}.*--encoding"):
        read(content)
    assert read(content, encoding=encoding) == [(A, {"title": title})]


@pytest.mark.parametrize("encoding", ["utf-8", "cp932", "utf-16"])
@pytest.mark.parametrize("shift", range(3))
def test_no_character_is_lost_between_blocks(read, encoding, shift):
    title = "日本語のページです" * 20
    content = "url,title" + "\r\n" * shift + " " * shift + f"\r\n{A},{title}" * 600
    assert read(content.encode(encoding)) == [(A, {"title": title})] * 600


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_needs_no_guess(read, caplog, encoding):
    assert read(f"{A}я\n".encode(encoding)) == [f"{A}%D1%8F"]
    assert not caplog.text


def test_a_given_encoding_overrides_the_guess(read, entries, caplog):
    content = f"{A}ż\n".encode("cp1250")
    assert read(content, encoding="cp1250") == [f"{A}%C5%BC"]
    assert not caplog.text
    assert "--encoding" in entries(content, encoding="utf-8")[0].reason


@pytest.mark.parametrize("encoding", ["klingon", "base64", "idna", "utf-32"])
def test_an_encoding_that_cannot_be_used_says_so(read, encoding):
    with pytest.raises(UsageError, match="encoding"):
        read(A, encoding=encoding)
