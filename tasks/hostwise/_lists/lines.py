"""The lines of a text file, however it was saved, in bounded memory."""

import io
import logging
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

from hostwise._errors import UsageError
from hostwise._lists.files import peek
from hostwise._web.charset import UNICODE, likeliest_encoding

log = logging.getLogger("hostwise")

MAX_LINE_LENGTH = 128 * 1024  # characters; also the csv module's limit for a cell

Line = tuple[int, str]

_LEGACY = ("cp1252", "cp1251", "cp932", "gb18030", "cp949", "big5")
_LINES_TO_GUESS_FROM = 200
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
# A lone accent is too little to go on: chardet takes `café` for Cyrillic. Other scripts come in whole words.
_WORD_IN_ANOTHER_SCRIPT = re.compile(rb"[\x80-\xff]{3}|(?:[\x81-\x83].){3}")


def decoded(stream: io.BufferedIOBase, name: str, encoding: str | None = None) -> Iterator[str]:
    """Each line with its end, which is always `\\n`. A line that is too long comes in several pieces."""
    start, stream = peek(stream)
    codec = encoding or likeliest_encoding(start, UNICODE)
    may_be_legacy = not encoding and codec.startswith("utf-8")
    try:
        text = io.TextIOWrapper(stream, codec, "surrogateescape" if may_be_legacy else "replace")
    except LookupError:
        raise UsageError(f"there is no encoding {encoding!r}: give a name such as utf-8, cp1251 or shift_jis") from None
    if start.decode(codec, "replace").count("\0") > 1:
        raise UsageError("this is a binary file, not text: save it as UTF-8 text")
    pieces = iter(partial(text.readline, MAX_LINE_LENGTH + 1), "")
    return _with_legacy_lines(pieces, name) if may_be_legacy else pieces


def numbered(pieces: Iterator[str]) -> Iterator[Line]:
    """Lines without their ends. One that is too long is cut to `MAX_LINE_LENGTH + 1` characters."""
    for number, line in enumerate(pieces, 1):
        rest = line
        while len(rest) > MAX_LINE_LENGTH and rest[-1] != "\n":
            rest = next(pieces, "")
        # Joined files keep their byte order marks, and DOS tools end a file with Ctrl-Z.
        yield number, line.strip("\n\ufeff\x1a") if rest is line else line


def whole(pieces: Iterator[str], limit: int) -> str:
    """All of the text, for formats that are not read by the line."""
    text = io.StringIO()
    for piece in pieces:
        if text.tell() + len(piece) > limit:
            raise UsageError(f"it is larger than {limit >> 20} MiB, the limit for this kind of file")
        text.write(piece)
    return text.getvalue().lstrip("\ufeff").removesuffix("\x1a")


def _with_legacy_lines(pieces: Iterator[str], name: str) -> Iterator[str]:
    """A list may be ASCII for a million lines, or joined from several files. So guess from the lines that need it."""
    for first in pieces:
        if not first.isascii() and _NOT_UTF8.search(first):
            break
        yield first
    else:
        return
    ahead = [first, *islice(pieces, _LINES_TO_GUESS_FROM)]
    evidence = b"".join(_as_saved(line) for line in ahead if _NOT_UTF8.search(line))
    guess = likeliest_encoding(evidence, _LEGACY) if _WORD_IN_ANOTHER_SCRIPT.search(evidence) else _LEGACY[0]
    log.warning("%s is not UTF-8, and is read as %s. Save it as UTF-8, or give a list's --encoding", name, guess)
    for line in chain(ahead, pieces):
        yield _as_saved(line).decode(guess, "replace") if _NOT_UTF8.search(line) else line


def _as_saved(line: str) -> bytes:
    return line.encode(errors="surrogateescape")
