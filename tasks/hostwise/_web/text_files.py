"""The encoding of a file that a user has saved, and that declares none."""

import codecs
import logging

from hostwise._errors import UsageError
from hostwise._web.charset import UNICODE

log = logging.getLogger("hostwise")

_WESTERN = "cp1252"
_LEGACY = (
    *(_WESTERN, "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "cp866", "koi8-r"),
    *("mac-roman", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
)


def has_wide_characters(start: bytes) -> bool:
    """UTF-16 and UTF-32 are full of zero bytes. So are binary files."""
    return start.count(b"\0", 0, 4096) > 1


def encoding_of(sample: bytes, name: str, advice: str) -> str:
    """Raises `UsageError` if the guess is unsure. `advice` tells the user how to make it needless."""
    if has_wide_characters(sample):
        encoding = next(iter(_likely(sample, UNICODE)), None)
        if encoding is None or encoding.startswith("utf-8"):
            raise UsageError("this is a binary file, not text: save it as UTF-8 text")
        return encoding
    # ASCII lines read the same in every encoding, and would drown out the others.
    lines = [line for line in sample.splitlines(keepends=True) if not line.isascii()]
    # Other encodings are seldom valid UTF-8 by chance. This is UTF-8 then, perhaps with some bad lines.
    in_utf8 = sum(map(_is_utf8, lines))
    if 4 * in_utf8 >= len(lines):
        return "utf-8"
    likely = _likely(b"".join(lines), _LEGACY)
    if _WESTERN in likely:  # a few accents fit many encodings, and browsers settle on this one too
        likely = [] if in_utf8 else [_WESTERN]
    if len(likely) != 1:
        doubt = f"could be {' or '.join(likely[:3])}" if likely else "mixes encodings or has an unusual one"
        raise UsageError(f"it is not UTF-8, and {doubt}: {advice}")
    log.warning("%s is not UTF-8, and is read as %s. If that is wrong, %s", name, likely[0], advice)
    return likely[0]


def _is_utf8(line: bytes) -> bool:
    """The sample may end within a character."""
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(line).isascii()
    except UnicodeDecodeError:
        return False


def _likely(data: bytes, among: tuple[str, ...]) -> list[str]:
    """The best guess, and those that score at least half as much."""
    import chardet  # takes tens of milliseconds, and most processes never need it

    guesses = chardet.detect_all(
        data, ignore_threshold=True, no_match_encoding=among[0], include_encodings=among, compat_names=False
    )
    least = guesses[0]["confidence"] / 2
    return [name for guess in guesses if guess["confidence"] >= least and (name := guess["encoding"])]
