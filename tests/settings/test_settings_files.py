import pytest

from hostwise._errors import UsageError
from hostwise._settings.sources import load_settings

TEXT = '# Réglages\nout = "Café €"\n'


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_settings_are_the_same_however_they_were_saved(tmp_path, encoding, line_end):
    (tmp_path / "file").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    assert str(load_settings(tmp_path / "file").out).endswith("Café €")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (bytes(range(256)) * 2, "binary"),
        (b"# note\n" * 1000 + "b = 2".encode("utf-16"), "not all of it.*save it as UTF-8"),
        (b"{\\rtf1 a = 1}", "rich text"),
        (b"#" * (2**24 + 1), "larger than 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_small_text_file_is_refused_with_the_cause(tmp_path, data, cause):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(UsageError, match=cause):
        load_settings(tmp_path / "file")


def test_a_missing_file_and_a_folder_are_told_apart(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        load_settings(tmp_path / "missing")
    with pytest.raises(UsageError, match="is a folder"):
        load_settings(tmp_path)
