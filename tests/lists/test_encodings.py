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
    ],
)
def test_a_legacy_encoding_is_guessed_and_named(read, caplog, encoding, title, preamble):
    content = "url\ttitle\n" + f"{A}\tx\n" * preamble + f"{A}\t{title}\n"
    assert read(content.encode(encoding))[-1] == (A, {"title": title})
    assert f"read as {encoding}" in caplog.text
    assert "--encoding" in caplog.text


def test_a_cyrillic_host_stays_that_host(read):
    assert read("url\nhttps://пример.example/".encode("cp1251")) == ["https://xn--e1afmkfd.example/"]


def test_files_that_were_joined_keep_each_its_encoding(read):
    assert read(f"{A}é\n".encode() * 3 + f"{A}é\n".encode("cp1252") + f"{A}é".encode()) == [f"{A}%C3%A9"] * 5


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
