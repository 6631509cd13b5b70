"""The lines of a text file, however it was saved, in bounded memory."""

import codecs
import io
from collections.abc import Iterator
from functools import partial
from itertools import chain

from hostwise._errors import UsageError
from hostwise._lists.files import BLOCK, as_stream
from hostwise._web.text_files import encoding_of, is_plain_ascii

MAX_LINE_LENGTH = 128 * 1024  # characters; also the csv module's limit for a cell
# Stands for bytes that the encoding lacks. U+FFFD would not do, since a sound file may hold that.
UNDECODABLE = "\uffff"

Line = tuple[int, str]

_MARK = "hostwise-undecodable"
codecs.register_error(_MARK, lambda error: (UNDECODABLE, error.end))


def decoded(stream: io.BufferedIOBase, name: str, encoding: str | None = None) -> Iterator[str]:
    """Each line with its end, which is always `\\n`. A line that is too long comes in several pieces."""
    text = io.TextIOWrapper(as_stream(_as_utf8(stream, name, encoding)), "utf-8")
    return iter(partial(text.readline, MAX_LINE_LENGTH + 1), "")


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


def _as_utf8(stream: io.BufferedIOBase, name: str, encoding: str | None) -> Iterator[bytes]:
    blocks = iter(partial(stream.read1, BLOCK), b"")
    start = stream.read(4096)
    if not encoding:
        if is_plain_ascii(start):
            # A list may be ASCII for a million lines, so the guess waits for the first that is not.
            while start.isascii():
                yield start
                if not (start := next(blocks, b"")):
                    return
        start += stream.read(BLOCK) + stream.readline(BLOCK)
        encoding = encoding_of(start, name, "save it as UTF-8, or name its encoding with --encoding")
    try:
        if start.decode(encoding, _MARK).count("\0", 0, 4096) > 1:
            raise UsageError("this is a binary file, not text: save it as UTF-8 text")
    except LookupError:
        raise UsageError(f"there is no encoding {encoding!r}: give a name such as utf-8, cp1251 or shift_jis") from None
    yield from map(str.encode, codecs.iterdecode(chain([start], blocks), encoding, _MARK))
