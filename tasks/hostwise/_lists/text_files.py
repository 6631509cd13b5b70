"""Decode text files as editors, spreadsheets and Windows save them."""

import codecs
import os
from pathlib import Path

from hostwise._errors import UsageError

MAX_TEXT_FILE_BYTES = 16 * 1024 * 1024
SNIFFED_BYTES = 4096
# An error handler for UTF-8. Deciding byte by byte needs no second pass, and suits files joined from several sources.
OR_WINDOWS_1252 = "hostwise-or-windows-1252"

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # begins with the mark of UTF-16, so it comes first
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_TEXT = (
    (b"PK\x03\x04", "an Excel workbook (.xlsx) or another zip archive: save the sheet as CSV, or unpack the archive"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook (.xls) or another Office file: save it as CSV or plain text"),
    (b"%PDF-", "a PDF: save it as plain text"),
    (b"{\\rtf", "rich text (RTF): save it as plain text"),
    (b"\x1f\x8b", "compressed with gzip: unpack it first"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd: unpack it first"),
    (b"\xfd7zXZ", "compressed with xz: unpack it first"),
    (b"BZh91AY", "compressed with bzip2: unpack it first"),
)
_CONTROLS = frozenset(map(chr, range(32))) - frozenset("\t\n\v\f\r\x1a\x1b")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    if error.encoding != "utf-8":
        return "\ufffd", error.end
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(OR_WINDOWS_1252, _as_windows_1252)


def detect_encoding(start: bytes, name: str) -> str:
    """Name the codec for a file that begins with `start`, to be used with `OR_WINDOWS_1252`."""
    for magic, kind in _NOT_TEXT:
        if start.startswith(magic):
            raise UsageError(f"{name} is {kind}")
    encoding = next((codec for mark, codec in _BYTE_ORDER_MARKS if start.startswith(mark)), None)
    if encoding is None:
        # Without a mark, UTF-16 shows in the zero byte that each ASCII character has on one side.
        even, odd = start[0::2].count(0), start[1::2].count(0)
        is_utf_16 = max(even, odd) > max(len(start) // 8, 4 * min(even, odd))
        encoding = "utf-8" if not is_utf_16 else "utf-16-be" if even > odd else "utf-16-le"
    text = start.decode(encoding, OR_WINDOWS_1252)
    if sum(character in _CONTROLS for character in text) > max(1, len(text) // 50):
        raise UsageError(f"{name} is a binary file, not text: save it as UTF-8 text")
    return encoding


def unreadable(name: str, error: OSError) -> UsageError:
    match error:
        case FileNotFoundError():
            return UsageError(f"{name} does not exist: check the path")
        case IsADirectoryError():
            return UsageError(f"{name} is a folder: name a file in it")
        case _:
            return UsageError(f"cannot read {name}: {error.strerror or error}")


def read_text_file(path: str | os.PathLike[str]) -> str:
    """Return a small file's text, with `\\n` for line ends and no byte order mark."""
    name = os.fspath(path)
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_TEXT_FILE_BYTES + 1)
    except OSError as error:
        raise unreadable(name, error) from error
    encoding = detect_encoding(data[:SNIFFED_BYTES], name)
    if len(data) > MAX_TEXT_FILE_BYTES:
        raise UsageError(f"{name} is larger than {MAX_TEXT_FILE_BYTES >> 20} MiB, the limit for this kind of file")
    text = data.decode(encoding, OR_WINDOWS_1252)
    if "\0" in text:
        raise UsageError(f"{name} holds zero bytes, so it is binary or mixes encodings: save it as UTF-8 text")
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
